"""Cancel removable singularities, such as that of x / (exp(x) - 1), wherever their parts stand.

For each u at whose zero a difference of exponentials vanishes, every term is written as uᵏ times a
rest that is smooth there. Where the powers cancel, the rest takes the term's place.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from hpcsim_cardiac.cells.equations import Equations, V
from hpcsim_cardiac.cells.terms import (
    ONE,
    ZERO,
    Term,
    apply,
    evaluate,
    ordered,
    rebuilt,
    slopes,
    substitute,
)


def bernoulli(x: Term) -> Term:
    """x / (exp(x) - 1), to full precision everywhere."""
    return apply("if", apply("<", apply("abs", x), 1e-9), 1, x / apply("expm1", x))


def without_singularities(equations: Equations) -> Equations:
    # Proportion is tested at a few arbitrary points, at which every input differs.
    rng = np.random.default_rng(0)
    inputs = {
        each: (value or 0.1) * rng.uniform(0.9, 1.1, 4)
        for each, value in equations.inputs(equations.initial).items()
    } | {V: np.array([-71.37, -23.91, 0.377, 31.13])}
    rates = list(equations.rates)
    seen: list[Term] = []
    for u in [found[1] for each in ordered(rates) if (found := _difference(each))]:
        values, slope = evaluate([u, *seen], inputs), slopes([u, *seen], V)
        if not any(_ratio(u, each, values, slope) for each in seen):
            seen.append(u)
            rates = _cancel(rates, u, inputs)
    new: dict[Term, Term] = {}
    for term in ordered(rates):
        new[term] = _without_cancellation(rebuilt(term, new))
    return dataclasses.replace(equations, rates=tuple(new[each] for each in rates))


def _without_cancellation(term: Term) -> Term:
    """exp(x) - 1 and 1 - 1 / (1 + exp(x)) round to zero long before they are."""
    if (found := _difference(term)) and found[0].op == "number":
        return found[0] * apply("expm1", found[1])
    if term.op == "-" and (share := term.args[1]).op == "/" and share.args[0] is term.args[0]:
        whole, below = share.args
        if below.op == "+" and ONE in below.args:
            other = below.args[below.args[0] is ONE]
            if _exponential(other):
                return whole / (ONE + ONE / other)
    return term


def _exponential(term: Term) -> tuple[float, Term] | None:
    """(c, x) such that the term is c exp(x)."""
    if term.op == "number":
        return (term.value, ZERO) if term.value and math.isfinite(term.value) else None
    if term.op == "exp":
        return 1, term.args[0]
    if term.op not in ("neg", "*", "/", "**"):
        return None
    if not (a := _exponential(term.args[0])) or not (b := _exponential(term.args[-1])):
        return None
    if term.op == "**":
        return (1, a[1] * term.args[1]) if a[0] == 1 else None
    if term.op == "neg":
        return -a[0], a[1]
    return (a[0] * b[0], a[1] + b[1]) if term.op == "*" else (a[0] / b[0], a[1] - b[1])


def _difference(term: Term) -> tuple[Term, Term] | None:
    """(factor, u) such that the term is factor (exp(u) - 1)."""
    if term.op not in ("+", "-"):
        return None
    if not (a := _exponential(term.args[0])) or not (b := _exponential(term.args[1])):
        return None
    if term.op == "-":
        b = -b[0], b[1]
    if a[1] is ZERO:
        a, b = b, a
    if a[0] * b[0] >= 0:
        return None
    return apply("exp", b[1]) * -b[0], a[1] - b[1] + math.log(-a[0] / b[0])


def _ratio(term: Term, u: Term, values: dict[Term, Any], slope: dict[Term, Term]) -> Term | None:
    """term / u, if that does not depend on the potential."""
    if term is u:
        return ONE
    if term.op == "number" or not term.inputs & u.inputs or term.op in ("if", "abs"):
        return None
    with np.errstate(all="ignore"):
        ratios = np.atleast_1d(np.divide(values[term], values[u]))
    if not (np.isfinite(ratios).all() and ratios.all()):
        return None
    if np.ptp(ratios) < 1e-10 * abs(ratios[0]) and V not in u.inputs:
        return ONE * float(ratios[0])
    if any(each is ZERO or V in each.inputs for each in (slope[term], slope[u])):
        return None
    ratio = slope[term] / slope[u]
    found = evaluate([ratio], {each: values[each] for each in ratio.inputs})[ratio]
    return ratio if (np.abs(found - ratios) < 1e-9 * np.abs(ratios)).all() else None


def _cancel(rates: list[Term], u: Term, inputs: dict[Term, Any]) -> list[Term]:
    terms = ordered(rates)
    differences = {each: found for each in terms if (found := _difference(each))}
    roots = [*rates, u, *(w for _, w in differences.values())]
    values, slope = evaluate(roots, inputs), slopes(roots, V)
    power: dict[Term, int] = {}
    rest: dict[Term, Term] = {}
    cancelled: dict[Term, Term] = {}
    new: dict[Term, Term] = {}
    for term in terms:
        new[term] = rebuilt(term, new)
        k, smooth = 0, new[term]
        ks = [power[each] for each in term.args]
        if term in differences and (ratio := _ratio(differences[term][1], u, values, slope)):
            factor, w = differences[term]
            k, smooth = 1, factor * ratio / bernoulli(w)
        elif ratio := _ratio(term, u, values, slope):
            k, smooth = 1, ratio
        elif any(ks):
            if term.op in ("*", "/"):
                k = ks[0] + ks[1] if term.op == "*" else ks[0] - ks[1]
                smooth = rebuilt(term, rest)
                if k == 0:
                    new[term] = cancelled[term] = smooth
            elif term.op in ("neg", "+", "-") and ks[0] == ks[-1]:
                k, smooth = ks[0], rebuilt(term, rest)
            elif term.op == "**" and term.args[1].op == "number" and term.args[1].value % 1 == 0:
                k, smooth = ks[0] * int(term.args[1].value), rebuilt(term, rest)
        power[term], rest[term] = k, smooth
    return substitute(rates, cancelled)
