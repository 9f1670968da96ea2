"""One explicit step of the monodomain equation, dV/dt = ∇·(D ∇V) - I_ion + I_stim."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.cell import Cell, dither
from hpcsim_cardiac.cells.families import families, is_member
from hpcsim_cardiac.measures.beats import Levels, crossing_notes, raised
from hpcsim_cardiac.tissue.correction.widening import slowed, upstroke_mV_per_ms
from hpcsim_cardiac.tissue.links import images

NO_TISSUE = -1
"""The model of a node in a scar, or of one that no element uses."""

reused = functools.lru_cache(maxsize=32)
"""For what makes a kernel or its body, so that a process's later runs need not read it again."""


class Numbers(NamedTuple):
    step_ms: float
    threshold_mV: float
    levels: tuple[Levels, ...]
    """By model."""


class Arguments(NamedTuple):
    """Those of `node_update`, after the node and its diffusion."""

    new: hpcsim.Field
    old: hpcsim.Field
    states: hpcsim.Field
    models: Any
    constants: Any
    current: hpcsim.Field
    stimulated: Any
    latest: hpcsim.Field
    kept: hpcsim.Field
    numbers: Numbers
    clock: hpcsim.Counter


def store_states(states: Any, at: Any, after: Any, widest: int) -> None:
    """In a kernel."""
    if len(after) == widest:  # One test for NaN then serves all the states.
        states[at] = after
    else:
        for component, value in enumerate(after):
            states[at][component] = value


def level_notes(beats: int, varied: bool) -> Callable[..., None]:
    """For a kernel: note a crossing of the node's own levels, in a step that starts at clock dt."""
    note = crossing_notes(beats)

    def at_levels(
        at: Any,
        V: float,
        V_next: float,
        models: Any,
        constants: Any,
        latest: Any,
        kept: Any,
        numbers: Numbers,
        clock: Any,
        dt: float,
    ) -> None:
        own_levels: Any = numbers.levels[0]
        for number, each in enumerate(numbers.levels[1:]):
            if models[at] == number + 1:
                own_levels = each
        if varied:
            own_levels = raised(own_levels, constants[at][-1])
        note(at, V, V_next, numbers.threshold_mV, own_levels, latest, kept, clock, dt)

    return at_levels


@reused
def node_update(
    cells: tuple[Cell, ...], mixed: bool, varied: bool, beats: int, dtype: Any, widening: float = 1
) -> Callable[..., None]:
    """For a kernel: the step at one node, once its diffusion is known.

    `models` is read only if the tissue is `mixed`, and `constants` only if they are `varied`.
    Their last is how much higher than its model the node rests.
    """
    kinds, widest = families(cells), max(len(cell.names) for cell in cells)
    epsilon, note = np.finfo(dtype).eps, level_notes(beats, varied)
    front = widening, upstroke_mV_per_ms(cells)

    def monodomain(
        at: Any,
        diffusion: float,
        new: Any,
        old: Any,
        states: Any,
        models: Any,
        constants: Any,
        current: Any,
        stimulated: Any,
        latest: Any,
        kept: Any,
        numbers: Numbers,
        clock: int,
    ) -> None:
        dt, share = numbers.step_ms, dither(clock, epsilon)
        V = V_next = old[at]
        stimulus = current[at] if stimulated[0] else 0.0
        model = models[at] if mixed else 0
        for members, step, size, count in kinds:
            if not mixed or is_member(model, members):
                own = constants[at][:count] if varied else ()
                before = states[at][:size]
                reaction, after = step(model, V, before, stimulus, dt, share, own)
                if widening > 1:
                    reaction, after = slowed(reaction, before, after, stimulus, diffusion, *front)
                store_states(states, at, after, widest)
                V_next = V + (V * share + dt * (diffusion + reaction))
        new[at] = V_next
        # Last, so that no register holds the levels while the cell is stepped.
        note(at, V, V_next, models, constants, latest, kept, numbers, clock, dt)

    return monodomain


@reused
def grid_kernel(update: Callable[..., None], offsets: tuple[tuple[int, ...], ...]) -> hpcsim.Kernel:
    """`coupling` has a rate for each offset, which holds for all of its mirror images."""
    here, groups = (0,) * len(offsets[0]), tuple(tuple(images(each)) for each in offsets)

    def flow(old: Any, coupling: tuple[float, ...]) -> float:
        V = old[here]
        # Differences first: they are exact between near values, so tissue at rest stays level.
        return sum(c * sum(old[at] - V for at in group) for c, group in zip(coupling, groups))

    function = _kernel(
        "coupling", "update(here, flow(old, coupling), ", update, here=here, flow=flow
    )
    return hpcsim.stencil(function, approximate=True)


@reused
def voxel_kernel(update: Callable[..., None]) -> hpcsim.Kernel:
    # It brings in SciPy, which a plain box starts sooner without.
    from hpcsim_cardiac.geometry.voxel_diffusion import diffusion_at

    call = "update((0, 0, 0), flow(old, links, scale), "
    return hpcsim.stencil(
        _kernel("links, scale", call, update, flow=diffusion_at), approximate=True
    )


@reused
def mesh_kernel(update: Callable[..., None]) -> Any:
    def flow(row: int, column: int, rate: float, old: Any) -> float:
        return rate * (old[column] - old[row])

    function = _kernel("row, total", "update(row, total, ", update)
    return hpcsim.sparse_rows(flow, combine="sum", approximate=True)(function)


@reused
def forwarding(
    update: Callable[..., None], head: str, call: str, **names: Any
) -> Callable[..., None]:
    """A kernel names each of its parameters. Each {} stands for the last ones of `update`.

    These are those after the node and its diffusion.
    """
    shared = update.__code__.co_varnames[2 : update.__code__.co_argcount]
    text = f"def {head}:\n    {call}\n".replace("{}", ", ".join(shared))
    return hpcsim.function_from_source(text, {"update": update, **names})


def _kernel(own: str, call: str, update: Callable[..., None], **names: Any) -> Callable[..., None]:
    return forwarding(update, f"{update.__name__}({own}, {{}})", call + "{})", **names)
