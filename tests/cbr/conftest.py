import os

import pytest

from cbr import Experiment, Memory, Problem, Settings


@pytest.fixture(autouse=True)
def clean_environment(tmp_path, monkeypatch):
    for name in set(os.environ) - {"PATH", "LD_LIBRARY_PATH", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AUTOKG_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


class Bench:
    """A memory in a temporary home, and short ways to fill it."""

    def __init__(self, home):
        self.home = home
        self.warnings = []
        self.memory = self.opened()
        self.runs = 0

    def opened(self, **settings):
        return Memory(self.home, Settings(**settings), self.warnings.append)

    @staticmethod
    def problem(name="ships", **changes):
        usual = {"kind": "binary", "column_types": {"number": 6, "category": 4}, "rows": 8000, "metric": "auc"}
        return Problem(name, f"hash of {name}", validation="stratified", **{"higher_is_better": True} | usual | changes)

    @staticmethod
    def source(model="Booster", features="TableFeatures", arguments="", hypothesis="It should help."):
        return (
            f'"""{hypothesis}"""\n\nfrom autokg import toolkit as tk\n\n\ndef fit_predict(train, test, task):\n'
            f"    features = tk.{features}(task)\n    model = tk.{model}(task, {arguments})\n"
            "    return tk.fit_and_predict(model, train, test, task, features)\n"
        )

    def retain(self, problem=None, name="booster", notes="", **changes):
        self.runs += 1
        usual = {"key": f"key {self.runs}", "source": self.source(), "score": 0.8, "gain": 0.01, "gain_se": 0.001}
        experiment = Experiment(id=f"{self.runs:04d}-{name}", name=name, **usual | changes)
        return self.memory.retain(problem or self.problem(), experiment, notes)

    def retrieved(self, problem=None, query="", exclude=(), **settings):
        return [match.case.id for match in self.opened(**settings).retrieve(problem or self.problem(), query, exclude)]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path / "home")
