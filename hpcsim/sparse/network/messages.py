"""In the kernel language: messages pushed or pulled along rows, and what their arrival does."""

import math
from typing import Any

from hpcsim.kernels.team.operations import any_lane, as_item, exchange, item, replace, visit
from hpcsim.sparse.network.edges import Rows, end_of, weight_of
from hpcsim.sparse.network.lists import (
    append,
    enlist,
    enlisted,
    forget_enlisted,
    listed_piece,
    listed_row,
    meet,
)
from hpcsim.sparse.network.rules import COMPENSATED, DUE, LEVEL, ROUND, WAITING, Run
from hpcsim.sparse.network.spread import across, each
from hpcsim.steps.team import Team


def ask(run: Run, function: Any, vertex: int | None, *given: Any) -> Any:
    now = run.now
    return visit(function, vertex, given, run.named, round_number=now[ROUND], level=now[LEVEL])


def combined(run: Run, first: Any, second: Any) -> Any:
    return as_item(run.total, ask(run, run.rules.combine, None, first, second))


def is_due(run: Run, total: Any) -> Any:
    return total <= run.now[LEVEL] if run.rules.ordered else total != run.rules.identity


def mark(run: Run, vertex: int) -> bool:
    """Whether this is the first call for the vertex: ever, or in this round."""
    if not run.rules.marks:
        return True
    stamp = 1 if run.rules.once else (run.now[ROUND] & (2**30 - 1)) + 1
    return exchange(run.marks, vertex, stamp) != stamp


def _message(run: Run, value: Any, weight: Any) -> Any:
    if run.rules.send is None:
        return value
    return as_item(run.total, ask(run, run.rules.send, None, value, weight))


def _is_open(run: Run, vertex: int, valid: bool) -> bool:
    return valid if run.mask is None else valid & (item(run.mask, vertex, valid) != 0)


def _matters(run: Run, seen: Any, message: Any) -> bool:
    """`seen` may be out of date, but only so that more messages seem to matter."""
    if run.rules.once:
        return not is_due(run, seen)
    return combined(run, seen, message) != seen if run.rules.selects else True


def _deliver(run: Run, vertex: int, message: Any) -> Any:
    """Gives the total as it was."""
    if run.rules.atomic is not None:
        return run.rules.atomic(run.total, vertex, message)
    before, trying = run.total[vertex], True
    while trying:
        found = replace(run.total, vertex, before, combined(run, before, message))
        other_zero = math.copysign(1, found) != math.copysign(1, before)
        before, trying = found, (found == found) & ((found != before) | other_zero)
    return before


def _note(team: Team, run: Run, vertex: int, before: Any, message: Any, buffered: bool) -> None:
    rules, after = run.rules, combined(run, before, message)
    if not rules.dense and after != before:
        if is_due(run, after) if rules.once or rules.ordered else True:
            if not (rules.once and is_due(run, before)) and mark(run, vertex):
                append(team, run, DUE, vertex, buffered)
        elif rules.ordered and rules.selects and before == rules.identity:
            append(team, run, WAITING, vertex, buffered)


def scatter(
    team: Team,
    run: Run,
    rows: Rows,
    value: Any,
    span: tuple[int, int],
    lane: int,
    lanes: int,
    hurried: bool,
) -> None:
    """If `hurried`, few vertices send, so each step's latency counts and its traffic does not."""
    first, stop = span
    unroll = 1 if hurried else run.rules.tuning.unroll
    while first < stop:
        places = tuple(first + lane + k * lanes for k in range(unroll))
        valid = tuple(at < stop for at in places)
        ends = tuple(end_of(rows, at, ok) for at, ok in zip(places, valid))
        weights = tuple(weight_of(rows, at, ok) for at, ok in zip(places, valid))
        seen = tuple(item(run.total, end, ok) for end, ok in zip(ends, valid))
        valid = tuple(_is_open(run, end, ok) for end, ok in zip(ends, valid))
        sent = tuple(_message(run, value, w) if ok else value for w, ok in zip(weights, valid))
        if not hurried:
            valid = tuple(ok & _matters(run, s, m) for s, m, ok in zip(seen, sent, valid))
        before = tuple(_deliver(run, e, m) if ok else m for e, m, ok in zip(ends, sent, valid))
        for end, was, message, ok in zip(ends, before, sent, valid):
            if ok:
                _note(team, run, end, was, message, not hurried)
        first += unroll * lanes


def gather(
    run: Run, rows: Rows, half: int, span: tuple[int, int], lane: int, lanes: int, before: Any
) -> Any:
    """What the outbox, from `half` on, sends along these entries to a total of `before`."""
    rules, (first, stop) = run.rules, span
    found, going = as_item(run.total, rules.identity), first < stop
    while going:
        places = tuple(first + lane + k * lanes for k in range(rules.tuning.unroll))
        valid = tuple(at < stop for at in places)
        ends = tuple(end_of(rows, at, ok) for at, ok in zip(places, valid))
        weights = tuple(weight_of(rows, at, ok) for at, ok in zip(places, valid))
        values = tuple(item(run.outbox, half + end, ok) for end, ok in zip(ends, valid))
        for value, weight, ok in zip(values, weights, valid):
            if rules.send is None and rules.identity == 0:
                found = combined(run, found, value)
            elif ok & (value != rules.identity):
                found = combined(run, found, _message(run, value, weight))
        first += rules.tuning.unroll * lanes
        going = first < stop
        if rules.once:
            going &= not any_lane(is_due(run, combined(run, before, found)), lanes)
    return across(found, lane, lanes, combined, run)


def each_enlisted(team: Team, run: Run, rows: Rows, body: Any, *given: Any) -> None:
    count, pieces = enlisted(run)
    each(team, pieces, team.lanes, listed_piece, run, rows, team.lanes, body, *given, grain=8)
    each(team, count, run.rules.tuning.row_lanes, listed_row, run, rows, body, *given, grain=64)


def push(team: Team, run: Run, rows: Rows) -> None:
    """From the rows that are enlisted."""
    each_enlisted(team, run, rows, _push_part, team, run, rows)
    meet(team, run)
    forget_enlisted(run)


def _push_part(
    row: int, first: int, stop: int, lane: int, lanes: int, team: Team, run: Run, rows: Rows
) -> None:
    scatter(team, run, rows, run.outbox[row], (first, stop), lane, lanes, False)


def pull(team: Team, run: Run, rows: Rows, first_row: int = 0) -> None:
    """From the whole outbox. A thread takes each short row, and enlists each long one."""
    forget_enlisted(run)
    each(team, run.owned - first_row, 1, _pull_row, first_row, team, run, rows)
    meet(team, run)
    if sum(enlisted(run)):
        each_enlisted(team, run, rows, pull_part, team, run, rows, 0)
        meet(team, run)
        forget_enlisted(run)


def _pull_row(index: int, _: int, first_row: int, team: Team, run: Run, rows: Rows) -> None:
    row, rules = first_row + index, run.rules
    first, stop, before = rows.starts[row], rows.starts[row + 1], run.total[row]
    if _is_open(run, row, first < stop) & (not (rules.once and is_due(run, before))):
        done = stop - first <= rules.tuning.alone
        # Hubs come first in a row, and one of them often settles a search.
        if done or (rules.once and rules.selects):
            found = gather(
                run, rows, 0, (first, min(stop, first + rules.tuning.alone)), 0, 1, before
            )
            after = combined(run, before, found)
            done |= rules.once and is_due(run, after)
            if done & (after != before):
                run.total[row] = after
                _note(team, run, row, before, found, True)
        if not done:
            enlist(team, run, row, stop - first, True)


def pull_part(
    row: int,
    first: int,
    stop: int,
    lane: int,
    lanes: int,
    team: Team,
    run: Run,
    rows: Rows,
    half: int,
) -> None:
    before = run.total[row]
    found = gather(run, rows, half, (first, stop), lane, lanes, before)
    if (lane == 0) & (found != run.rules.identity) & _matters(run, before, found):
        before = _deliver(run, row, found)
        _note(team, run, row, before, found, True)
        if run.rules.compensates and rows.starts[row + 1] - rows.starts[row] > COMPENSATED:
            taken = (before + found) - before  # Knuth's two-sum.
            run.marks[row] += (before - ((before + found) - taken)) + (found - taken)


def take_total(run: Run, vertex: int, long: bool) -> Any:
    """Of a dense program, whose totals then start anew. Only a `long` row can have a remainder."""
    total, run.total[vertex] = run.total[vertex], run.rules.identity
    if run.rules.compensates and long:
        remainder, run.marks[vertex] = run.marks[vertex], 0
        total += remainder if remainder == remainder else 0
    return total
