"""Recovery in this process: what it restores, what it holds, and what it leaves alone."""

import json
import os
import random
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from autokg import memory
from autokg.agents import orphans
from autokg.base import backup, config, pending_settings, statefile
from autokg.base.errors import NewerFormat
from autokg.base.workspace import Workspace
from autokg.board import leaderboard
from autokg.contest.competition import Competition
from autokg.loop.recovery import Recovery, raw


@pytest.fixture
def workspace(entry, monkeypatch):
    monkeypatch.setenv("AUTOKG_HOME", str(entry.home / ".local/share/autokg"))
    return Workspace(entry.workspace)


def in_a_call(workspace, recovery=None):
    if recovery is None:
        (recovery := Recovery(workspace)).before_run()
    recovery.between_calls()
    statefile.write_text(prompt := workspace.round(1) / "planner_1.prompt.md", "Plan.")
    recovery.begin_call(prompt, {"round": 1, "phase": "planning", "tool": "command"})
    return recovery


def contents(workspace):
    names = {*backup.kept_names(workspace.root), "knowledge_base.json"} - {".autokg/held.json"}
    paths = [
        *workspace.raw.iterdir(),
        *workspace.models.glob("0*/re*.json"),
        *(workspace.root / name for name in names),
    ]
    return {path: path.read_bytes() for path in sorted(paths)}


def test_any_damage_to_any_files_is_undone_and_named(workspace):
    harms = [
        lambda path: None,
        lambda path: path.write_text(""),
        lambda path: path.write_bytes(b"\xff\x00{"),
        lambda path: path.write_text("[]"),
        lambda path: path.write_text("[" * 100_000),
        lambda path: path.mkdir(),
        os.mkfifo,
    ]
    recovery = in_a_call(workspace)
    sound = contents(workspace)
    assert recovery.restore() == [] and len(sound) > 12
    for seed in range(40):
        chance = random.Random(seed)
        recovery.end_call()
        in_a_call(workspace, recovery)
        for path in chance.sample(list(sound), chance.randint(1, 4)):
            path.unlink()
            chance.choice(harms)(path)
        if seed % 5 == 0:
            shutil.rmtree(folder := chance.choice([workspace.state, workspace.models, workspace.raw]))
            if seed % 2:
                folder.write_text("a file in its place")
        recovery.poll()
        assert recovery.restore(), seed
        assert contents(workspace) == sound, seed
    assert len(list(workspace.models.glob("0*/*.npy"))) == 2


def test_what_commands_write_during_a_call_stays_and_what_hands_write_does_not(workspace):
    recovery, task = in_a_call(workspace), Competition.load(workspace)
    known = memory.knowledge(workspace, config.load(workspace).memory)
    known.add("insights", "Towns matter")
    replace(task, metric="log_loss").save(workspace)
    with leaderboard.quota(task).turn():
        leaderboard.quota(task).claim("one")
    assert recovery.restore() == [] and Competition.load(workspace).metric == "log_loss"

    in_a_call(workspace, recovery)
    (workspace.root / "knowledge_base.json").unlink()
    known.add("insights", "Height matters")
    shutil.rmtree(os.environ["AUTOKG_HOME"] + "/quota")
    (workspace.state / "approval.json").write_text('{"version": 1, "verdict": "approved"}')
    workspace.round_state.write_text(json.dumps({**workspace.progress(), "max_cost": 1e6}))
    workspace.kill.touch()
    recovery.poll()
    workspace.kill.unlink()
    assert recovery.restore()
    assert [one.text for one in known.findings()["insights"]][-2:] == ["Towns matter", "Height matters"]
    assert leaderboard.quota(task).left(5) == 4 and workspace.progress()["max_cost"] is None
    assert workspace.kill.exists() and not (workspace.state / "approval.json").exists()


@pytest.mark.parametrize(
    ("key", "value", "applies"),
    [
        ("round.max_rounds", 49, True),
        ("round.max_rounds", 51, False),
        ("rate_limiting.daily_token_budget", 10**9, True),
        ("kaggle.submit", "ask", True),
        ("kaggle.daily_submission_limit", 6, False),
        ("approval.plan", True, True),
        ("memory.cases", 4, True),
        ("memory.embedder", "gemini-embedding-001", False),
        ("agent.pass_env", ["MADE_UP_KEY"], False),
        ("notify.command", ["true"], False),
    ],
)
def test_an_edit_of_the_settings_applies_only_if_it_is_harmless_in_anyone_s_hands(workspace, key, value, applies):
    recovery, before = in_a_call(workspace), pending_settings.flat(workspace)
    workspace.config.write_text(json.dumps(pending_settings.merged(pending_settings.written(workspace), {key: value})))
    recovery.poll()
    workspace.config.write_text("{}")
    recovery.restore()
    assert pending_settings.flat(workspace) == (before | {key: value} if applies else before)
    assert applies or pending_settings.read(workspace)[key] == value


def test_after_a_crash_what_was_edited_later_is_the_user_s(workspace):
    in_a_call(workspace)
    (workspace.state / "autopilot.json").write_text("{}")
    edited = json.dumps({"round": {"max_rounds": 500}})
    workspace.config.write_text(edited)
    os.utime(workspace.config, (time.time() + 5,) * 2)
    recovery = Recovery(workspace)
    (findings,) = recovery.restore(recovery.end_orphans()[0])
    assert findings.startswith(".autokg/autopilot.json had") and workspace.config.read_text() == edited


def test_files_that_a_power_cut_has_emptied_come_back_and_a_slip_of_the_hand_is_left(workspace):
    in_a_call(workspace).end_call()
    sound = workspace.round_state.read_bytes()
    workspace.round_state.write_bytes(b"\0" * len(sound))
    workspace.competition.write_text("")
    workspace.config.write_text('{"round": oops}')
    assert "could not be read" in Recovery(workspace).before_run()[0]
    assert workspace.round_state.read_bytes() == sound and Competition.load(workspace).name == "sample"
    assert "oops" in workspace.config.read_text()


def test_a_copy_of_a_workspace_in_mid_call_shares_nothing_with_it(workspace):
    recovery = in_a_call(workspace)
    twin = Workspace(shutil.copytree(workspace.root, workspace.root.with_name("twin")))
    statefile.write(twin.comments, {"comments": [{"id": "C1", "text": "only here", "read": False}]})
    assert Recovery(twin).open_call is None and recovery.restore() == [] and workspace.unread_comments() == []


def test_data_too_large_to_copy_outlives_a_deletion_and_is_waited_for_after_a_change(workspace, monkeypatch):
    monkeypatch.setattr(raw, "_MOST_BYTES", 0)
    monkeypatch.setattr(raw, "_FICLONE", 0)
    recovery, train = in_a_call(workspace), workspace.raw / "train.csv"
    original = train.read_bytes()
    assert not train.stat().st_mode & 0o222
    (workspace.raw / "test.csv").unlink()
    train.chmod(0o644)
    train.write_bytes(original.swapcase())
    restored, lost = recovery.restore()
    assert restored.startswith("data/raw/test.csv had") and "no copy" in lost
    assert recovery.missing_data(accept_loss=False) == ["data/raw/train.csv"]
    train.write_bytes(original)
    assert recovery.missing_data(accept_loss=False) == []


def test_a_newer_format_is_refused_by_name_and_never_written_over(entry, workspace):
    for name in sorted(backup.kept_names(workspace.root)):
        if (path := workspace.root / name).suffix == ".json":
            sound = path.read_bytes()
            path.write_text('{"version": 2}')
            for attempt in (Recovery(workspace).before_run, lambda path=path: statefile.write(path, {})):
                with pytest.raises(NewerFormat, match=f"{name} has format version 2"):
                    attempt()
            path.write_bytes(sound)
    workspace.comments.write_text('{"version": 2}')
    for command in (["run"], ["comment", "hello"]):
        assert "master_comments.json has format version 2" in entry.run(*command, code=1).stderr


def test_a_process_that_has_only_inherited_an_agent_s_id_is_left_alone(tmp_path):
    process = subprocess.Popen(["sleep", "600"], start_new_session=True)
    try:
        (tmp_path / "roster").write_text(f"{process.pid} {orphans.start_time(os.getpid())}\n")
        assert orphans.end(tmp_path / "roster") == 0 and process.poll() is None
        (tmp_path / "roster").write_text(f"{process.pid} {orphans.start_time(process.pid)}\n")
        assert orphans.end_all(tmp_path) == 1 and process.wait() == -9
    finally:
        process.kill()


def test_an_agent_that_has_ended_is_known_by_the_age_of_what_it_left_in_its_session(tmp_path):
    agent = subprocess.Popen(["sh", "-c", "sleep 600 >&- & echo $!"], stdout=subprocess.PIPE, start_new_session=True)
    boot, _, born = orphans.start_time(agent.pid).partition("/")
    child = psutil.Process(int(agent.communicate()[0]))
    try:
        for listed, count in ((f"another-boot/{born}", 0), (f"{boot}/{float(born) - 31:f}", 0), (f"{boot}/{born}", 1)):
            (tmp_path / "roster").write_text(f"{agent.pid} {listed}\n")
            assert orphans.end_all(tmp_path) == count
    finally:
        with suppress(psutil.Error):
            child.kill()
