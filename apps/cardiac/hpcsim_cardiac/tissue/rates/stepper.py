"""Choose how each block is taken, from counts over all ranks, and take it."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import hpcsim
from hpcsim_cardiac.measures.measuring import Measures, Run
from hpcsim_cardiac.tissue.monodomain import Arguments
from hpcsim_cardiac.tissue.rates.costs import most_fast_nodes
from hpcsim_cardiac.tissue.rates.premature import TIGHTER, near_premature
from hpcsim_cardiac.tissue.rates.schedule import Stage
from hpcsim_cardiac.tissue.rates.updates import (
    Trial,
    at_chosen,
    long_update,
    stage_update,
    with_diffusion_given,
)
from hpcsim_cardiac.tissue.stimuli import Stimuli

PLAIN, FRONT, CALM = range(3)
"""In a span, all nodes take short steps, or some do, or none does."""

# In blocks: a crowded tissue takes plain steps for twice as long each time that it stays so.
_FIRST_PAUSE, _LONGEST_PAUSE = 2, 128

# As a share of the tolerance.
_ALL_FAST = -1

REALS = 5
"""For each node: two rates, three bytes, and its place in a GPU's list."""

Move = Callable[[], object]


class Way(NamedTuple):
    """Of a recorded step: a calm span, or one block of another."""

    kind: int
    length: int
    first: bool
    """Whether it follows the trial."""


class Course(NamedTuple):
    """All that the choice of steps carries from one span to the next. Times are short steps."""

    kind: int = PLAIN
    start: int = 0
    end: int = 0
    longest: int = 0
    """That the next span may be."""
    crowded_until: int = 0
    pause: int = _FIRST_PAUSE
    plain_steps: int = 0
    long_steps: int = 0
    fast_updates: int = 0
    fast: int = 0
    """Nodes, in the latest span that had a trial."""


class MultiRate:
    """Collective throughout. `everywhere` launches `update`, and `plain` does so up to a step."""

    def __init__(
        self,
        run: Run,
        update: Callable[..., None],
        everywhere: Callable[..., None],
        given: Arguments,
        stimuli: Stimuli,
        measures: Measures,
        plain: Callable[[int], None],
    ) -> None:
        problem, rates, domain = run.problem, run.problem.rates, run.domain
        assert rates
        layout, context, varied = domain.layout, domain.layout.context, bool(problem.constants)
        self._problem, self._rates, self._stimuli, self._plain = problem, rates, stimuli, plain
        self._given, self._measures, self._clock = given, measures, given.clock
        self._most_fast = most_fast_nodes(problem, rates, context)
        resumed = bool(run.settings.initial.state)
        self._near_premature = near_premature(problem.trains, problem.step_ms, resumed)
        self.course = np.array(Course(), np.int64)
        self._reactions, self._diffusions = layout.field(), layout.field()
        self._fast, self._front = layout.field(dtype=bool), hpcsim.Selection(layout)
        self._behind = layout.field(dtype=np.int8)
        self._worst, self._count = hpcsim.Max(context), hpcsim.Sum(context)
        widened = problem.correction.widening > 1
        self._long = domain.monodomain(
            long_update(problem.cells, problem.mixed, varied, context.dtype, widened)
        )
        stride = stage_update(varied, measures.plan.beats)
        self._stage = domain.monodomain(stride)
        self._first_stage = functools.partial(with_diffusion_given(stride), self._diffusions)
        self._short, self._everywhere = domain.monodomain(at_chosen(update)), everywhere
        self._stored = [round(ms / problem.step_ms) for ms in run.settings.output.states_at_ms]
        spans, record = rates.spans, functools.partial(hpcsim.record, singly=True, frozen=True)
        self._trials = {
            (span, before, share): record(functools.partial(self._try, span, before, share))
            for span in spans
            for before in spans
            if span <= 2 * before
            for share in (1, TIGHTER)
        }
        self._survey = record(lambda: self._try(rates.block, rates.block, _ALL_FAST))
        self._catch_up_all = record(lambda: self._try(0, rates.block, _ALL_FAST))
        ways = [Way(FRONT, rates.block, first) for first in (True, False)]
        ways += [Way(PLAIN, rates.block, False), *(Way(CALM, span, True) for span in spans)]
        moves = {way: list(self._moves(*way)) for way in ways}
        # A span is recorded whole for a GPU to replay, and in moves for one that a frame cuts.
        self._whole = {
            way: record(lambda each=each: [move() for step in each for move in step])  # type: ignore[misc]
            for way, each in moves.items()
        }
        part = functools.cache(lambda move: move if move == self._clock.advance else record(move))
        self._parts = {
            way: [list(map(part, step)) for step in moves[way]] for way in ways if way.kind != PLAIN
        }
        self._choose = part(self._choose_front)
        every_part = (each for steps in self._parts.values() for step in steps for each in step)
        self.steps = [
            *self._trials.values(),
            self._survey,
            self._catch_up_all,
            *self._whole.values(),
            *dict.fromkeys(each for each in every_part if isinstance(each, hpcsim.Step)),
        ]

    def advance(self, stop: int) -> None:
        rates, clock, edge = self._rates, self._clock, -np.inf
        course = Course(*self.course.tolist())
        while (now := clock.value) < stop:
            if now == course.end:
                if edge <= now - rates.block and now >= course.crowded_until:
                    edge = self._next_edge(now - rates.block, stop + rates.reach)
                course = self._begin(course, edge - now)
            if course.kind == PLAIN:
                self._go_plainly(min(stop, course.end))
            else:
                self._go_on(course, stop)
        self.course[:] = course

    def results(self) -> dict[str, Any]:
        course, nodes = Course(*self.course.tolist()), self._problem.live_nodes
        untaken, steps = course.end - self._clock.value, self._clock.value
        plain = course.plain_steps - untaken * (course.kind == PLAIN)
        fast = course.fast_updates - untaken * course.fast * (course.kind == FRONT)
        return {
            "tolerance": self._rates.tolerance,
            "block_ms": round(self._rates.block * self._problem.step_ms, 9),
            "cell_updates_share": (plain + course.long_steps + fast / nodes) / steps,
            "plain_share": plain / steps,
        }

    def _next_edge(self, step: int, horizon: int) -> float:
        """Steps are plain round a stimulus's change, and before a state that is to be stored."""
        stored = (each - 1 for each in self._stored if each - 1 > step)
        return min([self._stimuli.next_change(step, horizon), *stored])

    def _begin(self, last: Course, to_edge: float) -> Course:
        """The span that follows `last`. The next edge is so many steps after its start."""
        rates, block, now = self._rates, self._rates.block, last.end
        if now < last.crowded_until or to_edge < block:
            end = max(now + block, last.crowded_until - block)
            if last.kind != PLAIN:
                self._catch_up_all()
            if end == now + block:  # The next trial needs rates to compare with.
                self._stimuli.switch(now)
                self._survey()
            plain_steps = last.plain_steps + end - now
            return last._replace(kind=PLAIN, start=now, end=end, longest=0, plain_steps=plain_steps)
        room = min(max(last.longest, block), to_edge)
        span = max(each for each in rates.spans if each <= room and now % each == 0)
        before = last.end - last.start if last.kind != PLAIN else block
        share = TIGHTER if self._near_premature(now) else 1
        self._trials[span, before, share]()
        worst = self._worst.value
        count = int(self._count.value) if worst == np.inf else 0
        crowded = count > self._most_fast
        return Course(
            FRONT if count else CALM,
            now,
            now + span,
            rates.longest_after(span, worst / share),
            now + span + last.pause * block if crowded else 0,
            min(2 * last.pause, _LONGEST_PAUSE) if crowded else _FIRST_PAUSE,
            last.plain_steps,
            last.long_steps + 1,
            last.fast_updates + count * span,
            count,
        )

    def _go_plainly(self, stop: int) -> None:
        """By whole blocks where it can, since a graph of fixed steps may not fit the span."""
        block = self._rates.block
        while (now := self._clock.value) < stop:
            blocks = int(min(self._stimuli.switch(now), stop) - now) // block
            if blocks and now % block == 0:
                self._whole[Way(PLAIN, block, False)].repeat(blocks)
            else:
                self._plain(min(stop, now + block - now % block))

    def _go_on(self, course: Course, stop: int) -> None:
        now = self._clock.value
        length = self._rates.block if course.kind == FRONT else course.end - course.start
        blocks, done = divmod(now - course.start, length)
        way = Way(course.kind, length, not blocks)
        if now > course.start and course.kind == FRONT:  # This may be a restart.
            self._choose()
        if not done and stop - now >= length:
            return self._whole[way]()
        for moves in self._parts[way][done : done + stop - now]:
            for move in moves:
                move()

    def _moves(self, kind: int, span: int, first: bool) -> Iterator[list[Move]]:
        """For each short step of a span."""
        stages = {PLAIN: [], FRONT: self._rates.strides(), CALM: self._rates.stages(span)}[kind]
        for step in range(span):
            opens = first and kind == FRONT and not step
            moves: list[Move] = [self._catch_up, self._choose_front] if opens else []
            for stage in (each for each in stages if each.due == step):
                moves.append(functools.partial(self._take_stage, stage, kind == CALM, first))
            moves += {PLAIN: [self._plain_step], FRONT: [self._short_step], CALM: []}[kind]
            moves.append(self._clock.advance)
            sampled = (step + 1) % math.gcd(self._measures.period, self._rates.block) == 0
            yield moves + [self._measures.sample] * sampled

    def _try(self, span: int, before: int, share: float = 1) -> None:
        """With this share of the tolerance."""
        given, dt, block = self._given, self._problem.step_ms, self._rates.block
        allowed = share * self._rates.tolerance
        trial = Trial(span // block, block * dt, before * dt, allowed, span or block)
        cell = given.old, given.states, given.models, given.constants
        found = self._reactions, self._diffusions, self._behind, self._fast
        self._long(
            *cell,
            given.current,
            given.stimulated,
            *found,
            self._worst,
            self._count,
            trial,
            given.clock,
        )

    def _catch_up(self) -> None:
        self._try(0, self._rates.block)

    def _choose_front(self) -> None:
        self._front.choose(self._fast)

    def _take_stage(self, stage: Stage, swapped: bool, first: bool) -> None:
        given = self._given
        notes = given.models, given.constants, given.latest, given.kept, given.numbers
        stage = Stage(stage.due, *map(float, stage[1:]))
        take = self._first_stage if first and not stage.start else self._stage
        take(given.new, given.old, self._reactions, self._fast, *notes, stage, given.clock)
        if swapped:
            hpcsim.swap(given.old, given.new)

    def _plain_step(self) -> None:
        self._everywhere(*self._given)
        hpcsim.swap(self._given.old, self._given.new)

    def _short_step(self) -> None:
        self._short(*self._given, self._front)
        hpcsim.swap(self._given.old, self._given.new)
