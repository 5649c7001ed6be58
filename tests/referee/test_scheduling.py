"""The sharing out of cores, memory, GPUs and time, with real jobs on an executor that runs nothing."""

import random
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import samples

from autokg.base import machine
from autokg.base.config import Experiment
from autokg.base.workspace import Workspace
from autokg.contest.folds import Folds
from autokg.experiments import ledger
from autokg.referee import gpus, sampling
from autokg.referee.executors import Room
from autokg.referee.scorer import Scorer
from autokg.referee.worker import scheduling, time_budget
from autokg.referee.worker.job import Job


class Pretence:
    can_give_way = True

    def __init__(self, cores, gpus=0, memory=1000):
        self.size, self.runs = Room(cores, cores, gpus, memory), []

    def room(self):
        return self.size

    def free_memory(self):
        return self.size.memory - sum(run.used for run in self.runs)

    def start(self, order, scorer, memory):
        run = SimpleNamespace(order=order, exit_code=None, has_begun=True, used=0, give_way=lambda: None)
        run.memory, run.end = lambda: run.used, lambda: self.runs.remove(run)
        self.runs.append(run)
        return run


def scorer_of(folder, table=None, **told):
    data = samples.understood(samples.write(folder / "download", table), **told)
    return Scorer(data, Folds.make(data))


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    return scorer_of(tmp_path_factory.mktemp("data"), folds=2)


def job_of(folder, scorer, **request):
    workspace = Workspace(folder)
    return Job(workspace, ledger.enqueue(workspace, "job", b"", request), scorer, Experiment())


@pytest.mark.parametrize("seed", range(4))
def test_cores_and_gpus_are_filled_and_never_overfilled(tmp_path, scorer, seed):
    chance = random.Random(seed)
    machine, jobs, coming = Pretence(chance.choice([1, 3, 16]), chance.randint(0, 2)), [], 5
    while coming or jobs:
        if coming and chance.random() < 0.4:
            coming -= 1
            jobs.append(job_of(tmp_path, scorer, priority=chance.randint(-1, 1), gpu=chance.random() < 0.4))
            jobs[-1].cells = chance.choice([100, 10**7])
        scheduling.fill(machine, jobs)
        folds = [fold for job in jobs for fold in job.running.values()]
        assert sum(fold.order.gpu for fold in folds) <= machine.size.gpus
        for job in jobs:
            peers = [fold for other in jobs if other.urgency == job.urgency for fold in other.running.values()]
            assert sum(fold.order.threads for fold in peers) <= machine.size.cores
            ahead = [fold for other in jobs if other.urgency >= job.urgency for fold in other.running.values()]
            lacks_gpu = job.wants_gpu and 0 < machine.size.gpus == sum(fold.order.gpu for fold in folds)
            assert not job.waiting or lacks_gpu or sum(fold.order.threads for fold in ahead) >= machine.size.cores
        assert sum(fold.order.threads for fold in folds if not fold.is_giving_way) <= machine.size.cores
        for run in chance.sample(machine.runs, min(1, len(machine.runs))):
            run.order.output.touch()
            run.exit_code = 0
        for job in jobs:
            job.collect()
        jobs = [job for job in jobs if not job.has_ended]


@pytest.mark.parametrize(("straggles", "threads"), [(False, 2), (True, 1)])
def test_the_last_fold_waits_a_little_for_all_the_cores(tmp_path, monkeypatch, straggles, threads):
    clock = SimpleNamespace(monotonic=lambda: now, time=lambda: now)
    monkeypatch.setattr(time_budget, "time", clock)
    table = samples.labelled(rows=4000)[0]
    now, machine, job = 0, Pretence(cores=2), job_of(tmp_path, scorer_of(tmp_path, table, folds=3))
    job.cells = 10**7

    def look(ended=None):
        if ended:
            ended.order.output.touch()
            ended.exit_code = 0
        job.collect()
        scheduling.fill(machine, [job])
        return [(run.order.fold, run.order.threads) for run in machine.runs]

    assert look() == [(0, 1), (1, 1)]
    now = 8
    assert look(machine.runs[0]) == [(1, 1)]
    now = 11 if straggles else 9
    assert look(None if straggles else machine.runs[0])[-1] == (2, threads)


def test_the_lean_folds_of_a_large_table_take_turns_on_all_the_cores(tmp_path, scorer, monkeypatch):
    for cells, threads in ((10**7, [1, 1]), (100, [2])):
        monkeypatch.setattr("autokg.referee.worker.job._LARGE_CELLS", cells)
        machine, job = Pretence(cores=2), job_of(tmp_path, scorer, lean=True)
        job.cells = 10**7
        scheduling.fill(machine, [job])
        assert [run.order.threads for run in machine.runs] == threads


def test_folds_that_fill_the_memory_between_them_take_turns_and_only_one_past_its_limit_fails(tmp_path, scorer):
    machine, jobs = Pretence(cores=2), [job_of(tmp_path, scorer), job_of(tmp_path, scorer)]
    jobs[0].at_once = 1
    scheduling.fill(machine, jobs)
    for run in machine.runs:
        run.used = 490
    for job in jobs:
        job.enforce(800, on_one_machine=True)
    scheduling.relieve(machine, machine.size, jobs)
    for run in machine.runs:
        run.used = 600
    scheduling.fill(machine, jobs)
    assert [(len(job.running), job.failure) for job in jobs] == [(1, None), (0, None)]
    machine.runs[0].used = 900
    for job in jobs:
        job.enforce(800, on_one_machine=True)
    assert "out of memory" in jobs[0].failure["error"] and jobs[1].failure is None


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/box/inner", {"box/memory.max": 1000, "box/memory.current": 700, "box/memory.stat": "inactive_file 100",
                           "box/inner/memory.max": "max"}),
        ("4:memory:/unseen", {"memory/memory.limit_in_bytes": 1000, "memory/memory.usage_in_bytes": 700,
                              "memory/memory.stat": "total_inactive_file 100"}),
    ],
)  # fmt: skip
def test_a_containers_memory_limit_counts(tmp_path, monkeypatch, line, files):
    for name, content in {"membership": f"2:cpu:/\n{line}", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    assert (machine.total(), machine.available()) == (1000, 400)


def test_neither_a_sleep_nor_a_change_of_the_clock_uses_an_experiments_time(monkeypatch):
    now = SimpleNamespace(steady=0, wall=1e9)
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(monotonic=lambda: now.steady, time=lambda: now.wall))
    clock = time_budget.Allowance({}, 600, {"seconds": 100})
    for steady, wall, is_working in [
        (0, 0, True),
        (1, -86400, True),
        (1, 10**6, True),
        (36000, 36000, False),
        (5, 5, True),
    ]:
        now.steady, now.wall = now.steady + steady, now.wall + wall
        clock.tick(is_working)
    assert clock.seconds == 112 and clock.for_a_fold(2, 1, 0, leads=False) == 244


@pytest.mark.parametrize(
    ("source", "cells", "wanted"),
    [
        ("import torch.nn as nn", 10, True),
        ("from keras import layers", 10, True),
        ("Model(task_type='GPU')", 10, True),
        ("tk.ImageEmbeddings(task)", 10, True),
        ("tk.CatBoost(task)", 10**6, True),
        ("tk.CatBoost(task)", 10, False),
        ('"""No GPU or torch is needed."""\nimport lightgbm  # cuda', 10**6, False),
        ("import torch (", 10, False),
    ],
)
def test_an_experiments_code_shows_whether_it_wants_a_gpu(source, cells, wanted):
    assert gpus.are_wanted([source.encode()], cells) is wanted


@pytest.mark.parametrize(("chosen", "found"), [("", []), ("-1", []), ("2, 0,-1,1", ["2", "0"]), ("GPU-a1", ["GPU-a1"])])
def test_the_users_list_of_gpus_is_read_as_cuda_reads_it(monkeypatch, chosen, found):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert gpus.devices() == found


def test_a_smoke_sample_keeps_rare_classes_and_the_order_of_time(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_TRAIN_ROWS", 40)
    table = samples.labelled("multiclass", 800)[0]
    table.loc[[0, 100, 200], "y"] = "rare"
    sample = sampling.sampled(scorer_of(tmp_path / "classes", table))
    assert (sample.data.train.y == "rare").sum() == 3 and len(sample.data.train) < 80 and sample.folds.count == 2

    table = samples.labelled("regression", 800)[0].assign(day=pd.date_range("2020-01-01", periods=800))
    data = samples.understood(
        samples.write(tmp_path / "time/download", table, held_out=np.arange(800) >= 760), time="day"
    )
    sample = sampling.sampled(Scorer(data, Folds.make(data)))
    (fitted, validated), days = sample.folds.rows(0), sample.data.train.day
    assert days[validated].min() - days[fitted].max() == pd.Timedelta(days=1) and len(days) == 50
    assert sample.folds.count == 2 and len(sample.folds.rows(1)[0]) == 50
