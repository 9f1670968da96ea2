"""In the kernel language: the phases of a round, and the loop of them that stays on the device.

All threads of the team take the same path through a phase, and hold the same variables after it.
"""

from typing import Any

from hpcsim.kernels.team.operations import (
    as_item,
    barrier,
    blocks,
    drain,
    from_lane,
    settle,
)
from hpcsim.sparse.network.bands import find_least, next_band, release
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
    pull,
    push,
    scatter,
    take_total,
)
from hpcsim.sparse.network.network import Edges
from hpcsim.sparse.network.rules import (
    BAND_ROUNDS,
    BAND_SENT,
    DUE,
    DUE_AT,
    FINISHED,
    LEVEL,
    OWN_LEAST,
    ROUND,
    SENT,
    SLOT,
    SLOT_WORDS,
    WAITING,
    WAITING_AT,
    WIDTH,
    Run,
)
from hpcsim.sparse.network.spread import each, is_first_thread
from hpcsim.steps.team import Team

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
            total = run.total[vertex] = as_item(run.total, ask(run, rules.start, vertex))
        due = not (rules.dense or rules.ordered) and total != rules.identity
        if rules.marks or rules.compensates:
            run.marks[vertex] = rules.once and due
        if due:
            append(team, run, DUE, vertex, True)
        if rules.ordered and (not rules.selects or total != rules.identity):
            append(team, run, WAITING, vertex, True)


def act(team: Team, run: Run, rows: Rows, sends: bool) -> tuple[int, int]:
    """Apply at the vertices that are due, and enlist their rows. Gives where they are listed."""
    now, rules = run.now, run.rules
    first, count = now[DUE_AT], now[DUE] - now[DUE_AT]
    now[DUE] = now[DUE_AT] = run.held - first
    lanes = rules.tuning.eager_lanes
    eager = rules.eager and sends & (count * max(4, lanes) <= (run.owned >> 3) + 256)
    if rules.dense:
        each(team, run.owned, 1, act_densely, run)
    elif eager:
        each(team, count, lanes, _act_at, team, run, rows, first, lanes, True)
        now[SENT] += count * min(rules.tuning.eager, _usual_length(run))
    else:
        each(team, count, 1, _act_at, team, run, rows, first, 1, False)
    end_acting(team, run, not (rules.dense or eager))
    return first, count


def applied(run: Run, vertex: int, total: Any) -> Any:
    if run.rules.apply is None:
        return total
    return as_item(run.total, ask(run, run.rules.apply, vertex, total))


def act_densely(vertex: int, _: int, run: Run) -> None:
    run.outbox[vertex] = applied(run, vertex, take_total(run, vertex, True))


def _act_at(
    index: int, lane: int, team: Team, run: Run, rows: Rows, at: int, lanes: int, eager: bool
) -> None:
    rules, vertex = run.rules, run.lists[at + index]
    first, stop, total = rows.starts[vertex], rows.starts[vertex + 1], run.total[vertex]
    value = from_lane(applied(run, vertex, total) if lane == 0 else total, 0, lanes)
    if value != rules.identity:
        if eager and stop - first <= rules.tuning.eager:
            scatter(team, run, rows, value, (first, stop), lane, lanes, lanes > 1)
        elif lane == 0:
            run.outbox[vertex] = value
            enlist(team, run, vertex, stop - first, not eager)


def end_acting(team: Team, run: Run, buffered: bool) -> None:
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
    over = (run.now[ROUND] >= limit) | bool(ask(run, run.rules.until, None))
    if run.rules.until_reads:
        barrier(run.gate)
    return over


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
