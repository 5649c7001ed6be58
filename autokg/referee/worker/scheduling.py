"""Which folds start now, and on how much of an executor."""

from autokg.referee.executors import Executor, Room
from autokg.referee.worker.job import Job

# On less data than this, another thread costs more than it saves.
_CELLS_A_THREAD = 50_000
# To keep a GPU fed, however small the table that names its images.
_THREADS_A_GPU = 4
# With less than this share of the memory free, the system would soon end a process of its own choosing.
_LAST_MEMORY = 0.04


def fill(executor: Executor, jobs: list[Job]) -> None:
    """Folds run side by side on a core each, which beats threads. Spare cores become threads.

    A fold that waits for another lends its core to the next experiment. `jobs` are oldest first.
    """
    if not jobs or not (room := executor.room()):
        return
    # Among equals those for a GPU go first, since they leave the others most of the cores.
    jobs = sorted(jobs, key=lambda job: (job.urgency, _takes_gpu(job, room)), reverse=True)
    _start(executor, jobs, room)
    _give_way(executor, jobs, room)


def relieve(executor: Executor, room: Room, jobs: list[Job]) -> None:
    """Where experiments that each keep their limit fill the memory between them, a fold is put off."""
    working = [job for job in jobs if job.running]
    if room.memory and sum(len(job.running) for job in working) > 1:
        is_cause = sum(job.memory for job in working) > _LAST_MEMORY * room.memory
        if is_cause and executor.free_memory() < _LAST_MEMORY * room.memory:
            # The one with least to lose, among those that would free enough to matter.
            large = [job for job in working if job.memory * len(working) >= sum(other.memory for other in working)]
            min(large, key=lambda job: (job.urgency, job.seconds)).put_off()


def _start(executor: Executor, jobs: list[Job], room: Room) -> None:
    lent = {job: sum(order.threads for order in job.idle) for job in jobs}

    def busy(some: list[Job]) -> int:
        return sum(fold.order.threads for job in some for fold in job.running.values()) - sum(
            map(lent.__getitem__, some)
        )

    for place, job in enumerate(jobs):
        rivals = [other for other in jobs if other.urgency >= job.urgency or not executor.can_give_way]
        while _ready([job], jobs, room) and not lent[job]:
            free = room.cores - busy(rivals)
            if free < 1 or (busy(jobs) and _spare_memory(executor, jobs) < job.peak_memory):
                return
            gpu = _takes_gpu(job, room)
            useful = max(job.cells // _CELLS_A_THREAD, _THREADS_A_GPU * gpu)
            threads = max(1, min(free // _ready(rivals, jobs, room), useful, room.threads))
            # A fold keeps the threads that it starts with, so the last ones wait for cores that are about to be free.
            is_last = sum(other.folds_left for other in jobs) == job.folds_left
            if is_last and min(room.cores // len(job.waiting), useful, room.threads) > threads and job.are_about_to_end:
                return
            abreast = min(job.at_once, max(1, room.cores // threads), room.gpus if gpu else room.cores)
            job.start_fold(executor, threads, gpu, abreast, sum(other.folds_left for other in jobs[:place]))


def _takes_gpu(job: Job, room: Room) -> bool:
    return bool(room.gpus) and job.wants_gpu


def _ready(some: list[Job], jobs: list[Job], room: Room) -> int:
    """How many folds of some of the jobs could start, if there were cores for them."""
    counts = {True: 0, False: 0}
    for job in some:
        counts[_takes_gpu(job, room)] += max(0, min(len(job.waiting), job.at_once - len(job.running)))
    slots = room.gpus - sum(fold.order.gpu for job in jobs for fold in job.running.values())
    return counts[False] + min(counts[True], max(0, slots))


def _spare_memory(executor: Executor, jobs: list[Job]) -> float:
    """Folds that have only just begun will grow."""
    return executor.free_memory() - sum(job.peak_memory * len(job.running) - job.memory for job in jobs)


def _give_way(executor: Executor, jobs: list[Job], room: Room) -> None:
    """Folds whose cores a more urgent one has taken go on with what time it leaves them, and so lose no work."""
    working = [job for job in jobs if job.running]
    used = 0
    for job in working if executor.can_give_way else []:
        for fold in job.running.values():
            used += fold.order.threads
            is_crowded_out = used > room.cores and job.urgency < working[0].urgency
            if is_crowded_out and not fold.is_giving_way:
                fold.run.give_way()
            fold.is_giving_way = is_crowded_out
