"""Turn a Myokit model into one step of a cell, in the kernel language.

First each gate x, with dx/dt = (x∞ - x) / τ, takes the step of Rush and Larsen (1978), which is
exact while x∞ and τ stand still. Then the other states take a forward Euler step, with the currents
through the new gates. That staggers gates and potential as a leapfrog does: it costs nothing, and
leaves about a tenth of the step's error in the speed of a wave.

A slow state changes by less in a step than single precision resolves, and would stall. So states
other than gates are stored as distances from their initial values, which are finely resolved, and
every sum is dithered, which makes its rounding right on average.
"""

import dataclasses
import functools
import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import hpcsim
from hpcsim_cardiac.cells import library


@dataclass(frozen=True)
class Cell:
    """A cell model. Its states, all but the potential, are stored as distances from `origins`."""

    source: str
    names: tuple[str, ...]
    origins: tuple[float, ...]
    initial: tuple[float, ...]
    """As stored."""
    rest_mV: float

    @property
    def step(self) -> Callable[..., Any]:
        """(V in mV, states, inward stimulus in A/F, dt in ms, dither) -> (dV/dt, next states)."""
        return hpcsim.function_from_source(self.source, {"math": math})


def dither(step: int, epsilon: float) -> float:
    """In a kernel: the share of itself, up to 8 `epsilon`, to add to a state along with its change.

    It is the difference of two steps' noise, so the shares cancel as they add up.
    """
    return (_noise(step + 1) - _noise(step)) * (8 * epsilon / 2**16)


def _noise(step: int) -> int:
    return (step * step * 0x1E3779B97F4A7C15 >> 47) & 0xFFFF


@functools.cache
def built_in_cell(name: str) -> Cell:
    """Through the compile cache, since importing Myokit takes longer than a small run."""
    entry = library.CELLS[name]
    sources = (Path(__file__), Path(library.__file__), entry.path)
    key = [name, metadata.version("myokit"), *(path.read_text("utf-8") for path in sources)]

    def build() -> bytes:
        return json.dumps(dataclasses.asdict(translate(entry.model()))).encode()

    stored = json.loads(hpcsim.cached("\n".join(key), build))
    return Cell(**stored | {k: tuple(v) for k, v in stored.items() if isinstance(v, list)})


def translate(model: Any) -> Cell:
    """`model` is in ms, mV and A/F, with the labels membrane_potential and stimulus_current."""
    import myokit

    voltage, stimulus = model.label("membrane_potential"), model.label("stimulus_current")
    states = [state for state in model.states() if state is not voltage]
    # Numbered, so that nothing of a model's own text reaches the source.
    numbers = {variable: number for number, variable in enumerate(model.variables(deep=True))}

    def name(lhs: Any) -> str:
        return f"{'rate' if isinstance(lhs, myokit.Derivative) else 'x'}{numbers[lhs.var()]}"

    write = _writer(name)
    gates = {i: gate for i, state in enumerate(states) if (gate := _gate(state))}
    others = [i for i in range(len(states)) if i not in gates]
    origins = [0.0 if i in gates else s.initial_value(as_float=True) for i, s in enumerate(states)]
    equations = [
        e for part in model.solvable_order().values() for e in part if e.lhs.var() is not stimulus
    ]

    def compute(wanted: Iterable[Any]) -> list[str]:
        """The equations that these expressions need, in order."""
        needed = {each for expression in wanted for each in expression.references()}
        for equation in reversed(equations):
            if equation.lhs in needed:
                needed |= equation.rhs.references()
        return [f"{name(e.lhs)} = {write(e.rhs)}" for e in equations if e.lhs in needed]

    def update(i: int, change: str) -> str:
        return f"new{i} = states[{i}] + (states[{i}] * dither + {change})"

    def restore(i: int, stored: str) -> str:
        return f"{name(myokit.Name(states[i]))} = {stored} + {origins[i]!r}"

    lines = [f"{name(myokit.Name(voltage))} = V", f"{name(stimulus.lhs())} = -stimulus"]
    lines += [restore(i, f"states[{i}]") for i in range(len(states))]
    lines += compute(part for gate in gates.values() for part in gate)
    for i, (steady, tau) in gates.items():
        lines.append(
            update(i, f"(states[{i}] - ({write(steady)})) * math.expm1(-dt / ({write(tau)}))")
        )
    lines += [restore(i, f"new{i}") for i in gates]
    lines += compute([voltage.lhs(), *(states[i].lhs() for i in others)])
    lines += [update(i, f"dt * {name(states[i].lhs())}") for i in others]
    news = "".join(f"new{i}, " for i in range(len(states)))
    lines.append(f"return {name(voltage.lhs())}, ({news})")
    return Cell(
        source="def step(V, states, stimulus, dt, dither):\n"
        + "".join(f"    {line}\n" for line in lines),
        names=tuple(state.name() for state in states),
        origins=tuple(origins),
        initial=tuple(s.initial_value(as_float=True) - o for s, o in zip(states, origins)),
        rest_mV=voltage.initial_value(as_float=True),
    )


def _gate(state: Any) -> tuple[Any, Any] | None:
    """x∞ and τ, if the state is written as a gate. They may depend on any other state."""
    import myokit

    own, rate = myokit.Name(state), state.rhs()
    if isinstance(rate, myokit.Divide) and isinstance(rate[0], myokit.Minus) and rate[0][1] == own:
        parts = rate[0][0], rate[1]
        if not any(part.clone(expand=True).depends_on(own) for part in parts):
            return parts
    return None


def _writer(name: Callable[[Any], str]) -> Callable[[Any], str]:
    import myokit
    from myokit.formats.python import PythonExpressionWriter

    class Writer(PythonExpressionWriter):  # type: ignore[misc]
        def _ex_minus(self, e: Any) -> str:
            """exp(x) - 1 would lose all its digits near x = 0."""
            if isinstance(e[0], myokit.Exp) and e[1].is_literal() and e[1].eval() == 1:
                return f"math.expm1({self.ex(e[0][0])})"
            return super()._ex_minus(e)

    writer = Writer()
    writer.set_lhs_function(name)
    return writer.ex
