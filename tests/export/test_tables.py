"""One workspace with a threshold rule: its blend and its experiments, exported and run where there is no autokg."""

import json
import shutil
import subprocess
import zipfile

import nbformat
import pandas as pd
import pytest
import samples
from sandbox import Sandbox

from autokg import export
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.export import check

# Each knows one half of the answer, so that the entry is their blend.
BY_HEIGHT = '''"""Height, with a \\\\d and \'\'\'quotes\'\'\' in the café."""
import os
import numpy as np
from curves import squashed

def fit_predict(train, test, task):
    scale = task.once("scale", lambda: int.from_bytes(os.urandom(2)) / 1e5 + 2)
    hurried = not task.has_time(10**9)
    middle = train.height[train.y == 1].mean() / 2 + train.height[train.y == 0].mean() / 2
    noise = 0.1 * np.random.randn(len(test))
    return squashed(scale * (test.height.fillna(0) - middle) * (1 if hurried else -1) + noise)
'''
BY_WEIGHT = '''"""Weight and town, in a model that is kept."""
import os
import numpy as np

class Model:
    def __init__(self, task, towns):
        self.task, self.towns, self.slope = task, towns, task.artifacts / f"slope-{task.fold}.txt"
        self.slope.write_text("3")

def fit(train, task):
    assert not os.environ.get("NO_TRAINING")
    return Model(task, train.groupby("town").y.mean() - 0.5)

def predict(model, test, task):
    assert model.task.fold == task.fold and "y" not in test and len(test) == len(task.real_test)
    slope = float(model.slope.read_text())
    return 1 / (1 + np.exp(slope * test.weight - 4 * test.town.map(model.towns).fillna(0).astype(float)))
'''
TWO_PARTS = "def fit(train, task):\n    return {}\n\ndef predict(model, test, task):\n    return {}\n"


def score(box, name, source, code=0):
    return box.json("experiment", "run", box.write(f"src/{name}.py", source), code=code)


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("export"))
    samples.init(box, "--folds", "2", "--answers", box.base / "answers.csv", overview="F1 score", rows=3400)
    box.write("src/curves.py", "import numpy as np\n\ndef squashed(x):\n    return 1 / (1 + np.exp(-x))\n")
    score(box, "height", BY_HEIGHT)
    score(box, "weight", BY_WEIGHT)
    box.exported = box.json("export", "--check")
    box.best = box.read("submissions/best.csv")
    yield box
    box.close()


def written(box, what, folder, **options):
    return export.write(Workspace(box.workspace), what, folder, **options)


def mounted(box, folder):
    return shutil.copytree(box.workspace / "data/raw", folder)


def submitted(tmp_path):
    return (tmp_path / "working/submission.csv").read_text()


def test_a_blend_reproduces_the_entry_and_keeps_its_code_readable(scored):
    facts, entry = scored.exported, scored.read(".autokg/entry.json")
    assert len(entry["weights"]) == 2 and entry["rule"]["cuts"]
    assert (facts["id"], facts["warnings"]) == (entry["id"], [])
    assert facts["check"]["reproduced"] and facts["check"]["compared_with"] == "submissions/best.csv"
    assert facts["needs"] == ["charset-normalizer", "numpy", "pandas", "psutil", "pyarrow", "threadpoolctl"]
    script = scored.read("export/submission.py")
    assert BY_WEIGHT in script and "def squashed(x):" in script and "hurried = not task.has_time" in script


def test_the_notebook_runs_on_kaggles_layout_without_autokg_or_training(scored, alone, python, tmp_path):
    assert b"No module named 'autokg'" in subprocess.run([python, "-Ic", "import autokg"], capture_output=True).stderr
    bundle = written(scored, "best", tmp_path / "out", notebook=True)
    nbformat.validate(nbformat.read(bundle.code, as_version=4))
    mounted(scored, tmp_path / "input/competitions/sample")
    shutil.copytree(bundle.models, tmp_path / "input/datasets/someone/models")
    cells = json.loads(bundle.code.read_text())["cells"]
    (tmp_path / "cells.py").write_text("\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code"))
    assert "note:" not in alone(tmp_path / "cells.py", NO_TRAINING="1")
    assert submitted(tmp_path) == scored.best
    assert [path.name for path in (tmp_path / "working").iterdir()] == ["submission.csv"]


def test_it_predicts_a_test_set_that_it_has_not_seen(scored, alone, tmp_path):
    data = mounted(scored, tmp_path / "input/named-otherwise")
    hidden, truth = samples.people(2000, seed=7)
    hidden = hidden.assign(id=hidden.id[::-1].to_numpy() + 10**6, height=hidden.height.astype(object))
    hidden.loc[:50, "town"], hidden.loc[60, "height"] = "Atlantis", "unknown"
    with zipfile.ZipFile(data / "test.csv.zip", "w") as archive:
        archive.writestr("test.csv", hidden.to_csv(index=False))
    (data / "test.csv").unlink()
    said = alone(scored.exported["code"], NO_TRAINING="1")
    answers = pd.read_csv(tmp_path / "working/submission.csv")
    assert list(answers.id) == list(hidden.id) and (answers.y == (truth > 0)).mean() > 0.85
    assert "height: 1 cell cannot be read as a number" in said


@pytest.mark.thorough
def test_models_that_cannot_be_used_are_trained_again(scored, alone, tmp_path):
    bundle = written(scored, "best", tmp_path / "out")
    (shipped,) = bundle.models.iterdir()
    with zipfile.ZipFile(shipped, "w") as archive:
        archive.writestr("saved/0002-weight/0.pkl", "from another version")
    assert "trained again" in alone(bundle.code, scored.workspace / "data/raw")
    assert submitted(tmp_path) == scored.best


@pytest.mark.thorough
def test_wrong_data_and_a_failing_member_write_nothing(scored, alone, tmp_path):
    script = shutil.copy(scored.exported["code"], tmp_path)
    assert "Attach the competition" in alone(script, code=1)
    data = mounted(scored, tmp_path / "input/sample")
    said = alone(script, code=1, NO_TRAINING="1")
    assert "was not found, so the models in it are trained again" in said and "0002-weight failed, as shown" in said
    pd.read_csv(data / "test.csv").drop(columns="town").to_csv(data / "test.csv", index=False)
    assert "the test table lacks town" in alone(script, code=1)
    assert not list((tmp_path / "working").iterdir())


@pytest.mark.thorough
def test_a_model_that_does_not_pickle_keeps_its_score_and_is_trained_again(scored, tmp_path):
    result = score(scored, "closure", TWO_PARTS.format("lambda x: 0.5 + 0.4 * (x > 0)", "model(-test.height) - 0.2"))
    assert result["status"] == "scored" and "does not pickle" in scored.read(f"models/{result['id']}/log.txt")
    bundle = written(scored, "closure", tmp_path)
    assert bundle.models is None and "trained again, because the model does not pickle" in bundle.warnings[-1]
    assert check.run(Workspace(scored.workspace), bundle, print).reproduced
    assert "no function predict(model" in score(scored, "half", "def fit(train, task): ...\n", code=1)["error"]
    assert "predict returned nothing" in score(scored, "mute", TWO_PARTS.format(1, None), code=1)["error"]
    with pytest.raises(UserError, match="is failed"):
        written(scored, "mute", tmp_path)


def test_check_fails_where_an_experiment_does_not_repeat_itself(scored, tmp_path):
    dice = "import numpy as np\n\ndef fit_predict(train, test, task):\n"
    score(scored, "dice", dice + "    return np.random.default_rng().random(len(test)) ** np.exp(-test.height)\n")
    assert "It differs from the scored" in scored.run("export", "dice", "--check", "--output", tmp_path, code=1).stdout


def test_it_warns_of_what_an_offline_notebook_lacks(scored, tmp_path):
    header = '# /// script\n# dependencies = ["rich>=1", "autokg"]\n# ///\nimport flat\n'
    unused = "def weights(network):\n    return network.from_pretrained('some/name')\n"
    scored.write("src/flat.py", "HALF = 0.5\n")
    result = score(scored, "needy", header + unused + TWO_PARTS.format("flat.HALF", "[model] * len(test)"))
    assert written(scored, "needy", tmp_path).models
    shutil.rmtree(scored.workspace / "models" / result["id"] / "artifacts")
    bundle = written(scored, "needy", tmp_path)
    assert bundle.models is None and not (tmp_path / "saved_models").exists() and "rich" in bundle.needs
    expected = [
        "not been audited",
        "needs rich>=1. Only --notebook",
        "pretrained weights",
        "saved models have been removed",
    ]
    assert all(words in warning for words, warning in zip(expected, bundle.warnings, strict=True))


def test_it_overwrites_only_exports(scored, tmp_path):
    (tmp_path / "submission.py").write_text("mine")
    with pytest.raises(UserError, match="is no export"):
        written(scored, "1", tmp_path)
    assert (tmp_path / "submission.py").read_text() == "mine"
