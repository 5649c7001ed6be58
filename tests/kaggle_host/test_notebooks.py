"""The steps of a code submission, with a notebook that is written here. test_loop.py sends an exported one."""

import json

import pytest
from standins.kaggle_notebooks import NO_QUOTA, TIMED_OUT
from standins.kaggle_server import SLUG, Refusal

from autokg import export
from autokg.base.errors import UserError
from autokg.views import results

CODE = ["import glob, shutil\n", "shutil.copy(*glob.glob('/kaggle/input/*/*/*/autokg-*.bin'), 'submission.csv')"]
MISNAMED = 'Submission not allowed: Submission files must be named "submission.parquet" for this Competition.'
STEPS = ["IntrospectToken", "GetKernel", "StartBlobUpload", "upload", "CreateDataset", "GetDatasetStatus", "SaveKernel",
         "GetKernelSessionStatus", "CreateCodeSubmission"]  # fmt: skip


@pytest.fixture(autouse=True)
def code_competition(desk, kaggle, clock, monkeypatch):
    kaggle.competition["isKernelsSubmissionsOnly"], kaggle.running_looks = True, 2
    desk.competition.host["takes"] = "notebooks"
    desk.competition.save(desk.workspace)

    desk.plan = None

    def write(workspace, what, folder, **_):
        name = folder.name.partition("-")[2]
        (folder / "models").mkdir(parents=True)
        (folder / f"models/autokg-{name}.bin").write_bytes(workspace.best.read_bytes())
        cells = [{"cell_type": "code", "source": [f"# {name} {desk.plan}\n", *CODE]}]
        (folder / "submission.ipynb").write_text(json.dumps({"cells": cells}))
        return export.Bundle(folder / "submission.ipynb", folder / "models", name, [name], [], [], {}, desk.plan)

    monkeypatch.setattr(export, "write", write)


def see_through(desk, clock, looks=10):
    for _ in range(looks):
        desk.advance()
        clock.skip(30)


@pytest.mark.thorough(after=2)
@pytest.mark.parametrize("step", STEPS)
def test_a_dropped_answer_at_any_step_ends_in_one_private_notebook_and_one_submission(desk, kaggle, clock, step):
    if step == "GetKernel":
        # It is asked only for the version of a push that got no answer.
        kaggle.fail("SaveKernel", "drop", after=True)
    kaggle.fail(step, *[None] * (step in ("GetKernelSessionStatus", "GetDatasetStatus")) * 2, "drop", after=True)
    desk.ask(1)
    see_through(desk, clock)
    (kernel,), (dataset,), (received,) = kaggle.kernels.values(), kaggle.datasets.values(), kaggle.submissions
    assert not kaggle.faults[step] and kernel["version"] == 1
    assert kernel["isPrivate"] and dataset["isPrivate"] and kernel["enableInternet"] is False
    assert kernel["competitionDataSources"] == [SLUG] and received["content"] == desk.workspace.best.read_bytes()
    assert desk.statuses() == ["scored"] and desk.last()["board"] == received["score"]


@pytest.mark.thorough(after=2)
@pytest.mark.parametrize(
    ("step", "answer", "said"),
    [
        ("SaveKernel", {"error": "Phone verification is needed"}, "Phone verification"),
        ("SaveKernel", {"versionNumber": 1, "invalidCompetitionSources": [SLUG]}, f"would not attach {SLUG}"),
        ("CreateDataset", {"error": "No room"}, "No room"),
        ("GetKernelSessionStatus", {"status": "ERROR", "failureMessage": "Out of memory"}, "Out of memory"),
        ("GetKernelSessionStatus", {"status": "CANCEL_ACKNOWLEDGED"}, "cancel"),
        ("CreateCodeSubmission", Refusal(400, MISNAMED), "must be named"),
    ],
)
def test_a_failure_that_raises_nothing_is_noticed_and_costs_no_slot(desk, kaggle, clock, step, answer, said):
    kaggle.fail(step, answer)
    desk.ask(1)
    see_through(desk, clock, 7)
    assert desk.statuses() == ["refused"] and said in desk.last()["detail"] and kaggle.submissions == []


def test_a_notebook_that_is_slow_to_appear_is_pushed_once(desk, kaggle, clock):
    kaggle.fail("GetKernelSessionStatus", *[Refusal(403, "Denied")] * 6)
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


def test_a_crash_on_the_hidden_test_set_is_an_error_that_has_used_its_slot(desk, kaggle, clock):
    kaggle.scoring_error = "Your notebook hit an unhandled error while rerunning your code."
    desk.ask(1)
    see_through(desk, clock)
    assert desk.statuses() == ["error"] and desk.last()["board"] is None and desk.slots() == 4
    assert "unhandled error while rerunning" in results.submission_line(desk.last())


def test_notebooks_wait_for_a_pending_submission_and_are_not_pushed_again(desk, kaggle, clock):
    kaggle.takes_one_at_a_time, kaggle.pending_looks = True, 1
    kaggle.accept(b"a teammate's")
    kaggle.pending_looks = 0
    desk.ask(1, by="hand")
    see_through(desk, clock, 6)
    desk.ask(2, by="deadline")
    see_through(desk, clock, 6)
    assert desk.statuses() == ["waiting"] * 2 and len(kaggle.kernels) == 2 and desk.slots() == 4
    assert "still scoring an earlier" in results.submission_line(desk.last())
    kaggle.submissions[0]["looks"] = 0
    see_through(desk, clock, 2)
    assert desk.statuses() == ["scored"] * 2 and kaggle.calls.count("SaveKernel") == 2


@pytest.mark.parametrize("is_optional", [True, False])
def test_with_no_gpu_quota_the_cpu_is_used_where_it_will_do(desk, kaggle, clock, is_optional):
    desk.plan = export.RunTime("NvidiaTeslaT4", 60, 3600, 100, True, is_optional, 50, 1)
    kaggle.gpu_seconds_used = 108_000
    desk.ask(1)
    see_through(desk, clock)
    assert desk.statuses() == ["scored" if is_optional else "refused"]
    assert is_optional or NO_QUOTA in desk.last()["detail"]


def test_an_entry_that_ran_out_of_time_is_sent_again_only_if_it_has_been_cut_down(desk, kaggle, clock):
    desk.plan, kaggle.scoring_error = export.RunTime(None, 60, 3600, 100, True, True, 50, 1), TIMED_OUT
    desk.ask(1)
    see_through(desk, clock, 7)
    desk.plan.fits, kaggle.scoring_error = False, ""
    with pytest.raises(UserError, match="cannot be cut down"):
        desk.ask(1)
    desk.plan.fits, desk.plan.correction = True, 90
    desk.ask(1)
    see_through(desk, clock, 7)
    desk.ask(1)
    assert desk.statuses() == ["error", "scored"] and not desk.is_new and len(kaggle.datasets) == 1


def test_a_dataset_that_failed_is_made_again_and_a_crash_is_quoted_from_the_log(desk, kaggle, clock, monkeypatch):
    monkeypatch.setitem(globals(), "CODE", ["import absent_package"])
    status = kaggle.GetDatasetStatus
    kaggle.GetDatasetStatus = lambda body: status(body) if body["datasetSlug"][-2:] == "-2" else {"status": "FAILED"}
    desk.ask(1)
    see_through(desk, clock)
    assert desk.statuses() == ["refused"] and "No module named 'absent_package'" in desk.last()["detail"]


def test_a_denied_notebook_is_not_blamed_on_the_rules(desk, kaggle):
    kaggle.fail("CreateCodeSubmission", Refusal(403, "Permission 'kernelSessions.get' was denied"))
    desk.ask(1)
    trouble = next(filter(None, (desk.advance().trouble for _ in range(10))))
    assert "kernelSessions.get" in trouble.cause and "rules" not in trouble.remedy and desk.statuses() == ["waiting"]
