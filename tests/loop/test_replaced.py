"""What the user does to a workspace as a whole, or to its data, is never undone."""

import json
import shutil
import time

import pytest
from loop.test_recovery import in_a_call, workspace  # noqa: F401
from loop.test_stopping import HANG, hanging_agent, is_gone

from autokg.base import comments
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.loop.anchor import Anchor
from autokg.loop.recovery import Recovery


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_a_renamed_workspace_ends_its_run_and_goes_on_in_its_new_place(entry):
    entry.agent(planner=f"rm competition.json; {HANG}")
    run = entry.start("run")
    agent, old = hanging_agent(entry), entry.workspace
    entry.workspace = old.rename(entry.base / "renamed")
    comments.add(Workspace(entry.workspace), "after the move")
    assert f"has been moved to {entry.workspace}" in entry.finish(run, 1).stderr
    assert is_gone(agent) and not old.exists()
    assert entry.json("status")["unread_comments"] == 1 and entry.read("competition.json")["name"] == "sample"


@pytest.mark.parametrize("keeps_folder", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_a_run_leaves_alone_what_takes_its_workspace_s_place(entry, after_round_0, keeps_folder):
    other = shutil.copytree(after_round_0.workspace, entry.base / "other")
    (other / "competition.json").write_text(json.dumps(entry.read("competition.json") | {"name": "another"}))
    entry.agent(planner=HANG)
    entry.run("comment", "for the old one")
    run = entry.start("run")
    agent = hanging_agent(entry)
    for path in entry.workspace.iterdir() if keeps_folder else [entry.workspace]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree(other, entry.workspace, dirs_exist_ok=True)
    assert "deleted, replaced or restored" in entry.finish(run, 1).stderr and is_gone(agent)
    expected = {entry.workspace / path.relative_to(other): held for path, held in contents(other).items()}
    assert contents(entry.workspace) == expected


@pytest.mark.parametrize("how", ["with its times", "without its times", "over it", "one file"])
def test_a_copy_that_is_restored_after_a_crash_stays(workspace, how):  # noqa: F811
    in_a_call(workspace).end_call()
    kept = shutil.copytree(workspace.root, workspace.root.with_name("kept"))
    task = workspace.competition.read_bytes()
    changed = Competition.load(workspace)
    changed.metric = "log_loss"
    changed.save(workspace)
    comments.add(workspace, "a bad idea")
    anchor = Anchor(workspace)
    anchor.store = in_a_call(workspace).store
    assert not anchor.is_lost()
    time.sleep(0.6)
    if how == "one file":
        shutil.copy2(kept / "competition.json", workspace.competition)
    else:
        shutil.rmtree(workspace.root if how != "over it" else workspace.raw)
        copy = shutil.copy if how == "without its times" else shutil.copy2
        shutil.copytree(kept, workspace.root, copy_function=copy, dirs_exist_ok=True)
    assert anchor.is_lost() == (how != "one file")

    recovery = Recovery(workspace)
    findings = [] if recovery.open_call is None else recovery.restore(recovery.end_orphans()[0])
    assert findings + recovery.before_run() == [] and workspace.competition.read_bytes() == task
    assert len(workspace.all_comments()) == (how == "one file")


@pytest.mark.thorough
def test_replaced_data_ends_the_run_with_the_remedy_before_any_call(entry):
    entry.agent()
    test = entry.workspace / "data/raw/test.csv"
    changed = test.read_text().replace("Ayr", "Bern")
    test.unlink()
    assert "test.csv is missing" in entry.run("run", code=1).stderr
    test.write_text(changed)
    assert "autokg task --refresh" in entry.run("run", code=1).stderr
    assert entry.calls() == [] and entry.json("status")["experiments"] == {"scored": 1}
