"""Run the work of a set-up on this rank's CPU, whatever device it computes on."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from hpcsim.parallel.context import Context
from hpcsim.parallel.world import is_alone, world
from hpcsim.steps.kernel import Kernel

T = TypeVar("T")
R = TypeVar("R")

# So few fill a handful of CPU vectors, and would leave a GPU waiting on one slow warp.
_FEW_ITEMS = 32


@functools.cache
def host_context(precision: str = "single") -> Context:
    """This rank alone, on its CPU. It is not collective."""
    return Context("cpu", precision, None if is_alone() else world().mpi.COMM_SELF)


def context_for(items: int, context: Context) -> Context:
    """`context`, or this rank's CPU if so few independent items would leave its GPU idle."""
    few = items <= _FEW_ITEMS and context.device.asynchronous
    return host_context(context.precision) if few else context


def run_on_host(kernel: Kernel, count: int, *arguments: Any) -> None:
    with host_context().as_default():
        kernel(int(count), *arguments)


def in_threads(
    function: Callable[[T], R], items: Iterable[T], most: int | None = None
) -> Iterator[R]:
    """Like `map`, on this rank's threads, for calls that release the GIL as NumPy's do.

    Only a few items are taken ahead, so they may come from a large file.
    """
    threads = min(host_context().threads, most or host_context().threads)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def chunks(count: int, size: int) -> list[slice]:
    """Ranges of `size` items, and a last one of those that are left."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
