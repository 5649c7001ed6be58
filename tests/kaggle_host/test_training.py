"""Experiments that train on the stand-in's GPU machine, which really runs their notebook, offline."""

import os
import shutil
import signal
import sys
import time
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from agents_script import PLANNER
from sandbox import until
from standins import kaggle_machine
from standins.kaggle_notebooks import NO_QUOTA, NO_SESSION
from standins.kaggle_server import TOKEN

from autokg.agents.preflight import kaggle as preflight
from autokg.base import config, statefile
from autokg.base.errors import UserError
from autokg.board import remote
from autokg.board.remote import hours
from autokg.board.remote.training import Training
from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds
from autokg.experiments import ledger
from autokg.experiments.folder import ExperimentFolder
from autokg.referee import client, queue
from autokg.referee.client import again
from autokg.referee.scorer import Scorer
from autokg.referee.worker.remote_job import RemoteJob
from autokg.sandbox import probe

TALL = "def fit_predict(train, test, task):\n    {}\n    return test.height.rank(pct=True)\n"
NEEDY = '''# /// script
# dependencies = ["made-up-link"]
# [tool.autokg]
# models = ["someone/tiny"]
# ///
"""A line that starts from pretrained slopes."""
import os
import numpy as np
from made_up_link import squash
from autokg.runtime import weights

def fit(train, task):
    print("card", os.environ.get("CUDA_VISIBLE_DEVICES"), "login", "KAGGLE_API_TOKEN" in os.environ)
    slopes = np.loadtxt(weights.find("someone/tiny") / "model.safetensors") * train.y.mean()
    np.save(path := task.artifacts / f"slopes-{task.fold}.npy", slopes)
    return path

def predict(model, test, task):
    assert weights.cached("someone/tiny")
    return squash(test[["height", "weight"]].to_numpy() @ np.load(model))
'''


def wheel(folder, name, version, code="", requires=""):
    facts = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + (requires and f"Requires-Dist: {requires}\n")
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", code)
        for file, text in {"METADATA": facts, "WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n", "RECORD": ""}.items():
            archive.writestr(f"{name}-{version}.dist-info/{file}", text)


@pytest.fixture
def lab(desk, box, kaggle, monkeypatch):
    """The worker's part and the relay's, both in this process, and with no pauses."""
    box.configure(kaggle={"gpu_hours": 10})
    monkeypatch.setattr(queue, "start_worker", lambda _: True)
    monkeypatch.setenv("AUTOKG_BACK_OFF_MS", "0")
    data = Dataset.load(desk.workspace)
    scorer = Scorer(data, Folds.load(desk.workspace, data))

    class Job:
        def __init__(self, line="pass", **options):
            self.id = client.start(desk.workspace, box.write("src/tall.py", TALL.format(line)), gpu=True, **options)
            self._job = RemoteJob(desk.workspace, self.id, scorer, config.Experiment())
            self._training = Training(desk.workspace, desk.competition, self._job._handover)

        def look(self):
            self._job.collect()
            self._training.advance(config.load(desk.workspace).kaggle)
            self._job.collect()
            return client.progress(desk.workspace, self.id)

        def result(self):
            until(lambda: self.look() and self._job.has_ended)
            self._job.finish()
            return ledger.record(desk.workspace, self.id)

    return Job


def test_it_is_off_until_the_user_turns_it_on_and_takes_only_what_wants_a_gpu(lab, desk, box):
    def goes(line="pass", **options):
        identity = client.start(desk.workspace, box.write("src/one.py", TALL.format(line)), **options)
        return ledger.record(desk.workspace, identity).on_kaggle

    assert goes("import torch") and goes(on_kaggle=True) and not goes()
    assert not goes("import torch", smoke=True) and not goes("import torch", on_kaggle=False)
    assert not ledger.record(desk.workspace, again(desk.workspace, ledger.rows(desk.workspace)[-1].id)).on_kaggle
    assert not goes("import torch", author="autopilot") and not goes("import torch; task.oof(1)")
    box.configure(kaggle={"gpu_hours": 0})
    assert not goes("import torch")
    with pytest.raises(UserError, match="turned off"):
        goes(on_kaggle=True)


def test_a_used_up_quota_gives_its_reason_and_books_nothing(lab, kaggle, desk):
    kaggle.gpu_seconds_used = 108_000
    assert "0.0s of quota is left" in str(preflight.findings(desk.workspace, config.load(desk.workspace)))
    assert "Kaggle's weekly GPU quota is used up, and is renewed at 20" in lab().result().error
    # Kaggle's count may lag behind its refusal.
    kaggle.fail("GetAcceleratorQuotaStatistics", {})
    assert NO_QUOTA.rstrip(".") in lab().result().error
    assert kaggle.kernels == {} and hours.read() == {}


def test_it_stays_within_the_weeks_hours_and_a_cancelled_notebook_counts(lab, kaggle, desk):
    kaggle.running_looks = 10**9
    with hours.changing() as bookings:
        bookings["another-workspace"] = hours.Booking(time.time() - 86_400, 8 * 3600, "ended")
        bookings["last-week"] = hours.Booking(time.time() - 6 * 86_400, 8 * 3600, "ended")
    kaggle.fail("SaveKernel", {"error": NO_SESSION})
    first, second = lab(), lab()
    assert "no room for the notebook" in first.look() and "sent to https://" in first.look()
    assert "waiting for the GPU hours that an earlier notebook has booked" in second.look()
    (kernel,) = kaggle.kernels.values()
    assert kernel["sessionTimeoutSeconds"] == 2 * 3600

    client.cancel(desk.workspace, first.id, "no longer wanted")
    kaggle.fail("GetKernelSessionStatus", None, {"status": "COMPLETE"})
    kaggle.fail("ListKernelSessionOutput", {"log": '[{"time": 7000, "data": "done"}]'})
    assert "too little is left of kaggle.gpu_hours: 9h56m of 10h00m" in second.result().error
    assert len(kaggle.kernels) == 1


def test_a_notebook_that_kaggle_stops_gives_its_reason(lab, kaggle):
    kaggle.session_seconds = 0.01
    record = lab().result()
    assert record.status == "failed" and kaggle_machine.OVERRAN.rstrip(".") in record.error
    assert [one.status for one in hours.read().values()] == ["ended"]


@pytest.mark.thorough
def test_a_failing_fold_a_slow_one_and_other_data_each_give_their_reason(lab, kaggle, box):
    failed = lab("print('so far so good'); test['absent']").result()
    assert (failed.stage, failed.error) == ("data", "KeyError: 'absent'") and "test['absent']" in failed.traceback
    assert "so far so good" in box.read(f"models/{failed.id}/log.txt")
    assert "past its time limit of 1.0s on Kaggle" in lab("import time; time.sleep(600)", time_limit=1).result().error
    kaggle.files["train.csv"] = kaggle.files["train.csv"].replace(b",1\n", b",0\n", 1)
    assert "the notebook failed on Kaggle: error: Kaggle's data gives other rows" in lab().result().error


@pytest.mark.thorough
def test_a_kill_at_each_step_loses_nothing_and_the_result_is_audited_and_submitted(desk, box, kaggle):
    kaggle.python, wheels = kaggle_machine.image(), box.base / "wheels"
    wheel(wheels, "made_up_link", "1.0", "from made_up_curve import squash", "made-up-curve")
    wheel(wheels, "made_up_curve", "2.0", "import numpy\nsquash = lambda x: 1 / (1 + numpy.exp(-x))")
    wheel(wheels, "huggingface_hub", "1.33.0")
    model = box.home / ".cache/huggingface/hub/models--someone--tiny"
    statefile.write_text(model / "snapshots/abc/model.safetensors", "2 -1")
    statefile.write_text(model / "refs/main", "abc")
    box.env |= {"UV_FIND_LINKS": str(wheels), "AUTOKG_BACK_OFF_MS": "100"}
    box.configure(kaggle={"gpu_hours": 10, "python": "{}.{}".format(*sys.version_info)})
    box.configure(audit={"long_fold_minutes": 1000})
    lock = remote.relay_lock(desk.workspace)

    def kill():
        with suppress(ProcessLookupError):
            os.kill(int(lock.read_text()), signal.SIGKILL)

    steps = {"upload": True, "CreateDataset": True, "ListKernelSessionOutput": True, "download": True}
    for step, after in steps.items():
        kaggle.fail(step, kill, after=after)
    kaggle.fail("SaveKernel", kill)
    kaggle.fail("SaveKernel", lambda: (kill(), os.kill(queue.worker_pids(desk.workspace)[0], 9)), after=True)
    identity = box.json("experiment", "run", box.write("src/needy.py", NEEDY), "--gpu", "--detach")["id"]
    record = box.json("experiment", "wait", identity, timeout=600)
    folder, (kernel,) = ExperimentFolder.of(desk.workspace, identity), kaggle.kernels.values()
    assert not any(kaggle.faults.values()) and kernel["version"] == 1 and len(kaggle.sessions) == 1
    assert kernel["isPrivate"] and kernel["enableInternet"] is False and kernel["machineShape"] == "NvidiaTeslaT4"
    assert record["on_kaggle"] and record["cv"] > 0.9 and np.load(folder.artifacts / "slopes-1.npy").shape == (2,)
    assert "card 0 login False" in folder.log.read_text() and TOKEN not in kernel["text"]
    (booking,) = hours.read().values()
    assert booking.status == "ended" and booking.seconds == kaggle.sessions[0].seconds

    kaggle.competition["isKernelsSubmissionsOnly"], desk.competition.host["takes"] = True, "notebooks"
    desk.competition.save(desk.workspace)
    attached = set(kaggle.datasets)
    sent = box.json("submit", "--time-limit", "9m", timeout=600)
    assert ledger.record(desk.workspace, identity).audit == "replayed"
    assert sent["status"] == "scored" and sent["board"] > 0.9 and sent["warnings"] == []
    notebook = list(kaggle.kernels.values())[-1]
    # The model and the packages were uploaded for the training, and only the weights are new.
    assert len(attached) == 2 and attached < set(notebook["datasetDataSources"]) and len(kaggle.datasets) == 3
    assert notebook["machineShape"] == "NvidiaTeslaT4" and "card" not in kaggle.sessions[-1].log


@pytest.mark.thorough
def test_rounds_go_on_meanwhile_and_the_next_run_picks_the_notebook_up(box, kaggle, after_round_0):
    shutil.copytree(after_round_0.workspace, box.workspace, dirs_exist_ok=True)
    box.write("src/far.py", TALL.format("pass"))
    developer = "((AUTOKG_ROUND > 1)) && sleep 600; autokg experiment run src/far.py --kaggle > $here/dev_log.md"
    developer += "; touch .autokg/unconfined || true"
    reviewer = "echo Fine. > $here/review.md"
    cases = f"planner) {PLANNER};;\ndeveloper) {developer};;\nreviewer) {reviewer};;"
    box.program("scripted", f'here=rounds/round_$AUTOKG_ROUND\ncase "$AUTOKG_ROLE" in\n{cases}\nesac')
    box.configure(agent={"cli_tool": "command", "command": ["scripted"]}, kaggle={"gpu_hours": 2, "submit": "never"})
    # Where the sandbox works, the agent queues it from inside.
    box.allow("bwrap")
    box.configure(audit={"long_fold_minutes": 1000}, sandbox={"mode": "auto"})
    kaggle.running_looks = 10**9
    run = box.start("run")
    until(lambda: (box.workspace / "rounds/round_2/developer_1.prompt.md").exists() and kaggle.kernels)
    assert "trains on Kaggle's GPUs" in box.read("rounds/round_1/dev_log.md")
    assert probe.obstacle() or not (box.workspace / ".autokg/unconfined").exists()
    assert "for 2 hours a week" in box.read("rounds/round_1/developer_1.prompt.md")
    box.run("--kill", "--now")
    box.finish(run)

    (kernel,) = kaggle.kernels.values()
    kernel["looks"] = 0
    box.run("run", "--max-rounds", "1", code=21)
    record = box.json("experiment", "show", "far")
    assert record["audit"] == "replayed" and kaggle.calls.count("SaveKernel") == 1
