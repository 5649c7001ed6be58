"""Replays are jobs of the scheduler. The machine has two cores and one stand-in GPU."""

import pytest
import samples
from sandbox import until
from trials import GOOD, run

from autokg.base.workspace import Workspace
from autokg.referee.audit import replay_queue

IS_REPLAY = '"replay" in task._shared.name'
# Fails as CUDA does if another process is using the device. A replay may write in the toolkit's cache.
ON_THE_DEVICE = """
    import fcntl
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "{device}"
    task._cache_dir.mkdir(exist_ok=True)
    device = (task._cache_dir / "device").open("a")
    try:
        fcntl.flock(device, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise {error}
    {wait}
    """


@pytest.fixture
def machine(box):
    box.program("nvidia-smi", "echo '0, Stand-in, 16 MiB'")
    samples.init(box, "--folds", 2)
    box.configure(experiment={"cores": 2})
    return box


def on_the_gpu(wait):
    return ON_THE_DEVICE.format(device=0, error="RuntimeError('CUDA out of memory')", wait=wait) + GOOD


def verdicts(box):
    return {row["name"]: row["audit"] or row["status"] for row in box.json("experiment", "list")}


def test_replays_take_turns_on_the_gpu(machine):
    for name in "ab":
        assert run(machine, name, on_the_gpu(f"time.sleep(2 * ({IS_REPLAY}))"), "--gpu")["status"] == "scored"
    machine.run("blend")
    assert verdicts(machine) == {"a": "replayed", "b": "replayed"}


@pytest.mark.thorough
def test_a_replay_that_ran_out_of_memory_beside_another_is_repeated_alone(machine):
    greedy = ON_THE_DEVICE.format(device="", error="MemoryError", wait=f"time.sleep(3 * ({IS_REPLAY}))")
    machine.configure(experiment={"cores": 1})
    for name in "ab":
        assert run(machine, name, greedy + GOOD)["status"] == "scored"
    machine.configure(experiment={"cores": 2})
    machine.run("blend")
    assert verdicts(machine) == {"a": "replayed", "b": "replayed"}


def test_only_a_lack_that_the_machine_can_cause_excuses_a_replay(machine):
    for name, error in {"too_big": "MemoryError", "no_gpu": "RuntimeError('the GPU is busy')"}.items():
        run(machine, name, f"\n    if {IS_REPLAY}:\n        raise {error}\n    {GOOD}", "--no-gpu")
    machine.run("blend")
    assert verdicts(machine) == {"too_big": "partial", "no_gpu": "rejected"}


@pytest.mark.thorough
def test_a_replay_waits_for_the_gpu_of_a_long_job_and_goes_before_its_next_fold(machine):
    workspace, quick = Workspace(machine.workspace), run(machine, "quick", on_the_gpu(""), "--gpu")["id"]
    wait = 'while not (task.artifacts / f"go{task.fold}").exists(): time.sleep(0.05)'
    long = run(machine, "long", on_the_gpu(wait), "--gpu", "--detach")["id"]
    until((workspace.models / long / "artifacts").exists)
    assert f"{quick} stays provisional, and outside the entry: its replay is queued" in machine.run("blend").stderr
    machine.write(f"models/{long}/artifacts/go0", "")
    until(lambda: replay_queue.read(workspace, quick).has_ended)
    assert list(machine.json("blend")["weights"]) == [quick]
    assert verdicts(machine) == {"quick": "replayed", "long": "queued"}
