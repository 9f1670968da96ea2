"""The true voxels of a mask, as a grid that stores nothing for the others."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from hpcsim.devices.device import HostArray
from hpcsim.errors import InputError
from hpcsim.grid.bisection import checked_mask, partition_mask
from hpcsim.grid.bricks import Bricks, cutouts, edge_bits
from hpcsim.grid.placement import Placement, checked_halo, halo_refusal
from hpcsim.kernels.form import Offset, RowEnds
from hpcsim.kernels.schedule import Frame
from hpcsim.kernels.signature import padded_axes
from hpcsim.parallel.collectives import agree
from hpcsim.parallel.context import Context, default_context
from hpcsim.parallel.index_layout import IndexLayout
from hpcsim.parallel.layout import Transfer

# The boundary starts at a multiple of this, so that its vectors and warps stay aligned.
_ALIGNMENT = 32


class MaskedGrid(Placement, IndexLayout):
    """Collective. Rank 0 gives `mask`, a bool array of 1, 2 or 3 axes, and any `work`.

    It is an index layout of the true voxels, numbered in C order, over which stencils run too.
    They may read up to `halo` voxels away, and get 0 for a voxel that is false or past the edge.
    `spacing`, `origin` and `axes` are a `Grid`'s, and `work` and `pieces` are `partition_mask`'s.
    """

    def __init__(
        self,
        mask: npt.ArrayLike | None,
        *,
        spacing: float | Sequence[float] = 1.0,
        origin: float | Sequence[float] = 0.0,
        axes: str | None = None,
        halo: int = 1,
        work: npt.ArrayLike | None = None,
        pieces: int = 1,
        context: Context | None = None,
    ) -> None:
        context = context or default_context()
        self.halo = checked_halo(halo)
        self.mask: HostArray | None = None
        """On rank 0."""
        shares: list[Any] = [None] * context.size

        def share_out() -> tuple[int, ...]:
            self.mask = checked_mask(mask).copy()
            self.mask.flags.writeable = False
            edge_bits(self.mask.ndim, self.halo)  # Refuses a halo that would take long to cut out.
            owners = partition_mask(self.mask, context.size, work, pieces)
            shares[:] = cutouts(self.mask, owners, context.size, self.halo)
            return self.mask.shape

        self.mask_shape = context.once(share_out)
        self._place_in_space(len(self.mask_shape), spacing, origin, axes)
        cutout = context.alltoall(shares)[0]
        problem = None
        try:
            self._bricks = bricks = Bricks(cutout, context.rank, self.halo)
        except InputError as error:
            problem = str(error)
        agree(context, problem, f"a masked grid with a halo of {self.halo}")
        owned, ghosts = np.split(bricks.ids, [bricks.places.size])
        super().__init__(
            owned, ghosts, context, interior=bricks.interior // _ALIGNMENT * _ALIGNMENT
        )
        self.frame, self.brick_bits = Frame.line(bricks.ids.size + 1), bricks.bits
        self.tables = list(map(context.xp.asarray, (bricks.places, bricks.table, bricks.corners)))

    @property
    def dimensions(self) -> int:
        return len(self.mask_shape)

    @property
    def voxels(self) -> HostArray:
        """The indices in the mask of this rank's points: a row for each of `ids`."""
        return self._bricks.voxels(slice(None))

    def has_shape(self, shape: tuple[int, ...]) -> bool:
        return shape in (self.shape, self.mask_shape)

    def global_index(self, position: int) -> tuple[int, ...]:
        return tuple(self._bricks.voxels(slice(position, position + 1))[0].tolist())

    def _find_transfers(self) -> list[Transfer]:
        return []  # They depend on the offsets that are read.

    def transfers(self, offsets: frozenset[Offset | None], ends: RowEnds) -> list[Transfer]:
        if None in offsets:
            shifts = range(-self.halo, self.halo + 1)
            return self._transfers_at(itertools.product(shifts, repeat=self.dimensions))
        axes = padded_axes(self.dimensions)
        return self._transfers_at(tuple(each[a] for a in axes) for each in filter(None, offsets))

    def _transfers_at(self, offsets: Iterable[tuple[int, ...]]) -> list[Transfer]:
        """No rank need ask: another reads a voxel at an offset if it owns the opposite one."""
        bricks, owned = self._bricks, self.ids.size
        owners = np.append(bricks.owners[owned:], -1)
        read = np.zeros(bricks.ids.size + 1, bool)
        ranks = np.unique(owners[:-1])
        sent = np.zeros((ranks.size, owned - bricks.interior), bool)
        for offset in offsets:
            read[bricks.boundary_reads(offset)] = True
            readers = bricks.boundary_reads(tuple(-each for each in offset))
            (at,) = np.nonzero((readers >= owned) & (readers < bricks.ids.size))
            sent[np.searchsorted(ranks, bricks.owners[readers[at]]), at] = True
        found = []
        for rank, wanted in zip(ranks.tolist(), sent):
            send = bricks.interior + np.flatnonzero(wanted)
            receive = owned + np.flatnonzero(read[owned:] & (owners == rank))
            # Ghosts are stored in the order of their ids.
            found.append(Transfer(rank, send[np.argsort(bricks.ids[send])], receive))
        return found

    def refusal(self, radius: int) -> str | None:
        return halo_refusal(radius, self.halo)
