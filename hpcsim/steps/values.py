"""Small values that live on the device: counters, reductions, subsets and chosen points."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy.typing as npt

from hpcsim.devices.device import HostArray
from hpcsim.errors import InputError
from hpcsim.kernels.form import Total
from hpcsim.parallel.context import Context, default_context
from hpcsim.parallel.field import Field
from hpcsim.parallel.layout import Layout
from hpcsim.parallel.recording import Operation, issue, refuse_while_recording


class Counter:
    """An integer that a recorded step can advance, such as a step number. Kernels see its value.

    A kernel adds a word on the device to the count that it was launched with. The word is zero,
    except that a replayed CUDA graph keeps in it how far it has come since it was captured.
    """

    def __init__(self, value: int = 0, context: Context | None = None) -> None:
        self.context = context or default_context()
        self.count = int(value)
        self.drift = self.context.xp.zeros(1, "int64")
        self._address = self.context.device.address(self.drift)

    @property
    def value(self) -> int:
        refuse_while_recording("reading a counter in Python")
        return self.count

    def advance(self, by: int = 1) -> None:
        issue(Advance(self, int(by)))

    def words(self) -> tuple[int, int]:
        return self._address, self.count


@dataclass(frozen=True)
class Advance:
    counter: Counter
    by: int

    def run(self) -> None:
        self.counter.count += self.by


@dataclass(frozen=True)
class Every:
    counter: Counter
    period: int
    operations: list[Operation]

    def is_due(self) -> bool:
        return self.counter.count % self.period == 0

    def run(self) -> None:
        if self.is_due():
            for operation in self.operations:
                operation.run()


class Reduction:
    """What one launch gave to `add`, over all points and ranks, combined in double precision."""

    operation: Literal["sum", "max", "min"]
    across_ranks = True
    """If not, a launch leaves each rank's own part, for a solver to send with others."""

    def __init__(self, context: Context | None = None) -> None:
        self.context = context or default_context()
        self.result = self.context.xp.full(1, Total(0, self.operation).identity)
        self.address = self.context.device.address(self.result)

    @property
    def value(self) -> float:
        """The same on every rank. A later kernel can read it too."""
        refuse_while_recording("reading a reduction in Python")
        return float(self.context.to_host(self.result)[0])

    def add(self, value: float) -> None:
        raise InputError("a reduction's add can only be called inside a kernel")


class Sum(Reduction):
    operation = "sum"


class Max(Reduction):
    operation = "max"


class Min(Reduction):
    operation = "min"


class Subset:
    """A rank's list of indices for a range kernel to run over. Its length stays on the device.

    Kernels can `append` to it, in no fixed order, until it holds `capacity` indices.
    """

    def __init__(
        self,
        indices: npt.ArrayLike = (),
        capacity: int | None = None,
        context: Context | None = None,
    ) -> None:
        self.context = context or default_context()
        xp = self.context.xp
        given = xp.asarray(indices).ravel()
        self.capacity = given.size if capacity is None else capacity
        if given.size > self.capacity or (given.size and given.dtype.kind not in "iu"):
            raise InputError(f"a subset takes integers, and this one at most {self.capacity}")
        self.storage = xp.zeros(self.capacity, "int64")
        self.storage[: given.size] = given
        self.count = xp.asarray([given.size], "int64")

    def indices(self) -> HostArray:
        refuse_while_recording("reading a subset in Python")
        return self.context.to_host(self.storage[: int(self.count[0])])

    def append(self, index: int) -> None:
        raise InputError("a subset's append can only be called inside a kernel")

    def clear(self) -> None:
        issue(Clear(self))

    def words(self) -> tuple[int, int, int]:
        address = self.context.device.address
        return address(self.storage), address(self.count), self.capacity


class Chosen:
    """What a launch needs of a `Selection`.

    A CPU skips the vectors in which `marks` has no point, which is quicker than to gather and
    scatter. A GPU runs over those `listed`, by their numbers in C order within the rank's box.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self.context = layout, layout.context
        maker: Any = layout
        self.marks: Field = maker.field(dtype=bool)
        on_gpu = self.context.device.target.kind == "gpu"
        self.listed = Subset(capacity=layout.box.points * on_gpu, context=self.context)

    def words(self) -> tuple[Any, ...]:
        return self.marks.storage.address, *self.marks.words, *self.listed.words()


@dataclass(frozen=True)
class Clear:
    subset: Subset

    def run(self) -> None:
        self.subset.count.fill(0)
