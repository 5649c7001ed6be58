"""The scheduler: which folds start now, and with how much of an executor."""

from autokg.referee.executors import Capacity, Executor
from autokg.referee.worker.job import Job
from autokg.runtime.spec import Resources

# To keep a GPU fed, however small the table that names its images.
_THREADS_A_GPU = 4
# With less than this share of the memory free, the system would soon kill a process of its own choosing.
_LAST_MEMORY = 0.04


def fill(executor: Executor, jobs: list[Job]) -> None:
    """Folds run side by side on a core each, which beats threads. Spare cores become threads.

    A fold that waits for another lends its core to the next job. `jobs` are oldest first.
    """
    if not jobs or not (capacity := executor.capacity()):
        return
    # Among equals those for a GPU go first, since they leave the others most of the cores.
    jobs = sorted(jobs, key=lambda job: (job.urgency, _takes_gpu(job, capacity)), reverse=True)
    wanted, fillers = [job for job in jobs if not job.is_filler], [job for job in jobs if job.is_filler]
    _make_way(executor, fillers, wanted, capacity)
    # The other jobs are placed as if there were no fillers.
    _start(executor, wanted, wanted, capacity)
    _start(executor, [job for job in fillers if not job.has_yielded], jobs, capacity)
    _preempt(executor, jobs, capacity)


def relieve_memory(executor: Executor, capacity: Capacity, jobs: list[Job]) -> None:
    """Evict a fold where jobs that each keep their limit fill the memory between them."""
    working = [job for job in jobs if job.running]
    if capacity.memory and sum(len(job.running) for job in working) > 1:
        is_cause = sum(job.memory for job in working) > _LAST_MEMORY * capacity.memory
        if is_cause and executor.free_memory() < _LAST_MEMORY * capacity.memory:
            # The one with least to lose, among those that would free enough to matter.
            large = [job for job in working if job.memory * len(working) >= sum(other.memory for other in working)]
            min([job for job in working if job.is_filler] or large, key=lambda job: (job.urgency, job.seconds)).evict()


def _make_way(executor: Executor, fillers: list[Job], wanted: list[Job], capacity: Capacity) -> None:
    """Requeues fillers' folds for a job that needs what cannot be shared: memory, a GPU, or a cluster's cores."""
    waiting = [job for job in wanted if job.waiting]
    for filler in fillers:
        if any(
            not executor.can_preempt
            or (_takes_gpu(job, capacity) and _takes_gpu(filler, capacity))
            or (filler.running and _spare_memory(executor, [*wanted, *fillers]) < job.peak_memory)
            for job in waiting
        ):
            filler.has_yielded = True
            if filler.running:
                filler.stop()
        elif not wanted:
            filler.has_yielded = False


def _start(executor: Executor, some: list[Job], jobs: list[Job], capacity: Capacity) -> None:
    """Starts what folds it can of some of the jobs."""
    lent = {job: job.idle_threads for job in jobs if some}

    def busy(these: list[Job]) -> int:
        return sum(sum(fold.resources.threads for fold in job.running.values()) - lent[job] for job in these)

    for job in some:
        rivals = [other for other in jobs if other.urgency >= job.urgency or not executor.can_preempt]
        while _ready([job], jobs, capacity) and not lent[job]:
            free, least = capacity.cores - busy(rivals), min(job.least_threads, capacity.threads)
            if free < least or (busy(jobs) and _spare_memory(executor, jobs) < job.peak_memory):
                return
            gpu = _takes_gpu(job, capacity)
            useful = min(max(job.useful_threads, _THREADS_A_GPU * gpu), capacity.threads)
            threads = max(least, min(free // _ready(rivals, jobs, capacity), useful))
            # A fold keeps the threads that it starts with, so the last ones wait for cores that are about to be free.
            is_last = sum(other.folds_left for other in jobs) == job.folds_left
            if is_last and min(capacity.cores // len(job.waiting), useful) > threads and job.is_about_to_free_cores:
                return
            slots = capacity.gpus if gpu else capacity.cores
            concurrency = min(job.concurrency, max(1, capacity.cores // threads), slots)
            ahead = sum(other.folds_left for other in jobs[: jobs.index(job)])
            job.start_fold(executor, Resources(threads, gpu, job.peak_memory), concurrency, ahead)


def _takes_gpu(job: Job, capacity: Capacity) -> bool:
    return bool(capacity.gpus) and job.wants_gpu


def _ready(some: list[Job], jobs: list[Job], capacity: Capacity) -> int:
    """How many folds of some of the jobs could start, if there were cores for them."""
    counts = {True: 0, False: 0}
    for job in some:
        counts[_takes_gpu(job, capacity)] += max(0, min(len(job.waiting), job.concurrency - len(job.running)))
    slots = capacity.gpus - sum(fold.resources.gpu for job in jobs for fold in job.running.values())
    return counts[False] + min(counts[True], max(0, slots))


def _spare_memory(executor: Executor, jobs: list[Job]) -> float:
    """The free memory, less what running folds will still grow into."""
    return executor.free_memory() - sum(job.peak_memory * len(job.running) - job.memory for job in jobs)


def _preempt(executor: Executor, jobs: list[Job], capacity: Capacity) -> None:
    """Folds whose cores a more urgent one has taken go on at the lowest priority, and so lose no work."""
    working = [job for job in jobs if job.running]
    used = 0
    for job in working if executor.can_preempt else []:
        for fold in job.running.values():
            used += fold.resources.threads
            is_preempted = used > capacity.cores and job.urgency < working[0].urgency
            if is_preempted and not fold.is_preempted:
                fold.run.deprioritise()
            fold.is_preempted = is_preempted
