"""Save a simulation's state to a checkpoint, and restore it on any number of ranks."""

import json
import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hpcsim.devices.device import Array, HostArray
from hpcsim.errors import Error, InputError, WriteError
from hpcsim.grid.sampler import Sampler
from hpcsim.jobs.carried import changed_by
from hpcsim.jobs.python_values import PythonValues
from hpcsim.jobs.reach import Place, reachable
from hpcsim.jobs.simulation import Simulation
from hpcsim.parallel.context import Context
from hpcsim.parallel.field import Field
from hpcsim.parallel.redistribute import SLAB_BYTES, Spread
from hpcsim.steps.step import Step
from hpcsim.steps.values import Counter, Reduction, Subset
from hpcsim.storage.checkpoint import Stored, write_checkpoint

_PYTHON = "Python values"


class State:
    """Collective throughout. It is made after the set-up, to see what changes from then on.

    Fields and samplers are stored in global order. Counters, reductions and listed arrays are
    stored once if all ranks agree on them. Any other array, subset or Python value is each rank's
    own, and is stored if it has changed. One that cannot be put back forbids a checkpoint.
    """

    def __init__(self, simulation: Simulation, context: Context) -> None:
        self._simulation, self._context = simulation, context
        for name, value in simulation.state.items():
            if not _is_storable(value):
                raise Error(f"a job's state holds fields and arrays, but {name} is {value!r:.60}")
        self._start = self._reachable()
        found = [each.value for each in self._start.values() if isinstance(each.value, Step)]
        unlisted = [step for step in dict.fromkeys(found) if step not in simulation.steps]
        for step in unlisted:
            step.prepare()
        written = changed_by([*simulation.steps, *unlisted], simulation.clock)
        held = {path: p.value for path, p in self._start.items() if _is_storable(p.value)}
        everything = [*simulation.state.values(), *held.values(), *written.values()]
        # To restore a view of a field would write over the field, or over its partner in a swap.
        memory = [each.storage.array for each in everything if isinstance(each, Field)]
        views = {path for path, each in held.items() if _lies_in(each, memory, context)}
        self._python = PythonValues(self._start, stored=held)
        held = {path: each for path, each in held.items() if path not in views}
        self._values: dict[str, Any] = {}
        names: dict[int, str] = {}
        for source in (simulation.state, {"clock": simulation.clock}, held, written):
            for name, value in source.items():
                if id(value) not in names:
                    while name in self._values:
                        name += "'"
                    names[id(value)], self._values[name] = name, value
        self._names = {path: names[id(value)] for path, value in held.items()}
        self._in_steps = {names[id(value)] for value in written.values()}
        self._unchanged = {
            name: self._sign(value)
            for name, value in self._values.items()
            if not (self._is_global(name) or name in self._in_steps)
        }

    @property
    def nbytes(self) -> int:
        """Of its fields, samplers and listed arrays, over all ranks."""
        arrays: list[Array] = [each for each in self._simulation.state.values() if _is_array(each)]
        return sum(each.nbytes for each in (*_spreads(self._values).values(), *arrays))

    def save(self, path: Path, notes: Mapping[str, Any]) -> None:
        context, now = self._context, self._reachable()
        swapped = self._swapped(now)
        values, replaced = self._values_in(now, swapped)
        python, lost = self._python.changes(now, replaced)
        for names in filter(None, context.allgather(lost[:1])):
            raise WriteError(
                f"{path} cannot hold {names[0]}, a Python value that the job's advance changes: "
                "have the set-up make it a number, an empty list or an array, or work it out from "
                "the clock"
            )
        if python:
            values[_PYTHON] = np.frombuffer(json.dumps(python).encode(), np.uint8)
        arrays = _spreads(values)
        signs = {name: self._sign(value) for name, value in values.items() if name not in arrays}
        signs = {name: sign for name, sign in signs.items() if sign != self._unchanged.get(name)}
        ranks = context.allgather(signs)
        own = {}
        for name in dict.fromkeys(name for theirs in ranks for name in theirs):
            kinds = [theirs.get(name) for theirs in ranks]
            if len(set(kinds)) == 1 and self._is_global(name):
                arrays[name] = self._whole(values[name], held=context.rank == 0)
            else:
                own[name] = [kind and kind[:2] for kind in kinds]
                arrays[name] = self._own(own[name], values[name] if name in signs else None)
        facts = {
            "own": own,
            "swapped": swapped,
            "python": context.allgather(list(python)),
            "shares": context.allgather(self._share()) if own else [],
            "periods": self._periods(),
        }
        write_checkpoint(path, {**notes, **facts}, arrays, context)

    def copy(self) -> dict[str, HostArray]:
        """Not collective. On the host, for a state of arrays that all ranks hold alike."""
        device, copies = self._context.device, {}
        for name, value in self._values.items():
            array = self._array(value)
            if isinstance(array, np.ndarray):
                copies[name] = array.copy()
            else:
                copies[name] = device.staging(array).reshape(array.shape)
                device.stage_out(self._context.xp.ascontiguousarray(array), copies[name])
        device.synchronize()
        return copies

    def save_copy(
        self, copies: Mapping[str, HostArray], path: Path, notes: Mapping[str, Any], alone: Context
    ) -> None:
        """Not collective. As `save`, when the state was as `copy` found it."""
        arrays = {name: self._whole(each, held=True) for name, each in copies.items()}
        facts = {"own": {}, "swapped": {}, "python": [], "shares": [], "periods": self._periods()}
        write_checkpoint(path, {**notes, **facts}, arrays, alone)

    def restore(self, stored: Stored) -> None:
        context, own = self._context, stored.notes["own"]
        for refusal in filter(None, context.allgather(self._refusal(stored))):
            raise refusal
        for path, name in stored.notes["swapped"].items():
            self._start[path].put(self._values[name])
        for name, array in stored.arrays.items():
            value = self._values.get(name)
            if isinstance(value, Field):
                with value.edit() as view:
                    stored.read(name, Spread.of(value, view), context)
            elif isinstance(value, Sampler):  # A later end gives it room for more.
                stored.read(name, value.spread(array.shape[1]), context)
            elif name == _PYTHON:
                kind = own[name][context.rank]
                into = self._own(own[name], kind and np.empty(*kind))
                stored.read(name, into, context)
                self._python.put_back(json.loads(into.local.tobytes()) if kind else {})
            else:
                value = value if name not in own or own[name][context.rank] else None
                into = self._own(own[name], value) if name in own else self._whole(value, True)
                stored.read(name, into, context)
                if value is not None:
                    self._write(value, into.local.view(self._array(value).dtype))

    def _reachable(self) -> dict[str, Place]:
        return {} if self._simulation.state_is_whole else reachable(self._simulation.advance)

    def _refusal(self, stored: Stored) -> InputError | None:
        notes, context = stored.notes, self._context
        own, shares = notes["own"], context.allgather(self._share())
        if own and notes["shares"] != shares:
            name = next(each for names in (*notes["python"], own) for each in names)
            return InputError(
                f"{stored.path} needs the {len(notes['shares'])} rank(s) and the blocks that wrote "
                f"it, since the job carries {name}, of which each rank has its own. "
                "To lift that, make it a field, or an array in the state if all ranks hold it alike"
            )
        for path in [*notes["swapped"], *(notes["python"][context.rank] if own else [])]:
            if path not in self._start:
                return stored.foreign(f"it holds {path}, which the job does not")
        for name in dict.fromkeys([*self._values, *stored.arrays]):
            if name == _PYTHON or (name in own and not own[name][context.rank]):
                continue
            if name not in self._values:
                return stored.foreign(f"it holds {name}, which the job does not")
            if name not in stored.arrays and name not in self._unchanged:
                return stored.foreign(f"it lacks {name}")
            if name in own:
                shape, dtype, _ = self._sign(self._values[name])
                if own[name][context.rank] != [list(shape), dtype]:
                    return stored.foreign(f"{name} has another shape or type")
        for name, period in self._periods().items():
            if (earlier := notes["periods"].get(name)) != period:
                return stored.foreign(f"the period of {name} is {earlier} there and {period} here")
        return None

    def _periods(self) -> dict[str, float]:
        """What must not follow from a run's end, since a restart may move that."""
        return {
            "a step": float(self._simulation.time_step),
            **{each.name: int(each.period) for each in self._simulation.series},
            **{k: int(v.period) for k, v in self._values.items() if isinstance(v, Sampler)},
        }

    def _swapped(self, now: Mapping[str, Place]) -> dict[str, str]:
        """By path, the fields that `a, b = b, a` has moved, if each can be moved there again.

        To move their contents in their place would give a series or a sampler the other's.
        """
        names = {id(v): name for name, v in self._values.items() if isinstance(v, Field)}
        swapped = {}
        for path, first in self._start.items():
            place = now.get(path, Place(None))
            if id(first.value) in names and place.value is not first.value:
                if id(place.value) not in names or not place.can_be_put_at(first):
                    return {}
                swapped[path] = names[id(place.value)]
        return swapped

    def _values_in(
        self, now: Mapping[str, Place], swapped: Mapping[str, str]
    ) -> tuple[dict[str, Any], list[str]]:
        """By name, each value or its like that took its place; and the places that hold others."""
        moved: dict[str, Any] = {}
        replaced = []
        for path, name in self._names.items():
            first = self._start[path].value
            value = first if path in swapped else now.get(path, Place(None)).value
            # A recorded step goes on with the object that it was given.
            fits = value is first or (name not in self._in_steps and _kind(value) == _kind(first))
            if not fits or moved.setdefault(name, value) is not value:
                replaced.append(path)
        return self._values | moved, replaced

    def _is_global(self, name: str) -> bool:
        value = self._values.get(name)
        listed = name in self._simulation.state and not isinstance(value, Subset)
        return listed or isinstance(value, Field | Sampler | Counter | Reduction)

    def _share(self) -> int:
        """A checksum of which items this rank owns."""
        layouts = dict.fromkeys(v.layout for v in self._values.values() if isinstance(v, Field))
        places = (each for layout in layouts for each in layout.select(())[2])
        ends = [[each.start, each.stop] if isinstance(each, slice) else each for each in places]
        return zlib.crc32(np.concatenate([[0], *ends]).astype(np.int64).data)

    def _whole(self, value: Any, held: bool) -> Spread:
        array = self._array(value)
        return Spread(array.shape, (slice(0, len(array) * held),), array)

    def _own(self, kinds: list[Any], value: Any) -> Spread:
        """The bytes of each rank's value, one after another. `kinds` has their shapes and types."""
        sizes = [math.prod(k[0]) * np.dtype(k[1]).itemsize if k else 0 for k in kinds]
        data = np.empty(0) if value is None else self._array(value)
        start = sum(sizes[: self._context.rank])
        place = (slice(start, start + data.nbytes),)
        return Spread((sum(sizes),), place, data.ravel().view(np.uint8))

    def _sign(self, value: Any) -> tuple[tuple[int, ...], str, int]:
        """Its shape, type and checksum."""
        array, checksum = self._array(value), 0
        items, step = array.ravel(), SLAB_BYTES // array.itemsize
        for start in range(0, items.size, step):
            checksum = zlib.crc32(self._on_host(items[start : start + step]).data, checksum)
        return array.shape, array.dtype.str, checksum

    def _array(self, value: Any) -> Array:
        """On the host or the device, with at least one axis."""
        match value:
            case Counter():
                return np.array([value.value], np.int64)
            case Reduction():
                return value.result
            case Subset():
                return np.concatenate([self._on_host(value.count), self._on_host(value.storage)])
        return value if value.ndim else value[None]

    def _write(self, value: Any, array: Array) -> None:
        match value:
            case Counter():
                value.advance(int(array[0]) - value.value)
            case Reduction():
                value.result[...] = array
            case Subset():
                array = self._context.xp.asarray(array)
                value.count[...], value.storage[...] = array[:1], array[1:]
            case _:
                value[...] = array.reshape(value.shape)

    def _on_host(self, array: Array) -> Array:
        return array if isinstance(array, np.ndarray) else self._context.to_host(array)


def _is_storable(value: Any) -> bool:
    return isinstance(value, Field | Sampler | Counter | Reduction | Subset) or _is_array(value)


def _is_array(value: Any) -> bool:
    """Of numbers, on the host or the device. One that is read-only changes only as a view."""
    if isinstance(value, np.ndarray):
        return value.flags.writeable and value.dtype.kind in "biufc"
    return type(value).__name__ == "ndarray"


def _lies_in(value: Any, arrays: list[Array], context: Context) -> bool:
    if not isinstance(value, context.xp.ndarray):
        return False
    at, starts = context.device.address(value), map(context.device.address, arrays)
    return any(0 <= at - start < each.nbytes for start, each in zip(starts, arrays))


def _kind(value: Any) -> tuple[Any, ...]:
    return (type(value), value.shape, value.dtype) if _is_array(value) else (type(value),)


def _spreads(values: Mapping[str, Array]) -> dict[str, Spread]:
    return {
        name: Spread.of(value, value.local) if isinstance(value, Field) else value.spread()
        for name, value in values.items()
        if isinstance(value, Field | Sampler)
    }
