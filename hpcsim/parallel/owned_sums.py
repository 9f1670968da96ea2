"""Sums that each go to one rank alone, which works on one while the next is on its way."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from hpcsim.devices.device import Array
from hpcsim.parallel.collectives import agree
from hpcsim.parallel.context import Context, default_context, ranks_by_host
from hpcsim.parallel.recording import refuse_while_recording
from hpcsim.parallel.world import portable


class Message(NamedTuple):
    item: int
    source: int
    target: int


def rounds_of(
    item: int, holders: Collection[int], owner: int, hosts: Sequence[str]
) -> list[list[Message]]:
    """A tree within each host, and then one over the hosts, so that a sum leaves a host once."""
    # Counted from the owner, so that other items' trees put the work on other ranks.
    groups = [
        sorted((r for r in ranks if r in holders or r == owner), key=lambda r: (r < owner, r))
        for ranks in ranks_by_host(hosts)
    ]
    groups = sorted(filter(None, groups), key=lambda ranks: (ranks[0] < owner, ranks[0]))
    rounds = []
    for level in (groups, [[ranks[0] for ranks in groups]]):
        for power in range((max(map(len, level)) - 1).bit_length()):
            gap = 1 << power
            pairs = (pair for r in level for pair in zip(r[gap :: 2 * gap], r[:: 2 * gap]))
            rounds.append([Message(item, *pair) for pair in pairs])
    return rounds


class OwnedSums:
    """Call `run` as often as needed, and `close` at the end."""

    def __init__(self, context: Context | None = None) -> None:
        self._context = context or default_context()
        self._lane = self._context.lane()
        # It keeps its thread, for which CuPy keeps the plans and handles of its stream.
        self._thread = ThreadPoolExecutor(1, "hpcsim-sums")

    def run(
        self,
        sizes: Sequence[int],
        owners: Sequence[int],
        held: Collection[int],
        part: Callable[[int], Array],
        use: Callable[[int, Array], object],
    ) -> None:
        """Collective. Item `n` is a row of `sizes[n]` float32, to which this rank adds the new
        array `part(n)` if it is `held`. The rank `owners[n]` calls `use(n, total)`, on a lane.

        If `use` fails, every rank raises the error of the first item that did.
        """
        context = self._context
        refuse_while_recording("sums for their owners")
        fit = len(sizes) == len(owners) and all(each in range(context.size) for each in owners)
        problem = None if fit else f"each of {len(sizes)} sums needs an owner among the ranks"
        context.device.synchronize()
        agree(context, problem, f"sums of {list(sizes)} items for the ranks {list(owners)}")
        holdings = context.allgather(set(held))
        waves: dict[int, list[int]] = defaultdict(list)
        for item, owner in enumerate(owners):
            waves[owners[:item].count(owner)].append(item)
        started: dict[int, Future[None]] = {}
        try:
            for wave in waves.values():
                totals = self._add_up(wave, sizes, owners, holdings, part)
                wait(started.values())
                started |= {n: self._thread.submit(self._use, use, n, totals[n]) for n in totals}
        finally:
            wait(started.values())
        errors = {n: error for n, each in started.items() if (error := each.exception())}
        with context.timeline.waiting("sums"):
            ranks = context.allgather({n: portable(e, context.rank) for n, e in errors.items()})
        if failures := {n: error for rank in ranks for n, error in rank.items()} | errors:
            raise failures[min(failures)]

    def close(self) -> None:
        self._thread.shutdown()

    def _add_up(
        self,
        wave: Sequence[int],
        sizes: Sequence[int],
        owners: Sequence[int],
        holdings: Sequence[Collection[int]],
        part: Callable[[int], Array],
    ) -> dict[int, Array]:
        """The total that this rank owns, if any. No two items of a wave have the same owner."""
        context, rank, xp = self._context, self._context.rank, self._context.xp
        rounds: dict[int, list[Message]] = defaultdict(list)
        for item in wave:
            holders = {r for r, held in enumerate(holdings) if item in held}
            for number, messages in enumerate(
                rounds_of(item, holders, owners[item], context.hosts)
            ):
                rounds[number] += messages
                context.moved_bytes += 4 * sizes[item] * len(messages)
        sums = {n: part(n) for n in wave if n in holdings[rank]}
        for n in wave:
            if n not in sums and owners[n] == rank:
                sums[n] = xp.zeros(sizes[n], "float32")
            elif n in sums and (sums[n].shape, sums[n].dtype) != ((sizes[n],), "float32"):
                raise ValueError(f"a part of the sum {n} must be a row of {sizes[n]} float32")
        for messages in rounds.values():
            coming = [each for each in messages if each.target == rank]
            receives = [(each.source, xp.empty(sizes[each.item], "float32")) for each in coming]
            sends = [(each.target, sums.pop(each.item)) for each in messages if each.source == rank]
            with context.timeline.waiting("sums"):
                context.transport.trade(sends, receives)
            for each, (_, array) in zip(coming, receives):
                sums[each.item] += array
        context.device.synchronize()
        return sums

    def _use(self, use: Callable[[int, Array], object], item: int, total: Array) -> None:
        with self._lane.as_default():
            try:
                use(item, total)
            finally:
                self._lane.device.synchronize()
