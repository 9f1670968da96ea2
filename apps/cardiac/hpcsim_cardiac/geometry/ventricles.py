"""A generated pair of ventricles of human size, as voxels or as tetrahedra.

They are four ellipsoids below a flat base. The body's x points to the left, y to the back and z
up, and the muscle's centre is at the origin.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.fibres import layers
from hpcsim_cardiac.geometry.lattice import box_shape, by_chunks, check_memory
from hpcsim_cardiac.geometry.mesh import Mesh
from hpcsim_cardiac.geometry.voxels import Voxels
from hpcsim_cardiac.geometry.wall import Wall

_SOURCE = "the generated ventricles"
_COARSEST_MM = 3.0
_BYTES_A_MESH_NODE = 600

# The heart's own axes, in the body: towards the right ventricle, across, and from apex to base.
_LONG = np.array([-0.65, 0.5, 0.57]) / np.linalg.norm([-0.65, 0.5, 0.57])
_ACROSS = np.cross(_LONG, [-0.6, -0.8, 0]) / np.linalg.norm(np.cross(_LONG, [-0.6, -0.8, 0]))
_AXES = np.array([np.cross(_ACROSS, _LONG), _ACROSS, _LONG])
_CENTRE_MM = np.array([9.6, 0, -20.6])
_BASE_MM = 15.0


def _in_body(points_mm: Any) -> Values:
    return (points_mm - _CENTRE_MM) @ _AXES


@dataclass(frozen=True)
class _Ellipsoid:
    """In the heart's axes."""

    shift_mm: float
    radii_mm: tuple[float, float, float]

    def level(self, u: Values, v: Values, w: Values) -> Values:
        """About the distance from it in mm, where that is small. Negative inside."""
        a, b, c = self.radii_mm
        return (((u - self.shift_mm) / a) ** 2 + (v / b) ** 2 + (w / c) ** 2 - 1) * (b / 2)

    def points(self, count: int = 30_000) -> Values:
        turn, height = np.arange(count) * np.pi * (3 - 5**0.5), np.linspace(-1, 1, count)
        ring = np.sqrt(1 - height**2)
        sphere = np.c_[ring * np.cos(turn), ring * np.sin(turn), height]
        return _in_body(sphere * self.radii_mm + [self.shift_mm, 0, 0])


_LEFT_OUTER, _LEFT_INNER = _Ellipsoid(0, (33, 33, 70)), _Ellipsoid(0, (24, 24, 62))
_RIGHT_OUTER, _RIGHT_INNER = _Ellipsoid(20, (40, 35, 62)), _Ellipsoid(20, (35.5, 30.5, 57.5))


@dataclass(frozen=True)
class Site:
    """Where the Purkinje fibres excite an endocardium, and how long after the first such place."""

    centre_mm: tuple[float, ...]
    delay_ms: float


def _site(surface: _Ellipsoid, degrees: float, height_mm: float, delay_ms: float) -> Site:
    """The angle is about the long axis, from the middle of the septum towards the diaphragm."""
    (a, b, c), angle = surface.radii_mm, np.radians(degrees)
    ring = np.sqrt(1 - (height_mm / c) ** 2)
    place = [surface.shift_mm + a * ring * np.cos(angle), -b * ring * np.sin(angle), height_mm]
    return Site(tuple(_in_body(np.array(place)).round(1).tolist()), delay_ms)


EARLY_SITES = {
    "left_anterior": _site(_LEFT_INNER, -80, -5, 0),
    "left_septal": _site(_LEFT_INNER, 0, -24, 0),
    "left_posterior": _site(_LEFT_INNER, 85, -36, 0),
    "right_septal": _site(_LEFT_OUTER, 0, -40, 5),
    "right_anterior": _site(_RIGHT_INNER, -40, -32, 5),
}
"""Placed by eye where human ventricles are known to activate first."""


def ventricle_voxels(spacing_mm: float) -> Voxels:
    """With fibres, sheets, the tags ENDO, MID and EPI, `transmural` and `apicobasal`."""
    voxels = _muscle(spacing_mm)
    wall, points = _wall(), voxels.points_mm
    data = wall.coordinates(points)
    tags, frames = layers(data["transmural"]), wall.frames(points, 60, -60)
    return Voxels(_SOURCE, voxels.mask, voxels.origin_mm, spacing_mm, tags, *frames, data)


def ventricle_mesh(spacing_mm: float) -> Mesh:
    """The same heart, from six tetrahedra to a cube. Its nodes are displaced and shuffled."""
    muscle, h = _muscle(spacing_mm, _BYTES_A_MESH_NODE), spacing_mm
    inside = muscle.mask.ravel()
    strides = np.array(muscle.mask.strides[::-1])
    paths = np.array([np.cumsum([0, *order]) for order in itertools.permutations(strides)])
    odd = [np.linalg.det(order) < 0 for order in itertools.permutations(np.eye(3))]
    paths[odd] = paths[odd][:, [0, 1, 3, 2]]
    diagonal = strides.sum()
    cubes = np.flatnonzero(inside[:-diagonal] | inside[diagonal:])
    kept = np.stack([sum(inside[cubes + step] for step in path) >= 2 for path in paths], axis=1)
    used = np.zeros(len(inside), bool)
    for path, chosen in zip(paths, kept.T):
        used[cubes[chosen] + path[:, None]] = True

    def points_at(places: Values) -> Values:
        return np.stack(np.unravel_index(places, muscle.mask.shape)[::-1], 1) * h + muscle.origin_mm

    random = np.random.default_rng(0)
    places = random.permutation(np.flatnonzero(used))
    points = points_at(places)
    # The surface stays a little rough, since going all the way would flatten elements.
    points[~inside[places]] = _towards_surface(points[~inside[places]], 0.22 * h)
    points += random.uniform(-0.07 * h, 0.07 * h, points.shape)
    node = np.zeros(len(inside), np.int32)
    node[places] = np.arange(len(places))
    corners = np.stack([node[cubes + step] for step in paths.ravel()], axis=1)
    elements = corners.reshape(-1, 4)[kept.ravel()]

    wall, centres, counts = _wall(), points_at(cubes) + h / 2, kept.sum(axis=1)
    tags, fibres, sheets = (
        np.repeat(values, counts, axis=0)
        for values in (layers(wall.depths(centres)), *wall.frames(centres, 60, -60))
    )
    return Mesh(_SOURCE, points, {4: elements}, tags, fibres, sheets, wall.coordinates(points))


def _levels(x: Values, y: Values, z: Values) -> tuple[Values, ...]:
    """Of the epicardium, the two endocardia and the base, each negative on the muscle's side."""
    u, v, w = (
        a * x + b * y + (c * z + centre)
        for (a, b, c), centre in zip(_AXES.tolist(), _CENTRE_MM.tolist())
    )
    left = _LEFT_OUTER.level(u, v, w)
    return (
        np.minimum(left, _RIGHT_OUTER.level(u, v, w)),
        -_LEFT_INNER.level(u, v, w),
        np.minimum(left, -_RIGHT_INNER.level(u, v, w)),
        w - _BASE_MM,
    )


def _level(x: Values, y: Values, z: Values) -> Values:
    return functools.reduce(np.maximum, _levels(x, y, z))


def _towards_surface(points: Values, most_mm: float) -> Values:
    level = _level(*points.T)
    slope = np.stack([_level(*(points + step).T) - level for step in 1e-4 * np.eye(3)], 1) / 1e-4
    steepness = np.linalg.norm(slope, axis=1)
    return points - slope * (np.minimum(level / steepness, most_mm) / steepness)[:, None]


@functools.cache
def _surfaces() -> list[Values]:
    """Points of the epicardium and the two endocardia."""
    shapes = (_LEFT_OUTER, _LEFT_INNER, _RIGHT_OUTER, _RIGHT_INNER)
    points = np.concatenate([shape.points() for shape in shapes])
    points = points[abs(_level(*points.T)) < 1e-6]
    return [points[abs(level) < 1e-6] for level in _levels(*points.T)[:3]]


def _muscle(spacing_mm: float, *bytes_a_node: int) -> Voxels:
    """Its mask has an empty voxel all round."""
    if spacing_mm > _COARSEST_MM:
        raise hpcsim.InputError(
            f"{_SOURCE}: spacing_mm is {spacing_mm:g}, and the right ventricle's wall needs "
            f"{_COARSEST_MM:g} or less"
        )
    low, high = _surfaces()[0].min(axis=0) - 1, _surfaces()[0].max(axis=0) + 1
    shape = [count + 3 for count in box_shape(_SOURCE, high - low, spacing_mm)]
    check_memory(_SOURCE, shape, int(150e3 / spacing_mm**3), *bytes_a_node)
    origin = low - spacing_mm
    x, y, z = (
        (start + spacing_mm * np.arange(count)).astype(np.float32)
        for start, count in zip(origin, shape[::-1])
    )
    mask = np.stack(by_chunks(lambda plane: _level(x, y[:, None], z[plane]) < 0, len(z), 1))
    return Voxels(_SOURCE, mask, tuple(origin.tolist()), spacing_mm, np.ones(mask.sum(), np.int32))


@functools.cache
def _wall() -> Wall:
    epicardium, *endocardia = _surfaces()
    tissue = [_muscle(1.0).points_mm, *_surfaces()]
    return Wall.between(epicardium, endocardia, _LONG, tissue, 1.5)
