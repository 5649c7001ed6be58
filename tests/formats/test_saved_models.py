"""Models that a release saved still restore, and predict what they predicted. `keep_models.py` wrote the archive."""

import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from toolkit_tasks import first_fold

from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.runtime import saved_models

ARCHIVE = Path(__file__).with_name("models-1.zip")
EXPERIMENTS = sorted(folder.name for folder in zipfile.Path(ARCHIVE, "models/").iterdir())


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(root)
    return Workspace(root)


@pytest.fixture(scope="module")
def data(workspace):
    return Dataset.load(workspace, Competition.load(workspace))


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_a_released_model_predicts_the_same(workspace, data, tmp_path, experiment):
    if experiment.endswith("xgboost"):
        pytest.importorskip("xgboost")
    folder, task = workspace.models / experiment, first_fold(data, tmp_path)[2]
    with (folder / "artifacts/saved/fold-0.pkl").open("rb") as file:
        model = saved_models.restore(file, task, workspace.root)
    predicted = runpy.run_path(str(folder / "experiment.py"))["predict"](model, data.test, task)
    released = np.load(folder / "artifacts/predicted.npy").clip(0, 1)
    assert np.ptp(released) > 0.01 and predicted == pytest.approx(released, abs=1e-5)
    # Cloning reads each of today's constructor arguments from the restored object.
    assert repr(clone(model)) == repr(model)
