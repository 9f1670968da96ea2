"""Sort an anatomy's pieces into kinds of tissue, by the regions that lie over them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.cell import CellSpec
from hpcsim_cardiac.geometry.places import Place
from hpcsim_cardiac.tissue.lesions import with_seals
from hpcsim_cardiac.tissue.settings import Properties, Region, Sphere, Tissue, TissueSettings
from hpcsim_cardiac.tissue.shape import Shape


@dataclass(frozen=True)
class Model:
    source: str | Path
    voltage: str | None
    stimulus: str | None
    time_unit: str | None
    voltage_unit: str | None

    @property
    def spec(self) -> CellSpec:
        return CellSpec(**vars(self))


@dataclass(frozen=True)
class Kind:
    """The tissue's properties, after the regions that cover some pieces."""

    model: Model
    parameters: Mapping[str, float | Path]
    scales: Mapping[str, float | Path]
    conductivity_S_per_m: tuple[float, ...] | None
    intracellular_S_per_m: tuple[float, ...] | None
    extracellular_S_per_m: tuple[float, ...] | None
    conducting: bool = True
    bath_S_per_m: float | None = None
    velocity_m_per_s: tuple[float, ...] | None = None
    name: str = "tissue"
    """The regions that have changed it."""

    @staticmethod
    def of(tissue: Tissue) -> "Kind":
        constants = tissue.parameters, tissue.scales
        kind = Kind(_model(tissue), *constants, tissue.monodomain_S_per_m, *_pair(tissue))
        return kind._with_velocity_of(tissue)

    def _with_velocity_of(self, table: Properties) -> "Kind":
        """Velocities and conductivities replace each other."""
        if given := table.velocity_m_per_s:
            return replace(self, conductivity_S_per_m=None, velocity_m_per_s=given.along_axes)
        return replace(self, velocity_m_per_s=None) if table.monodomain_S_per_m else self

    def under(self, name: str, region: Region) -> "Kind":
        """A region with a cell of its own takes over no constants: they are another model's."""
        base = (
            replace(self, model=_model(region), parameters={}, scales={}) if region.cell else self
        )
        inner, outer = self.intracellular_S_per_m, self.extracellular_S_per_m
        bath = region.bath_S_per_m
        if region.monodomain_S_per_m or region.velocity_m_per_s:
            inner, outer = _pair(region)
        return Kind(
            base.model,
            {**base.parameters, **region.parameters},
            {**base.scales, **region.scales},
            region.monodomain_S_per_m or self.conductivity_S_per_m,
            inner,
            outer,
            self.conducting and not bath if region.conducting is None else region.conducting,
            bath or (None if region.conducting else self.bath_S_per_m),
            self.velocity_m_per_s,
            f"{self.name}+{name}".removeprefix("tissue+") if region.changes_anything else self.name,
        )._with_velocity_of(region)


def title_of(name: str) -> str:
    """A kind's name, for a message."""
    return "[tissue]" if name == "tissue" else f"region {name}"


def _pair(properties: Properties) -> tuple[Any, Any]:
    inner, outer = properties.intracellular_S_per_m, properties.extracellular_S_per_m
    return inner and inner.along_axes, outer and outer.along_axes


def _model(properties: Properties) -> Model:
    assert properties.cell
    return Model(properties.cell, *properties.cell_hints)


def sort_pieces(settings: TissueSettings, shape: Shape) -> tuple[list[Kind], Any]:
    """The kinds that occur, and each piece's. A later region goes over an earlier one."""
    kinds, numbers = [Kind.of(settings.tissue)], np.zeros(len(shape.anatomy.tags), np.int32)
    stimulated = {each.region for each in settings.sites}
    lesions = np.zeros(len(numbers), bool)
    for name, region in settings.region.items():
        if not (region.changes_anything or name in stimulated):
            raise hpcsim.InputError(
                f"region.{name} of {shape.anatomy.source} has no settings, and no stimulus names "
                "it: give it a cell, constants or a conductivity, or conducting = false"
            )
        if any(region.cell_hints) and not region.cell:
            raise hpcsim.InputError(f"region.{name} names a cell's variables or units, but no cell")
        covered = pieces_of(f"region.{name}", region, shape)
        if region.conducting:
            lesions &= ~covered
        elif region.conducting is False and shape.mesh:
            covered = with_seals(shape.mesh, region, covered, lesions)
        numbers[covered] += len(kinds)
        kinds += [kind.under(name, region) for kind in kinds]
        present = np.flatnonzero(np.bincount(numbers))
        kinds, numbers = [kinds[n] for n in present], np.searchsorted(present, numbers).astype("i4")
    lacks = [k.conducting and not (k.conductivity_S_per_m or k.velocity_m_per_s) for k in kinds]
    unset = np.array(lacks)[numbers]
    if unset.any():
        raise hpcsim.InputError(
            f"{shape.anatomy.source}: the tissue with {_tags(shape.anatomy.tags[unset])} has no "
            "conductivity: give conductivity_S_per_m in [tissue], or in a region with those tags"
        )
    return kinds, numbers


def named_pieces(key: str, name: str, settings: TissueSettings, shape: Shape) -> Any:
    if name not in settings.region:
        raise hpcsim.InputError(f"{key}.region is {name}, but the case has no [region.{name}]")
    return pieces_of(f"region.{name}", settings.region[name], shape)


def pieces_of(key: str, region: Region, shape: Shape) -> Any:
    anatomy, covered = shape.anatomy, np.ones(len(shape.anatomy.tags), bool)
    if region.tags:
        if absent := set(region.tags) - set(np.unique(anatomy.tags).tolist()):
            raise hpcsim.InputError(
                f"{key}: {anatomy.source} has no tag {min(absent)}, only {_tags(anatomy.tags)}"
            )
        covered &= np.isin(anatomy.tags, region.tags)
    for place in places_of(key, region.box_mm, region.sphere_mm, shape):
        covered &= place.holds(shape.centres_mm)
    if region.elements:
        covered &= shape.listed(region.elements)
    if not covered.any():
        raise hpcsim.InputError(f"{key} covers no tissue: {shape.extent}")
    if region.fraction:
        covered &= shape.lots(region.seed) < region.fraction
    return covered


def places_of(key: str, box_mm: Any, sphere_mm: Sphere | None, shape: Shape) -> list[Place]:
    places = []
    if box_mm:
        places.append(Place.box([shape.position(f"{key}.box_mm", each) for each in box_mm]))
    if sphere_mm:
        centre = shape.position(f"{key}.sphere_mm.centre", sphere_mm.centre)
        places.append(Place.sphere(centre, sphere_mm.radius))
    return places


def _tags(tags: Any) -> str:
    found = np.unique(tags).tolist()
    listed = ", ".join(map(str, found[:12])) + ", ..." * (len(found) > 12)
    return f"tag{'s' * (len(found) > 1)} {listed}"
