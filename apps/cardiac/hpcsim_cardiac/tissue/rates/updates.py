"""For kernels: what the long step and the strides of diffusion do at one node."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.cell import Cell, dither
from hpcsim_cardiac.cells.families import families, is_member
from hpcsim_cardiac.tissue.correction.widening import in_front, upstroke_mV_per_ms
from hpcsim_cardiac.tissue.monodomain import Numbers, forwarding, level_notes, reused, store_states
from hpcsim_cardiac.tissue.rates.schedule import Stage

# Of the amplitude: more than a slow node moves in a block.
_FURTHEST = 0.1

# The weight of diffusion's error, whose steps are of first order where the cell's are of second.
_DIFFUSION = 8

# The weight of the other states' relative error, squared.
_ROUGH = 0.25


class Trial(NamedTuple):
    blocks: int
    """The long step's length. With 0, the fast nodes' cells only catch up with the clock."""
    block_ms: float
    before_ms: float
    """The time since the last trial."""
    allowed: float
    """The largest error of a slow node, as a share of its cell's amplitude."""
    steps: int


@reused
def long_update(
    cells: tuple[Cell, ...], mixed: bool, varied: bool, dtype: Any, widened: bool
) -> Callable[..., None]:
    """Try a long step H of the cell, and keep it unless the node turns out to be fast.

    The error is about H² |V''| / 2, from how reaction and diffusion have changed since the last.

    It is a leapfrog. The states go from the middle of the last long step to the middle of this one,
    and the currents are taken there, at an extrapolated potential. So a slow node's states are
    `behind` the clock by half of so many blocks, which it makes up once it is fast.
    """
    kinds = families(cells, long=True)
    amplitudes = tuple(max(cell.peak_mV - cell.rest_mV, 1e-9) for cell in cells)
    upstroke = upstroke_mV_per_ms(cells)
    widest, epsilon = max(len(cell.names) for cell in cells), np.finfo(dtype).eps

    def long_step(
        at: Any,
        diffusion: float,
        old: Any,
        states: Any,
        models: Any,
        constants: Any,
        current: Any,
        stimulated: Any,
        reactions: Any,
        diffusions: Any,
        behind: Any,
        fast: Any,
        worst: hpcsim.Max,
        count: hpcsim.Sum,
        trial: Trial,
        clock: int,
    ) -> None:
        V, earlier, lag = old[at], reactions[at], behind[at]
        if trial.blocks or (lag and (fast[at] or trial.allowed < 0)):
            H, lag_ms = trial.blocks * trial.block_ms, 0.5 * trial.block_ms * lag
            share = dither(clock // trial.steps, epsilon)
            stimulus = current[at] if stimulated[0] else 0.0
            bend, weight = abs(diffusion - diffusions[at]), 0.5 * H * H / trial.before_ms
            model, per_mV = models[at] if mixed else 0, 1 / amplitudes[0]
            for number, amplitude in enumerate(amplitudes[1:]):
                per_mV = 1 / amplitude if model == number + 1 else per_mV
            # A fast node's rate says nothing of where it will be, and may be infinite.
            slope = earlier + diffusion
            slope = slope if abs(slope) * trial.block_ms * per_mV < _FURTHEST else 0.0
            reaction, error, slow = 0.0, 0.0, True
            for members, step, size, constant_count in kinds:
                if not mixed or is_member(model, members):
                    own = constants[at][:constant_count] if varied else ()
                    reaction, rough, after = step(
                        model, V, states[at][:size], stimulus, H, lag_ms, slope, share, own
                    )
                    error_mV = weight * (_DIFFUSION * bend + abs(reaction - earlier))
                    # A large change is fast even where it is straight, and so is a switch among
                    # the states, such as a release of calcium, long before the potential shows it.
                    change = per_mV * H * (reaction + diffusion)
                    error = per_mV * error_mV + change * change + _ROUGH * rough * rough
                    if widened and in_front(reaction - stimulus, diffusion, upstroke) > 0:
                        error = np.inf  # Only short steps slow a cell's clock.
                    slow = not trial.blocks or error <= trial.allowed
                    if slow:
                        store_states(states, at, after, widest)
            behind[at] = trial.blocks if slow else lag
            if trial.blocks:
                reactions[at], diffusions[at], fast[at] = reaction, diffusion, not slow
            worst.add(error if slow else np.inf)
            count.add(not slow)

    return long_step


@reused
def stage_update(varied: bool, beats: int) -> Callable[..., None]:
    """Move a slow node's potential by its diffusion, and the reaction that the long step found."""
    note = level_notes(beats, varied)

    def stride(
        at: Any,
        diffusion: float,
        new: Any,
        old: Any,
        reactions: Any,
        fast: Any,
        models: Any,
        constants: Any,
        latest: Any,
        kept: Any,
        numbers: Numbers,
        stage: Stage,
        clock: int,
    ) -> None:
        V, dt = old[at], numbers.step_ms
        change = stage.gain * dt * (diffusion + reactions[at])
        if stage.momentum:
            change += stage.momentum * (V - new[at])
        V_next = V if fast[at] else V + change
        new[at] = V_next
        start = (clock + (stage.start - stage.due)) / stage.length
        note(at, V, V_next, models, constants, latest, kept, numbers, start, stage.length * dt)

    return stride


@reused
def with_diffusion_given(update: Callable[..., None]) -> hpcsim.Kernel:
    """The same update as a kernel that reads no neighbour, with a first field for the diffusion."""
    function = forwarding(update, "first_stride(at, given, {})", "update(at, given[at], {})")
    return hpcsim.point_kernel(function, approximate=True)


def at_chosen(update: Callable[..., None]) -> Callable[..., None]:
    """The same update, with a last parameter for the selection of nodes to which it applies."""
    return forwarding(update, "front(at, diffusion, {}, chosen)", "update(at, diffusion, {})")
