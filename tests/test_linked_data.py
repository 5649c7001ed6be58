"""init --link: whatever happens in the workspace, the user's originals are only read."""

import zipfile

import samples

from autokg.base.backup import Backup
from autokg.base.workspace import Workspace
from autokg.contest.competition import Overrides
from autokg.lifecycle import creation
from autokg.loop.recovery.raw import Raw


def test_links_are_put_back_and_nothing_is_written_through_them(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOKG_HOME", str(tmp_path / "home"))
    folder, workspace = samples.write(tmp_path / "download", overview="AUC"), Workspace(tmp_path / "workspace")
    (folder / "notes.txt").write_text("mine")
    with zipfile.ZipFile(folder / "notes.txt.zip", "w") as archive:
        archive.writestr("notes.txt", "packed")

    def originals():
        return {path: (path.stat().st_mode, path.read_bytes()) for path in folder.iterdir()}

    before, train, test = originals(), workspace.raw / "train.csv", workspace.raw / "test.csv"
    workspace.root.mkdir()
    competition = creation.create(workspace, "linked", creation.Origin(folder, link=True), Overrides(), "autopilot")
    assert (workspace.raw / "notes.txt").read_text() == "packed"
    raw = Raw(workspace, Backup.claim(workspace.root))
    raw.back_up(competition)
    train.unlink()
    test.unlink()
    test.write_text("id\n")
    assert raw.restore(competition, None) == (["data/raw/test.csv", "data/raw/train.csv"], [])
    assert [train.readlink(), test.readlink()] == [folder / "train.csv", folder / "test.csv"] and originals() == before
    train.write_text("written through the link")
    assert raw.restore(competition, None) == ([], ["data/raw/train.csv"])
