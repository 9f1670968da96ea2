"""In the kernel language: the rising level of an ordered program."""

import math
from typing import Any

from hpcsim.kernels.team.operations import (
    fetch_min,
    place_in_block,
)
from hpcsim.sparse.network.lists import (
    append,
    meet,
)
from hpcsim.sparse.network.messages import (
    is_due,
    mark,
)
from hpcsim.sparse.network.rules import (
    BAND_ROUNDS,
    BAND_SENT,
    DUE,
    LEVEL,
    OWN_LEAST,
    ROUND,
    SENT,
    SLOT,
    WAITING,
    WAITING_AT,
    Rules,
    Run,
)
from hpcsim.sparse.network.spread import across, each, lesser
from hpcsim.steps.team import Team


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
