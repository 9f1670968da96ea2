"""A set of batches, the threads that read them and work on them, and runs over it."""

import functools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from numbers import Integral
from typing import Any

from hpcsim.devices.device import Array, HostArray
from hpcsim.errors import InputError
from hpcsim.parallel.batches.backlog import Backlog
from hpcsim.parallel.batches.cache import Cache
from hpcsim.parallel.batches.relief import Relief
from hpcsim.parallel.collectives import agree
from hpcsim.parallel.context import Context, default_context
from hpcsim.parallel.recording import refuse_while_recording
from hpcsim.parallel.world import portable

Read = Callable[[int, HostArray], object]
Work = Callable[[int, int, Array], object]

_MOST_READERS = 8


def batches(
    shapes: Sequence[Sequence[int]],
    read: Read,
    *,
    cache_bytes: float,
    lanes: int | None = None,
    context: Context | None = None,
) -> "Feed":
    """Batch `n` is a float32 array of `shapes[n]`, which `read(n, out)` fills on the host.

    `read` is called from several threads at once. Each rank keeps up to `cache_bytes` of batches
    on its device, and works on at most `lanes` of them at a time.
    """
    context = context or default_context()
    if lanes is not None and not (isinstance(lanes, Integral) and lanes >= 1):
        raise InputError(f"batches: lanes must be a whole number, 1 or more, not {lanes!r}")
    if not cache_bytes >= 0:
        raise InputError(f"batches: cache_bytes must be 0 or more, not {cache_bytes!r}")
    for n, shape in enumerate(shapes):
        if not (isinstance(shape, Iterable) and all(_is_count(length) for length in shape)):
            raise InputError(f"batches: shapes[{n}] must be a tuple of lengths, not {shape!r}")
    share = max(1, -(-len(shapes) // context.size))
    count = min(int(lanes or share), share, context.device.most_lanes)
    return Feed([tuple(map(int, shape)) for shape in shapes], read, cache_bytes, count, context)


class Feed:
    """Made by `batches`. Beside its cache, a rank holds `lanes + ahead` batches at most."""

    def __init__(
        self,
        shapes: Sequence[tuple[int, ...]],
        read: Read,
        cache_bytes: float,
        lanes: int,
        context: Context,
    ) -> None:
        import threadpoolctl

        self.lanes, self.ahead = lanes, min(lanes + 1, _MOST_READERS)
        self._shapes, self._read, self._context = shapes, read, context
        self._cache = Cache(shapes, cache_bytes)
        self._lanes = context.lanes(lanes)
        self._readers = [context.lane() for _ in range(self.ahead)]
        # A lane keeps its thread, for which CuPy keeps the plans and handles of its stream.
        self._threads = [ThreadPoolExecutor(1, "hpcsim-batches") for _ in range(lanes + self.ahead)]
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
        self._limit_blas = functools.partial(blas.limit, limits=self._lanes[-1].threads)
        self._running = False

    def run(self, work: Work, numbers: Iterable[int] | None = None) -> None:
        """Collective. Call `work(lane, n, array)` once, on some rank, for each of `numbers`.

        `work` must not change the array, and lanes must not update the same array. They see all
        that was launched before, and their work is done on return. If batches fail, every rank
        raises the error of the one that is listed first.
        """
        context = self._context
        listed = list(range(len(self._shapes)) if numbers is None else numbers)
        refuse_while_recording("a run over batches")
        if self._running or not self._threads:
            raise InputError(f"this feed is {'running already' if self._running else 'closed'}")
        context.device.synchronize()
        problem = self._problem(listed)
        digest = 0 if problem else hash(tuple(listed)) % 10**9
        agree(context, problem, f"a run over {len(listed)} batches (with the checksum {digest})")
        backlog = Backlog([int(n) for n in listed], self._cache, self.lanes, self.ahead)
        start, stop = (-(-len(listed) * (context.rank + i) // context.size) for i in (0, 1))
        backlog.add(range(start, stop))
        with self._limit_blas():
            self._work_off(backlog, work)
        self._raise_earliest(backlog.failure)

    def close(self) -> None:
        """End the threads, and free the cache."""
        if self._running:
            raise InputError("a feed cannot be closed while it runs")
        while self._threads:
            self._threads.pop().shutdown()
        self._cache.arrays.clear()

    def _problem(self, numbers: Sequence[Any]) -> str | None:
        seen = set()
        for n in numbers:
            if not (_is_count(n) and n < len(self._shapes)):
                return f"there is no batch {n}: the feed has {len(self._shapes)}, counted from 0"
            if n in seen:
                return f"the batch {n} is listed twice"
            seen.add(n)
        return None

    def _work_off(self, backlog: Backlog, work: Work) -> None:
        tasks = [
            *(functools.partial(self._lane, number, backlog, work) for number in range(self.lanes)),
            *(functools.partial(self._reader, reader, backlog) for reader in self._readers),
        ]
        started: list[Future[None]] = []
        self._running = True
        try:
            for thread, task in zip(self._threads, tasks):
                started.append(thread.submit(task))
            if self._context.size > 1:
                Relief(self._context, backlog).run()
            else:
                backlog.wait_until_empty()
        finally:  # After Ctrl-C too.
            backlog.close()
            self._running = False
            wait(started)

    def _lane(self, number: int, backlog: Backlog, work: Work) -> None:
        lane = self._lanes[number]

        def finish(n: int, array: Array) -> None:
            with lane.as_default():
                try:
                    work(number, n, array)
                finally:
                    # Only then may the array's memory go back to its reader's stream.
                    lane.device.synchronize()

        self._limit_blas()  # Some libraries keep the limit for each thread.
        while backlog.work_next(finish):
            pass

    def _reader(self, reader: Context, backlog: Backlog) -> None:
        def load(n: int) -> Array:
            with reader.as_default():
                array = reader.xp.empty(self._shapes[n], "float32")
                staging = reader.device.staging(array)  # On a GPU, from a pool of pinned memory.
                self._read(n, staging.reshape(array.shape))
                reader.device.stage_in(array, staging)
                reader.device.synchronize()
                return array

        while backlog.read_next(load):
            pass

    def _raise_earliest(self, own: tuple[int, BaseException] | None) -> None:
        context = self._context
        told = own and (own[0], portable(own[1], context.rank))
        if failures := dict(filter(None, context.allgather(told))):
            raise own[1] if own and own[0] == min(failures) else failures[min(failures)]


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 0
