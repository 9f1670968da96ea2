"""From a Myokit model, in its own units and with its own stimulus, to `Equations`."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import myokit
import numpy as np

from hpcsim_cardiac.cells import files, protocol
from hpcsim_cardiac.cells.cell import CellSpec
from hpcsim_cardiac.cells.equations import Equations, ModelError, V, parameter, state
from hpcsim_cardiac.cells.terms import ONE, Term, apply, evaluate, number, slopes, substitute

_OPERATIONS = {
    "Plus": "+", "Minus": "-", "Multiply": "*", "Divide": "/", "PrefixMinus": "neg",
    "Equal": "==", "NotEqual": "!=", "More": ">", "Less": "<", "MoreEqual": ">=", "LessEqual": "<=",
}  # fmt: skip


def convert(model: Any, events: Any, spec: CellSpec) -> Equations:
    """`events` is the file's `myokit.Protocol`, or None."""
    voltage = files.named(model, spec.voltage) if spec.voltage else files.find_voltage(model)
    stimulus = (
        files.named(model, spec.stimulus)
        if spec.stimulus
        else files.annotated(model, "stimulus_current", "membrane_stimulus_current")
    )
    if spec.stimulus and (stimulus.is_state() or stimulus is voltage):
        raise ModelError(f"{stimulus.qname()} is a state or the voltage, so it is not the stimulus")
    ms = _unit(spec.time_unit, {"ms": 1, "s": 1000}, model.time().unit(), myokit.units.ms) or 1
    states = list(model.states())
    terms, initial, defaults, definition = _terms(model, spec, stimulus, ms)

    # The potential may be a state, or a state that is scaled and shifted.
    potential = terms[myokit.Name(voltage)]
    moving = [i for i in range(len(states)) if state(i) in potential.inputs]
    gain = slopes([potential], state(moving[0]))[potential] if moving else ONE
    if len(potential.inputs) != 1 or not moving or gain.op != "number" or not gain.value:
        raise ModelError(
            f"{voltage.qname()} has no differential equation, so it cannot be the membrane "
            "voltage: name a state with the setting `cell_voltage`"
        )
    own = moving[0]
    rest = float(evaluate([potential], {state(own): initial[own]})[potential])
    mV = _unit(spec.voltage_unit, {"mV": 1, "V": 1000}, voltage.unit(), myokit.units.mV)
    mV = mV or (1000 if -0.12 < rest < -0.03 else 1)  # No cell rests there but one in volts.
    others = [i for i in range(len(states)) if i != own]
    shift = substitute([potential], {state(own): number(0)})[0]
    renamed = {state(i): state(k) for k, i in enumerate(others)}
    renamed[state(own)] = (V / mV - shift) / gain
    rates = [terms[states[i].lhs()] / ms for i in (own, *others)]
    rates[0] *= gain * mV
    *rates, definition = substitute([*rates, definition], renamed)

    uses = Counter(["V", *(states[i].name() for i in others)])
    equations = Equations(
        title=" ".join(str(model.name() or "").split()),
        names=tuple(
            s.name() if uses[s.name()] == 1 else s.qname() for s in (states[i] for i in others)
        ),
        rates=tuple(rates),
        initial=(rest * mV, *(initial[i] for i in others)),
        defaults=defaults,
        pacing=None,
    )
    if spec.stimulus and protocol.MARKED not in rates[0].inputs:
        raise ModelError(
            f"{stimulus.qname()} does not reach the voltage, so it is not the stimulus"
        )
    equations = protocol.take_stimulus(equations, definition, events, ms)
    values = evaluate(equations.rates, equations.inputs(equations.initial))
    for name, rate in zip((voltage.qname(), *equations.names), equations.rates):
        # A hair away too, since a model may start right on a removable singularity.
        if not np.isfinite(values[rate]):
            nearby = equations.inputs(np.array(equations.initial) + 1e-9)
            if not np.isfinite(evaluate([rate], nearby)[rate]):
                raise ModelError(f"the rate of {name} is not a finite number in the initial state")
    return equations


def _unit(chosen: str | None, choices: dict[str, float], stated: Any, wanted: Any) -> float | None:
    if chosen and chosen not in choices:
        raise ModelError(f"its unit can be {' or '.join(choices)}, not {chosen}")
    return choices[chosen] if chosen else files.multiple(stated, wanted)


def _terms(
    model: Any, spec: CellSpec, stimulus: Any, ms: float
) -> tuple[dict[Any, Term], list[float], tuple[float, ...], Term]:
    """Each left-hand side's term, the initial state, the defaults, and the stimulus's own term."""
    values = dict(zip(_variables(model, spec.values, states=True), spec.values.values()))
    scales = dict(zip(_variables(model, spec.scales), spec.scales.values()))
    varying = _variables(model, spec.varying)
    for variable, value in (*values.items(), *scales.items()):
        if not math.isfinite(value):
            raise ModelError(f"{variable.qname()} is given {value}, which is not a finite number")
    terms = {myokit.Name(each): state(i) for i, each in enumerate(model.states())}
    bound = {"time": protocol.TIME / ms, "pace": protocol.PACE}
    defaults: dict[Term, float] = {}
    definition = number(0)
    for equation in (each for part in model.solvable_order().values() for each in part):
        variable = equation.lhs.var()
        term = bound.get(variable.binding()) or _term(equation.rhs, terms.__getitem__)
        if not variable.is_state():
            term = (number(values[variable]) if variable in values else term) * scales.get(
                variable, 1
            )
            if variable in varying:
                default = float(evaluate([term], defaults)[term])
                term = parameter(varying.index(variable))
                defaults[term] = default
            if variable is stimulus:
                definition, term = term, protocol.MARKED
        terms[equation.lhs] = term
    starts = [
        number(values[each]) if each in values else _term(each.initial_value(), terms.__getitem__)
        for each in model.states()
    ]
    initial = [float(evaluate([each], defaults)[each]) for each in starts]
    return terms, initial, tuple(defaults[parameter(i)] for i in range(len(varying))), definition


def _variables(model: Any, names: Any, states: bool = False) -> list[Any]:
    found = [files.named(model, name) for name in names]
    for each in found:
        if not (each.is_constant() or (states and each.is_state())):
            raise ModelError(
                f"{each.qname()} is not a constant: choose one of the constants in its equation"
            )
        if found.count(each) > 1:
            raise ModelError(f"{each.qname()} is named twice")
    return found


def _term(expression: Any, look_up: Callable[[Any], Term]) -> Term:
    kind = type(expression).__name__
    if kind in ("Name", "Derivative"):
        return look_up(expression)
    if kind == "Number":
        return number(expression.eval())
    args = [_term(each, look_up) for each in expression]
    x, y = args[0], args[-1]
    match kind:
        case "PrefixPlus":
            return x
        case "If" | "Piecewise":
            for condition, value in reversed(list(zip(args[::2], args[1::2]))):
                y = apply("if", condition, value, y)
            return y
        case "Quotient":
            return apply("floor", x / y)
        case "Remainder":
            return x - y * apply("floor", x / y)
        case "Log10":
            return apply("log", x) / math.log(10)
        case "Log" if len(args) == 2:
            return apply("log", x) / apply("log", y)
        case "Power":
            return _power(x, y)
    return apply(_OPERATIONS.get(kind, kind.lower()), *args)


def _power(x: Term, y: Term) -> Term:
    """Through exp and log where that is the same, since they run in vector lanes."""
    if x.op == "number" and x.value > 0 and y.op != "number":
        return apply("exp", y * apply("log", x))
    if x.op == "number" or y.op != "number" or y.value % 1 == 0:
        return apply("**", x, y)
    # Rounding can take a state a little below zero.
    x = apply("maximum", x, 1e-30)
    return apply("sqrt", x) if y.value == 0.5 else apply("exp", y * apply("log", x))
