"""What each release wrote opens, whole, in this one. `keep.py` wrote the archives."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

import cbr
from autokg import memory
from autokg.base.statefile import VERSION
from autokg.base.workspace import Workspace

# They follow the calendar, or the files' times.
OF_THE_MOMENT = {"last_activity", "calls_this_hour", "tokens_today", "submissions_left_today"}


def opened(box, version, kind="version"):
    with zipfile.ZipFile(Path(__file__).with_name(f"{kind}-{version}.zip")) as archive:
        archive.extractall(box.base / "kept")
    shutil.copytree(box.base / "kept/workspace", box.workspace, dirs_exist_ok=True)
    shutil.copytree(box.base / "kept/home", box.home / ".local/share/autokg")
    return json.loads((box.base / "kept/shown.json").read_text())


def as_far_as(then, now):
    """`now`, less the fields that have been added since."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: then[name] if name in OF_THE_MOMENT else as_far_as(then[name], now[name]) for name in then}
    if isinstance(then, list) and isinstance(now, list):
        return [as_far_as(*pair) for pair in zip(then, now, strict=True)]
    return now


def assert_as_shown(box, shown):
    entry = box.read("submissions/best.csv")
    assert box.json("blend")["cv"] == shown["status"]["best_cv"] and box.read("submissions/best.csv") == entry
    for view, then in shown.items():
        assert as_far_as(then, box.json(*view.split())) == then, view


def rerun_alike(box, shown, name):
    then = next(row for row in shown["experiment list"] if row["name"] == name)
    again = box.json("experiment", "run", f"models/{then['id']}/experiment.py")
    assert (again["hash"], again["cv"]) == (then["hash"], then["cv"])
    return again


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_it_shows_what_it_showed_and_the_work_goes_on(box, version):
    shown = opened(box, version)
    assert {row["status"] for row in shown["experiment list"]} == {"scored", "failed", "rejected"}
    assert shown["cases"] and shown["scores"]["submissions"]
    assert_as_shown(box, shown)

    again = rerun_alike(box, shown, "stacked")
    box.run("export", "--check")
    box.configure(agent={"cli_tool": "command", "command": ["true"]}, round={"development_max_loops": 1})
    box.run("run", "--max-rounds", "2", code=21)
    assert "No neural nets" in box.read("rounds/round_2/planner_1.prompt.md")
    assert box.json("status")["damage"] == [] and box.json("experiment", "show", again["id"])["audit"] == "replayed"
    assert {case["id"] for case in shown["cases"]} <= {case["id"] for case in box.json("cases")}


@pytest.mark.thorough
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_task_files_workspace_opens_with_its_masks_and_controls(box, version):
    shown = opened(box, version, "task-file")
    assert_as_shown(box, shown)
    rerun_alike(box, shown, "honest")
    assert "unwanted" in box.run("entry").stdout


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("run", "competition.json"),
        ("run", ".autokg/round_state.json"),
        ("comment Hello", "master_comments.json"),
        ("scores", "leaderboard.json"),
        ("cases", "../home/.local/share/autokg/memory/format.json"),
    ],
)
def test_a_newer_format_is_refused_by_name_and_left_as_it_is(box, command, name):
    opened(box, VERSION)
    newer = json.dumps({**box.read(name), "version": VERSION + 1})
    path = box.write(name, newer)
    said = box.run(*command.split(), code=1).stderr
    assert (path.parent.name if command == "cases" else path.name) in said and f"version {VERSION + 1}" in said
    assert path.read_text() == newer


def test_the_first_releases_cases_are_completed_by_their_workspace(box, monkeypatch):
    opened(box, 1)
    monkeypatch.setenv("AUTOKG_HOME", str(box.home / ".local/share/autokg"))
    workspace, base = Workspace(box.workspace), memory.case_base(cbr.Settings())
    before = {case.id: case for case in base.cases()}
    assert any(case.solution.settings for case in before.values())
    assert {(case.bound_to, base.origin(*base.find(case.id))) for case in before.values()} == {(None, "other")}

    base.forget([forgotten := min(before, key=lambda identity: before[identity].experiment)])
    memory.retain(workspace, cbr.Settings())
    after = {case.id: case for case in base.cases()}
    assert after.keys() == before.keys() - {forgotten}
    for case in after.values():
        assert (case.lesson, case.figures, case.created) == tuple(
            getattr(before[case.id], name) for name in ("lesson", "figures", "created")
        )
        assert case.bound_to is not None and case.author and base.origin(*base.find(case.id)) == "own"
    bound = {case.experiment: case.bound_to for case in after.values()}
    assert bound == {"0004-saved": ["height", "weight", "y"], "0005-stacked": ["0003-rule", "0004-saved"]}
