"""A box of points in 1, 2 or 3 dimensions, of which each rank owns one block.

Ghosts are stored only along axes that are split. Walls need none, since a kernel maps a read past
a wall to the point that it mirrors. So on one rank a field is a dense array, and a step one launch.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from hpcsim.devices.device import Array, HostArray
from hpcsim.errors import InputError
from hpcsim.grid.boundaries import (
    Boundary,
    Faces,
    Fixed,
    Periodic,
    ZeroFlux,
    least_points,
    resolve,
    wall,
)
from hpcsim.grid.halo import ROW_ALIGNMENT, ghost_depths, ghost_ranges, peel
from hpcsim.grid.partition import block_start, partition
from hpcsim.kernels.form import Offset
from hpcsim.kernels.schedule import Box, Frame
from hpcsim.kernels.signature import padded_axes
from hpcsim.parallel.context import Context, default_context
from hpcsim.parallel.field import Field
from hpcsim.parallel.layout import Boundaries, Layout, Transfer

T = TypeVar("T")

_PIECE_POINTS = 1 << 21


class Grid(Layout):
    """Point (i, j, k) lies at `origin + spacing * (i, j, k)`. The last axis is contiguous.

    `boundaries` is one for all faces that are not `periodic`, or a mapping from faces ("x-", "x+",
    or "x" for both). The default is `ZeroFlux()`. Kernels may read up to `halo` points away.
    `axes` says which of x, y and z each axis is, for faces, messages and files.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        periodic: bool | Sequence[bool] = False,
        *,
        boundaries: Boundary | Mapping[str, Boundary] | None = None,
        halo: int = 1,
        spacing: float | Sequence[float] = 1.0,
        origin: float | Sequence[float] = 0.0,
        axes: str | None = None,
        context: Context | None = None,
    ) -> None:
        super().__init__(context or default_context())
        given = np.atleast_1d(shape)
        if (
            given.ndim > 1
            or not 1 <= given.size <= 3
            or given.dtype.kind not in "iu"
            or given.min() < 1
        ):
            raise InputError(f"a grid's shape is 1, 2 or 3 positive integers, not {shape!r}")
        if not isinstance(halo, int | np.integer) or halo < 0:
            raise InputError(f"a grid's halo is a whole number of points, not {halo!r}")
        self.shape, self.halo = tuple(map(int, given)), int(halo)
        self.axes = axes or "xyz"[: given.size]
        if sorted(self.axes) != list("xyz"[: given.size]):
            raise InputError(f"axes must be the letters {'xyz'[: given.size]!r} in some order")
        self.spacing = tuple(map(float, self._per_axis("spacing", spacing)))
        self.origin = tuple(map(float, self._per_axis("origin", origin)))
        if np.asarray(periodic).dtype != bool:
            raise InputError(
                f"periodic must be True or False, not {periodic!r}: a shape is one tuple"
            )
        plain = [Periodic() if p else ZeroFlux() for p in self._per_axis("periodic", periodic)]
        self.faces = resolve(boundaries, tuple((face, face) for face in plain), self.axes)
        thinnest = tuple(least_points(faces, self.halo) for faces in self.faces)
        self.parts = partition(self.shape, self.context.size, thinnest)
        """How many blocks there are along each axis."""
        self._check_thickness(self.faces)
        self._place = tuple(map(int, np.unravel_index(self.context.rank, self.parts)))
        self.block = tuple(
            slice(block_start(n, parts, at), block_start(n, parts, at + 1))
            for n, parts, at in zip(self.shape, self.parts, self._place)
        )
        """This rank's part of the whole."""
        self._lay_out()

    def _per_axis(self, name: str, value: Any) -> tuple[Any, ...]:
        values = tuple(value) if np.ndim(value) else (value,) * len(self.shape)
        if len(values) != len(self.shape):
            raise InputError(
                f"{name} has {len(values)} values, but the grid {len(self.shape)} axes"
            )
        return values

    def _padded(self, values: Sequence[T], filler: T) -> tuple[T, T, T]:
        by_axis = dict(zip(padded_axes(len(self.shape)), values))
        return by_axis.get(0, filler), by_axis.get(1, filler), by_axis.get(2, filler)

    def _lay_out(self) -> None:
        self._size = self._padded([each.stop - each.start for each in self.block], 1)
        self._split = self._padded([parts > 1 for parts in self.parts], False)
        self._margin = [self.halo * split for split in self._split]
        self._extent = [size + 2 * margin for size, margin in zip(self._size, self._margin)]
        if self._split[2]:
            self._margin[2] += -self.halo % ROW_ALIGNMENT
            self._extent[2] = self._margin[2] + self._size[2] + self.halo
            self._extent[2] += -self._extent[2] % ROW_ALIGNMENT
        _, rows, length = self._extent
        self.frame = Frame(
            low=self._padded([-each.start for each in self.block], 0),
            high=self._padded([n - each.start for n, each in zip(self.shape, self.block)], 1),
            strides=(rows * length, length),
            origin=(self._margin[0] * rows + self._margin[1]) * length + self._margin[2],
            storage=math.prod(self._extent),
        )
        self.box = Box((0, 0, 0), self._size)

    def _check_thickness(self, faces: Faces) -> None:
        for axis, points, parts, pair in zip(self.axes, self.shape, self.parts, faces):
            if points // parts < (least := least_points(pair, self.halo)):
                raise InputError(
                    f"with a halo of {self.halo} and these boundaries, a block needs {least} "
                    f"points along {axis}, but there are {points}"
                    + f" for {parts} blocks"
                    * (parts > 1)
                )

    def field(
        self,
        initial: Any = 0,
        dtype: npt.DTypeLike | None = None,
        *,
        components: int | None = None,
        boundaries: Boundary | Mapping[str, Boundary] | None = None,
    ) -> Field:
        """`initial` is as for `Field.fill`. `boundaries` overrides the grid's, for this field."""
        faces = resolve(boundaries, self.faces, self.axes)
        if any(
            isinstance(a[0], Periodic) != isinstance(b[0], Periodic)
            for a, b in zip(faces, self.faces)
        ):
            raise InputError("a field is periodic along the same axes as its grid")
        self._check_thickness(faces)
        walls = [(wall(low, p > 1), wall(high, p > 1)) for (low, high), p in zip(faces, self.parts)]
        values = tuple(face.value for pair in faces for face in pair if isinstance(face, Fixed))
        seen = Boundaries(self._padded(walls, ("ghost", "ghost")), values)
        return Field(self, seen, initial, dtype, components)

    def locate(self, points: npt.ArrayLike) -> tuple[HostArray, HostArray]:
        """Which of `points` (rows of indices) this rank owns, and where its fields store them.

        A range kernel can use a field of this grid at those positions. If it writes the field,
        every rank must call it, even one that owns none of them.
        """
        indices, axes = np.asarray(points), len(self.shape)
        in_rows = indices.shape[1:] == (axes,) or (axes == 1 and indices.ndim == 1)
        if indices.size and not (in_rows and indices.dtype.kind in "iu"):
            raise InputError(f"points are rows of {axes} whole indices, not of coordinates")
        indices = indices.astype(np.int64).reshape(-1, axes)
        if ((indices < 0) | (indices >= self.shape)).any():
            raise InputError(f"a point lies outside the grid of shape {self.shape}")
        local = indices - [each.start for each in self.block]
        (owned,) = np.nonzero(
            ((local >= 0) & (indices < [each.stop for each in self.block])).all(axis=1)
        )
        return owned, self._positions(*self._padded(list(local[owned].T), np.zeros(1, np.int64)))

    def _positions(self, i: HostArray, j: HostArray, k: HostArray) -> HostArray:
        return (
            self.frame.origin + i * self.frame.strides[0] + j * self.frame.strides[1] + k
        ).ravel()

    def owned(self, storage: Array) -> Array:
        block = storage[:, : self.frame.storage].reshape(-1, *self._extent)
        inside = [slice(margin, margin + size) for margin, size in zip(self._margin, self._size)]
        axes = padded_axes(len(self.shape))
        return block[:, *(inside[axis] if axis in axes else 0 for axis in range(3))]

    def select(self, region: Any) -> tuple[tuple[int, ...], Any, Any]:
        given = region if isinstance(region, tuple) else (region,)
        parts = []
        try:
            whole = (slice(None),) * (len(self.shape) - len(given))
            for points, block, index in zip(self.shape, self.block, given + whole, strict=True):
                wanted = range(points)[index]
                wanted = wanted if isinstance(wanted, range) else range(wanted, wanted + 1)
                if wanted.step < 0:
                    raise IndexError
                first, last = (
                    len(range(wanted.start, min(end, wanted.stop), wanted.step))
                    for end in (block.start, block.stop)
                )
                start = wanted.start + first * wanted.step - block.start
                local = slice(start, start + (last - first) * wanted.step, wanted.step)
                parts.append((len(wanted), local, slice(first, last)))
        except (IndexError, TypeError, ValueError):
            raise InputError(
                f"{region!r} is not integers and rising slices within {self.shape}"
            ) from None
        shape, local, target = zip(*parts)
        return shape, local, target

    def pieces(self) -> Iterator[tuple[Any, Any, tuple[HostArray, ...]]]:
        sizes = [each.stop - each.start for each in self.block]
        steps = [
            max(1, _PIECE_POINTS // math.prod(sizes[axis + 1 :])) for axis in range(len(sizes))
        ]
        for corner in itertools.product(*map(range, itertools.repeat(0), sizes, steps)):
            local = tuple(slice(c, min(c + step, n)) for c, step, n in zip(corner, steps, sizes))
            whole = tuple(
                slice(b.start + s.start, b.start + s.stop) for b, s in zip(self.block, local)
            )
            lines = (
                o + h * np.arange(s.start, s.stop)
                for o, h, s in zip(self.origin, self.spacing, whole)
            )
            yield local, whole, np.ix_(*lines)

    def global_index(self, position: int) -> tuple[int, ...]:
        stored = np.unravel_index(position, self._extent)
        index = [
            int(p) - margin - low for p, margin, low in zip(stored, self._margin, self.frame.low)
        ]
        return tuple(index[axis] for axis in padded_axes(len(self.shape)))

    def describe(self, index: tuple[int, ...], unit: str) -> str:
        places = sorted(
            zip(self.axes, (o + h * i for o, h, i in zip(self.origin, self.spacing, index)))
        )
        return ", ".join(f"{axis} = {place:g}" for axis, place in places) + f" {unit}".rstrip()

    def _neighbour(self, direction: Offset) -> int | None:
        place = [
            at + direction[axis] for at, axis in zip(self._place, padded_axes(len(self.shape)))
        ]
        for at, parts, faces in zip(place, self.parts, self.faces):
            if not (0 <= at < parts or isinstance(faces[0], Periodic)):
                return None
        return int(np.ravel_multi_index(place, self.parts, mode="wrap"))

    def reads_ghosts(self, radius: int) -> bool:
        return radius > 0 and self.context.size > 1

    def transfers(self, offsets: frozenset[Offset | None]) -> list[Transfer]:
        found, nothing = [], np.empty(0, np.int64)
        for (i, j, k), depth in ghost_depths(filter(None, offsets), self._split).items():
            for sent, rank in (
                (False, self._neighbour((i, j, k))),
                (True, self._neighbour((-i, -j, -k))),
            ):
                if rank is not None:
                    ranges = ghost_ranges((i, j, k), depth, self._size, sent)
                    positions = self._positions(
                        *np.ix_(*(np.arange(r.start, r.stop) for r in ranges))
                    )
                    found.append(
                        Transfer(rank, *((positions, nothing) if sent else (nothing, positions)))
                    )
        return found

    def regions(self, offsets: frozenset[Offset | None]) -> list[Box]:
        depths = ghost_depths(filter(None, offsets), self._split)

        def margin(axis: int, side: int) -> int:
            i, j, k = (side * (each == axis) for each in range(3))
            read = (i, j, k) in depths and self._neighbour((i, j, k)) is not None
            return depths[i, j, k][axis] if read else 0

        return peel(self.box, [(margin(axis, -1), margin(axis, 1)) for axis in range(3)])

    def refusal(self, radius: int) -> str | None:
        if radius <= self.halo:
            return None
        return (
            f"is read {radius} points away, but its grid's halo is {self.halo}: "
            f"make the grid with halo={radius}"
        )
