"""Make a checked `Mesh`, in mm, from a file."""

from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.mesh_file import MeshFile
from hpcsim_cardiac.formats.meshes import find_mesh
from hpcsim_cardiac.geometry.mesh import LINE_AREA_MM2, THICKNESS_MM, Mesh
from hpcsim_cardiac.geometry.mesh_arrays import piece_directions, piece_tags
from hpcsim_cardiac.geometry.splitting import tissue_simplices

UNITS_MM = {"um": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3}
_FLAT = 1e-10
"""The quality below which an element has no size but for rounding."""


def read_mesh(
    path: Path | str,
    unit: str | None = None,
    fibres: Path | str | None = None,
    *,
    sheets: Path | str | None = None,
    tags: str | None = None,
    thickness_mm: float = THICKNESS_MM,
    line_area_mm2: float = LINE_AREA_MM2,
) -> Mesh:
    """For `fibres` and `sheets`, a `Path` is a file, and a string names an array of the mesh."""
    paths = find_mesh(Path(path))
    file = paths.read()
    _check_nodes(file)
    kinds = tissue_simplices(file.blocks, len(file.points), outlined=paths.format == ".msh")
    if not kinds:
        raise hpcsim.InputError(f"{file.path}: it holds no volume, surface or line elements")
    cells = {corners: each for corners, (each, _) in kinds.items()}
    parents = np.concatenate([elements for _, elements in kinds.values()])
    unit = unit or _evident_unit(file, paths.format)
    if unit not in UNITS_MM:
        raise hpcsim.InputError(f"{path}: the unit must be um, mm, cm or m, not {unit!r}")
    points = np.ascontiguousarray(file.points, float)
    # Dividing gives the mm that a user would type: 100 um is then exactly 0.1.
    points = points / 1000 if unit == "um" else points * UNITS_MM[unit]
    mesh = Mesh(
        str(path),
        points,
        cells,
        piece_tags(file, cells, parents, tags),
        *piece_directions(file, cells, parents, fibres or paths.fibres, sheets),
        node_data={name: each for name, each in file.node_data.items() if len(each) == len(points)},
        thickness_mm=thickness_mm,
        line_area_mm2=line_area_mm2,
        parents=parents,
        file_elements=file.elements,
        unit=unit,
    )
    _check_sizes(file, mesh)
    return mesh


def _check_nodes(file: MeshFile) -> None:
    nodes, first = len(file.points), file.first
    if not (finite := np.isfinite(file.points)).all():
        node = finite.all(1).argmin() + first
        raise hpcsim.InputError(f"{file.path}: the coordinates of node {node} are not finite")
    for block in file.blocks:
        corners = block.corners
        if corners.size and (corners.min() < 0 or corners.max() >= nodes):
            row, corner = np.argwhere((corners < 0) | (corners >= nodes))[0]
            from_one = first == 0 and corners.min() == 1 and corners.max() == nodes
            raise hpcsim.InputError(
                f"{file.path}: element {block.elements[row] + first} has node "
                f"{corners[row, corner] + first}, which is out of range: the nodes are {first} to "
                f"{nodes - 1 + first}" + " (do the elements count them from 1?)" * bool(from_one)
            )


def _check_sizes(file: MeshFile, mesh: Mesh) -> None:
    if (flat := ~(mesh.qualities > _FLAT)).any():
        elements = np.unique(mesh.parents[flat]) + file.first
        listed = ", ".join(map(str, elements[:5])) + ", ..." * (len(elements) > 5)
        raise hpcsim.InputError(
            f"{file.path}: degenerate elements have no volume, area or length, since their nodes "
            f"repeat or lie in one plane or line: {listed} ({len(elements):,} in all, counted from "
            f"{file.first}). Remove or repair them"
        )


def _evident_unit(file: MeshFile, format: str) -> str:
    """No tissue is a metre long, and openCARP's own unit is the micrometre."""
    span = max(float(np.ptp(axis)) for axis in file.points.T)
    if (1000 if format == "openCARP" else 5000) <= span <= 500_000:
        return "um"
    sizes = ", ".join(f"{span * factor:,.4g} mm if in {name}" for name, factor in UNITS_MM.items())
    raise hpcsim.InputError(
        f"{file.path}: the mesh's unit is not stated, and its size does not settle it: it spans "
        f"{sizes}. Set mesh_unit to um, mm, cm or m"
    )
