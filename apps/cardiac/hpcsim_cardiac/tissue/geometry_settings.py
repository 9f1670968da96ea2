"""The table [geometry] of a `cardiac.tissue` case."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

import hpcsim

Position = Annotated[list[float], Field(min_length=1, max_length=3)]
_Angle = Annotated[float, Field(ge=-180, le=180)]

# The keys that each source of a geometry takes, beside the fibres' own.
_OF_MESHES = ("fibres", "fibre_array", "sheet_array", "tag_array", "thickness_mm", "line_area_mm2")
_KEYS = {
    "size_mm": ("spacing_mm", "elements", "refine"),
    "mesh": ("spacing_mm", "mesh_unit", "refine", *_OF_MESHES),
    "image": ("spacing_mm", "image_unit"),
    "heart": ("spacing_mm", "elements", "refine"),
}


class FibreRule(hpcsim.Settings):
    endo_deg: _Angle = 60
    """The helix angle on the endocardium."""
    epi_deg: _Angle = -60
    """The helix angle on the epicardium."""
    array: str | None = None
    """The point array that labels the surfaces. Without it, the ventricles need a flat base."""
    labels: Annotated[list[int], Field(min_length=3, max_length=4)] = Field(default=[1, 2, 3, 4])
    """Its values on the base, the epicardium, and the left and any right endocardium."""
    layers: bool = False
    """Replace the tags by 1, 2 and 3 for the inner 30%, the middle and the outer 30%."""


class Geometry(hpcsim.Settings):
    size_mm: Annotated[list[PositiveFloat], Field(min_length=1, max_length=3)] | None = None
    """A box along x, y and z. [20] is a cable, and [20, 7] a sheet."""
    mesh: Path | None = None
    """In place of the box: a file of openCARP, VTK, Gmsh or TetGen."""
    image: Path | None = None
    """In place of the box: an image of labels, where 0 is no tissue."""
    heart: Literal["ventricles"] | None = None
    """In place of the box: the generated two ventricles, with fibres and the tags 1, 2 and 3."""
    spacing_mm: PositiveFloat | None = None
    """Between nodes. With a mesh, it turns a closed surface or tetrahedra into voxels."""
    elements: Literal["voxels", "tetrahedra"] | None = None
    """What a box or the generated heart is made of. By default a plain grid, or else voxels."""
    mesh_unit: Literal["um", "mm", "cm", "m"] | None = None
    """Of the mesh's coordinates."""
    image_unit: Literal["um", "mm", "cm", "m"] | None = None
    """Of the image's voxel size, if its header gives none."""
    refine: Annotated[int, Field(ge=0, le=12)] = 0
    """How often a mesh's edges are halved."""
    fibres: Path | None = None
    """A file of the mesh's fibres, if it has another name than the mesh."""
    fibre_array: str | None = None
    """The mesh's array that holds the fibres, if it is not found."""
    sheet_array: str | None = None
    """The same for the sheets."""
    tag_array: str | None = None
    """The same for the tags."""
    thickness_mm: PositiveFloat | None = None
    """Of a mesh's triangles, which weighs them against its other elements."""
    line_area_mm2: PositiveFloat | None = None
    """Of a mesh's line elements, to the same end."""
    fibre_direction: Position | None = None
    """One direction for all fibres, in place of any that the geometry has."""
    fibre_rule: FibreRule | None = None
    """Make ventricles' fibres by rule, in place of any that the geometry has."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        sources = [key for key in _KEYS if getattr(self, key)]
        if len(sources) != 1:
            raise ValueError(f"give one of {', '.join(_KEYS)}")
        others = {key for keys in _KEYS.values() for key in keys} - set(_KEYS[sources[0]])
        if unused := sorted(key for key in others if getattr(self, key)):
            raise ValueError(f"{unused[0]} does not go with {sources[0]}")
        if (self.size_mm or self.heart) and not self.spacing_mm:
            raise ValueError(f"{sources[0]} needs a spacing_mm")
        if self.refine and not self.is_mesh:
            raise ValueError("refine is for meshes: voxels and grids take a smaller spacing_mm")
        if self.fibres and self.fibre_array:
            raise ValueError("give fibres or fibre_array, not both")
        if self.fibre_direction and (self.fibre_rule or not any(self.fibre_direction)):
            raise ValueError("fibre_direction needs a length, and no fibre_rule beside it")
        return self

    @property
    def is_mesh(self) -> bool:
        return self.elements == "tetrahedra" or bool(self.mesh and not self.spacing_mm)
