"""What is compiled into a vertex program's kernels, and what they are given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from hpcsim.devices.device import Array

UserFunction = Callable[..., Any]

# The lists. Each thread holds where the next item of each goes, under the same number.
DUE, WAITING, ROWS, PIECES = range(4)
"""Vertices to apply next; those above the level; rows for a few lanes; parts of longer rows."""

# A thread's other variables: where the first two lists begin, and the state of the loop.
DUE_AT, WAITING_AT, SLOT, ROUND, SENT, BAND_ROUNDS, BAND_SENT, FINISHED, LEVEL, WIDTH = range(4, 14)

SLOT_WORDS = 16
"""Threads count into one of three slots in turn, so that one barrier parts two phases."""


@dataclass(frozen=True)
class Tuning:
    """How a kind of device takes rows. The results do not depend on it."""

    row: int = 64
    """A longer one is cut into pieces."""
    piece: int = 256
    row_lanes: int = 4
    unroll: int = 4
    """Entries that a thread has in flight."""
    alone: int = 16
    """One thread pulls a row of so many entries."""
    eager: int = 8
    """A vertex with no more edges sends as soon as it has applied."""
    buffer: int = 2048
    """Items of each list that a block collects before it claims room for them."""
    pull_share: float = 0.3
    """Of all edges. If more are active, to pull is quicker than to push."""
    round_edges: int = 750
    """For each block. A round takes no less time for sending along fewer."""
    team: Any = None


GPU_TUNING = Tuning()
CPU_TUNING = Tuning(1024, 1024, 1, 1, 1024, 64, 256, 0.3, 1000)


@dataclass(frozen=True)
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
    dense: bool
    once: bool
    ordered: bool
    eager: bool
    withdraws: bool
    """What was sent is taken out of the outbox after the round."""
    tuning: Tuning

    @property
    def marks(self) -> bool:
        """Whether a vertex needs a mark to be listed no more than once."""
        return not (self.dense or (self.once and self.selects))

    @property
    def pulls(self) -> bool:
        return self.selects or self.withdraws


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
    counts: Array
    reals: Array
    least: Array
    """The slots are in this and the two before."""
    gate: Array
    buffers: Any
    fills: Any
    report: tuple[Array, Array, Array]
    """For the host: the integers, the level and the width, and the sums."""
