"""Which global items a rank owns, where it stores them, and which ghosts it trades."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy.typing as npt

from hpcsim.devices.device import Array, HostArray
from hpcsim.errors import InputError
from hpcsim.kernels.form import Offset, RowEnds, Walls
from hpcsim.kernels.schedule import Box, Frame, Regions
from hpcsim.parallel.context import Context


@dataclass(frozen=True)
class Transfer:
    """Storage positions to send to a rank, and those that its message fills."""

    rank: int
    send: HostArray
    receive: HostArray


@dataclass(frozen=True)
class Boundaries:
    """What a stencil sees past each face, and the values of the fixed ones, in order."""

    walls: Walls = (("ghost", "ghost"),) * 3
    values: tuple[float, ...] = ()


class Layout(ABC):
    """Fields on one layout have the same storage, item for item."""

    context: Context
    shape: tuple[int, ...]
    """Of the whole."""
    frame: Frame
    box: Box
    """The points that this rank owns."""
    splits = (False, False, False)
    """Along which axes of the frame a grid has ghosts."""
    brick_bits = 0
    """Not 0 if a stencil finds its neighbours through bricks, of 2**bits entries along an axis."""
    halo = 0
    """How deep a grid's ghosts are."""
    hollow = False
    """Its fields have their shapes, but hold nothing."""
    tables: Sequence[Array] = ()
    """Those of its bricks."""
    field: Callable[..., Any]

    def __init__(self, context: Context) -> None:
        self.context = context
        self.exchanges: dict[Hashable, Any] = {}
        self.plans: dict[Hashable, Any] = {}
        """These and the exchanges are kept here, so that they live as long as the layout."""

    @property
    def dimensions(self) -> int:
        """How many offsets a stencil gives."""
        return len(self.shape)

    def has_shape(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape looks meant as a field."""
        return shape == self.shape

    def words(self) -> tuple[int, ...]:
        """What precedes a stencil's arguments."""
        return tuple(map(self.context.device.address, self.tables))

    @abstractmethod
    def owned(self, storage: Array) -> Array:
        """A view of the owned items of `storage`, whose first axis is the component."""

    @abstractmethod
    def select(self, region: Any) -> tuple[tuple[int, ...], Any, Any]:
        """A region's shape, and the index of this rank's part in `owned` and in the region."""

    def scatter(self, whole: HostArray | None, dtype: npt.DTypeLike | None = None) -> Any:
        """Collective. A field of rank 0's array, of which each rank gets its own part alone."""
        array: Any = whole
        shape, given = self.context.once(lambda: (array.shape, array.dtype))
        if shape[: len(self.shape)] != self.shape or len(shape) > len(self.shape) + 1:
            raise InputError(f"an array of shape {shape} cannot fill a field of {self.shape}")
        field = self.field(0, dtype or given, components=shape[-1] if shape != self.shape else None)
        if not self.hollow:
            part = self.context.deal(array, self.select(())[2])
            with field.edit() as view:
                view[...] = self.context.xp.asarray(part, field.dtype.name)
        return field

    @abstractmethod
    def pieces(self) -> Iterator[tuple[Any, Any, tuple[HostArray, ...]]]:
        """Bounded parts of the owned items: index in `owned`, index in the whole, coordinates."""

    @abstractmethod
    def global_index(self, position: int) -> tuple[int, ...]:
        """Which item is stored at an owned position."""

    @abstractmethod
    def reads_ghosts(self, radius: int) -> bool:
        """Whether any rank's reads at other items, by offsets up to `radius`, may meet ghosts."""

    @abstractmethod
    def transfers(self, offsets: frozenset[Offset | None], ends: RowEnds) -> list[Transfer]:
        """What must be traded before a kernel reads at these offsets."""

    def traffic(self, offsets: frozenset[Offset | None]) -> Mapping[int, int]:
        """By rank, how many items of each component those transfers bring."""
        items: Counter[int] = Counter()
        for each in self.transfers(offsets, RowEnds()):
            items[each.rank] += each.receive.size
        return +items

    def regions(self, offsets: frozenset[Offset | None], share: float, backwards: bool) -> Regions:
        """For reads at these offsets.

        Where an interior is slow to run apart, it need hold only `share` of the points: those that
        the sweep meets first.
        """
        return Regions(rest=self.box)

    def with_halo_steps(self, steps: int) -> "Layout":
        """For a prediction: this rank's part, were there ghosts for so many steps."""
        return self

    def row_ends(self, components: int | None) -> RowEnds:
        """What a new field keeps apart from its rows."""
        return RowEnds()

    def copy_row_ends(self, storage: Array) -> None:
        """After a write that was no stencil's, to a field that keeps copies."""
        raise TypeError("only a grid has rows")

    def describe(self, index: tuple[int, ...], unit: str) -> str:
        """Where an item is, for a message. `unit` is that of its coordinates, if it has any."""
        return f"item {index[0]}"

    def refusal(self, radius: int) -> str | None:
        """Why a kernel cannot read this many points away, if it cannot."""
        return None
