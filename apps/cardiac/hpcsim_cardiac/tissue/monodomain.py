"""One explicit step of the monodomain equation, dV/dt = ∇·(D ∇V) - I_ion + I_stim."""

from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.translate import Cell, dither
from hpcsim_cardiac.tissue.stimuli import stimulus_at

NEVER = -1.0
"""The activation time of a node that has not activated."""


def monodomain_kernel(cell: Cell, dimensions: int, dtype: Any) -> hpcsim.Kernel:
    """Times are in ms, potentials in mV, and `coupling` is D / h² along each axis of the grid."""
    here, step, epsilon = (0,) * dimensions, cell.step, np.finfo(dtype).eps
    pairs = tuple(
        tuple(tuple(side * (each == axis) for each in range(dimensions)) for side in (-1, 1))
        for axis in range(dimensions)
    )

    @hpcsim.stencil(approximate=True)
    def monodomain(
        new: Any,
        old: Any,
        states: Any,
        first_activation: Any,
        last_activation: Any,
        coupling: tuple[float, ...],
        dt: float,
        threshold: float,
        clock: int,
        count: Any,
        ends: Any,
        shares: Any,
        currents: Any,
    ) -> None:
        V = old[here]
        # Differences first: they are exact between near values, so tissue at rest stays level.
        diffusion = sum(c * ((old[a] - V) + (old[b] - V)) for c, (a, b) in zip(coupling, pairs))
        stimulus = stimulus_at(hpcsim.index(), count, ends, shares, currents)
        share = dither(clock, epsilon)
        reaction, states[here] = step(V, states[here], stimulus, dt, share)
        new[here] = V_next = V + (V * share + dt * (diffusion + reaction))
        if V < threshold <= V_next:
            last_activation[here] = time = (clock + (threshold - V) / (V_next - V)) * dt
            if first_activation[here] == NEVER:
                first_activation[here] = time

    return monodomain
