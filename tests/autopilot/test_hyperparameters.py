"""Someone else's code, written again with other hyperparameters."""

import ast
import random
from types import SimpleNamespace

import pytest

from autokg.agents.autopilot.hyperparameters import Tunable

CODE = '''# /// script
# dependencies = []
# ///
"""Ünï, and its reasons."""
from __future__ import annotations
LEARNING_RATE = 0.1  # not 0.3
SHARED = {"ünï": "é", "num_leaves": 31, "max_depth": -1, "subsample": 1.0}
first = dict(C=1, max_features=3, alpha=0, seed=7)
second = dict(C=10.0)
model = tk.Booster(TAIL)  # from autokg
'''


def executed(source):
    found = {"task": None, "tk": SimpleNamespace(Booster=lambda task, **arguments: arguments)}
    exec(source, found)
    return found


@pytest.mark.parametrize("tail", ["task", "task,\n", "task, params=SHARED", "task, params=None, rounds=100"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_setting_reaches_its_place_and_nothing_else_changes(tail, newline):
    tunable, chance = Tunable(CODE.replace("TAIL", tail).replace("\n", newline)), random.Random(tail)
    own = {"learning_rate": 0.1, "num_leaves": 31, "subsample": 1.0, "C": 1, "C #2": 10.0}
    assert tunable.values == own | ({"rounds": 100} if "rounds" in tail else {})
    assert tunable.space["subsample"][1] == 1 and "params.num_leaves" not in tunable.space

    settings = {name: chance.choice(values) for name, values in tunable.space.items()}
    source = tunable.written(settings, 'A "trial".')
    found = executed(source)
    assert found["LEARNING_RATE"] == settings["learning_rate"] and type(found["SHARED"]["num_leaves"]) is int
    assert found["first"] == {"C": settings["C"], "max_features": 3, "alpha": 0, "seed": 7}
    assert found["second"] == {"C": settings["C #2"]} and found["model"].get("rounds") == settings.get("rounds")
    added = {name.removeprefix("params."): value for name, value in settings.items() if "." in name}
    assert added and found["model"]["params"] == (found["SHARED"] if "SHARED" in tail else {}) | added
    assert source.startswith("# /// script") and "# not 0.3" in source
    assert ast.get_docstring(ast.parse(source)) == 'A "trial".'


def test_code_with_nothing_to_tune_has_no_space():
    assert not Tunable("import autokg\nfor depth in range(3):\n    lr = 0.1\ntk.Booster(task, **given)").space
