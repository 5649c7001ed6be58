"""Long jobs, and a machine that lets them down, with the real queue and worker."""

import os
import shutil
import signal
import subprocess

import namespaces
import psutil
import pytest
import samples
from sandbox import Sandbox, until
from trials import GOOD, experiment, have_ended, run, worker

from autokg.base.workspace import Workspace
from autokg.referee import client, queue
from autokg.referee.executors import logs

# Each fold notes its call, and all but the first then wait to be let go.
LONG = f"""
    with (task.artifacts / "calls").open("a") as file:
        file.write(f"{{task.fold}} {{os.getpid()}}\\n")
    while task.fold and not (task.artifacts / "go").exists():
        time.sleep(0.05)
    {GOOD}"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Two folds, one core, and two stand-in GPUs."""
    box = Sandbox(tmp_path_factory.mktemp("jobs"))
    box.start_cold()
    box.program("nvidia-smi", "echo 0; echo 1")
    samples.init(box, "--folds", 2, rows=8000)
    yield box
    box.close()


@pytest.fixture(autouse=True)
def one_core(shared):
    shared.configure(experiment={"cores": 1})


def calls(box, identity):
    path = box.workspace / "models" / identity / "artifacts/calls"
    return [tuple(map(int, line.split())) for line in path.read_text().splitlines()] if path.exists() else []


def under_way(box, *flags, body=LONG):
    """Queue a long job, and wait until its first fold is done and its second has begun."""
    identity = run(box, "long", body, "--detach", *flags)["id"]
    until(lambda: len(calls(box, identity)) == 2)
    return identity, psutil.Process(calls(box, identity)[1][1])


def let_go(box, identity):
    box.write(f"models/{identity}/artifacts/go", "")
    return box.json("experiment", "wait", identity)


def test_a_long_job_gives_way_to_urgent_ones_and_goes_on_when_the_state_folder_is_deleted(shared):
    identity, fold = under_way(shared)
    pid, config = worker(shared), shared.read(".autokg/config.json")
    ordinary = run(shared, "ordinary", GOOD, "--detach")["id"]
    assert run(shared, "urgent", GOOD, "--priority", 1)["status"] == "scored"
    assert fold.nice() == 19
    assert shared.json("status")["queue"] == {identity: "1 of 2 folds done", ordinary: "queued"}

    shutil.move(shared.workspace / ".autokg", shared.base / "deleted")
    assert worker(shared) == pid
    until(lambda: client.pending(Workspace(shared.workspace)) == [identity, ordinary])
    shutil.copytree(shared.base / "deleted/tasks", shared.workspace / ".autokg/tasks", dirs_exist_ok=True)
    shared.configure(agent=config["agent"])
    assert let_go(shared, identity)["status"] == "scored" and worker(shared) == pid
    assert [fold for fold, _ in calls(shared, identity)] == [0, 1]
    assert shared.json("experiment", "wait", ordinary)["status"] == "scored"


def test_a_killed_worker_leaves_no_fold_alive_and_costs_neither_finished_folds_nor_their_time(shared):
    body = f"""
        import ctypes, subprocess
        time.sleep(0 if task.fold else 1)
        with (task.artifacts / "calls").open("a") as file:
            file.write(f"{{task.fold}} {{os.getpid()}}\\n")
        if task.fold and not (task.artifacts / "go").exists():
            subprocess.Popen(["sleep", "600"])
            # It keeps Python's lock, so no thread of its own can end it.
            ctypes.PyDLL(None).sleep(600)
        {GOOD}"""
    identity, fold = under_way(shared, body=body)
    until(fold.children)
    family = psutil.Process(worker(shared)).children(recursive=True)
    os.kill(worker(shared), signal.SIGKILL)
    until(lambda: have_ended(family))
    result = let_go(shared, identity)
    assert result["status"] == "scored" and result["seconds"] >= 1
    assert [fold for fold, _ in calls(shared, identity)] == [0, 1, 1]


def test_a_smoke_run_is_on_a_sample_and_counts_for_nothing(shared):
    real = run(shared, "tried", GOOD)
    body = f"""
        assert len(train) < 3000 and task.real_test.sum() == 500 and task.seconds_left <= 30
        stacked = task.oof("{real["id"]}")[1].iloc[:, 0]
        assert np.allclose(stacked, 1 / (1 + np.exp(test.weight - 2 * test.height)), atol=1e-5)
        return stacked"""
    smoke = run(shared, "tried", body, "--smoke", code=None)
    assert (smoke["status"], smoke["smoke"]) == ("scored", True), smoke.get("traceback")
    assert smoke["hash"] != real["hash"] and smoke["cv"] == pytest.approx(real["cv"], abs=0.01)
    assert smoke["id"] not in [row["id"] for row in shared.json("scores")["experiments"]]
    assert "smoke run" in shared.run("experiment", "run", "src/tried.py", "--parent", smoke["id"], code=1).stderr
    failed = run(shared, "tried", "return test.height", "--smoke", code=1)
    assert (failed["stage"], failed["parent"]) == ("format", real["id"])


def devices(box, *flags, top=""):
    """What each fold saw. One that finds another fold on its GPU fails."""
    body = f"""
        device = os.environ["CUDA_VISIBLE_DEVICES"]
        if device:
            os.mkdir(task.artifacts / device)
            time.sleep(0.3)
            os.rmdir(task.artifacts / device)
        print(repr(device))
        {GOOD}"""
    return sorted(box.read(f"models/{run(box, 'device', body, *flags, top=top)['id']}/log.txt").split())


def test_each_fold_that_wants_a_gpu_has_one_to_itself(shared):
    shared.configure(experiment={"cores": 2})
    assert devices(shared, top="DEVICE = 'cuda'\n") == ["'0'", "'1'"]
    assert devices(shared) == ["''", "''"]


@pytest.mark.thorough
def test_catboost_that_aborts_on_the_gpu_goes_on_on_the_cpu(shared):
    body = f"""
        if os.environ["CUDA_VISIBLE_DEVICES"]:
            os.abort()  # As CatBoost does
        {GOOD}"""
    assert "aborted on the GPU" in shared.read(f"models/{run(shared, 'aborts', body, '--gpu')['id']}/log.txt")


@pytest.mark.thorough
def test_the_users_own_choice_of_gpus_holds(shared, monkeypatch):
    shared.configure(experiment={"cores": 2})
    queue.stop_worker(Workspace(shared.workspace))
    monkeypatch.setitem(shared.env, "CUDA_VISIBLE_DEVICES", "3")
    assert devices(shared, "--gpu") == ["'3'", "'3'"]
    assert devices(shared, "--no-gpu", top="DEVICE = 'cuda'\n") == ["''", "''"]
    queue.stop_worker(Workspace(shared.workspace))


def test_a_flood_of_output_is_bounded_and_a_fold_that_the_system_kills_has_another_try(shared):
    body = f"""
        if not (task.artifacts / "killed").exists():
            (task.artifacts / "killed").touch()
            print("first words", flush=True)
            os.kill(os.getpid(), 9)
        if task.fold:
            print("x" * 12_000_000, flush=True)
            while not 1_500_000 < os.fstat(1).st_size < 3_000_000:
                time.sleep(0.05)
            print("last words")
        {GOOD}"""
    log = shared.read(f"models/{run(shared, 'loud', body, '--time-limit', '60s')['id']}/log.txt")
    assert len(log) <= logs.MAX_BYTES and log.startswith("first words") and log.endswith("last words\n")


@pytest.mark.thorough
def test_a_fold_that_is_always_killed_fails(shared):
    assert "want of memory" in run(shared, "doomed", "os.kill(os.getpid(), 9)", code=1)["error"]


@pytest.mark.thorough
def test_a_damaged_task_holds_up_a_job_that_has_folds_to_lose(shared):
    identity, _ = under_way(shared)
    queue.stop_worker(Workspace(shared.workspace))
    intact = shared.read("data/raw/train.csv")
    shared.write("data/raw/train.csv", intact + "9999,0,0,Ayr,1\n")
    refused = shared.run("experiment", "wait", code=1).stderr
    assert "have changed since init" in refused and "stays queued" in refused
    shared.write("data/raw/train.csv", intact)
    assert let_go(shared, identity)["status"] == "scored"


@pytest.mark.thorough
def test_a_job_trains_on_through_rounds_and_joins_the_entry(box):
    samples.init(box, "--folds", 2, rows=4000)
    run(box, "weak", "return 1 / (1 + np.exp(test.weight))")
    identity, _ = under_way(box)
    script = f"echo $AUTOKG_ROUND >> rounds.txt; [ $AUTOKG_ROUND != 2 ] || touch models/{identity}/artifacts/go"
    loops = dict.fromkeys(("planning_max_loops", "development_max_loops", "review_max_loops"), 1)
    box.configure(agent={"cli_tool": "command", "command": ["sh", "-c", script]}, round=loops)
    box.run("run", "--max-rounds", 2, code=21)
    assert {"1", "2"} <= set(box.read("rounds.txt").split())
    assert identity in box.read(".autokg/entry.json")["weights"]


@pytest.mark.thorough
def test_a_full_disk_is_a_wait(box):
    samples.init(box, "--folds", 2, rows=4000)
    box.allow("mount")
    with namespaces.apart(box) as enter:

        def inside(script):
            return subprocess.run([*enter, "sh", "-c", script, box.workspace / "models"], env=box.env, check=False)

        inside('mkdir -p "$0"; mount -t tmpfs -o size=40m none "$0"').check_returncode()
        body = f"""
            if task.fold and not (task.artifacts / "filled").exists():
                (task.artifacts / "filled").touch()
                (task.artifacts.parents[1] / "filler").write_bytes(bytes(50 << 20))
            {GOOD}"""
        refused = box.run("experiment", "run", experiment(box, "good", body), code=1).stderr
        assert "the disk is full" in refused and "stays queued" in refused
        assert "held up: the disk is full" in box.run("experiment", "show", 1).stdout
        inside('rm "$0/filler"').check_returncode()
        assert box.json("experiment", "wait", 1)["status"] == "scored"
        box.close()
