"""The sharing out of cores, memory, GPUs and time, with real jobs on an executor that runs nothing."""

import random
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import records
import samples

from autokg.base.config import Experiment
from autokg.base.workspace import Workspace
from autokg.contest.folds import Folds
from autokg.experiments.record import Record
from autokg.referee import gpus, sampling
from autokg.referee.executors import Capacity
from autokg.referee.scorer import Scorer
from autokg.referee.worker import scheduling, time_budget
from autokg.referee.worker.experiment_job import ExperimentJob


class FakeExecutor:
    can_preempt = True

    def __init__(self, cores, gpus=0, memory=1000):
        self.size, self.runs = Capacity(cores, cores, gpus, memory), []

    def capacity(self):
        return self.size

    def free_memory(self):
        return self.size.memory - sum(run.used for run in self.runs)

    def start(self, spec, scorer):
        run = SimpleNamespace(spec=spec, exit_code=None, has_begun=True, used=0, deprioritise=lambda: None)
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
    return ExperimentJob(workspace, records.add(workspace, "job", **request), scorer, Experiment())


@pytest.mark.parametrize("seed", range(4))
def test_cores_and_gpus_are_filled_and_never_overfilled(tmp_path, scorer, seed):
    chance = random.Random(seed)
    machine, jobs, coming = FakeExecutor(chance.choice([1, 3, 16]), chance.randint(0, 2)), [], 5
    while coming or jobs:
        if coming and chance.random() < 0.4:
            coming -= 1
            jobs.append(job_of(tmp_path, scorer, priority=chance.randint(-1, 1), gpu=chance.random() < 0.4))
            jobs[-1].useful_threads = chance.choice([1, 200])
        scheduling.fill(machine, jobs)
        folds = [fold for job in jobs for fold in job.running.values()]
        assert sum(fold.resources.gpu for fold in folds) <= machine.size.gpus
        for job in jobs:
            peers = [fold for other in jobs if other.urgency == job.urgency for fold in other.running.values()]
            assert sum(fold.resources.threads for fold in peers) <= machine.size.cores
            ahead = [fold for other in jobs if other.urgency >= job.urgency for fold in other.running.values()]
            lacks_gpu = job.wants_gpu and 0 < machine.size.gpus == sum(fold.resources.gpu for fold in folds)
            assert not job.waiting or lacks_gpu or sum(fold.resources.threads for fold in ahead) >= machine.size.cores
        assert sum(fold.resources.threads for fold in folds if not fold.is_preempted) <= machine.size.cores
        for run in chance.sample(machine.runs, min(1, len(machine.runs))):
            run.spec.output.touch()
            run.exit_code = 0
        for job in jobs:
            job.collect()
        jobs = [job for job in jobs if not job.has_ended]


@pytest.mark.parametrize(("straggles", "threads"), [(False, 2), (True, 1)])
def test_the_last_fold_waits_a_little_for_all_the_cores(tmp_path, monkeypatch, straggles, threads):
    clock = SimpleNamespace(monotonic=lambda: now, time=lambda: now)
    monkeypatch.setattr(time_budget, "time", clock)
    table = samples.labelled(rows=4000)[0]
    now, machine, job = 0, FakeExecutor(cores=2), job_of(tmp_path, scorer_of(tmp_path, table, folds=3))
    job.useful_threads = 200

    def look(ended=None):
        if ended:
            ended.spec.output.touch()
            ended.exit_code = 0
        job.collect()
        scheduling.fill(machine, [job])
        return [(run.spec.fold, run.spec.resources.threads) for run in machine.runs]

    assert look() == [(0, 1), (1, 1)]
    now = 8
    assert look(machine.runs[0]) == [(1, 1)]
    now = 11 if straggles else 9
    assert look(None if straggles else machine.runs[0])[-1] == (2, threads)


def test_the_lean_folds_of_a_large_table_take_turns_on_all_the_cores(tmp_path, scorer, monkeypatch):
    for cells, threads in ((10**7, [1, 1]), (100, [2])):
        monkeypatch.setattr("autokg.referee.worker.experiment_job._LARGE_CELLS", cells)
        machine, job = FakeExecutor(cores=2), job_of(tmp_path, scorer, lean=True)
        job.useful_threads = 200
        scheduling.fill(machine, [job])
        assert [run.spec.resources.threads for run in machine.runs] == threads


def test_folds_that_fill_the_memory_between_them_take_turns_and_only_one_past_its_limit_fails(tmp_path, scorer):
    machine, jobs = FakeExecutor(cores=2), [job_of(tmp_path, scorer), job_of(tmp_path, scorer)]
    jobs[0].concurrency = 1
    scheduling.fill(machine, jobs)
    for run in machine.runs:
        run.used = 490
    for job in jobs:
        job.measure()
        job.enforce(800, on_one_machine=True)
    scheduling.relieve_memory(machine, machine.size, jobs)
    for run in machine.runs:
        run.used = 600
    scheduling.fill(machine, jobs)
    assert [(len(job.running), job.failure) for job in jobs] == [(1, None), (0, None)]
    machine.runs[0].used = 900
    for job in jobs:
        job.measure()
        job.enforce(800, on_one_machine=True)
    assert "out of memory" in jobs[0].failure.error and jobs[1].failure is None


def test_neither_a_sleep_nor_a_change_of_the_clock_uses_an_experiments_time(monkeypatch):
    now = SimpleNamespace(steady=0, wall=1e9)
    monkeypatch.setattr(time_budget, "time", SimpleNamespace(monotonic=lambda: now.steady, time=lambda: now.wall))
    clock = time_budget.TimeBudget(Record(id="0001-job"), 600, {"seconds": 100})
    for steady, wall, is_working in [
        (0, 0, True),
        (1, -86400, True),
        (1, 10**6, True),
        (36000, 36000, False),
        (5, 5, True),
    ]:
        now.steady, now.wall = now.steady + steady, now.wall + wall
        clock.tick(is_working)
    assert clock.seconds == 100 + 2 + time_budget._LONGEST_GAP
    assert clock.for_a_fold(2, 1, 0, is_first=False) == (600 - clock.seconds) / 2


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


@pytest.mark.parametrize("scarce", ["cores", "memory", "gpu", "cluster"])
def test_a_filler_gives_way_at_once_and_loses_work_only_for_what_cannot_be_shared(tmp_path, scorer, scarce):
    machine = FakeExecutor(cores=2, gpus=2 * (scarce == "gpu"))
    machine.can_preempt = scarce != "cluster"
    filler, wanted = job_of(tmp_path, scorer, filler=True, gpu=True), job_of(tmp_path, scorer, priority=-5, gpu=True)
    scheduling.fill(machine, [filler])
    assert len(filler.running) == 2
    if scarce == "memory":
        wanted.peak_memory = 300
        for run in machine.runs:
            run.used = 450
        filler.measure()
    for _ in range(2):
        scheduling.fill(machine, [filler, wanted])
        assert (len(wanted.running), len(filler.running)) == (2, 2 * (scarce == "cores"))
    wanted.stop()
    scheduling.fill(machine, [filler])
    assert len(filler.running) == 2


def test_a_network_beside_an_earlier_job_keeps_its_time(tmp_path, scorer):
    holdout, machine = scorer_of(tmp_path, folds=1), FakeExecutor(16)
    network = job_of(tmp_path, holdout, deadline=time.time() + 1000)
    network.concurrency, network.least_threads, network.useful_threads = 1, 8, 16
    scheduling.fill(machine, [job_of(tmp_path, scorer), network])
    assert network.running[0].run.spec.seconds > 900


def test_a_holdout_of_one_group_still_has_blocks_to_blend_by(tmp_path):
    table, y = samples.people(400)
    scorer = scorer_of(tmp_path, table.assign(speaker=np.arange(400) // 100, y=y), group="speaker", folds=1)
    assert scorer.data.train.speaker[scorer.folds.validated].nunique() == 1 and len(list(scorer.parts())) > 1
