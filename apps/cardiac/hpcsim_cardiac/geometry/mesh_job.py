"""The job `mesh`: what a mesh holds, how large it is, and how good its elements are."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import scipy
from pydantic import NonNegativeInt

import hpcsim
from hpcsim_cardiac.formats.meshes import mesh_files
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.mesh import Mesh
from hpcsim_cardiac.geometry.mesh_reading import read_mesh
from hpcsim_cardiac.geometry.simplices import NAMES

_SIZES = {4: "volume_mm3", 3: "area_mm2", 2: "length_mm"}
_MOST_TAGS = 256


class MeshSettings(hpcsim.Settings):
    """Check a mesh, and report its size, tags, fibres and quality."""

    mesh: Path
    """A .vtu, .vtp, .vtk or .msh file, or the stem or any file of an openCARP or TetGen mesh."""
    mesh_unit: Annotated[Literal["um", "mm", "cm", "m"] | None, hpcsim.Flag("mesh-unit")] = None
    """Of its coordinates. It may be left out where the size leaves only um."""
    fibres: Path | None = None
    """A .lon, .ortho or .axi file, in place of the mesh's own fibres."""
    fibre_array: str | None = None
    """The cell or point array of fibres, if its name is not a usual one."""
    sheet_array: str | None = None
    """That of sheets."""
    tag_array: str | None = None
    """That of region tags."""
    refine: NonNegativeInt = 0
    """Also give the size with every edge halved this many times."""


def _read(settings: MeshSettings) -> Mesh:
    if settings.fibres and settings.fibre_array:
        raise hpcsim.InputError("give fibres or fibre_array, not both")
    return read_mesh(
        settings.mesh,
        settings.mesh_unit,
        settings.fibres or settings.fibre_array,
        sheets=settings.sheet_array,
        tags=settings.tag_array,
    )


def _spread(values: Values) -> dict[str, float]:
    return dict(zip(("least", "median", "most"), np.quantile(values, [0, 0.5, 1]).tolist()))


def describe(mesh: Mesh, refine: int) -> dict[str, Any]:
    points, edges = mesh.points_mm, mesh.edges()
    lengths = np.sqrt(sum((axis[edges[:, 0]] - axis[edges[:, 1]]) ** 2 for axis in points.T))
    low, high = points[mesh.used].min(0), points[mesh.used].max(0)
    elements = int(np.count_nonzero(np.bincount(mesh.parents)))
    tags, counts = np.unique(mesh.tags, return_counts=True)
    graph = scipy.sparse.coo_array((np.ones(len(edges), bool), edges.T), (len(points),) * 2)
    unused = int((~mesh.used).sum())
    facts: dict[str, Any] = {
        "nodes": len(points),
        "elements": elements,
        "unused_nodes": unused,
        "parts": scipy.sparse.csgraph.connected_components(graph, directed=False)[0] - unused,
        "elements_left_out": mesh.file_elements - elements,
        **{NAMES[corners]: len(cells) for corners, cells in mesh.cells.items()},
        "unit": mesh.unit,
        "size_mm": high - low,
        "bounds_mm": [low, high],
        **{_SIZES[k]: mesh.volumes_mm3[s].sum() / mesh.depth(k) for k, s in mesh.spans.items()},
        "edge_mm": _spread(lengths) | {"mean": lengths.mean()},
        "quality": _spread(mesh.qualities),
        "slivers": int(mesh.slivers().sum()),
        "distinct_tags": len(tags),
        "tags": dict(zip(map(str, tags[:_MOST_TAGS]), counts.tolist())),
        "fibres": mesh.fibres is not None,
        "sheets": mesh.sheets is not None,
        "zero_fibres": None if mesh.fibres is None else int((~mesh.fibres.any(1)).sum()),
        "node_arrays": list(mesh.node_data),
    }
    if refine:
        facts["refined"] = dict(zip(("nodes", "elements"), mesh.refined_size(refine)))
    return facts


def estimate(settings: MeshSettings) -> hpcsim.Estimate:
    mesh = _read(settings)
    return hpcsim.Estimate(size=f"{len(mesh.points_mm):,} nodes")


def setup(settings: MeshSettings, context: hpcsim.Context) -> hpcsim.Simulation:
    facts = context.once(lambda: describe(_read(settings), settings.refine))
    return hpcsim.Simulation.once(lambda: None, lambda output: facts)


job = hpcsim.Job(MeshSettings, estimate, setup, reads=lambda settings: mesh_files(settings.mesh))
