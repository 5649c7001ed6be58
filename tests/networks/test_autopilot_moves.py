"""Which networks autopilot downloads and plans, by the task, the time and the machine's speed."""

import os
import shutil
import time
import zipfile
from itertools import chain

import numpy as np
import pandas as pd
import pytest
import records
import tiny_networks
from samples import understood, write
from sandbox import until

from autokg.agents.autopilot import developer, networks, planner, source
from autokg.agents.autopilot.state import RunState
from autokg.base import statefile
from autokg.base.workspace import Workspace
from autokg.lifecycle.task_changes import changes
from autokg.referee import client, prefetch, queue
from autokg.referee.worker.downloading import Downloads
from autokg.runtime import spawning, weights
from autokg.toolkit import needs

ENGLISH = "the ship was in the wind and it is at sea with a fox on board".split()  # noqa: SIM905


def texts(words=ENGLISH, length=15, numbers=0, rows=4000):
    rng = np.random.RandomState(0)
    table = pd.DataFrame({"id": range(rows), **{f"x{at}": rng.rand(rows) for at in range(numbers)}})
    said = [" ".join(rng.choice(words, length)) + f" n{n}" for n in range(rows)]
    return table.assign(**{"said": said} if length else {}, y=rng.randint(2, size=rows))


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Plans a round on a table, at 50 GFLOP a second, and gives the workspace and the moves with networks."""
    monkeypatch.setenv("AUTOKG_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("AUTOKG_ROLE", "planner")
    monkeypatch.setattr(networks, "_speed", lambda _: 50)
    workspace = Workspace(tmp_path / "workspace")

    def run(table, seconds, comment=None, **told):
        if not workspace.root.exists():
            data = understood(write(tmp_path / "download", table, overview="AUC") if table is not None else
                              tiny_networks.mixed(tmp_path / "download", 280), **told)  # fmt: skip
            shutil.copytree(data.files.folder, workspace.raw)
            data.competition.save(workspace)
            done = {"status": "scored", "cv": 0.6, "seconds": 2.0, "hash": data.competition.hash}
            records.finish(workspace, records.add(workspace, "booster", round=0), **done)
        statefile.write(
            workspace.comments, {"comments": [{"id": "C1", "text": comment, "read": False}] * bool(comment)}
        )
        monkeypatch.setenv("AUTOKG_DEADLINE", str(time.time() + seconds) if seconds else "")
        planner.run(state := RunState(workspace, 1))
        return workspace, {name: move for name, move in state.playbook.saved.items() if move.has("downloads")}

    return run


@pytest.fixture
def downloaded(monkeypatch):
    monkeypatch.setattr(needs.Needs, "lacking", [])


@pytest.fixture
def asked(monkeypatch):
    """What autopilot asks the worker to download."""
    names = []
    monkeypatch.delenv("AUTOKG_DOWNLOADS")
    monkeypatch.setattr(needs.Needs, "lacking", ["all"])
    monkeypatch.setattr(queue, "start_worker", lambda _: None)
    monkeypatch.setattr(prefetch, "ask", lambda _, *wanted: names.extend(chain(*wanted)) or prefetch.Request(*wanted))
    return names


@pytest.mark.parametrize(
    ("table", "seconds", "comment", "wanted"),
    [
        (texts(), 1800, None, "all-MiniLM-L6"),
        (texts("der die das und Schiff Wind ist nicht".split()), 1800, None, "multilingual"),  # noqa: SIM905
        (texts(), 100, None, None),
        (texts(rows=400), None, None, None),
        (texts(length=5, numbers=6), None, None, None),
        (texts(length=0, numbers=6), 4000, None, "tabicl"),
        (texts(length=0, numbers=6, rows=400), 100, "Try TabM", "torch"),
    ],
    ids=["prose", "German", "short run", "few rows", "names beside a table", "long run", "asked for"],
)
def test_it_downloads_only_what_is_worth_it(plan, asked, table, seconds, comment, wanted):
    _, moves = plan(table, seconds, comment)
    assert not moves and (any(wanted in name for name in asked) if wanted else not asked)


@pytest.mark.parametrize(
    ("seconds", "told", "name", "is_holdout"),
    [(300, {}, "minilm", True), (1200, {"folds": 5}, "minilm", False), (20_000, {}, "roberta", False)],
)
def test_the_encoder_and_the_folds_fit_the_time(plan, downloaded, seconds, told, name, is_holdout):
    workspace, moves = plan(texts(), seconds, "fine-tune it", **told)
    (move,) = (move for move in moves.values() if move.has("finetunes"))
    assert move.name == f"finetuned_{name}" and move.seconds < seconds
    request = changes.requested(workspace)
    assert request["overrides"]["folds"] == 1 and "each of 5 folds" in request["reason"] if is_holdout else not request


@pytest.mark.parametrize(("table", "most"), [(texts(), 90), (texts(length=0, numbers=6), 630)], ids=["texts", "table"])
def test_the_baseline_leaves_its_time_to_a_fine_tuning(plan, asked, monkeypatch, table, most):
    monkeypatch.setattr(client, "start", lambda *_, budget, **__: budget)
    state = RunState(plan(table, 1800)[0], 0)
    assert 0.8 * most < developer.start(state, state.baseline, may_be_cut=False) <= most


def test_a_smaller_encoder_stands_in_for_one_that_cannot_be_had(plan, downloaded, monkeypatch):
    monkeypatch.setattr(weights, "cached", lambda name: name.endswith("L6-v2"))
    assert "finetuned_minilm" in plan(texts(), 20_000, "fine-tune it")[1]


def test_a_failed_download_gives_way_to_the_next_encoder(plan, downloaded, monkeypatch):
    monkeypatch.delenv("AUTOKG_DOWNLOADS")
    workspace, moves = plan(texts(), 20_000, "fine-tune it")
    prefetch.ask(workspace, [], [moves["finetuned_roberta"].arguments["model"]])
    prefetch.finish(*prefetch.waiting(workspace), "403")
    assert "finetuned_minilm12" in plan(None, 20_000, "fine-tune it")[1]


@pytest.mark.thorough
def test_every_move_names_the_model_that_is_downloaded_for_it(plan, downloaded):
    workspace, planned = plan(None, 3000)
    state = RunState(workspace, 1)
    moves = networks.open_moves(state)
    assert {"backbone_linear", "hearing_linear"} <= planned.keys() and moves[0].name.startswith("finetuned_dino")
    for move in moves:
        compile(text := source.written(move, state.profile), move.name, "exec")
        assert f'"{needs.of([text]).models[0]}"' in text


def test_without_downloads_it_says_once_what_it_would_have_used_and_goes_on(plan, capsys):
    for _ in range(2):
        workspace, moves = plan(texts(), 1800)
        assert not moves and "**words_linear**" in (workspace.round(1) / "plan.md").read_text()
    said = capsys.readouterr().out
    assert said.count("would have used sentence-transformers/all-MiniLM-L6-v2") == 1 and "turned off" in said


@pytest.mark.thorough
def test_the_worker_fetches_ahead_and_keeps_the_reason_for_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "PATH": os.defpath, "AUTOKG_DOWNLOADS": "off"})
    monkeypatch.setattr(spawning, "call", lambda work: work())
    workspace, wheel = Workspace(tmp_path), tmp_path / "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    prefetch.ask(workspace, local := [f"tiny @ {wheel.as_uri()}"], [])
    prefetch.ask(workspace, [], ["some/model"])
    downloads, shown = Downloads(workspace), []
    until(
        lambda: downloads.prefetch(str) or shown.append(prefetch.progress(workspace)) or not prefetch.waiting(workspace)
    )
    assert not needs.Needs(tuple(local)).lacking and any(shown) and not downloads
    assert "could not get some/model: downloads are turned off" in prefetch.ask(workspace, [], ["some/model"]).error


def test_a_fine_tuning_that_used_up_its_longest_time_is_not_run_again(plan, downloaded):
    workspace, moves = plan(texts(), None, "fine-tune it")
    (name,) = [name for name, move in moves.items() if move.seconds]
    done = {"status": "scored", "cv": 0.7, "seconds": 7000.0, "hash": RunState(workspace, 1).competition.hash}
    records.finish(workspace, records.add(workspace, name, round=1, budget=7200.0), rushed=True, **done)
    assert name in RunState(workspace, 2).done
