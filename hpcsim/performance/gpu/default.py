"""A GPU's default schedule: the model's choice among a few likely ones, with no array read."""

import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from hpcsim.kernels.form import Program
from hpcsim.kernels.schedule import Box, Frame, Schedule, choose_schedule, is_heavy, is_wide
from hpcsim.performance.gpu.cost import gpu_cost
from hpcsim.performance.gpu.outline import outline_of
from hpcsim.performance.gpu.space import marches, widths_of
from hpcsim.performance.machines import load_profile
from hpcsim.performance.profile import GpuProfile, Profile
from hpcsim.performance.workload import Workload

# The usual schedule is left only for this share of its time, or less. Fused steps must gain more,
# since they take code of their own, and short repeats cannot use them.
_CLEAR_SHARE, _FUSED_SHARE = 0.95, 0.87

# A gain that is not worth compiling the kernel again for.
_TRIFLING_SECONDS = 0.15e-6

_STEPS = 2, 3, 4, 6, 8

_MOST_KEPT = 256

# Fewer leave most of a GPU idle under any schedule.
_FEWEST_POINTS = 4096

_choices: WeakKeyDictionary[Program, dict[Hashable, Schedule]] = WeakKeyDictionary()


def gpu_choice(workload: Workload, profile: Profile, most_steps: int = 1) -> Schedule:
    program, frame, box = workload.program, workload.frame, workload.box
    if not program.fields and not is_wide(frame, box):  # Its counts may differ at every call.
        _, rows, length = box.shape
        if box.points < _FEWEST_POINTS:
            return choose_schedule(program, profile.target, frame, [box], None)
        frame, box = (
            Frame.line(_rounded(length)),
            Box((0, 0, 0), (1, _rounded(rows), _rounded(length))),
        )
    if program.totals:  # Their rounding follows the schedule, so calibrating must not change it.
        profile = _shipped()
    moves = workload.moves if most_steps > 1 else ()
    known = _choices.setdefault(program, {})
    key = frame, box, workload.alternates, moves, most_steps, profile.processor
    if (found := known.get(key)) is None:
        if len(known) >= _MOST_KEPT:
            del known[next(iter(known))]
        blind = replace(workload, frame=frame, box=box, slots=(), moves=moves, beside_bytes=0)
        found = known[key] = (
            _fused(blind, profile, most_steps) if most_steps > 1 else _plain(blind, profile)
        )
    return found


def _rounded(count: int) -> int:
    """Down to a power of two, so that few choices are made and compiled. It stays odd or even."""
    return count if count < 2 else 1 << count.bit_length() - 1 | count & 1


@functools.cache
def _shipped() -> Profile:
    return load_profile("h100")


def _plain(workload: Workload, profile: Profile) -> Schedule:
    """Its swaps play no part, since a launch is compiled before they are known."""
    program = workload.program
    usual = choose_schedule(program, profile.target, workload.frame, [workload.box], None)
    # The time of these follows their data.
    if program.by_bands or program.selection or program.row_operations is not None:
        return usual
    return _best(workload, profile, usual, _likely(workload, usual), _CLEAR_SHARE)


def _likely(workload: Workload, usual: Schedule) -> Iterator[Schedule]:
    program, (planes, rows, length) = workload.program, workload.box.shape
    widths = widths_of(workload)
    if not outline_of(program).streams or program.through_bricks or is_heavy(program):
        # Wider threads gain only where they share a reduction. A large block must wait for its
        # longest loop, and leaves a thread few registers.
        sizes = (128, 256) if is_heavy(program) or program.operations["loop"] else (128, 256, 512)
        for width in widths[:2] if program.totals else [usual.width]:
            yield from (replace(usual, width=width, block=(n, 1)) for n in sizes)
        return
    depths = [depth for depth in (1, 4, 8) if depth <= planes]
    for width, depth in itertools.product(widths, depths):
        if depth == 1 or width in widths[-2:]:
            for threads in 128, 256:
                yield Schedule(width, depth, (threads, 1), True, usual.wide)
                if depth > 1 and rows >= 8 and length >= 32 * width:
                    yield Schedule(width, depth, (32, threads // 32), False, usual.wide)


def _fused(workload: Workload, profile: Profile, most_steps: int) -> Schedule:
    plain, gpu = gpu_choice(workload, profile), profile.processor
    assert isinstance(gpu, GpuProfile)
    # A margin's rubbish takes the slow branch of a division, at a cost that cannot be foreseen.
    if is_heavy(workload.program) or outline_of(workload.program).fences:
        return plain
    counts = [each for each in _STEPS if each <= most_steps]
    threads = (256, 512) if workload.box.shape[1] > 1 else (64, 128, 256)
    found = marches(workload, gpu, widths_of(workload)[-1], counts, threads)
    return _best(workload, profile, plain, (depths[0] for depths in found), _FUSED_SHARE)


def _best(
    workload: Workload, profile: Profile, usual: Schedule, others: Iterable[Schedule], share: float
) -> Schedule:
    seconds = {usual: share * gpu_cost(workload, usual, profile).seconds - _TRIFLING_SECONDS}
    seconds |= {e: gpu_cost(workload, e, profile).seconds for e in others if e != usual}
    return min(seconds, key=seconds.__getitem__)
