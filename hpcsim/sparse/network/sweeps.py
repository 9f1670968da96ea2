"""In the kernel language: the loop of a dense program on one rank."""

from hpcsim.kernels.team.operations import (
    as_item,
)
from hpcsim.sparse.network.edges import Rows
from hpcsim.sparse.network.lists import (
    enlist,
    enlisted,
    meet,
)
from hpcsim.sparse.network.messages import (
    ask,
    each_enlisted,
    gather,
    pull_part,
    take_total,
)
from hpcsim.sparse.network.network import Edges
from hpcsim.sparse.network.rounds import act_densely, applied, end_acting, is_over
from hpcsim.sparse.network.rules import (
    COMPENSATED,
    FINISHED,
    ROUND,
    Run,
)
from hpcsim.sparse.network.spread import each
from hpcsim.steps.team import Team


def sweep(team: Team, run: Run, edges: Edges, begins: bool, limit: int, pause: int) -> None:
    """All rounds, or those before `pause`. The thread that pulls a short row applies at it."""
    now, rows = run.now, edges.pull
    if begins:
        each(team, run.owned, 1, _begin_sweeps, team, run, rows)
        end_acting(team, run, True)
        now[FINISHED] = is_over(run, limit)
    while (now[FINISHED] == 0) & (now[ROUND] < pause):
        half = (now[ROUND] & 1) * run.held
        if sum(enlisted(run)):
            each_enlisted(team, run, rows, pull_part, team, run, rows, half)
            meet(team, run, False)
        now[ROUND] += 1
        each(team, run.owned, 1, _sweep_row, run, rows, half, compact=True)
        end_acting(team, run, False)
        now[FINISHED] = is_over(run, limit)


def _begin_sweeps(row: int, _: int, team: Team, run: Run, rows: Rows) -> None:
    if run.rules.start is not None:
        run.total[row] = as_item(run.total, ask(run, run.rules.start, row))
    if run.rules.compensates:
        run.marks[row] = 0
    act_densely(row, 0, run)
    length = rows.starts[row + 1] - rows.starts[row]
    if length > run.rules.tuning.alone:
        enlist(team, run, row, length, True)


def _sweep_row(row: int, _: int, run: Run, rows: Rows, half: int) -> None:
    first, stop, identity = rows.starts[row], rows.starts[row + 1], run.rules.identity
    if stop - first > run.rules.tuning.alone:
        total = take_total(run, row, stop - first > COMPENSATED)
    else:
        total = gather(run, rows, half, (first, stop), 0, 1, identity)
    run.outbox[run.held - half + row] = applied(run, row, total)
