"""The host's side of a run: its memory, its launches, and its rounds where ranks must meet."""

import math
import time
from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from hpcsim.devices.device import Array
from hpcsim.kernels.team.reading import Table
from hpcsim.parallel.context import Context
from hpcsim.parallel.exchange import Exchange
from hpcsim.sparse.network import bands, rounds, sweeps
from hpcsim.sparse.network.lists import enlist, forget_enlisted, meet
from hpcsim.sparse.network.network import ANY_ITEM, Edges, Network
from hpcsim.sparse.network.pace import Pace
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
    SLOT_WORDS,
    WIDTH,
    Rules,
    Run,
    tuning_for,
)
from hpcsim.sparse.network.spread import each
from hpcsim.steps.team import Settled, Tally, Team, Variables, launch_team
from hpcsim.steps.values import Sum

TOTALS = ("float32", "float64", "int32", "int64")

Multiply = Callable[[int, int], None]

# So that a signal is heard, a launch returns after so many edges of dense rounds, or rounds.
_LAUNCH_WORK, _LAUNCH_ROUNDS = 2**35, 2**14

# A round that the host leads costs as much as so many that stay on the device.
_HOST_ROUND = 16


class Memory:
    """What a network keeps on one device, for the programs whose totals have one dtype."""

    def __init__(
        self, network: Network, context: Context, dtype: np.dtype[Any], rules: Rules
    ) -> None:
        xp, held = context.xp, network.held
        entries = max(e.push.entries for e in (network.inner, network.outer) if e)
        finest = tuning_for(context.device.target.kind, dense=False, many_edges=False)
        pieces = min(held, entries // finest.row) + entries // finest.piece
        if (key := (context, "lists")) not in network.kept:
            empty = xp.empty if network.gpu_share == 1 else context.device.reachable
            network.kept[key] = empty(5 * held + 2 * pieces, "i4"), xp.empty(held, "i4")
        self.lists, self.marks = network.kept[key]
        self.shared = network.field(dtype=dtype) if network.outer else None
        self.outbox = self.shared.storage.array[0] if self.shared else xp.empty(2 * held, dtype)
        report = context.device.reachable(3 * SLOT_WORDS, "i8").reshape(3, -1)
        levels = report[1].view("i8" if dtype.kind == "i" else dtype)
        self.report = report[0], levels, report[2].view("f8")
        rest = (
            *(xp.zeros(3 * SLOT_WORDS, each) for each in ("i8", "f8")),
            xp.full(3 * SLOT_WORDS, rules.top, dtype),
            xp.zeros(64, "i4"),
            Table("int32", 16),
            self.report,
        )
        self.rest = [Settled(each, context.device) for each in rest]
        """The last items of a `Run`."""
        self.edges = Settled(network.inner, context.device) if context is network.context else None


@cache
def _named(names: tuple[str, ...]) -> Any:
    return namedtuple("Arguments", names)


class Driver:
    """One run. `now` is what the team's variables were when its last launch ended."""

    def __init__(
        self,
        network: Network,
        rules: Rules,
        context: Context,
        total: Array,
        arguments: Mapping[str, Any],
        real: str,
        mask: Array = None,
    ) -> None:
        self.network, self.rules, self.real, self.dtype = network, rules, real, total.dtype
        self.context, self._alone, held = context, False, network.held
        if (key := (context, self.dtype)) not in network.kept:
            if network.gpu_share < 1:
                for other in TOTALS:
                    network.kept.pop((context, np.dtype(other)), None)
            network.kept[key] = Memory(network, context, self.dtype, rules)
        self.memory = memory = network.kept[key]
        self.sums = {name: each for name, each in arguments.items() if isinstance(each, Sum)}
        self.tallies = {name: Tally(name) for name in self.sums}
        zero = type(rules.top)()
        lowest = -rules.top if math.isinf(rules.top) else -(2**63)
        lists = [0, 2 * held, 4 * held, 5 * held, 0, 2 * held]
        self.now = Variables([*lists, *[0] * (LEVEL - len(lists)), lowest, zero, zero])
        self.run = Run(
            rules,
            self.now,
            _named(tuple(arguments))(**{**arguments, **self.tallies}),
            tuple(self.tallies.values()),
            mask,
            total,
            memory.outbox,
            network.owned,
            held,
            network.inner.push.entries + (network.outer.push.entries if network.outer else 0),
            memory.lists,
            memory.marks.view("float32") if rules.compensates else memory.marks,
            Table("int32", 3 * rules.tuning.buffer),
            *memory.rest,
        )

    def start(self, phases: Any, *given: Any) -> None:
        work = 0 if self._alone else self.run.entries + self.run.held
        device = self.context.device
        launch_team(
            rounds.stage,
            device,
            work,
            self.run,
            phases,
            *given,
            real=self.real,
            team=self.rules.tuning.team,
        )

    def finish(self) -> None:
        self.context.device.synchronize()
        integers, levels, sums = self.memory.report
        self.now[:] = integers[:LEVEL].tolist() + levels[:3].tolist()
        for tally, value in zip(self.tallies.values(), sums.tolist()):
            tally.value = value

    def launch(self, phases: Any, *given: Any) -> None:
        self.start(phases, *given)
        self.finish()

    def iterate(self, limit: int, width: float, multiply: Multiply | None = None) -> int:
        """Gives the rounds in which messages were sent. `multiply` replaces the method."""
        self.network.kept.pop("products", None)
        self.now[WIDTH] = width
        if multiply or self.network.outer:
            self._iterate_from_host(limit, width, multiply or self.multiply)
        else:
            self._iterate_on_device(limit, width)
        for name, each_sum in self.sums.items():
            each_sum.result.fill(self.tallies[name].value)
        return self.now[ROUND]

    def _iterate_on_device(self, limit: int, width: float) -> None:
        now, edges, begins = self.now, self.memory.edges, True
        device = self.context.device
        pace = None if device.asynchronous or device.processors == 1 else Pace()
        while not now[FINISHED]:
            if self.rules.dense:
                stride = min(_LAUNCH_ROUNDS, 1 + _LAUNCH_WORK // (1 + self.run.entries))
                self.launch(sweeps.sweep, edges, begins, limit, now[ROUND] + stride)
            elif pace:
                began, sent, self._alone = time.perf_counter(), now[SENT], pace.alone
                self.launch(rounds.iterate, edges, begins, limit, now[ROUND] + pace.rounds, width)
                pace.note(time.perf_counter() - began, now[SENT] - sent + begins * self.run.held)
            else:
                pause = now[ROUND] + _LAUNCH_ROUNDS
                self.launch(rounds.iterate, edges, begins, limit, pause, width)
            begins = False

    def _iterate_from_host(self, limit: int, narrowest: float, multiply: Multiply) -> None:
        now, rules, allgather = self.now, self.rules, self.context.allgather
        self.launch(rounds.begin)
        while True:
            if not (rules.dense or any(allgather(now[DUE] > now[DUE_AT]))):
                if not rules.ordered:
                    return
                self.launch(bands.find_least)
                own = now[OWN_LEAST], now[SENT] - now[BAND_SENT], self.context.device.processors
                leasts, sent, processors = zip(*allgather(own))
                if min(leasts) >= rules.top:
                    return
                enough = now[BAND_ROUNDS] * _HOST_ROUND * max(processors)
                band = now[WIDTH], narrowest, max(sent), enough * rules.tuning.round_edges
                level, now[WIDTH] = bands.next_band(rules, min(leasts), *band)
                self.launch(bands.release, level)
            acted = self.act(limit)
            if self.tallies and self.context.size > 1:
                parts = allgather([tally.value for tally in self.tallies.values()])
                for tally, values in zip(self.tallies.values(), zip(*parts)):
                    tally.value = math.fsum(values)
                self.launch(_test, limit)
            if any(allgather(now[FINISHED])) if rules.until else now[FINISHED]:
                return
            multiply(*acted)
            now[ROUND] += 1
            now[BAND_ROUNDS] += 1

    def act(self, limit: int) -> tuple[int, int]:
        """Apply at the vertices that are due. Gives the first and the count of their places."""
        acted = self.now[DUE_AT], self.now[DUE] - self.now[DUE_AT]
        self.launch(_act, self.network.inner.push, limit)
        return acted

    def multiply(self, first: int, count: int) -> None:
        """Send what the vertices at these places of the lists have put in the outbox.

        The edges within the rank are taken while the outbox travels to the others.
        """
        device, inner, outer = self.context.device, self.network.inner, self.network.outer
        if not outer:
            return self.launch(_multiply_alone, inner, first, count)
        reads = [(self.memory.shared, ANY_ITEM)]
        exchange = Exchange.of(reads)
        device.fork("side")
        with device.stream("side"):
            exchange.pack(reads)
            exchange.channel.start()
        self.start(rounds.multiply, inner)
        with device.stream("side"):
            exchange.channel.finish()
            exchange.unpack(reads)
        device.join("side")
        self.finish()
        self.launch(_multiply_ghosts, outer, first, count)


def _act(team: Team, run: Run, rows: Any, limit: int) -> None:
    rounds.act(team, run, rows, False)
    _test(team, run, limit)


def _test(team: Team, run: Run, limit: int) -> None:
    run.now[FINISHED] = rounds.is_over(run, limit)


def _multiply_alone(team: Team, run: Run, edges: Edges, first: int, count: int) -> None:
    rounds.multiply(team, run, edges)
    rounds.withdraw(team, run, first, count)


def _multiply_ghosts(team: Team, run: Run, edges: Edges, first: int, count: int) -> None:
    if not run.rules.dense:
        forget_enlisted(run)
        each(team, run.held - run.owned, 1, _enlist_ghost, team, run, edges.push)
        meet(team, run)
    _multiply_alone(team, run, edges, first, count)


def _enlist_ghost(index: int, _: int, team: Team, run: Run, rows: Any) -> None:
    ghost = run.owned + index
    if run.outbox[ghost] != run.rules.identity:
        enlist(team, run, ghost, rows.starts[ghost + 1] - rows.starts[ghost], True)
