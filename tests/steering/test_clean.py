"""autokg clean"""

import shutil

import numpy as np
import pytest
import records
from sandbox import REPOSITORY
from steering.terminal import Terminal

from autokg.base import statefile
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.experiments import ledger
from autokg.lifecycle import cleanup, retention
from autokg.referee import entry

BULK = "x" * cleanup.BULKY_BYTES
OWN = {"id", "name", "parent", "source"}


def add(box, name, source="", **result):
    """A poor experiment with bulky files, recorded as the worker would. With status "queued" it stays so."""
    workspace = Workspace(box.workspace)
    baseline = ledger.rows(workspace)[0].id
    identity = records.add(workspace, name, source, round=0, parent=result.pop("parent", None))
    for file in ("oof.npy", "test.npy"):
        shape = np.load(workspace.models / baseline / file).shape
        np.save(workspace.models / identity / file, np.full(shape, 0.5, "float32"))
        with (workspace.models / identity / file).open("a") as padded:
            padded.write(BULK)
    box.write(f"models/{identity}/artifacts/model.bin", BULK)
    if result.get("status") != "queued":
        known = {**vars(ledger.record(workspace, baseline)), "cv": 0.5, **result}
        records.finish(workspace, identity, **{key: known[key] for key in known.keys() - OWN})
    return identity


def weigh(box, **changes):
    """As if the blend had considered them all, and kept the entry."""
    workspace = Workspace(box.workspace)
    competition = Competition.load(workspace)
    best = {**entry.read(workspace, competition), **changes}
    entry.write(workspace, competition, best, ledger.audited(workspace, competition))


def listed(box):
    return {item.path.removeprefix("models/") for item in cleanup.find(Workspace(box.workspace))}


def test_what_is_needed_is_never_listed(steered):
    box = steered
    in_old_blend = add(box, "early")
    source = add(box, "source")
    member = add(box, "member", f"load('models/{source}/artifacts/model.bin')")
    sent, in_sent, parent, loser = (add(box, name) for name in ("sent", "in_sent", "parent", "loser"))
    add(box, "other_metric", hash="another")
    add(box, "provisional", audit=None)
    add(box, "imported", audit="unverified")
    stacker = add(box, "stacker", stacked_on=[add(box, "below")])
    add(box, "queued", status="queued", parent=parent)
    failed = add(box, "failed", status="failed", error="ValueError", cv=None)
    cut = add(box, "cut", status="cancelled", error="cut short after 1 fold", cv=None)
    empty, ancestor = (add(box, "empty", status="cancelled", error="on request", cv=None) for _ in range(2))
    last = add(box, "last", status="cancelled", error="on request", cv=None, parent=ancestor)
    assert f"{loser}/artifacts" not in listed(box)

    weigh(box, weights={member: 1.0})
    rows = [{"id": sent}, {"id": "stack-0009", "weights": {in_sent: 1}}, {"id": f"blend-{in_old_blend[:4]}"}]
    statefile.write(box.workspace / "leaderboard.json", {"submissions": rows})
    unscored = {
        f"{one}/{file}" for one in (failed, cut, ancestor, last) for file in ("artifacts", "oof.npy", "test.npy")
    }
    assert listed(box) == {f"{loser}/artifacts", f"{stacker}/artifacts", empty, *unscored}


def test_what_became_needed_after_the_list_was_shown_stays(steered):
    workspace, loser = Workspace(steered.workspace), add(steered, "loser")
    weigh(steered)
    shown = cleanup.find(workspace)
    weigh(steered, weights={loser: 1.0})
    assert shown and cleanup.remove(workspace, shown) == []


def test_the_cache_stays_while_a_worker_runs_and_a_link_s_target_always(steered):
    workspace = Workspace(steered.workspace)
    shutil.rmtree(workspace.state / "cache", ignore_errors=True)
    kept = steered.write("data/external/kept", "mine")
    steered.write(".autokg/cache/features", "x").with_name("link").symlink_to(kept.parent)
    shown = cleanup.find(workspace)
    workspace.lock("worker").write_text("1")
    with statefile.locked(workspace.lock("worker")):
        assert listed(steered) == set() and cleanup.remove(workspace, shown) == []
    assert [item.kind for item in cleanup.remove(workspace, shown)] == ["cache"]
    assert kept.exists() and not (workspace.state / "cache").exists()


@pytest.mark.parametrize(
    ("answer", "said"), [("\n", "Nothing was removed"), pytest.param("y\n", "Removed", marks=pytest.mark.thorough)]
)
def test_a_terminal_is_asked(steered, answer, said):
    loser = add(steered, "loser")
    weigh(steered)
    with Terminal(steered, [REPOSITORY / "autokg.sh", "clean"]) as terminal:
        assert f"models/{loser}/artifacts  100.0 kB" in terminal.until("[y/N]")
        terminal.type(answer)
        terminal.until(said)
    assert (steered.workspace / "models" / loser / "artifacts").exists() == (answer == "\n")


def test_a_budget_is_kept_at_the_cost_of_the_worst_and_is_cheap_until_it_is_due(steered, monkeypatch):
    box, workspace = steered, Workspace(steered.workspace)
    monkeypatch.setattr(retention, "_BEST", 2)
    monkeypatch.setattr(retention, "_NEWEST", 1)
    kept = [add(box, "imported", audit="unverified", cv=0.1), add(box, "provisional", audit=None, cv=0.1)]
    losers = [add(box, "loser", cv=0.5 - number / 100) for number in range(6)]
    kept += [add(box, "member", cv=0.1), add(box, "queued", status="queued")]
    weigh(box, weights={kept[2]: 1.0})

    def having(file):
        return [path.parent.name for path in sorted(workspace.models.glob(f"*/{file}")) if path.parent.name in losers]

    # Each has 0.1 MB of saved models, and 0.2 MB of predictions.
    assert cleanup.trim(workspace, 0.003) == []
    assert {item.kind for item in cleanup.trim(workspace, 0.0027)} == {"saved_models", "predictions"}
    assert having("artifacts") == [] and having("oof.npy") == having("test.npy") == losers[:5]
    assert cleanup.trim(workspace, 0.0001) and having("oof.npy") == losers[:1]
    assert all((workspace.models / one / file).exists() for one in kept for file in ("oof.npy", "artifacts"))

    monkeypatch.setattr(cleanup, "_size", None)
    assert cleanup.trim(workspace, 0.0001) == []


def test_the_command_removes_what_it_lists(steered):
    loser = add(steered, "loser")
    weigh(steered)
    planned = steered.json("clean")
    assert not planned["removed"] and steered.json("clean", "--yes") == {**planned, "removed": True}
    assert not (steered.workspace / "models" / loser / "artifacts").exists()


@pytest.mark.thorough
def test_everything_works_afterwards(steered):
    box = steered
    add(box, "empty", status="cancelled", error="on request", cv=None)
    losers = [add(box, "loser", cv=0.5 - number / 1000) for number in range(62)]
    weigh(box)
    ranking = box.json("scores", "--all")["experiments"]
    assert "autokg clean --yes" in box.run("clean").stdout
    (box.workspace / "report.html").unlink(missing_ok=True)
    planned = box.json("clean")
    assert not planned["removed"] and box.json("clean", "--yes") == {**planned, "removed": True}
    assert "nothing to remove" in box.run("clean").stdout
    weak = [loser for loser in losers if not (box.workspace / "models" / loser / "oof.npy").exists()]
    assert weak == losers[39:42] and not list(box.workspace.glob("models/*-empty"))

    scored = [row["id"] for row in ranking if row["status"] == "scored"]
    assert [row["id"] for row in box.json("scores", "--all")["experiments"]] == scored
    box.agent()
    box.run("run", "--max-rounds", "1", code=21)
    assert "0001" in "".join(box.read(".autokg/entry.json")["weights"])
    assert weak[0] in box.read("report.html") and weak[0] in box.run("experiment", "show", weak[0]).stdout
    box.run("export")
