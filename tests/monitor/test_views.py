"""What the panes draw, at any size and from any state."""

import fcntl
import json
import os
import shutil
import time

import pytest
import records
from hypothesis import given, settings
from hypothesis import strategies as st

from autokg.base import statefile, usage
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.views import status
from autokg.views.monitor import chart, scores_pane
from autokg.views.monitor.dashboard import Dashboard

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
HOSTILE = "[blink]漢字\x1b[2J\x9b\u202e\r\t[/]"


def change(entry, name, /, **fields):
    entry.write(name, json.dumps({**entry.read(name), **fields}))


def add_result(entry, number, **fields):
    first = entry.read("models/0001-booster/result.json")
    identity = f"{number:04d}-copy"
    entry.write(f"models/{identity}/result.json", json.dumps({**first, "id": identity, **fields}))


def drawn(dashboard, width=120, height=50):
    return "\n".join(text.plain for text in dashboard.frame(width, height))


@pytest.fixture
def running(entry):
    """The workspace, locked as a run locks it."""
    descriptor = os.open(entry.workspace, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    yield Workspace(entry.workspace)
    os.close(descriptor)


def test_hostile_text_stays_text_and_every_size_is_filled_exactly(entry, running):
    change(entry, "competition.json", name=HOSTILE)
    change(entry, "master_comments.json", comments=[{"id": "C1", "text": HOSTILE, "read": True, "answer": HOSTILE}])
    change(entry, ".autokg/round_state.json", waiting={"cause": HOSTILE * 9, "until": None})
    entry.write("rounds/round_0/planner_9.transcript.md", f"column {HOSTILE}\n{'x' * 5000}")
    dashboard = Dashboard(running, "all")
    assert drawn(dashboard, 200, 60).count(r"[blink]漢字\x1b[2J\x9b\u202e") >= 5
    for width, height in [(1, 1), (2, 3), (9, 5), (40, 12), (69, 24), (70, 8), (80, 24), (200, 60)]:
        frame = dashboard.frame(width, height)
        assert [text.cell_len for text in frame] == [width] * height
        assert all(text.plain.isprintable() and "unexpected" not in text.plain for text in frame)


def test_a_small_pane_keeps_the_wait_and_the_cost_in_sight(entry, running):
    waiting = {"cause": "claude: rate limited. " + "Try later. " * 30, "until": time.time() + 7230}
    change(entry, ".autokg/round_state.json", waiting=waiting, max_cost=25, ends=time.time() + 3 * 86400 + 60)
    entry.write(".autokg/calls.json", json.dumps({"calls": [(time.time() - age) * 1000 for age in (4000, 50, 5)]}))
    used = {"model": "m", **dict.fromkeys(usage.TOKENS, 400_000), "cost": 12.4}
    usage.record(running, 1, "planning", "claude", [used])
    pane = drawn(Dashboard(running, "status"), 39, 12)
    for text in (
        "WAITING",
        "2h00m more",
        "claude: rate",
        "3d00h left",
        "$12.40 of $25 · 1.2M tokens",
        "2 of 100",
        "0 unread",
    ):
        assert text in pane
    usage.record(running, 1, "planning", "codex", [{**used, "cost": None}])
    change(entry, ".autokg/round_state.json", waiting={**waiting, "cause": "claude: logged out. Run /login"})
    pane = drawn(Dashboard(running, "status"), 39, 12)
    assert "over $12.40" in pane and "NEEDS YOU" in pane


def test_a_broken_file_is_named_in_its_pane_until_it_is_mended(entry):
    dashboard, sound = Dashboard(Workspace(entry.workspace), "all"), entry.read("master_comments.json")
    entry.write("master_comments.json", "{")
    assert "not valid JSON" in " ".join(drawn(dashboard, 200).split()) and "0001-booster" in drawn(dashboard)
    entry.write("master_comments.json", json.dumps(sound))
    entry.write(".autokg/config.json", '{"nonsense": 1}')
    assert "ENDED" in drawn(dashboard) and "config.json has a fault" in drawn(dashboard, 200)


def test_an_idle_dashboard_reads_no_state_again(entry, monkeypatch):
    dashboard, read = Dashboard(Workspace(entry.workspace), "all"), []
    drawn(dashboard), drawn(dashboard)
    monkeypatch.setattr(
        statefile, "read", lambda path, *rest, real=statefile.read: read.append(path) or real(path, *rest)
    )
    drawn(dashboard)
    assert not read
    add_result(entry, 2, cv=0.999)
    assert "0002-copy" in drawn(dashboard) and read


@pytest.mark.parametrize(("metric", "best"), [("auc", [0.5, 0.5, 0.8, 0.8]), ("logloss", [0.5, 0.4, 0.4, 0.3])])
def test_the_line_follows_the_metric_and_leaves_out_what_cannot_be_compared(entry, metric, best):
    change(entry, "competition.json", metric=metric)
    workspace = Workspace(entry.workspace)
    (workspace.state / "entry.json").unlink()
    for number, (cv, round_number) in enumerate([(0.5, 1), (0.4, 1), (0.7, 2), (0.3, 4)], start=2):
        add_result(entry, number, cv=cv, round=round_number, hash=Competition.load(workspace).hash)
    change(entry, "models/0001-booster/result.json", hash="other")
    (workspace.state / "ledger.json").unlink()
    change(entry, ".autokg/round_state.json", history=[{"round": 0, "best_cv": 0.99}, {"round": 2, "best_cv": 0.8}])
    sent = [{"number": 1, "id": "blend-0004", "round": 3, "at": "2020", "cv": 0.8, "board": 0.75, "status": "scored"}]
    change(entry, "leaderboard.json", submissions=[*sent, {**sent[0], "number": 2, "board": None, "status": "pending"}])
    assert scores_pane.gather(workspace).series == chart.Series([0.5, 0.4, 0.7, 0.3], best, [(2, 0.75)])
    pane = drawn(Dashboard(workspace, "scores"))
    assert pane.count("◆") == 2 and "pending" in pane and "0.75000" in pane
    facts = status.gather(workspace)
    assert facts["board"] == 0.75 and "blend-0004, pending" in status.render(facts)


def test_the_chart_puts_scores_where_its_axis_says():
    lines = [text.plain for text in chart.draw(chart.Series([1, 2, 1.5], [1, 2, 2], [(2, 3.0)]), 14, 6)]
    assert lines[:5] == ["3.00┤       ◆ ", "    │         ", "2.00┤    ╭────", "    │    │  · ", "1.00┤────╯    "]


@quick
@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=50), st.integers(30, 90), st.integers(3, 20))
def test_the_chart_fits_any_scores(scores, width, height):
    best = [max(scores[: place + 1]) for place in range(len(scores))]
    lines = chart.draw(chart.Series(scores, best, [(0, scores[-1])]), width, height)
    assert [text.cell_len for text in lines[:-1]] == [width] * (height - 1)
    assert sum(text.plain.count("◆") for text in lines[:-1]) == 1


def test_a_reader_saves_the_mended_index_and_a_new_experiment_inherits_no_row(entry):
    workspace = Workspace(entry.workspace)
    add_result(entry, 2)
    assert [row.status for row in ledger.rows(workspace)] == ["scored", "scored"]
    assert len(entry.read(".autokg/ledger.json")["experiments"]) == 2
    shutil.rmtree(workspace.models / "0002-copy")
    assert records.add(workspace, "copy") == "0002-copy"
    assert [row.status for row in ledger.rows(workspace)] == ["scored", "queued"]
