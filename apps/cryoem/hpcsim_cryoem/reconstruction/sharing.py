"""Add up the ranks' sums of slices, each on the rank that makes its map.

Slices fill only a ball within the cube of a lattice, and only that is sent.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.lattice import Lattice
from hpcsim_cryoem.reconstruction.sums import Sums


@hpcsim.range_kernel
def _move(at: Any, packed: Array, data: Array, weights: Array, starts: Array, out: bool) -> None:
    row, x = at
    number = row // (len(starts) - 1)
    line = row - number * (len(starts) - 1)
    place = starts[line] + x
    if place < starts[line + 1]:
        if out:
            for plane, value in enumerate((data[at].real, data[at].imag, weights[at])):
                packed[number, plane, place] = value
        else:
            data[at] = complex(packed[number, 0, place], packed[number, 1, place])
            weights[at] = packed[number, 2, place]


@functools.lru_cache(maxsize=2)
def _starts(lattice: Lattice) -> Array:
    """On the host: where the filled part of each row starts when packed, and where the last ends.

    A term adds to the voxels that lie less than a step from it along every axis.
    """
    nearest = np.maximum(abs(np.arange(-lattice.reach, lattice.reach + 1)) - 1, 0) ** 2
    across = functools.reduce(np.add.outer, [nearest] * (lattice.dimensions - 1)).ravel()
    room = (lattice.pad * (lattice.shell + 0.5)) ** 2 - across
    lengths = np.where(room > 0, np.ceil(np.sqrt(abs(room))) + 1, 0)
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)


def _copy(sums: Sums, packed: Array, out: bool) -> Array:
    rows = [each.reshape(-1, each.shape[-1]) for each in (sums.data, sums.weights)]
    starts = hpcsim.default_context().xp.asarray(_starts(sums.lattice))
    _move(rows[0].shape, packed.reshape(len(sums.data), 3, -1), *rows, starts, out)
    return packed


def plain_bytes(box: int, dimensions: int, pad: int, maps: int, ranks: int) -> int:
    """What all ranks would send to leave the whole of the padded sums on each, by a ring."""
    voxels = math.prod([pad * box] * (dimensions - 1)) * (pad * box // 2 + 1)
    return 2 * (ranks - 1) * 12 * voxels * maps


class Sharing:
    """Close it at the end."""

    def __init__(self, context: hpcsim.Context) -> None:
        self._context, self._sums = context, hpcsim.OwnedSums(context)
        self.close = self._sums.close

    def add_up(
        self, parts: Sequence[Sums], owners: Sequence[int], use: Callable[[int], object]
    ) -> None:
        """Collective. On its owner, part `n` becomes the sum over ranks, and `use(n)` follows."""
        if self._context.size == 1:
            for n in range(len(parts)):
                use(n)
            return
        sizes = [3 * len(each.data) * int(_starts(each.lattice)[-1]) for each in parts]

        def pack(n: int) -> Array:
            return _copy(parts[n], self._context.xp.empty(sizes[n], np.float32), out=True)

        def unpack(n: int, total: Array) -> None:
            _copy(parts[n], total, out=False)
            parts[n].filled = True
            use(n)

        held = [n for n, each in enumerate(parts) if each.filled]
        self._sums.run(sizes, owners, held, pack, unpack)

    def send(self, values: Array, source: int, target: int) -> None:
        """Collective. Fill the target's contiguous float32 array with the source's."""
        if source != target:
            flat, held = values.reshape(-1), [0] * (self._context.rank == source)

            def take(_: int, given: Array) -> None:
                flat[:] = given

            self._sums.run([flat.size], [target], held, lambda _: flat, take)
