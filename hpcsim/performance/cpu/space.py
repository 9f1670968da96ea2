"""The schedules that are worth considering for a launch on a CPU, and the default among them."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hpcsim.kernels.form import walk
from hpcsim.kernels.schedule import Schedule, choose_schedule
from hpcsim.performance.cpu.cost import cpu_cost
from hpcsim.performance.cpu.sweep import fitting_tile, streams
from hpcsim.performance.cpu.traffic import MOST_STREAMS
from hpcsim.performance.profile import CpuProfile, Profile
from hpcsim.performance.workload import Workload

_WIDTHS = 1, 2, 4, 8, 16, 32, 64
_PREFETCHES = 0, 8, 32
_STEPS = 2, 3, 4, 6, 8, 12, 16
_DEPTHS = 1, 2, 4

# Wider vectors and deeper patches repeat the body, and longer code than this is slow to compile.
_MOST_OPERATIONS = 600

# The default leaves a simpler schedule only for this share of its time, or less.
_CLEAR_SHARE, _FUSED_SHARE = 0.98, 0.9

# The model is less sure of tiles that need L3, which other processes use too, and of more streams
# than a prefetcher can follow.
_SPILLING_SHARE, _CROWDED_SHARE = 0.85, 0.7


def cpu_space(workload: Workload, profile: Profile, most_steps: int = 1) -> list[Schedule]:
    usual = _usual(workload, profile)
    prefetches = _prefetches(workload, profile)
    space = [
        replace(usual, width=width, prefetch=prefetch)
        for width, prefetch in itertools.product(_widths(workload, usual.width), prefetches)
    ]
    l2 = _l2_bytes(profile)
    space += [
        _fused(workload, replace(usual, prefetch=prefetch, depth=depth), steps, cache)
        for steps in _STEPS
        if steps <= most_steps
        for depth, prefetch, cache in itertools.product(
            _depths(workload), prefetches[:2], (l2 // 2, l2, 4 * l2)
        )
    ]
    return list(dict.fromkeys(space))


def cpu_choice(workload: Workload, profile: Profile, most_steps: int = 1) -> Schedule:
    """The processor's own width. The model chooses the rest, one part after another."""
    usual = _usual(workload, profile)
    size_bytes = workload.box.points * sum(each.item_bytes for each in streams(workload))
    # Fields that the threads' L2 caches hold gain nothing from prefetches or fused steps.
    if size_bytes <= _l2_bytes(profile) * _cpu(profile).threads:
        return usual
    blind, prefetches = replace(workload, slots=()), _prefetches(workload, profile)

    def best(schedules: Iterable[Schedule]) -> tuple[Schedule, float]:
        chosen, least = usual, np.inf
        for each in schedules:
            if (seconds := cpu_cost(blind, each, profile).seconds) < _CLEAR_SHARE * least:
                chosen, least = each, seconds
        return chosen, least

    plain, plain_seconds = best(replace(usual, prefetch=each) for each in prefetches)
    # Fused steps need code of their own. A long kernel's is slow to compile, and gains little.
    if most_steps == 1 or workload.program.operations.total() > _MOST_OPERATIONS:
        return plain
    patched = replace(usual, depth=_depths(workload)[:2][-1], prefetch=prefetches[:2][-1])
    counts, l2 = [steps for steps in _STEPS if steps <= most_steps], _l2_bytes(profile)
    (held, held_seconds), (spilling, seconds) = (
        best(_fused(blind, patched, steps, cache) for steps in counts) for cache in (l2, 4 * l2)
    )
    fused = spilling if seconds < _SPILLING_SHARE * held_seconds else held
    fused, seconds = best([fused, *(replace(fused, prefetch=each) for each in prefetches)])
    share = _FUSED_SHARE if len(streams(workload)) <= MOST_STREAMS else _CROWDED_SHARE
    return fused if seconds < share * plain_seconds else plain


def _usual(workload: Workload, profile: Profile) -> Schedule:
    return choose_schedule(workload.program, profile.target, workload.frame, [workload.box], None)


def _widths(workload: Workload, usual: int) -> list[int]:
    """The order of a reduction's terms, and of atomic updates, follows the lanes, so those keep
    the usual width. A slice of a sparse matrix must hold whole vectors."""
    program = workload.program
    atomics = (node for node in walk(program.body) if node.op == "atomic")
    if program.totals or any(node.detail[1] == "add" for node in atomics):
        return [usual]
    repeats = max(2, _MOST_OPERATIONS // program.operations.total())
    widest = usual if program.row_operations is not None else usual * min(4, repeats)
    return [width for width in _WIDTHS if width <= widest]


def _prefetches(workload: Workload, profile: Profile) -> list[int]:
    """What has been asked for must stay in L1 until its turn."""
    ahead = len(streams(workload)) * profile.target.vector_bytes
    room = profile.processor.l1.size_bytes // 2
    return [each for each in _PREFETCHES if not each or 0 < each * ahead <= room]


def _depths(workload: Workload) -> list[int]:
    """Planes are worth taking together only if they share loads."""
    most = min(workload.box.shape[0], _MOST_OPERATIONS // workload.program.operations.total())
    shares = any(len(each.rows(2)) < 2 * len(each.rows(1)) for each in streams(workload))
    return [depth for depth in _DEPTHS if depth <= max(1, most * shares)]


def _fused(workload: Workload, schedule: Schedule, steps: int, cache_bytes: int) -> Schedule:
    schedule = replace(schedule, steps=steps)
    return replace(schedule, tile=fitting_tile(workload, schedule, cache_bytes))


def _l2_bytes(profile: Profile) -> int:
    return _cpu(profile).l2.size_bytes // _cpu(profile).l2.shared_by_cores


def _cpu(profile: Profile) -> CpuProfile:
    assert isinstance(profile.processor, CpuProfile)
    return profile.processor
