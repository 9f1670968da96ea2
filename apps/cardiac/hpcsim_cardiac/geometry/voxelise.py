"""Voxels from a label image, a closed surface or tetrahedra. A voxel goes by its centre."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.label_images import read_label_image
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.lattice import CHUNK, box_shape, check_memory
from hpcsim_cardiac.geometry.mesh import Mesh
from hpcsim_cardiac.geometry.mesh_reading import UNITS_MM
from hpcsim_cardiac.geometry.voxels import Voxels


def voxels_of_image(path: Path | str, unit: str | None, spacing_mm: float | None = None) -> Voxels:
    """Label 0 is outside, and the others become tags. There are no fibres.

    The image is resampled to cubes along the axes of its own space, by default as small as its
    shortest edge. If it states no size, its voxels are cubes of `spacing_mm`.
    """
    source, image = str(path), read_label_image(Path(path))
    if image.steps is None:
        if spacing_mm is None:
            raise hpcsim.InputError(f"{source} does not say how large a voxel is: give spacing_mm")
        box_shape(source, [], spacing_mm)
        scale, steps = 1.0, np.eye(3) * spacing_mm
    else:
        unit = unit or image.unit
        if unit not in UNITS_MM:
            raise hpcsim.InputError(f"{source}: give its unit, one of {', '.join(UNITS_MM)}")
        scale, steps = UNITS_MM[unit], image.steps * UNITS_MM[unit]
    edges = np.linalg.norm(steps, axis=1)
    placed = np.isfinite(steps).all() and np.isfinite(image.origin).all()
    if not placed or abs(np.linalg.det(steps)) <= 1e-6 * edges.prod():
        raise hpcsim.InputError(f"{source}: its header gives its voxels no place or no volume")
    h = float(f"{edges.min():.6g}") if spacing_mm is None else spacing_mm
    labels, first = _cropped(source, image.labels)
    start = image.origin * scale + first @ steps
    ends = [(-0.5, size - 0.5) for size in labels.shape[::-1]]
    origin, shape = _box(source, start + np.array(list(itertools.product(*ends))) @ steps, h)
    nodes = np.count_nonzero(labels) * abs(np.linalg.det(steps)) / h**3
    check_memory(source, shape, int(nodes))

    from scipy import ndimage

    to_image = np.linalg.inv(steps)
    tags = ndimage.affine_transform(
        labels,
        (h * to_image).T[::-1, ::-1],
        ((origin - start) @ to_image)[::-1] + 1e-6,  # A centre on a face always goes one way.
        shape,
        order=0,
        mode="grid-constant",
    )
    mask = _occupied(source, tags != 0, h)
    return Voxels(source, mask, tuple(origin.tolist()), h, tags[mask])


def voxels_of_surface(mesh: Mesh, spacing_mm: float) -> Voxels:
    """What a closed surface of triangles encloses, with tag 1 and no fibres.

    Its point arrays of whole numbers pass to the voxels on the surface, and are 0 further in.
    """
    source, h = mesh.source, spacing_mm
    if set(mesh.cells) != {3}:
        raise hpcsim.InputError(f"{source}: only a mesh of triangles alone is a surface to fill")
    points, triangles = mesh.points_mm, mesh.cells[3]
    _check_closed(source, points, triangles)
    origin, shape = _box(source, points[mesh.used], h)
    mask = _occupied(source, _enclosed((points - origin) / h, triangles, shape), h)
    nodes = np.count_nonzero(mask)
    check_memory(source, shape, int(nodes))
    data: dict[str, Values] = {}
    voxels = Voxels(
        source, mask, tuple(origin.tolist()), h, np.ones(nodes, np.int32), None, None, data
    )
    if labels := {k: v for k, v in mesh.node_data.items() if v.ndim == 1 and (v == v // 1).all()}:
        from scipy.spatial import cKDTree

        rim = np.unique(voxels.open_faces(np.arange(nodes))[0])
        nearest = cKDTree(points[mesh.used]).query(voxels.points_mm[rim], workers=-1)[1]
        for name, values in labels.items():
            data[name] = np.zeros(nodes, values.dtype)
            data[name][rim] = values[mesh.used][nearest]
    return voxels


def voxels_of_mesh(mesh: Mesh, spacing_mm: float) -> Voxels:
    """Each voxel takes the tag, fibre and sheet of the tetrahedron that holds its centre."""
    source, h = mesh.source, spacing_mm
    if set(mesh.cells) != {4}:
        raise hpcsim.InputError(
            f"{source}: voxels can stand for tetrahedra, but not for its triangles or lines"
        )
    tetrahedra = mesh.cells[4]
    origin, shape = _box(source, mesh.points_mm[mesh.used], h)
    check_memory(source, shape, int(mesh.node_volumes().sum() / h**3))
    points, holder = (mesh.points_mm - origin) / h, np.full(shape, -1, np.int32)
    for part in hpcsim.chunks(len(tetrahedra), CHUNK):
        corners = points[tetrahedra[part].T]
        low, high = np.ceil(corners.min(axis=0) - 1e-9), np.floor(corners.max(axis=0) + 1e-9)
        a, b, c = corners[1:] - corners[0]
        duals = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=1)
        duals /= (duals[:, 0] * a).sum(axis=1)[:, None, None]
        for each, places in _within(low, high, shape[::-1]):
            weights = np.einsum("nij,nj->in", duals[each], places - corners[0][each])
            held = (weights.min(axis=0) > -1e-9) & (weights.sum(axis=0) < 1 + 1e-9)
            holder[tuple(places[held].T[::-1])] = each[held] + part.start
    mask = _occupied(source, holder >= 0, h)
    held = holder[mask]
    fibres, sheets = (None if v is None else v[held] for v in (mesh.fibres, mesh.sheets))
    return Voxels(source, mask, tuple(origin.tolist()), h, mesh.tags[held], fibres, sheets)


def _box(source: str, points: Values, spacing_mm: float) -> tuple[Values, tuple[int, ...]]:
    """The first voxel's centre, and the shape, of a lattice that starts at the points' corner."""
    shape = box_shape(source, np.ptp(points, axis=0), spacing_mm)
    return points.min(axis=0) + spacing_mm / 2, shape


def _occupied(source: str, mask: Values, spacing_mm: float) -> Values:
    if not mask.any():
        raise hpcsim.InputError(
            f"{source} holds the centre of no voxel of {spacing_mm:g} mm. "
            "Are the unit and the spacing right?"
        )
    return mask


def _cropped(source: str, labels: Values) -> tuple[Values, Values]:
    """The box round the tissue as int32, and the (i, j, k) of its first voxel."""
    if labels.dtype.kind not in "biuf":
        raise hpcsim.InputError(f"{source} holds {labels.dtype}, and labels are whole numbers")
    spans = [np.flatnonzero(labels.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    if not spans[0].size:
        raise hpcsim.InputError(f"{source} holds no tissue: all its labels are 0")
    labels = labels[tuple(slice(span[0], span[-1] + 1) for span in spans)]
    with np.errstate(invalid="ignore"):
        tags = labels.astype(np.int32)
    if (wrong := labels[tags != labels]).size:
        raise hpcsim.InputError(
            f"{source} holds the value {wrong[0]:g}, and labels are whole numbers of 32 bits. "
            "Is it a scan that has not been segmented?"
        )
    return tags, np.array([span[0] for span in spans[::-1]])


def _check_closed(source: str, points: Values, triangles: Values) -> None:
    """Nodes at the same place count as one, as some files give each triangle its own."""
    places, node = np.unique(points, axis=0, return_inverse=True)
    ends = np.sort(node.ravel()[triangles][:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
    edges, uses = np.unique(ends[:, 0] * len(places) + ends[:, 1], return_counts=True)
    if (loose := edges[uses % 2 == 1]).size:
        where = ", ".join(f"{x:.4g}" for x in places[loose[0] // len(places)])
        raise hpcsim.InputError(
            f"{source} is not a closed surface, so it has no inside to fill: {len(loose):,} "
            f"edges lack a second triangle, one of them at ({where}) mm"
        )


def _enclosed(points: Values, triangles: Values, shape: tuple[int, ...]) -> Values:
    """Voxels that have an odd number of triangles below them. `points` are in voxels."""
    # In integers, a column of voxels that meets an edge or a node crosses there exactly once.
    unit = 2**29 // max(shape[1:]) + 1
    flat = np.rint(points[:, :2] * unit).astype(np.int64)
    crossings = np.zeros((shape[0] + 1, *shape[1:]), bool)
    for part in hpcsim.chunks(len(triangles), CHUNK):
        corners, heights = flat[triangles[part].T], points[triangles[part].T, 2]
        sides = np.roll(corners, -1, axis=0) - corners
        low, high = -(-corners.min(axis=0) // unit), corners.max(axis=0) // unit
        for each, columns in _within(low, high, shape[:0:-1]):
            side, offset = sides[:, each].T, (columns * unit - corners[:, each]).T
            areas = (side[0] * offset[1] - side[1] * offset[0]).T
            # A column on an edge is taken to lie a little to +x, and far less to +y.
            nudged = np.where(side[1], -side[1], side[0]).T
            hit = abs(np.sign(np.where(areas, areas, nudged)).sum(axis=0)) == 3
            weights = np.roll(areas[:, hit], -1, axis=0).astype(float)
            z = (weights * heights[:, each[hit]]).sum(axis=0) / weights.sum(axis=0)
            above = np.clip(np.ceil(z - 1e-9), 0, shape[0]).astype(int)
            np.logical_xor.at(crossings, (above, *columns[hit].T[::-1]), True)
    for below, plane in itertools.pairwise(crossings):
        plane ^= below
    return crossings[:-1]


def _within(low: Values, high: Values, sizes: tuple[int, ...]) -> Iterator[tuple[Values, Values]]:
    """The lattice's points in each of some boxes, ends included: batches of boxes and points."""
    low = np.maximum(low, 0).astype(int)
    sides = np.maximum(np.minimum(high, np.subtract(sizes, 1)).astype(int) - low + 1, 0)
    ends = np.cumsum(sides.prod(axis=1))
    for part in hpcsim.chunks(int(ends[-1]), CHUNK):
        serial = np.arange(part.start, part.stop)
        box = np.searchsorted(ends, serial, side="right")
        rest, places = ends[box] - 1 - serial, low[box]
        for axis in range(len(sizes)):
            rest, step = np.divmod(rest, sides[box, axis])
            places[:, axis] += step
        yield box, places
