"""The anatomy that [geometry] describes, and how a case's places and files map onto it."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.meshes import mesh_files
from hpcsim_cardiac.formats.opencarp import read_elements, read_node_values, read_vertices
from hpcsim_cardiac.geometry.box_mesh import box_mesh
from hpcsim_cardiac.geometry.fibres import with_layers, with_rule_based_fibres
from hpcsim_cardiac.geometry.mesh import Mesh
from hpcsim_cardiac.geometry.mesh_reading import read_mesh
from hpcsim_cardiac.geometry.surfaces import surfaces_of_labels, surfaces_of_shape
from hpcsim_cardiac.geometry.ventricles import ventricle_mesh, ventricle_voxels
from hpcsim_cardiac.geometry.voxelise import voxels_of_image, voxels_of_mesh, voxels_of_surface
from hpcsim_cardiac.geometry.voxels import Voxels
from hpcsim_cardiac.tissue.geometry_settings import Geometry


@dataclass(frozen=True)
class Shape:
    """`dimensions` are those of a box, whose positions have so many coordinates; or else 3."""

    anatomy: Mesh | Voxels
    dimensions: int
    renumbered: bool
    """Whether it was made from a file whose nodes and elements are not its own."""

    @functools.cached_property
    def centres_mm(self) -> Any:
        return self.anatomy.centres_mm()

    @functools.cached_property
    def extent(self) -> str:
        points = self.anatomy.points_mm
        ends = zip("xyz"[: self.dimensions], points.min(0), points.max(0))
        spans = (f"{axis} from {low:.4g} to {high:.4g}" for axis, low, high in ends)
        unit = getattr(self.anatomy, "unit", "mm")
        hint = f' (read in "{unit}")' * (unit != "mm")
        return f"the nodes of {self.anatomy.source} span {', '.join(spans)} mm{hint}"

    def position(self, key: str, point_mm: Sequence[float]) -> Any:
        if len(point_mm) != self.dimensions:
            raise hpcsim.InputError(
                f"{key} has {len(point_mm)} coordinates, but the geometry has {self.dimensions}"
            )
        return np.array(point_mm)

    def point(self, key: str, point_mm: Sequence[float]) -> list[float]:
        """With all three coordinates."""
        return [*self.position(key, point_mm), *self.anatomy.points_mm[0, self.dimensions :]]

    def touched(self, pieces: Any) -> Any:
        """Whether each node belongs to any of these pieces."""
        if isinstance(self.anatomy, Voxels):
            return pieces
        return self.anatomy.used if pieces.all() else self.anatomy.lumped(pieces.astype(float)) > 0

    def lots(self, seed: int) -> Any:
        """A random number for each piece. Refinement keeps an element's."""
        random = np.random.default_rng(seed)
        if isinstance(self.anatomy, Voxels):
            return random.random(len(self.anatomy.tags))
        return random.random(self.anatomy.file_elements)[self.anatomy.parents]

    def listed(self, path: Path) -> Any:
        """Whether each piece is in the file's list of elements."""
        mesh, pieces = self._mesh(path), len(self.anatomy.tags)
        numbers, count = (mesh.parents, mesh.file_elements) if mesh else (np.arange(pieces), pieces)
        return np.isin(numbers, read_elements(path, count))

    def vertices(self, path: Path) -> Any:
        """1 at the nodes that the file lists, and 0 at the others."""
        listed = np.zeros(self._file_nodes(path))
        listed[read_vertices(path, len(listed))] = 1
        return self._carried(listed)

    def node_values(self, path: Path, default: float) -> Any:
        """`default` is for the nodes that the file leaves out."""
        values = read_node_values(path, self._file_nodes(path))
        return self._carried(np.where(np.isnan(values), default, values))

    def _mesh(self, path: Path) -> Mesh | None:
        if self.renumbered:
            raise hpcsim.InputError(
                f"{path} counts nodes or elements, but {self.anatomy.source} is turned into "
                "voxels: give places by tags, boxes or spheres"
            )
        return self.anatomy if isinstance(self.anatomy, Mesh) else None

    def _file_nodes(self, path: Path) -> int:
        return mesh.file_nodes if (mesh := self._mesh(path)) else len(self.anatomy.tags)

    def _carried(self, values: Any) -> Any:
        return self.anatomy.carried(values) if isinstance(self.anatomy, Mesh) else values


@dataclass(frozen=True)
class Stamped:
    """Settings as a cache's key, which changes with the files that they name."""

    settings: Any = field(compare=False)
    text: str
    files: tuple[tuple[int, int], ...]


def stamp(settings: hpcsim.Settings) -> Stamped:
    geometry = getattr(settings, "geometry", settings)
    paths = [*_paths(settings.model_dump()), *files_beside(geometry)]  # type: ignore[arg-type]
    statuses = (path.stat() for path in paths if path.is_file())
    files = tuple((each.st_size, each.st_ctime_ns) for each in statuses)
    return Stamped(settings, settings.model_dump_json(), files)


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    for each in value.values() if isinstance(value, dict) else ():
        yield from _paths(each)


def files_beside(geometry: Geometry) -> list[Path]:
    """A mesh may be several files."""
    return list(mesh_files(geometry.mesh)) if geometry.mesh else []


def shape_of(geometry: Geometry) -> Shape:
    """The latest is kept, for a sweep over other settings."""
    return _shape_of(stamp(geometry))


@functools.lru_cache(maxsize=1)
def _shape_of(stamped: Stamped) -> Shape:
    geometry: Geometry = stamped.settings
    anatomy = _with_fibres(_anatomy(geometry), geometry)
    if isinstance(anatomy, Mesh):
        anatomy = anatomy.refined(geometry.refine)
    dimensions = len(geometry.size_mm or "xyz")
    return Shape(anatomy, dimensions, bool(geometry.mesh and geometry.spacing_mm))


def _anatomy(geometry: Geometry) -> Mesh | Voxels:
    spacing: Any = geometry.spacing_mm
    if geometry.image:
        return voxels_of_image(geometry.image, geometry.image_unit, spacing)
    if geometry.heart:
        return ventricle_mesh(spacing) if geometry.is_mesh else ventricle_voxels(spacing)
    if size := geometry.size_mm:
        # A sheet or a cable is one voxel thick.
        padded = [*size, spacing, spacing][:3]
        return box_mesh(size, spacing) if geometry.is_mesh else Voxels.full(padded, spacing)
    assert geometry.mesh
    mesh = read_mesh(
        geometry.mesh,
        geometry.mesh_unit,
        geometry.fibres or geometry.fibre_array,
        sheets=geometry.sheet_array,
        tags=geometry.tag_array,
        **geometry.model_dump(include={"thickness_mm", "line_area_mm2"}, exclude_none=True),
    )
    if not spacing:
        return mesh
    return voxels_of_mesh(mesh, spacing) if 4 in mesh.cells else voxels_of_surface(mesh, spacing)


def _with_fibres(anatomy: Any, geometry: Geometry) -> Mesh | Voxels:
    if direction := geometry.fibre_direction:
        along = np.array([*direction, 0, 0][:3])
        along /= abs(along).max()
        along /= np.linalg.norm(along)
        # The sheets lie level, as far as they can.
        across = np.cross([0, 0, 1], along) if along[:2].any() else np.array([0.0, 1, 0])
        fibres, sheets = (
            np.tile((each / np.linalg.norm(each)).astype(np.float32), (len(anatomy.tags), 1))
            for each in (along, across)
        )
        return dataclasses.replace(anatomy, fibres=fibres, sheets=sheets)
    if rule := geometry.fibre_rule:
        if rule.array:
            surfaces = surfaces_of_labels(anatomy, rule.array, rule.labels)
        else:
            surfaces = surfaces_of_shape(anatomy)
        anatomy = with_rule_based_fibres(anatomy, surfaces, rule.endo_deg, rule.epi_deg)
        return with_layers(anatomy) if rule.layers else anatomy
    return anatomy
