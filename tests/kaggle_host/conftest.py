import os
import shutil
import time
from unittest import mock

import numpy as np
import pytest
import samples
from sandbox import Sandbox
from standins.kaggle_server import SLUG, TOKEN, Kaggle

from autokg.base.config import Kaggle as Settings
from autokg.base.workspace import Workspace
from autokg.board import leaderboard, requesting, sending
from autokg.contest.competition import Competition
from autokg.referee import entry


@pytest.fixture(scope="session")
def download(tmp_path_factory):
    return samples.write(tmp_path_factory.mktemp("download") / "files")


def connect(box, kaggle):
    box.env |= {**kaggle.env, "KAGGLE_API_TOKEN": TOKEN, "AUTOKG_BACK_OFF_MS": "300"}


@pytest.fixture
def kaggle(box, download):
    """The stand-in, which the sandbox and this process both talk to. No test may get a bad submission through."""
    server = Kaggle(download, box.base / "kaggle")
    connect(box, server)
    with mock.patch.dict(os.environ, box.env, clear=True):
        yield server
    server.close()
    assert server.duplicates == [] and server.over_limit == []


@pytest.fixture
def clock(monkeypatch):
    """Sets the time of this process, the stand-in included. It starts at noon UTC."""
    real = time.time

    class Clock:
        offset = 43_200 - real() % 86_400

        def skip(self, seconds):
            self.offset += seconds

        def skip_to_midnight(self, seconds=0):
            self.skip(86_400 - time.time() % 86_400 + seconds)

    made = Clock()
    monkeypatch.setattr(time, "time", lambda: real() + made.offset)
    return made


@pytest.fixture(scope="session")
def after_init(tmp_path_factory, download):
    box = Sandbox(tmp_path_factory.mktemp("init"))
    server = Kaggle(download, box.base / "kaggle")
    connect(box, server)
    box.said = box.run("init", f"https://www.kaggle.com/competitions/{SLUG}/overview?tab=1", "--folds", "2")
    server.close()
    return box


@pytest.fixture(scope="session")
def after_round_0(tmp_path_factory, after_init):
    """Round 0 needs nothing of Kaggle, so it is run with no login."""
    box = Sandbox(tmp_path_factory.mktemp("round0"))
    shutil.copytree(after_init.workspace, box.workspace, dirs_exist_ok=True)
    # With a score there already, no baseline is built.
    box.write("src/tall.py", '"Height."\ndef fit_predict(train, test, task):\n    return test.height.rank(pct=True)\n')
    box.run("experiment", "run", "src/tall.py")
    box.run("run", "--max-rounds", "0", code=21)
    return box


class Desk:
    """A workspace on Kaggle whose entries are made up, so that submitting needs no experiment and no worker."""

    def __init__(self, source, root):
        shutil.copytree(source, root, dirs_exist_ok=True)
        self.workspace, self.settings = Workspace(root), Settings()
        self.competition = Competition.load(self.workspace)

    def enter(self, number):
        ids = range(4, 401, 4)
        rows = zip(ids, np.random.RandomState(number).rand(len(ids)), strict=True)
        self.workspace.best.write_text("id,y\n" + "".join(f"{one},{y:.4f}\n" for one, y in rows))
        name = f"{number:04d}-guess"
        entry.write(self.workspace, self.competition, {"id": name, "cv": 0.5, "se": 0.01, "weights": {name: 1}}, [])

    def ask(self, number, by="reviewer"):
        self.enter(number)
        self.is_new = requesting.request(self.workspace, "best", "", by)[1]
        return self.advance()

    def advance(self):
        return sending.advance(self.workspace, self.settings)

    def send(self, number, by="reviewer"):
        self.ask(number, by)
        return self.advance()

    def statuses(self):
        return [row["status"] for row in leaderboard.everything(self.workspace)]

    def last(self):
        return leaderboard.everything(self.workspace)[-1]

    def slots(self):
        return leaderboard.slots_left(self.workspace, self.settings)


@pytest.fixture
def desk(box, kaggle, after_init):
    return Desk(after_init.workspace, box.workspace)


@pytest.fixture
def other_desk(box, kaggle, after_init):
    return Desk(after_init.workspace, box.base / "another workspace")
