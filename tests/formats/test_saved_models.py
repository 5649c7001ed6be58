"""Models that a release saved still restore, and predict what they predicted. `keep_models.py` wrote the archives."""

import runpy
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from toolkit_tasks import first_fold

from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset
from autokg.runtime import saved_models

ARCHIVES = sorted(Path(__file__).parent.glob("*models-*.zip"))
KEPT = [(archive.name, folder.name) for archive in ARCHIVES for folder in zipfile.Path(archive, "models/").iterdir()]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    @cache
    def workspace_and_data(name):
        with zipfile.ZipFile(Path(__file__).with_name(name)) as archive:
            archive.extractall(root := tmp_path_factory.mktemp("released"))
        return (workspace := Workspace(root)), Dataset.load(workspace, Competition.load(workspace))

    return workspace_and_data


@pytest.mark.parametrize(("archive", "experiment"), KEPT)
def test_a_released_model_predicts_the_same(opened, tmp_path, archive, experiment):
    workspace, data = opened(archive)
    if experiment.endswith("xgboost"):
        pytest.importorskip("xgboost")
    (saved,) = (folder := workspace.models / experiment).glob("artifacts/saved/*")
    task = first_fold(data, tmp_path, number=int(saved.stem.removeprefix("fold-")))[2]
    with saved.open("rb") as file:
        model = saved_models.restore(file, task, workspace.root)
    predicted = runpy.run_path(str(folder / "experiment.py"))["predict"](model, data.test, task)
    released = np.load(folder / "artifacts/predicted.npy").clip(0, 1)
    assert np.ptp(released) > 0.01 and predicted == pytest.approx(released, abs=1e-5)
    # Cloning reads each of today's constructor arguments from the restored object.
    assert repr(clone(model)) == repr(model)
