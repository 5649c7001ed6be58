"""The steps of a code submission, with a notebook that is written here. test_loop.py sends an exported one."""

import json

import pytest
from standins.kaggle_server import SLUG, Refusal

from autokg import export

CODE = ["import glob, shutil\n", "shutil.copy(*glob.glob('/kaggle/input/*-models/inner/kept.csv'), 'submission.csv')"]
STEPS = ["IntrospectToken", "GetKernel", "StartBlobUpload", "upload", "CreateDataset", "GetDatasetStatus", "SaveKernel",
         "GetKernelSessionStatus", "CreateCodeSubmission"]  # fmt: skip


@pytest.fixture(autouse=True)
def code_competition(desk, kaggle, clock, monkeypatch):
    kaggle.competition["isKernelsSubmissionsOnly"], kaggle.running_looks = True, 2
    desk.competition.host["takes"] = "notebooks"
    desk.competition.save(desk.workspace)

    def write(workspace, what, folder, *, notebook):
        name = folder.name.partition("-")[2]
        (folder / "models/inner").mkdir(parents=True)
        (folder / "models/inner/kept.csv").write_bytes(workspace.best.read_bytes())
        cells = [{"cell_type": "code", "source": [f"# {name}\n", *CODE]}]
        (folder / "submission.ipynb").write_text(json.dumps({"cells": cells}))
        return export.Bundle(folder / "submission.ipynb", folder / "models", name, [name], [], [])

    monkeypatch.setattr(export, "write", write)


def see_through(desk, clock, looks=10):
    for _ in range(looks):
        desk.advance()
        clock.skip(30)


@pytest.mark.parametrize("step", STEPS)
def test_a_dropped_answer_at_any_step_ends_in_one_private_notebook_and_one_submission(desk, kaggle, clock, step):
    kaggle.fail(step, *[None] * (step in ("GetKernel", "GetDatasetStatus")), "drop", after=True)
    desk.ask(1)
    see_through(desk, clock)
    (kernel,), (dataset,), (received,) = kaggle.kernels.values(), kaggle.datasets.values(), kaggle.submissions
    assert not kaggle.faults[step] and kernel["version"] == 1
    assert kernel["isPrivate"] and dataset["isPrivate"] and kernel["enableInternet"] is False
    assert kernel["competitionDataSources"] == [SLUG] and received["content"] == desk.workspace.best.read_bytes()
    assert desk.statuses() == ["scored"] and desk.last()["board"] == received["score"]


@pytest.mark.parametrize(
    ("step", "answer", "said"),
    [
        ("SaveKernel", {"error": "Phone verification is needed"}, "Phone verification"),
        ("SaveKernel", {"versionNumber": 1, "invalidCompetitionSources": [SLUG]}, f"would not attach {SLUG}"),
        ("CreateDataset", {"error": "No room"}, "No room"),
        ("GetKernelSessionStatus", {"status": "ERROR", "failureMessage": "Out of memory"}, "Out of memory"),
        ("GetKernelSessionStatus", {"status": "CANCEL_ACKNOWLEDGED"}, "cancel"),
    ],
)
def test_a_failure_that_raises_nothing_is_noticed_and_costs_no_slot(desk, kaggle, clock, step, answer, said):
    kaggle.fail(step, answer)
    desk.ask(1)
    see_through(desk, clock, 5)
    assert desk.statuses() == ["refused"] and said in desk.last()["detail"] and kaggle.submissions == []


def test_a_notebook_that_is_slow_to_appear_is_pushed_once(desk, kaggle, clock):
    kaggle.fail("GetKernelSessionStatus", *[Refusal(403, "Denied")] * 2)
    desk.ask(1)
    see_through(desk, clock)
    assert desk.statuses() == ["scored"] and kaggle.calls.count("SaveKernel") == 1


def test_a_newer_entry_waits_for_the_running_notebook_and_both_keep_to_the_limit(desk, kaggle, clock):
    desk.ask(1), desk.ask(2)
    assert desk.statuses() == ["building", "waiting"]
    for number in range(5):
        kaggle.accept(b"teammate %d" % number)
    see_through(desk, clock)
    assert desk.statuses() == ["waiting", "waiting"] and len(kaggle.kernels) == 1
    clock.skip_to_midnight(1)
    see_through(desk, clock)
    assert desk.statuses() == ["scored", "scored"] and kaggle.calls.count("SaveKernel") == 2
