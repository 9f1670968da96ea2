"""A set of batches, and runs over it."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from hpcsim.devices.device import Array, HostArray
from hpcsim.parallel.context import Context, default_context


class Feed:
    def __init__(
        self,
        shapes: Sequence[Sequence[int]],
        read: Callable[[int, HostArray], object],
        context: Context,
    ) -> None:
        self._shapes, self._read, self._context, self.lanes = shapes, read, context, 1

    def run(
        self, work: Callable[[int, int, Array], object], numbers: Iterable[int] | None = None
    ) -> None:
        context = self._context
        listed = list(range(len(self._shapes)) if numbers is None else numbers)
        with context.lane().as_default():
            for n in listed[context.rank :: context.size]:
                out = np.empty(self._shapes[n], "float32")
                self._read(n, out)
                work(0, n, context.xp.asarray(out))

    def close(self) -> None:
        pass


def batches(
    shapes: Sequence[Sequence[int]],
    read: Callable[[int, HostArray], object],
    *,
    cache_bytes: float,
    lanes: int | None = None,
    context: Context | None = None,
) -> Feed:
    return Feed(shapes, read, context or default_context())
