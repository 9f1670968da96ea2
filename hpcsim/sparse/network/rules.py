"""What is compiled into a vertex program's kernels, and what they are given."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hpcsim.devices.device import Array
from hpcsim.steps.team import GPU_TEAM, Team

UserFunction = Callable[..., Any]

# The lists. Each thread holds where the next item of each goes, under the same number.
DUE, WAITING, ROWS, PIECES = range(4)
"""Vertices to apply next; those above the level; rows for a few lanes; parts of longer rows."""

# A thread's other variables: where the first two lists begin, and the state of the loop.
DUE_AT, WAITING_AT, SLOT, ROUND, SENT, BAND_ROUNDS, BAND_SENT, FINISHED = range(4, 12)

LEVEL, WIDTH, OWN_LEAST = range(12, 15)
"""These are totals. The last is the least that waits, of those that the thread has seen."""

COMPENSATED = 4096
"""The pieces of a shorter row are too few for their rounding to matter."""

SLOT_WORDS = 16
"""Threads count into one of three slots in turn, so that one barrier parts two phases."""


@dataclass(frozen=True)
class Tuning:
    """How a kind of device takes rows. The results do not depend on it."""

    team: Team
    row: int
    """A longer one is cut into pieces."""
    piece: int
    row_lanes: int
    unroll: int
    """Entries that a thread has in flight."""
    alone: int
    """One thread pulls a row of so many entries."""
    eager: int
    """A vertex with no more edges sends as soon as it has applied."""
    eager_lanes: int
    buffer: int
    """Items of each list that a block collects before it claims room for them."""
    round_edges: int
    """For each block. A round takes no less time for sending along fewer."""


CPU_TUNING = Tuning(
    Team(), row=1024, piece=1024, row_lanes=1, unroll=1, alone=1024,
    eager=64, eager_lanes=1, buffer=256, round_edges=200,
)  # fmt: skip
GPU_TUNING = Tuning(
    GPU_TEAM, row=64, piece=128, row_lanes=8, unroll=4, alone=16,
    eager=8, eager_lanes=4, buffer=2048, round_edges=150,
)  # fmt: skip


def tuning_for(device: str, dense: bool, many_edges: bool) -> Tuning:
    """`many_edges` says that a vertex has more than a few. No variant has shorter pieces."""
    if device == "cpu":
        return CPU_TUNING
    if dense:
        return replace(GPU_TUNING, team=replace(GPU_TEAM, resident=2), piece=256, buffer=128)
    return replace(GPU_TUNING, eager=32, eager_lanes=16) if many_edges else GPU_TUNING


@dataclass(frozen=True, eq=False)
class Rules:
    start: UserFunction | None
    send: UserFunction | None
    combine: UserFunction
    atomic: UserFunction | None
    """The team's operation that does the same as `combine`."""
    apply: UserFunction | None
    until: UserFunction | None
    identity: float
    top: float
    """The greatest total that there can be."""
    selects: bool
    """A combination is one of its two terms, so a message does no harm by coming again."""
    compensates: bool
    """What rounding takes from the sum of a long row's pieces is kept, and added at the end."""
    dense: bool
    once: bool
    ordered: bool
    eager: bool
    withdraws: bool
    """What was sent is taken out of the outbox after the round."""
    tuning: Tuning
    until_reads: bool = False
    """`until` takes an array, which must not change before all threads have read it."""

    @property
    def marks(self) -> bool:
        """Whether a vertex needs a mark to be listed no more than once."""
        return not (self.dense or (self.once and self.selects))

    @property
    def pulls(self) -> bool:
        return self.selects or self.withdraws


@functools.lru_cache(maxsize=256)
def varied(rules: Rules, **changes: Any) -> Rules:
    """The same object for the same changes, since compiled code is kept by it."""
    return replace(rules, **changes)


class Run(NamedTuple):
    rules: Rules
    now: Any
    """The thread's variables."""
    named: Any
    """The user's arguments."""
    sums: tuple[Any, ...]
    """Those of them that are sums."""
    mask: Array
    total: Array
    outbox: Array
    """What each vertex sends, ghosts included. A dense loop takes turns with a second half."""
    owned: int
    held: int
    entries: int
    lists: Array
    """Two for DUE, two for WAITING and one for ROWS, of `held` items each; then PIECES' pairs."""
    marks: Array
    """A dense program has none, and may keep here what rounding has left out of each total."""
    buffers: Any
    counts: Array
    reals: Array
    least: Array
    """The slots are in this and the two before."""
    gate: Array
    fills: Any
    report: Any
    """For the host: the integers, the level and the width, and the sums."""
