"""Cap the exponentials that would overflow single precision, where a cap changes no rate."""

import dataclasses
from typing import Any

import numpy as np

from hpcsim_cardiac.cells.equations import Equations
from hpcsim_cardiac.cells.terms import Term, apply, evaluate, ordered, rebuilt

# Two factors of exp(43) still fit in single precision, and one of exp(80) does.
_CAPS = (25, 43, 60, 80)
_SAFE = 43
_INSTANT_PER_MS = 1e7


def without_overflow(equations: Equations, samples: Any) -> Equations:
    """`samples` (unknowns, n) are states of the cell. Each is tried from -150 to 150 mV."""
    potentials = np.linspace(-150, 150, 61) + 0.0123
    points = np.repeat(samples, len(potentials), axis=1)
    points[0] = np.tile(potentials, samples.shape[1])
    inputs, rates = equations.inputs(np.hstack([samples, points])), list(equations.rates)
    values = evaluate(rates, inputs)
    taken = _taken(rates, values)
    size = np.abs(samples).max(axis=1)

    def harmless(term: Term, cap: float) -> bool:
        reached = {term}
        for each in taken:
            if reached.intersection(each.args):
                reached.add(each)
        known = {each: value for each, value in values.items() if each not in reached}
        known[term] = np.exp(np.minimum(values[term.args[0]], cap))
        capped = evaluate([each for each in rates if each in reached], known)
        return all(
            np.isclose(
                np.clip(capped[rate], -_INSTANT_PER_MS, _INSTANT_PER_MS),
                np.clip(values[rate], -_INSTANT_PER_MS, _INSTANT_PER_MS),
                rtol=1e-7,
                atol=1e-9 * scale,
            )[np.isfinite(values[rate])].all()
            for rate, scale in zip(rates, size)
            if rate in reached
        )

    new: dict[Term, Term] = {}
    for term, where in taken.items():
        new[term] = rebuilt(term, new)
        if term.op in ("exp", "expm1") and np.any(where & (values[term.args[0]] > _SAFE)):
            cap = next((each for each in _CAPS[:-1] if harmless(term, each)), _CAPS[-1])
            new[term] = apply(term.op, apply("minimum", new[term.args[0]], cap))
    return dataclasses.replace(equations, rates=tuple(new[each] for each in rates))


def _taken(rates: list[Term], values: dict[Term, Any]) -> dict[Term, Any]:
    """For each term, in order: at which points it lies on the branches that are taken."""
    taken: dict[Term, Any] = {term: np.bool_(term in rates) for term in ordered(rates)}
    for term in reversed(taken):
        ways: list[Any] = [True] * len(term.args)
        if term.op == "if":
            chosen = np.asarray(values[term.args[0]], bool)
            ways[1:] = chosen, ~chosen
        for each, way in zip(term.args, ways):
            taken[each] = taken[each] | (taken[term] & way)
    return taken
