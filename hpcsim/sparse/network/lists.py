"""In the kernel language: the lists that a team fills, and the barrier at which it counts them."""

from typing import Any

from hpcsim.kernels.intrinsics import quotient
from hpcsim.kernels.team.operations import (
    barrier,
    block_barrier,
    claim,
    fetch_add,
    place_in_block,
)
from hpcsim.sparse.network.rules import DUE, PIECES, ROWS, SLOT, SLOT_WORDS, WAITING, Run
from hpcsim.sparse.network.spread import is_first_thread
from hpcsim.steps.team import Team

_BUFFERED = (DUE, WAITING, ROWS)


def open_buffers(team: Team, run: Run) -> None:
    if place_in_block() == 0:
        for kind in _BUFFERED:
            run.fills[kind] = 0
    block_barrier()


def append(team: Team, run: Run, kind: int, vertex: int, buffered: bool) -> None:
    """A buffer spares the team's counter, but makes the phase a little longer."""
    room = run.rules.tuning.buffer
    if team.lanes == 1:
        place = fetch_add(run.fills, kind, 1)
        run.buffers[kind * room + place] = vertex
        if place == room - 1:
            _flush(team, run, (kind,))
        return
    place = claim(run.fills, kind, 1) if buffered else room
    if place < room:
        run.buffers[kind * room + place] = vertex
    else:
        run.lists[run.now[kind] + claim(run.counts, run.now[SLOT] + kind, 1)] = vertex


def enlist(team: Team, run: Run, row: int, length: int, buffered: bool) -> None:
    """For the next phase, as one item or in pieces."""
    tuning = run.rules.tuning
    if length > tuning.row:
        pieces = quotient(length - 1, tuning.piece) + 1
        first = run.now[PIECES] + claim(run.counts, run.now[SLOT] + PIECES, 2 * pieces)
        for piece in range(pieces):
            run.lists[first + 2 * piece], run.lists[first + 2 * piece + 1] = row, piece
    elif length > 0:
        append(team, run, ROWS, row, buffered)


def enlisted(run: Run) -> tuple[int, int]:
    """The counts of rows and of pieces."""
    return run.now[ROWS] - 4 * run.held, (run.now[PIECES] - 5 * run.held) >> 1


def forget_enlisted(run: Run) -> None:
    run.now[ROWS], run.now[PIECES] = 4 * run.held, 5 * run.held


def listed_row(index: int, lane: int, run: Run, rows: Any, body: Any, *given: Any) -> None:
    """Call `body(row, first, stop, lane, lanes, *given)`, as `listed_piece` does."""
    row = run.lists[4 * run.held + index]
    body(row, rows.starts[row], rows.starts[row + 1], lane, run.rules.tuning.row_lanes, *given)


def listed_piece(
    index: int, lane: int, run: Run, rows: Any, lanes: int, body: Any, *given: Any
) -> None:
    at, piece = 5 * run.held + 2 * index, run.rules.tuning.piece
    row = run.lists[at]
    first = rows.starts[row] + run.lists[at + 1] * piece
    body(row, first, min(first + piece, rows.starts[row + 1]), lane, lanes, *given)


def meet(team: Team, run: Run, buffered: bool = True) -> int:
    """End a phase. Gives the slot that it counted into, which lasts until the next one ends."""
    now, slot = run.now, run.now[SLOT]
    if team.lanes == 1 or buffered:
        _flush(team, run, _BUFFERED)
    barrier(run.gate)
    for kind in (*_BUFFERED, PIECES):
        now[kind] += run.counts[slot + kind]
    if is_first_thread():
        clear_slot(run, slot - SLOT_WORDS if slot else 2 * SLOT_WORDS)
    now[SLOT] = 0 if slot == 2 * SLOT_WORDS else slot + SLOT_WORDS
    return slot


def clear_slot(run: Run, slot: int) -> None:
    for kind in (*_BUFFERED, PIECES):
        run.counts[slot + kind] = 0
    for number, _ in enumerate(run.sums):
        run.reals[slot + number] = 0
    if run.rules.ordered:
        run.least[slot] = run.rules.top


def _flush(team: Team, run: Run, kinds: tuple[int, ...]) -> None:
    room, fills = run.rules.tuning.buffer, run.fills
    block_barrier()
    for kind in kinds:
        if place_in_block() == kind * team.lanes % team.threads:
            count = min(fills[kind], room)
            fills[kind], fills[4 + kind] = 0, count
            if count:
                fills[8 + kind] = fetch_add(run.counts, run.now[SLOT] + kind, count)
    block_barrier()
    for kind in kinds:
        place, count, first = place_in_block(), fills[4 + kind], run.now[kind] + fills[8 + kind]
        while place < count:
            run.lists[first + place] = run.buffers[kind * room + place]
            place += team.threads
