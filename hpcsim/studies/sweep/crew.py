"""Choose how many cases of a sweep run at once, from their sizes, the cores and the free memory."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hpcsim.devices import limits
from hpcsim.jobs.sizing import Size
from hpcsim.parallel.context import Context
from hpcsim.parallel.farm.master import Crew

# A process with its libraries and the working memory that `size_up` leaves room for.
_PROCESS_HOST_BYTES = {"cpu": 400 << 20, "gpu": 1 << 30}
_PROCESS_GPU_BYTES = 800 << 20
# A case may take this many times its estimate: temporaries, and blocks that a pool keeps.
_MARGIN = 2

# Rough figures for a data-centre GPU. They decide only how fast a sweep is.
_HOST_SECONDS, _PICTURE_SECONDS = 0.03, 0.3
"""Of Python: to set a case up and write its files, and to draw."""
_WORKER_SECONDS = 0.3
"""To open the GPU for one more process and close it, which the driver does for one at a time."""
_STEP_SECONDS = 4e-6
_ITERATION_SECONDS = 1.0
"""Of a job with no grid, which is taken to fill the GPU."""
_REALS_PER_SECOND = 2.5e11
_FILLING_POINTS = 300_000
_MOST_LANES = 8
"""CUDA's work queues for a process, by default."""


@dataclass(frozen=True)
class Room:
    """What a rank has, and shares with the others of its host or its GPU."""

    kind: str
    host: str
    identity: str
    cores: int
    threads: int
    host_bytes: int
    device_bytes: int

    @classmethod
    def of(cls, context: Context) -> "Room":
        device = context.device
        cores = max(1, int(min(len(limits.allowed_cores()), limits.core_quota())))
        free = limits.free_memory(), device.free_bytes()
        return cls(device.target.kind, context.host, device.identity, cores, context.threads, *free)


def choose_crew(
    sizes: Sequence[Size],
    rooms: Sequence[Room],
    ranks: int = 1,
    workers: int | None = None,
    lanes: int | None = None,
    pictures: int = 1,
) -> Crew:
    """`rooms` has an item a rank. `workers` and `lanes` are wishes, which memory may cut down."""
    room, alone = rooms[0], len(rooms) == 1
    most = min(len(sizes), workers or (room.cores if alone else len(rooms) // ranks))
    if room.kind == "gpu" and ranks == 1:
        host_seconds = _HOST_SECONDS + pictures * _PICTURE_SECONDS
        if alone and not workers:
            most, lanes = _share_gpu(sizes, most, lanes, host_seconds)
        lanes = min(lanes or _lanes_for(sizes, most, host_seconds), math.ceil(len(sizes) / most))
    else:
        lanes = 1
    case_bytes = _MARGIN * max(size.rank_bytes for size in sizes)
    if not alone:
        return Crew(_fit_ranks(rooms, ranks, most, lanes, case_bytes), ranks)
    most, lanes = _fit_processes(room, most, lanes, case_bytes)
    return Crew((lanes,) * most, threads=max(1, min(room.threads, room.cores // most)))


def _solve_seconds(sizes: Sequence[Size]) -> float:
    """Of the mean case, alone on the GPU."""
    reals = (each.estimate.points * each.estimate.reals_per_point for each in sizes)
    steps = (max(_STEP_SECONDS, n / _REALS_PER_SECOND) if n else _ITERATION_SECONDS for n in reals)
    return sum(step * max(1, each.estimate.steps) for step, each in zip(steps, sizes)) / len(sizes)


def _lanes_for(sizes: Sequence[Size], workers: int, host_seconds: float) -> int:
    """Processes take turns on a GPU, so only one's lanes solve together.

    These are enough to solve twice as fast as the workers bring cases, if there is room for them.
    """
    points = sum(each.estimate.points or _FILLING_POINTS for each in sizes) / len(sizes)
    wanted = math.ceil(2 * workers * _solve_seconds(sizes) / host_seconds)
    return min(wanted, _MOST_LANES, math.ceil(_FILLING_POINTS / max(1, points)))


def _share_gpu(
    sizes: Sequence[Size], cores: int, lanes: int | None, host_seconds: float
) -> tuple[int, int]:
    """As many workers as pay for their start, and no more than keep the GPU busy."""
    workers = min(cores, math.ceil(math.sqrt(len(sizes) * host_seconds / _WORKER_SECONDS)))
    lanes = lanes or _lanes_for(sizes, workers, host_seconds)
    enough = math.ceil(2 * lanes * host_seconds / _solve_seconds(sizes))
    return max(1, min(workers, enough, len(sizes) // lanes)), lanes


def _fit_processes(room: Room, workers: int, lanes: int, case_bytes: int) -> tuple[int, int]:
    def fit(workers: int, lanes: int) -> bool:
        host, device = _PROCESS_HOST_BYTES[room.kind], lanes * case_bytes
        if room.kind == "cpu":
            return workers * (host + device) <= room.host_bytes
        device += _PROCESS_GPU_BYTES
        # A case's fields may pass through the host as it sets up and writes, one case at a time.
        host += case_bytes // _MARGIN
        return workers * host <= room.host_bytes and workers * device <= room.device_bytes

    while workers * lanes > 1 and not fit(workers, lanes):
        workers, lanes = (workers - 1, lanes) if workers > 1 else (1, lanes - 1)
    return workers, lanes


def _fit_ranks(
    rooms: Sequence[Room], ranks: int, workers: int, lanes: int, case_bytes: int
) -> tuple[int, ...]:
    """Each group's lanes: none for one whose memory the groups before it may fill."""
    free = {(room.host, room.identity): room.device_bytes for room in rooms}
    groups = [
        Counter((room.host, room.identity) for room in rooms[first : first + ranks])
        for first in range(0, len(rooms), ranks)
    ]
    taken: Counter[tuple[str, str]] = Counter()
    given = [0] * len(groups)
    for lane in range(lanes):
        for number, group in enumerate(groups):
            welcome = given[number] > 0 if lane else sum(given) < workers
            # Each case was found to fit alone, so the first on a device needs no margin.
            if welcome and all(
                not taken[place] or (taken[place] + count) * case_bytes <= free[place]
                for place, count in group.items()
            ):
                taken += group
                given[number] += 1
    return tuple(given)
