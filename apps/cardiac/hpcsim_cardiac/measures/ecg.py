"""Unipolar electrograms and the 12-lead pseudo-ECG, of tissue in an unbounded bath.

φ(e) = ∫ ∇·(σ ∇V) / |x - e| dx / (4π σ_bath). The operator is symmetric, so it is applied once, to
1 / |x - e|, and a sample is then the product of that lead field with V.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.lattice import by_chunks
from hpcsim_cardiac.tissue.domain import Domain
from hpcsim_cardiac.tissue.problem import Problem
from hpcsim_cardiac.tissue.settings import TissueSettings
from hpcsim_cardiac.tissue.substrate import Substrate

STANDARD_MM = {
    "RA": (-200, 30, 200),
    "LA": (150, 30, 200),
    "LL": (40, 30, -300),
    "V1": (-55, -80, 25),
    "V2": (-5, -85, 25),
    "V3": (30, -85, 0),
    "V4": (65, -75, -25),
    "V5": (100, -45, -25),
    "V6": (120, 10, -25),
}
"""On a nominal torso round the generated heart: x to the left, y to the back and z up."""


def _across(dimensions: int) -> float:
    """What a box has in the dimensions that it lacks, as a mesh does by default."""
    # It brings in SciPy, which a plain box starts sooner without.
    from hpcsim_cardiac.geometry.mesh import LINE_AREA_MM2, THICKNESS_MM

    return {1: LINE_AREA_MM2, 2: THICKNESS_MM, 3: 1.0}[dimensions]


def electrodes_of(settings: TissueSettings) -> dict[str, tuple[float, ...]]:
    output = settings.output
    standard = STANDARD_MM if settings.geometry.heart and output.ecg is not False else {}
    places = {name: tuple(at) for name, at in {**standard, **output.electrodes_mm}.items()}
    if output.ecg and (missing := [name for name in STANDARD_MM if name not in places]):
        raise hpcsim.InputError(
            f"output.ecg needs {', '.join(missing)} in output.electrodes_mm: only the generated "
            "heart has standard places"
        )
    return places


def twelve_leads(signals: Mapping[str, Any]) -> dict[str, Any]:
    """Einthoven's, Goldberger's and Wilson's. Empty unless the nine electrodes are there."""
    if not STANDARD_MM.keys() <= signals.keys():
        return {}
    right, left, foot = (signals[name] for name in ("RA", "LA", "LL"))
    return {
        "I": left - right,
        "II": foot - right,
        "III": foot - left,
        "aVR": right - (left + foot) / 2,
        "aVL": left - (right + foot) / 2,
        "aVF": foot - (right + left) / 2,
        **{f"V{n}": signals[f"V{n}"] - (right + left + foot) / 3 for n in range(1, 7)},
    }


def _nearness(coordinates: Any, electrode: Sequence[float], spacing_mm: float) -> Any:
    """1 / distance. A node stands for its surroundings, so it is never nearer than half a gap."""
    squares = sum((x - e) ** 2 for x, e in zip((*coordinates, 0, 0), electrode))
    return 1 / np.maximum(np.sqrt(squares), spacing_mm / 2)


def _on_grid(problem: Problem, electrode: Sequence[float], at_mm: Sequence[Any]) -> Any:
    """Masses times the grid's own operator on the nearness, at nodes given by x, y and z."""
    box: Any = problem.box
    indices = [np.rint(x / h) for x, h in zip(at_mm, box.spacing_mm)]

    def nearness(axis: int, side: int) -> Any:
        moved, last = list(indices), box.nodes[axis] - 1
        moved[axis] = last - abs(last - abs(indices[axis] + side))
        places = [index * h for index, h in zip(moved, box.spacing_mm)]
        return _nearness(places, electrode, min(box.spacing_mm))

    mass, rate, own = _across(len(indices)), 0.0, nearness(0, 0)
    for axis, (index, count, h) in enumerate(zip(indices, box.nodes, box.spacing_mm)):
        mass = mass * np.where(index % (count - 1), h, h / 2)
        rate += problem.coupling_per_ms[axis] * (nearness(axis, -1) + nearness(axis, 1) - 2 * own)
    return mass * rate


def _on_anatomy(
    problem: Problem, substrate: Substrate, electrodes: Sequence[Any], scale: float, dtype: Any
) -> Any:
    shape, diffusion = substrate.shape, substrate.uncorrected
    h, dimensions = shape.anatomy.spacing_mm, shape.dimensions
    coordinates = np.ascontiguousarray(shape.anatomy.points_mm.T[:dimensions])
    across = _across(dimensions) / h ** (3 - dimensions) if problem.elements == "voxels" else 1
    weights = scale * across * diffusion.masses
    leads, nearness = np.empty((len(electrodes), len(weights)), dtype).T, np.empty(len(weights))

    def approach(electrode: Sequence[float], part: slice) -> None:
        nearness[part] = _nearness(coordinates[:, part], electrode, h)

    for lead, electrode in zip(leads.T, electrodes):
        by_chunks(functools.partial(approach, electrode), len(weights))
        np.multiply(weights, diffusion.apply(nearness), out=lead)
    return leads


@functools.cache
def _kernels(count: int) -> tuple[hpcsim.Kernel, hpcsim.Kernel]:
    """One pass over the nodes serves all electrodes, and each needs a parameter for its sum."""
    numbers = range(count)
    sums = ", ".join(f"sum{n}" for n in numbers)
    weigh = f"def weigh(at, V, leads, rest, {sums}):\n" + "".join(
        f"    sum{n}.add(leads[at][{n}] * (V[at] - rest))\n" for n in numbers
    )
    keep = f"def keep(at, now, {sums}):\n" + "".join(
        f"    now[at][{n}] = sum{n}.value\n" for n in numbers
    )
    first, second = (hpcsim.point_kernel(hpcsim.function_from_source(t, {})) for t in (weigh, keep))
    return first, second


def lead_fields(
    settings: TissueSettings,
    problem: Problem,
    substrate: Any,
    domain: Domain,
    places_mm: Sequence[Sequence[float]],
) -> hpcsim.Field:
    """Collective. A component for each electrode: its mV for each mV at the node."""
    tissue, dtype = settings.tissue, domain.layout.context.dtype
    # From a diffusivity in mm²/ms back to S/m.
    membrane = tissue.surface_to_volume_per_mm * tissue.capacitance_uF_per_cm2 / 100
    scale = membrane / (4 * math.pi * settings.output.bath_S_per_m)
    if problem.box:
        return domain.layout.field(
            lambda *at: tuple(scale * _on_grid(problem, each, at[::-1]) for each in places_mm),
            dtype=dtype,
            components=len(places_mm),
        )
    leads = _on_anatomy(problem, substrate, places_mm, scale, dtype) if substrate else None
    return domain.layout.scatter(leads)


class Electrodes:
    """Collective throughout."""

    def __init__(
        self,
        V: hpcsim.Field,
        leads: hpcsim.Field,
        problem: Problem,
        clock: hpcsim.Counter,
        period: int,
    ) -> None:
        context, count = V.context, leads.shape[-1]
        # A lead field sums to zero, so the rest drops out, and with it most of the rounding.
        self._weighed = V, leads, problem.cells[0].rest_mV
        self._sums = [hpcsim.Sum(context) for _ in range(count)]
        # As a field's samples, the signals go into checkpoints and can grow with a later end.
        one = hpcsim.IndexLayout(np.arange(int(context.rank == 0)), context=context)
        self._now, self._clock = one.field(components=count), clock
        self._samples = hpcsim.Sampler(self._now, [0], problem.steps // period + 1, clock, period)

    def sample(self) -> None:
        weigh, keep = _kernels(len(self._sums))
        with hpcsim.every(self._samples.period, self._clock):
            weigh(*self._weighed, *self._sums)
            keep(self._now, *self._sums)
        self._samples.take()

    def read(self) -> Any:
        """On rank 0, mV by electrode and sample."""
        samples = self._samples.gather()
        taken = self._clock.value // self._samples.period + 1
        return None if samples is None else samples[0, :taken].T
