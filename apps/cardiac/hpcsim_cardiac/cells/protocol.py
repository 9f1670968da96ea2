"""Take a model's own stimulus out of its equations, and read its protocol.

Its sign and unit follow from what it does to dV/dt, since 1 A/F is 1 mV/ms.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from hpcsim_cardiac.cells.cell import Pacing
from hpcsim_cardiac.cells.equations import STIMULUS, Equations, ModelError
from hpcsim_cardiac.cells.terms import ZERO, Term, evaluate, given, ordered, slopes, substitute

TIME, PACE = given("time"), given("pace")
MARKED = given("marked")
"""Stands for the variable that is annotated or named as the stimulus."""

_PROBE = given("probe")
_SEARCHED_MS = np.concatenate([np.arange(0, 2500, 0.01), np.arange(2500, 30_000, 0.1)]) + 1e-7
_LARGEST_KICK_MV = 2000


def take_stimulus(equations: Equations, definition: Term, events: Any, ms: float) -> Equations:
    """`definition` is that of MARKED, and `events` a `myokit.Protocol` in units of `ms`."""
    rates, unknowns = list(equations.rates), set(equations.unknowns)

    def gain(source: Term) -> Term:
        """What a unit of it adds to dV/dt, or zero if it is not a plain current."""
        [rate] = substitute(rates[:1], {source: _PROBE})
        slope = slopes([rate], _PROBE)[rate]
        return ZERO if slope.inputs & {*unknowns, _PROBE, TIME, PACE} else slope

    # Without a mark, it is a part of dV/dt that follows the clock and no state.
    mixed = [each for each in ordered(rates[:1]) if each.inputs & unknowns]
    clocked = [
        each
        for term in mixed
        for each in term.args
        if each.inputs & {TIME, PACE} and not each.inputs & {*unknowns, MARKED}
    ]
    sources = {each: g for each in (MARKED, *clocked) if (g := gain(each)) is not ZERO}
    current = sum((g * (definition if s is MARKED else s) for s, g in sources.items()), ZERO)
    changes = {MARKED: ZERO} | dict.fromkeys(sources, ZERO)
    if sources:
        first = next(iter(sources))
        changes[first] = STIMULUS / sources[first]
    rates = substitute(substitute(rates, changes), {PACE: ZERO})
    if not sources:
        rates[0] += STIMULUS

    start = equations.inputs(equations.initial)
    clock = np.concatenate([_SEARCHED_MS[::97], np.geomspace(3e4, 1e7, 50)])
    values = evaluate(rates, start | {TIME: clock})
    for name, rate in zip(("the voltage", *equations.names), rates):
        if np.max(values[rate]) > np.min(values[rate]):
            raise ModelError(
                f"the rate of {name} depends on time, other than through a stimulus current: "
                "name the variable that does with the setting `cell_stimulus`, or switch it off"
            )

    def current_at(time: Any, level: float = 0) -> Any:
        found = evaluate([current], start | {TIME: time, PACE: level})[current]
        return np.broadcast_to(found, np.shape(time))

    if PACE in current.inputs and events and (event := events.head()):
        amplitude = float(current_at(event.start() * ms, event.level()))
        times = event.start() * ms, event.duration() * ms, event.period() * ms or None
        pacing: Pacing | None = Pacing(*times, amplitude)
    else:
        pacing = _first_pulse(current_at)
    # A pulse that would move the potential by volts is a slip in the file's units.
    if (
        pacing
        and not 0 < abs(pacing.amplitude_A_per_F) * min(pacing.duration_ms, 1) < _LARGEST_KICK_MV
    ):
        pacing = None
    return dataclasses.replace(
        equations, rates=tuple(substitute(rates, {TIME: ZERO})), pacing=pacing
    )


def _first_pulse(current_at: Callable[[Any], Any]) -> Pacing | None:
    current = current_at(_SEARCHED_MS)
    level = np.abs(current).max() / 2
    on = np.abs(current) > level
    edges = np.flatnonzero(np.diff(on, prepend=False))[:3]
    if len(edges) < 2:
        return None
    before, after = _SEARCHED_MS[np.maximum(edges - 1, 0)], _SEARCHED_MS[edges]
    for _ in range(30):
        middle = (before + after) / 2
        passed = (np.abs(current_at(middle)) > level) == on[edges]
        before, after = np.where(passed, before, middle), np.where(passed, middle, after)
    start, duration, *period = (round(float(t), 6) for t in (after[0], *(after[1:] - after[0])))
    amplitude = float(f"{current[edges[0] : edges[1]].mean():.12g}")
    return Pacing(start, duration, period[0] if period else None, amplitude)
