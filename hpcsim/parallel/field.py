"""A field: a layout and an array."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from hpcsim.devices.device import Array, HostArray
from hpcsim.errors import InputError
from hpcsim.kernels.form import Reach
from hpcsim.kernels.signature import DTYPES, FieldType
from hpcsim.parallel.layout import Boundaries, Layout
from hpcsim.parallel.recording import issue, refuse_while_recording

_ALIGNMENT_BYTES = 256

# In units of the alignment. As the golden angle does, it leaves no two of a few fields close
# together in a page, or in a way of a cache.
_places = itertools.count(0, 197)


@dataclass(eq=False)
class Storage:
    array: Array
    """A row for each component."""
    address: int
    fresh: Reach = frozenset()
    """The reads for which the ghosts hold their owners' present values."""


class Alarm(Protocol):
    """Where kernels report a value that is not finite."""

    clock: Any
    first: Array

    def words(self) -> tuple[int, ...]: ...


class Field:
    """Made by a layout's `field()`. With `components`, its arrays gain a last axis."""

    def __init__(
        self,
        layout: Layout,
        boundaries: Boundaries,
        initial: Any,
        dtype: npt.DTypeLike | None,
        components: int | None,
    ) -> None:
        refuse_while_recording("making a field")
        self.layout, self.context, self.components = layout, layout.context, components
        if dtype is None:
            dtype = initial.dtype if getattr(initial, "shape", ()) else self.context.dtype
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        if self.dtype.name not in DTYPES:
            raise InputError(
                f"a field's dtype must be one of {', '.join(DTYPES)}, not {self.dtype}"
            )
        if components is not None and components < 1:
            raise InputError(f"a field needs at least one component, not {components}")
        self.shape = (*layout.shape, components) if components else layout.shape
        self.type = FieldType(
            self.dtype.name,
            components,
            layout.dimensions,
            boundaries.walls,
            layout.row_ends(components),
        )
        self._boundaries = boundaries
        self.alarm: Alarm | None = None
        self.storage = self._allocate()
        fixed = np.array(boundaries.values).astype(self.dtype).tolist()
        self.words = (self.storage.array.shape[1], layout.frame.storage, *fixed)
        """What follows its address among a kernel's arguments."""
        if type(initial) is not int or initial:  # It is allocated as zeros.
            self.fill(initial)

    def _allocate(self) -> Storage:
        device, itemsize = self.context.device, self.dtype.itemsize
        unit = _ALIGNMENT_BYTES // itemsize
        # An odd number of units keeps the components out of each other's cache sets.
        rows, length = self.components or 1, (-(-self.layout.frame.storage // unit) | 1) * unit
        if self.layout.hollow:
            array = np.ndarray((rows, length), self.dtype, np.zeros(1), strides=(0, 0))
            return Storage(array, device.address(array))
        # Large arrays all start at one place in a page. A CPU's load would then wait for a store
        # to the same point of another field, and their points would compete for cache sets.
        spare = 1 << (length // unit // 32).bit_length()
        room = max(1, min(device.cache_way_bytes // _ALIGNMENT_BYTES, spare))
        raw = device.xp.zeros(rows * length + room * unit, self.dtype.name)
        wanted = next(_places) * _ALIGNMENT_BYTES
        skip = (wanted - device.address(raw)) % (room * _ALIGNMENT_BYTES) // itemsize
        array = raw[skip : skip + rows * length].reshape(rows, length)
        return Storage(array, device.address(array))

    def _view(self) -> Array:
        owned = self.layout.owned(self.storage.array)
        return self.context.xp.moveaxis(owned, 0, -1) if self.components else owned[0]

    @property
    def local(self) -> Array:
        """This rank's items, without a copy, for reading. `swap` takes the memory elsewhere."""
        refuse_while_recording("reading a field")
        return _read_only(self._view())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if self.context.xp is np:
            return np.array(self.local, dtype, copy=copy)
        if copy is False:
            raise ValueError("a field on a GPU cannot be a NumPy array without a copy")
        return np.asarray(self.context.to_host(self.local), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self.local.__cuda_array_interface__

    def __dlpack__(self, **options: Any) -> Any:
        refuse_while_recording("reading a field")
        # Only DLPack 1.0 can mark an array as read-only.
        return (self.local if options.get("max_version") else self._view()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.storage.array.__dlpack_device__()

    def __setitem__(self, index: Any, value: Any) -> None:
        raise InputError("outside a kernel, write to a field with fill(), or `with field.edit()`")

    def copy(self) -> "Field":
        """A field with the same values and boundaries, and its own memory."""
        return Field(self.layout, self._boundaries, self, self.dtype, self.components)

    __copy__ = copy

    def blank(self) -> "Field":
        """Zeros of the same kind, which are zero on fixed walls too, as a difference of two is."""
        boundaries = replace(self._boundaries, values=(0,) * len(self._boundaries.values))
        return Field(self.layout, boundaries, 0, self.dtype, self.components)

    @property
    def has_wall_values(self) -> bool:
        """Whether a wall is fixed at another value than zero."""
        return any(self._boundaries.values)

    def __deepcopy__(self, memo: Any) -> "Field":
        return self.copy()

    @contextmanager
    def edit(self) -> Iterator[Array]:
        """Collective. This rank's items, for writing until the block ends."""
        refuse_while_recording("editing a field")
        storage, view = self.storage, self._view()
        storage.fresh = frozenset()
        try:
            yield view
        finally:
            storage.fresh = frozenset()
            _read_only(view)
            if self.type.ends.copies:
                self.layout.copy_row_ends(storage.array)

    def fill(self, values: Any) -> None:
        """Collective. Take a number, one for each component, a field, a whole array or a function.

        The function gets NumPy arrays of coordinates, for a bounded piece at a time.
        """
        if self.layout.hollow:
            return
        xp = self.context.xp
        if isinstance(values, Field):
            if (values.layout, values.shape) != (self.layout, self.shape):
                raise InputError("a field fills only one of the same layout and components")
            with self.edit() as view:
                view[...] = values.local
            return
        if not callable(values):
            values = values if hasattr(values, "shape") else np.asarray(values)
            if values.shape not in ((), self.shape[len(self.layout.shape) :], self.shape):
                raise InputError(
                    f"an array of shape {values.shape} cannot fill a field of {self.shape}"
                )
        with self.edit() as view:
            if not callable(values) and values.shape != self.shape:
                view[...] = xp.asarray(values)
                return
            for local, whole, coordinates in self.layout.pieces():
                piece = self._evaluate(values, coordinates) if callable(values) else values[whole]
                view[local] = xp.asarray(piece, self.dtype.name)

    def _evaluate(self, function: Any, coordinates: tuple[HostArray, ...]) -> HostArray:
        shape = np.broadcast_shapes(*(each.shape for each in coordinates))
        piece = function(*(np.broadcast_to(each, shape) for each in coordinates))
        if self.components and isinstance(piece, tuple):
            piece = np.stack([np.broadcast_to(each, shape) for each in piece], axis=-1)
        shape += self.shape[len(shape) :]
        if np.shape(piece) not in ((), shape):
            raise InputError(
                f"the function gave an array of shape {np.shape(piece)} for a piece of shape "
                f"{shape}"
                + ": return a tuple, with an item for each component"
                * bool(self.components)
            )
        return piece

    def gather(self, region: Any = ()) -> HostArray | None:
        """Collective. The field, or a `region` of it such as `np.s_[3, ::2]`, on rank 0 only."""
        shape, local, target = self.layout.select(region)
        shape += self.shape[len(self.layout.shape) :]
        if (whole := self.context.assemble(shape, target, self.local[local])) is None:
            return None
        indexed = region if isinstance(region, tuple) else (region,)
        return whole.squeeze(
            tuple(a for a, each in enumerate(indexed) if not isinstance(each, slice))
        )


def _read_only(view: Array) -> Array:
    if isinstance(view, np.ndarray):  # CuPy has no read-only arrays.
        view.flags.writeable = False
    return view


@dataclass(frozen=True)
class Swap:
    first: Field
    second: Field

    def run(self) -> None:
        self.share_alarm()
        self.first.storage, self.second.storage = self.second.storage, self.first.storage

    def share_alarm(self) -> None:
        """What is written to one of the two is about to be the other's."""
        first, second = self.first.alarm, self.second.alarm
        self.first.alarm, self.second.alarm = first or second, second or first


def swap(first: Field, second: Field) -> None:
    """Exchange two fields' contents, with no copy. Unlike `a, b = b, a`, this can be recorded."""
    if not (isinstance(first, Field) and isinstance(second, Field)):
        raise InputError("swap takes two fields")
    if (first.layout, first.dtype, first.shape) != (second.layout, second.dtype, second.shape):
        raise InputError("fields can be swapped only if their layout, dtype and components agree")
    issue(Swap(first, second))
