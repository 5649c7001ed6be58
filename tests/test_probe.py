"""The probe of the machine, under a container's limits."""

import psutil
import pytest

import cbr
from autokg.base import machine
from autokg.base.config import Experiment
from autokg.base.errors import UserError
from autokg.base.home import home
from autokg.contest.reading import limits
from autokg.views import resources

GB = 1 << 30
CONTAINERS = {
    "0::/box/inner": {
        "box/memory.max": GB, "box/memory.current": 700, "box/memory.stat": "inactive_file 100",
        "box/inner/memory.max": "max", "box/cpu.max": "50000 100000", "box/inner/cpu.max": "max 100000",
    },
    "4:memory:/unseen\n2:cpu,cpuacct:/": {
        "memory/memory.limit_in_bytes": GB, "memory/memory.usage_in_bytes": 700,
        "memory/memory.stat": "total_inactive_file 100", "cpu,cpuacct/cpu.cfs_quota_us": 100000,
        "cpu,cpuacct/cpu.cfs_period_us": 100000,
    },
}  # fmt: skip


@pytest.mark.parametrize("membership", CONTAINERS)
def test_a_containers_limits_hold_for_the_scheduler_the_reader_and_the_prompt(tmp_path, monkeypatch, membership):
    for name, content in {"membership": membership, **CONTAINERS[membership]}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (machine.cores(), machine.memory()) == (1, GB)
    assert machine.available_memory() == GB - 600 or psutil.virtual_memory().available < GB
    assert resources.hardware(Experiment()) == "1 core, 1 GB of memory, no GPU"
    assert resources.hardware(Experiment(cores=3, memory_gb=0.5)) == "3 cores, 0.5 GB of memory, no GPU"
    with pytest.raises(UserError, match="this machine has 1 GB"):
        limits.require_memory("train.csv", 2 * GB)


@pytest.mark.parametrize(("chosen", "found"), [("", []), ("-1", []), ("2, 0,-1,1", ["2", "0"]), ("GPU-a1", ["GPU-a1"])])
def test_the_users_list_of_gpus_is_read_as_cuda_reads_it(monkeypatch, chosen, found):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert machine.gpus() == found


def test_the_loop_and_the_case_base_read_a_tilde_in_the_home_alike(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AUTOKG_HOME", "~/kept")
    assert home() == cbr.default_home() == tmp_path / "kept"
