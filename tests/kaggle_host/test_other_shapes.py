"""Kaggle competitions that are no plain tables, and uploads by hand."""

import io
import tarfile

import made_up_shapes as shapes
import pytest
from standins.kaggle_server import SLUG, zipped

from autokg.base.errors import UserError
from autokg.base.workspace import Workspace
from autokg.board import agreement, finals, leaderboard, requesting
from autokg.cli import init
from autokg.contest.competition import Competition


@pytest.mark.parametrize(
    ("files", "warning"),
    [({}, "no data to download"), ({"train.zip": b"PK, and then no archive"}, "train.zip could not be unpacked"),
     ({"train.csv": b"id,x,y\n", "test.csv": b"id,x\n"}, "")],
)  # fmt: skip
def test_any_download_leaves_a_workspace(box, kaggle, monkeypatch, files, warning):
    monkeypatch.chdir(box.workspace)
    kaggle.files, kaggle.archive = files, zipped(files)
    init.command(SLUG, agent="autopilot")
    competition = Competition.load(Workspace(box.workspace))
    assert competition.kind == "unknown" and warning in " ".join(competition.warnings)
    assert sorted(path.name for path in (box.workspace / "data/raw").iterdir()) == sorted(files)


@pytest.mark.thorough
def test_an_unscored_archive_is_sent_under_its_name_and_the_boards_best_is_the_entry(box, kaggle):
    def moves(content):
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            return float(archive.extractfile("moves.txt").read())

    folder, task = shapes.GAME_AGENT.files(box.base, "maximize", "minimize")
    kaggle.files = {"rules.json": (folder / "rules.json").read_bytes()}
    kaggle.archive, kaggle.judge = zipped(kaggle.files), moves
    box.run("init", SLUG, "--task", task)
    for count in (20, 10, 30):
        shapes.run(box, f"in_{count}", f'return [{{"moves.txt": "{count}"}}]')
    assert [box.json("submit", number)["board"] for number in (2, 1)] == [10, 20]
    assert kaggle.file_names == ["submission.tar.gz"] * 2
    assert moves((box.workspace / "submissions/best.tar.gz").read_bytes()) == 10
    assert [row["file"] for row in box.json("finals")["finals"]] == [
        "submissions/001-0002-in_10.tar.gz",
        "submissions/002-0001-in_20.tar.gz",
    ]
    assert (
        shapes.run(box, "next", 'assert task.best()[0]["moves.txt"] == "10"\nreturn task.best()')["status"]
        == "unscored"
    )


def test_a_hand_upload_is_noted_with_no_call_and_a_gross_gap_is_said(desk, kaggle):
    workspace, competition = desk.workspace, desk.competition
    desk.enter(1)
    kept = workspace.best.read_bytes()
    assert requesting.record_score(workspace, "best", 0.01)["gap"] == pytest.approx(-0.49)
    assert "sign of a wrong task" in agreement.warning(leaderboard.everything(workspace), competition)
    desk.enter(2)
    requesting.record_score(workspace, "best", 0.45)
    (workspace.root / "uploaded.csv").write_bytes(kept)
    assert requesting.record_score(workspace, workspace.root / "uploaded.csv", 0.51)["id"] == "0001-guess"
    rows = leaderboard.everything(workspace)
    assert [row["board"] for row in finals.choose(rows, competition)] == [0.51, 0.45]
    assert not agreement.warning(rows, competition) and not kaggle.calls
    assert not requesting.request(workspace, "best", "", "reviewer")[1]
    desk.send(3)
    with pytest.raises(UserError, match="comes from the host"):
        requesting.record_score(workspace, "best", 0.9)
