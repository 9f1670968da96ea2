"""The tissue's kinds as a wave meets them: a cell, its constants and three diffusivities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.cell import Cell
from hpcsim_cardiac.tissue.correction.cables import Cables
from hpcsim_cardiac.tissue.regions import Kind
from hpcsim_cardiac.tissue.settings import Tissue

_SAMPLES = 32


@dataclass(frozen=True)
class Material:
    names: tuple[str, ...]
    """Of the regions that are made of it."""
    cell: Cell
    constants: tuple[float, ...]
    diffusivities: tuple[float, ...]
    """In mm²/ms along fibre, sheet and normal: those of the equation, before any correction."""
    front_ms: float | None
    """D / c² of its converged wave. None if it is not to be corrected, or carries no wave."""
    as_given: bool = False
    """Whether it conducts, and the case wants it uncorrected."""

    @property
    def velocities_m_per_s(self) -> list[float]:
        """Converged, along its axes."""
        assert self.front_ms
        return [math.sqrt(each / self.front_ms) for each in self.diffusivities]


@dataclass(frozen=True)
class Materials:
    each: tuple[Material, ...]
    numbers: Any
    """Each piece's place in `each`."""

    @property
    def table(self) -> Any:
        return np.array([each.diffusivities for each in self.each], np.float32)

    def by_piece(self) -> Any:
        return self.table[self.numbers]

    def without_sheets(self) -> "Materials":
        """A volume that has none conducts across its fibres by the mean of two values."""

        def evened(material: Material) -> Material:
            along, *across = material.diffusivities
            return replace(material, diffusivities=(along, *[sum(across) / 2] * 2))

        return replace(self, each=tuple(map(evened, self.each)))

    def sample(self, number: int, among: slice = slice(None), volumes: Any = None) -> Any:
        """Some of a material's pieces, drawn by volume and counted from the start of `among`."""
        pieces = np.flatnonzero(self.numbers[among] == number)
        if not len(pieces):
            return pieces
        chances = None if volumes is None else (own := volumes[among][pieces]) / own.sum()
        return np.random.default_rng(0).choice(pieces, _SAMPLES, p=chances)


def diffusivities_mm2_per_ms(
    sigmas: Sequence[float], tissue: Tissue, dimensions: int
) -> list[float]:
    """D = σ / (χ Cm). In the case's units, 1 S/m / (1 /mm × 1 µF/cm²) is 100 mm²/ms."""
    membrane = tissue.surface_to_volume_per_mm * tissue.capacitance_uF_per_cm2
    return [100 * sigma / membrane for sigma in _three("conductivity", sigmas, dimensions)]


def _three(what: str, values: Sequence[float], dimensions: int) -> tuple[float, ...]:
    if len(values) < dimensions:
        raise hpcsim.InputError(
            f"tissue: a {what} lacks its value for sheet, which only a cable can do without"
        )
    return (*values, values[-1], values[-1])[:3]


def material_of(
    kind: Kind,
    cell: Cell,
    constants: tuple[float, ...],
    tissue: Tissue,
    dimensions: int,
    axes: int,
    cables: Cables,
) -> Material:
    """A case must give values for so many `dimensions`, and so many `axes` have links."""
    names, velocities = (kind.name,), kind.velocity_m_per_s
    if not kind.conducting:
        return Material(names, cell, constants, (0.0, 0.0, 0.0), None)
    if velocities:
        speeds = _three("velocity", velocities, dimensions)
        if not (front := cables.front_ms(cell, constants) if any(speeds) else 1):
            raise hpcsim.InputError(
                f"{kind.name} is given a velocity_m_per_s, but its cell {cell.title} carries no "
                "steady wave with these constants: give a conductivity"
            )
        rates = [front * c * c for c in speeds]
    else:
        assert kind.conductivity_S_per_m
        rates = diffusivities_mm2_per_ms(kind.conductivity_S_per_m, tissue, dimensions)
    if not any(rates):
        return Material(names, cell, constants, (0.0, 0.0, 0.0), None)
    if tissue.grid_correction is False and not velocities:
        return Material(names, cell, constants, tuple(rates), None, as_given=True)
    if not fits(rates, axes):
        raise hpcsim.InputError(
            f"{kind.name} conducts {' : '.join(f'{each:.3g}' for each in rates[:axes])} "
            "mm²/ms along its axes, to which no grid can be fitted: are the units right? A "
            "conductivity of 0 along some axes needs tissue.grid_correction = false"
        )
    rates = [each or rates[0] for each in rates]
    return Material(names, cell, constants, tuple(rates), cables.front_ms(cell, constants))


def fits(diffusivities: Sequence[float], axes: int) -> bool:
    """Whether a grid can be fitted to them."""
    return all(1e-12 < each < 1e12 for each in diffusivities[:axes])


def merged(by_kind: Sequence[Material], kinds: Any) -> Materials:
    """`kinds` has each piece's. Those that differ in name alone are fitted once."""
    keys = [(m.cell, m.constants, m.diffusivities, m.front_ms, m.as_given) for m in by_kind]
    names: dict[Any, dict[str, None]] = {}
    for key, material in zip(keys, by_kind):
        names.setdefault(key, {}).update(dict.fromkeys(material.names))
    places = {key: number for number, key in enumerate(names)}
    numbers = np.array([places[key] for key in keys], np.int32)[kinds]
    return Materials(tuple(Material(tuple(own), *key) for key, own in names.items()), numbers)
