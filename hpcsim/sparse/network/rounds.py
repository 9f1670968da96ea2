"""In the kernel language: the phases of a round, and the loops of them that stay on the device.

All threads of the team take the same path through a phase, and hold the same variables after it.
"""

import math
from typing import Any

from hpcsim.kernels.team.operations import (
    as_item,
    blocks,
    drain,
    fetch_min,
    from_lane,
    place_in_block,
    settle,
)
from hpcsim.sparse.network.edges import Rows
from hpcsim.sparse.network.lists import (
    append,
    clear_slot,
    enlist,
    enlisted,
    meet,
    open_buffers,
)
from hpcsim.sparse.network.messages import (
    ask,
    each_enlisted,
    gather,
    is_due,
    mark,
    pull,
    pull_part,
    push,
    scatter,
)
from hpcsim.sparse.network.network import Edges
from hpcsim.sparse.network.rules import (
    BAND_ROUNDS,
    BAND_SENT,
    DUE,
    DUE_AT,
    FINISHED,
    LEVEL,
    ROUND,
    SENT,
    SLOT,
    SLOT_WORDS,
    WAITING,
    WAITING_AT,
    WIDTH,
    Rules,
    Run,
)
from hpcsim.sparse.network.spread import across, each, is_first_thread, lesser
from hpcsim.steps.team import Team

# A variable in which each thread keeps its own least total.
OWN_LEAST = WIDTH + 1

# A search that pulls stops at its first message, and so reads about this share of the edges left.
_SEARCHED_SHARE = 1 / 12

# Else a pull reads all edges, and is quicker than a push along more than this share of them.
_PULLED_SHARE = 0.7


def stage(team: Team, run: Run, phases: Any, *given: Any) -> None:
    """The kernel. It leaves the slots clear, and the variables where the host can read them."""
    open_buffers(team, run)
    phases(team, run, *given)
    meet(team, run, False)
    if is_first_thread():
        integers, levels, sums = run.report
        for slot in (0, SLOT_WORDS, 2 * SLOT_WORDS):
            clear_slot(run, slot)
        for number in range(LEVEL):
            integers[number] = 0 if number == SLOT else run.now[number]
        for number in (LEVEL, WIDTH, OWN_LEAST):
            levels[number - LEVEL] = run.now[number]
        for number, tally in enumerate(run.sums):
            sums[number] = tally.value


def begin(team: Team, run: Run) -> None:
    each(team, run.held, 1, _begin_vertex, team, run)
    meet(team, run)


def _begin_vertex(vertex: int, _: int, team: Team, run: Run) -> None:
    rules = run.rules
    if rules.pulls:
        run.outbox[vertex] = rules.identity
    if vertex < run.owned:
        total = run.total[vertex]
        if rules.start is not None:
            total = run.total[vertex] = as_item(run.total, ask(run, rules.start, vertex, vertex))
        due = not (rules.dense or rules.ordered) and total != rules.identity
        if rules.marks:
            run.marks[vertex] = rules.once and due
        if due:
            append(team, run, DUE, vertex, True)
        if rules.ordered and (not rules.selects or total != rules.identity):
            append(team, run, WAITING, vertex, True)


def find_least(team: Team, run: Run) -> None:
    """Of the totals that wait. It is left in OWN_LEAST."""
    now, top = run.now, run.rules.top
    now[OWN_LEAST] = top
    each(team, now[WAITING] - now[WAITING_AT], 1, _lower_least, run)
    lane = place_in_block() & (team.lanes - 1)
    least = across(now[OWN_LEAST], lane, team.lanes, lesser)
    if (lane == 0) & (least < top):
        fetch_min(run.least, now[SLOT], least)
    now[OWN_LEAST] = run.least[meet(team, run, False)]


def _lower_least(index: int, _: int, run: Run) -> None:
    total = run.total[run.lists[run.now[WAITING_AT] + index]]
    if not is_due(run, total):
        run.now[OWN_LEAST] = min(run.now[OWN_LEAST], total)


def release(team: Team, run: Run, level: Any) -> None:
    """Raise the level, and make due the vertices that it reaches."""
    now, first = run.now, run.now[WAITING_AT]
    count, passed = now[WAITING] - first, now[LEVEL]
    now[WAITING] = now[WAITING_AT] = 5 * run.held - first
    now[LEVEL], now[BAND_ROUNDS], now[BAND_SENT] = level, 0, now[SENT]
    each(team, count, 1, _release_vertex, team, run, first, passed)
    meet(team, run)


def _release_vertex(index: int, _: int, team: Team, run: Run, first: int, passed: Any) -> None:
    vertex = run.lists[first + index]
    total = run.total[vertex]
    if not is_due(run, total):
        append(team, run, WAITING, vertex, True)
    elif (total > passed or run.now[ROUND] == 0) and (not run.rules.once or mark(run, vertex)):
        append(team, run, DUE, vertex, True)


def next_band(
    rules: Rules, least: Any, width: Any, narrowest: Any, sent: int, enough: int
) -> tuple[Any, Any]:
    """The level and the width. Wide bands repeat work, and narrow ones leave the device idle.

    The last band has `sent` along so many edges, in rounds that had time for `enough`.
    """
    if rules.once:
        return least, width
    if (sent < enough) & (width < min(rules.top, 1e37) / 4):
        width *= 2
    elif (sent > 4 * enough) & (width > narrowest):
        width = width / 2 if math.isinf(rules.top) else width >> 1
    return least + min(width, rules.top - max(least, 0) - 1), width


def act(team: Team, run: Run, rows: Rows, sends: bool) -> tuple[int, int]:
    """Apply at the vertices that are due, and enlist their rows. Gives where they are listed."""
    now, rules = run.now, run.rules
    first, count = now[DUE_AT], now[DUE] - now[DUE_AT]
    now[DUE] = now[DUE_AT] = run.held - first
    lanes = rules.tuning.eager_lanes
    eager = rules.eager and sends & (count * max(4, lanes) <= (run.owned >> 3) + 256)
    if rules.dense:
        each(team, run.owned, 1, _act_densely, run)
    elif eager:
        each(team, count, lanes, _act_at, team, run, rows, first, lanes, True)
        now[SENT] += count * min(rules.tuning.eager, _usual_length(run))
    else:
        each(team, count, 1, _act_at, team, run, rows, first, 1, False)
    _end_acting(team, run, not (rules.dense or eager))
    return first, count


def _applied(run: Run, vertex: int, total: Any) -> Any:
    if run.rules.apply is None:
        return total
    return as_item(run.total, ask(run, run.rules.apply, vertex, vertex, total))


def _act_densely(vertex: int, _: int, run: Run) -> None:
    total, run.total[vertex] = run.total[vertex], run.rules.identity
    run.outbox[vertex] = _applied(run, vertex, total)


def _act_at(
    index: int, lane: int, team: Team, run: Run, rows: Rows, at: int, lanes: int, eager: bool
) -> None:
    rules, vertex = run.rules, run.lists[at + index]
    first, stop, total = rows.starts[vertex], rows.starts[vertex + 1], run.total[vertex]
    value = from_lane(_applied(run, vertex, total) if lane == 0 else total, 0, lanes)
    if value != rules.identity:
        if eager and stop - first <= rules.tuning.eager:
            scatter(team, run, rows, value, (first, stop), lane, lanes, lanes > 1)
        elif lane == 0:
            run.outbox[vertex] = value
            enlist(team, run, vertex, stop - first, not eager)


def _end_acting(team: Team, run: Run, buffered: bool) -> None:
    for number, tally in enumerate(run.sums):
        drain(tally, run.reals, run.now[SLOT] + number)
    slot = meet(team, run, buffered)
    for number, tally in enumerate(run.sums):
        settle(tally, run.reals[slot + number])


def _usual_length(run: Run) -> int:
    return min(int(run.entries / max(1, run.owned)) + 1, 16)


def multiply(team: Team, run: Run, edges: Edges) -> None:
    """Send from the rows that are enlisted, whichever way should be quicker."""
    rules, now, (rows, pieces) = run.rules, run.now, enlisted(run)
    active = rows * _usual_length(run) + pieces * (rules.tuning.piece * 3 // 4)
    entries = edges.pull.starts[run.owned]
    enough = _PULLED_SHARE * entries
    if rules.once and rules.selects:
        enough = _SEARCHED_SHARE * (run.entries - now[SENT])
    now[SENT] += active
    if rules.dense or (rules.pulls and active > max(enough, run.owned >> 2)):
        pull(team, run, edges.pull)
    elif active:
        push(team, run, edges.push)


def withdraw(team: Team, run: Run, first: int, count: int) -> None:
    if run.rules.withdraws:
        each(team, count, 1, _withdraw_vertex, run, first)
        meet(team, run, False)


def _withdraw_vertex(index: int, _: int, run: Run, first: int) -> None:
    run.outbox[run.lists[first + index]] = run.rules.identity


def is_over(run: Run, limit: int) -> bool:
    """After the vertices have applied."""
    if run.rules.until is None:
        return run.now[ROUND] >= limit
    return (run.now[ROUND] >= limit) | bool(ask(run, run.rules.until, None))


def iterate(
    team: Team, run: Run, edges: Edges, begins: bool, limit: int, pause: int, narrowest: Any
) -> None:
    """All rounds of one rank's sparse program, or those before the round `pause`."""
    now, rules = run.now, run.rules
    if begins:
        begin(team, run)
    while (now[FINISHED] == 0) & (now[ROUND] < pause):
        if rules.ordered and now[DUE] == now[DUE_AT]:
            find_least(team, run)
            if now[OWN_LEAST] < rules.top:
                enough = now[BAND_ROUNDS] * blocks() * rules.tuning.round_edges
                enough += now[WAITING] - now[WAITING_AT]
                band = now[WIDTH], narrowest, now[SENT] - now[BAND_SENT], enough
                level, now[WIDTH] = next_band(rules, now[OWN_LEAST], *band)
                release(team, run, level)
        if now[DUE] == now[DUE_AT]:
            now[FINISHED] = 1
        else:
            first, count = act(team, run, edges.push, now[ROUND] < limit)
            if is_over(run, limit):
                now[FINISHED] = 1
            else:
                if sum(enlisted(run)):
                    multiply(team, run, edges)
                    withdraw(team, run, first, count)
                now[ROUND] += 1
                now[BAND_ROUNDS] += 1


def sweep(team: Team, run: Run, edges: Edges, begins: bool, limit: int, pause: int) -> None:
    """The same for a dense program. The thread that pulls a short row also applies at it."""
    now, rows = run.now, edges.pull
    if begins:
        each(team, run.owned, 1, _begin_sweeps, team, run, rows)
        _end_acting(team, run, True)
        now[FINISHED] = is_over(run, limit)
    while (now[FINISHED] == 0) & (now[ROUND] < pause):
        half = (now[ROUND] & 1) * run.held
        if sum(enlisted(run)):
            each_enlisted(team, run, rows, pull_part, team, run, rows, half)
            meet(team, run, False)
        now[ROUND] += 1
        each(team, run.owned, 1, _sweep_row, run, rows, half, compact=run.rules.tuning.compact)
        _end_acting(team, run, False)
        now[FINISHED] = is_over(run, limit)


def _begin_sweeps(row: int, _: int, team: Team, run: Run, rows: Rows) -> None:
    if run.rules.start is not None:
        run.total[row] = as_item(run.total, ask(run, run.rules.start, row, row))
    _act_densely(row, 0, run)
    length = rows.starts[row + 1] - rows.starts[row]
    if length > run.rules.tuning.alone:
        enlist(team, run, row, length, True)


def _sweep_row(row: int, _: int, run: Run, rows: Rows, half: int) -> None:
    first, stop, identity = rows.starts[row], rows.starts[row + 1], run.rules.identity
    if stop - first > run.rules.tuning.alone:
        total, run.total[row] = run.total[row], identity
    else:
        total = gather(run, rows, half, (first, stop), 0, 1, identity)
    run.outbox[run.held - half + row] = _applied(run, row, total)
