"""Vertex programs: what a vertex sends, how messages combine, and what it does with their total."""

import inspect
import math
from numbers import Integral, Real
from types import FunctionType
from typing import Any

import numpy as np

from hpcsim.errors import InputError, KernelError
from hpcsim.kernels.reading.source import Refusal, definition_place, syntax_tree
from hpcsim.kernels.team.operations import fetch_add, fetch_max, fetch_min
from hpcsim.parallel.context import PRECISIONS
from hpcsim.parallel.field import Field
from hpcsim.sparse.network.driver import TOTALS, Driver
from hpcsim.sparse.network.hybrid import with_host
from hpcsim.sparse.network.network import Network
from hpcsim.sparse.network.rules import SLOT_WORDS, Rules, UserFunction, tuning_for, varied
from hpcsim.sparse.network.spread import add, greater, lesser
from hpcsim.steps.arguments import plain, precision, types_of
from hpcsim.steps.values import Sum

_COMBINATIONS = {"sum": (add, fetch_add), "min": (lesser, fetch_min), "max": (greater, fetch_max)}
_PROVIDED = ("round_number", "level")
_NO_LIMIT = 2**62
_FEW_EDGES = 6


class VertexProgram:
    """Rounds in which vertices `apply`, and their neighbours `combine` what they `send`.

    `start(vertex, ...)` gives a vertex's first total. `apply(vertex, total, ...)` gives the value
    that it sends, or the identity for none. `send(value, weight, ...)` gives the message along one
    edge. `combine` is "sum", "min", "max" or a function of two numbers with its `identity`.
    """

    def __init__(
        self,
        *,
        combine: str | UserFunction,
        send: UserFunction | None = None,
        apply: UserFunction | None = None,
        start: UserFunction | None = None,
        until: UserFunction | None = None,
        identity: float | None = None,
        dense: bool = False,
        once: bool = False,
        ordered: bool = False,
        eager: bool = False,
    ) -> None:
        if not callable(combine) and combine not in _COMBINATIONS:
            raise InputError(f"combine must be sum, min, max or a function, not {combine!r}")
        if callable(combine) == (identity is None):
            raise InputError("a function to combine needs its identity, and the others take none")
        if dense and (once or ordered or eager):
            raise InputError("all vertices of a dense program apply in every round, in step")
        if ordered and not (combine == "min" or (once and combine != "max")):
            raise InputError("an ordered program combines by min, or applies once and only lowers")
        if once and not (ordered or combine in ("min", "max")):
            raise InputError(
                "`once` would drop some terms of a round's total: combine by min or max, or leave "
                "it out and have apply send nothing the second time"
            )
        self._combine, self._identity = combine, identity
        self._functions: dict[str, Any] = {
            "start": start,
            "send": send,
            "apply": apply,
            "until": until,
        }
        self._manner: dict[str, Any] = {"dense": dense, "once": once, "ordered": ordered}
        self._eager, self._rules = eager, dict[Any, Rules]()
        self._names: set[str] = set()
        self._needed: set[str] = set()
        own = combine if callable(combine) else None
        self._along_edges = {p.name for f in (send, own) for p in _further_parameters(f, 2)}
        self._ending = {p.name for p in _further_parameters(until, 0)}
        for function, given in ((start, 1), (send, 2), (apply, 2), (until, 0), (own, 2)):
            for parameter in _further_parameters(function, given):
                self._names.add(parameter.name)
                if parameter.default is parameter.empty and parameter.name not in _PROVIDED:
                    self._needed.add(parameter.name)

    def __call__(
        self,
        network: Network,
        total: Field,
        /,
        *,
        rounds: int | None = None,
        width: float | None = None,
        mask: Field | None = None,
        **arguments: Any,
    ) -> int:
        """Collective. Run until no vertex is due, and give the rounds of messages that it took."""
        if rounds is not None and not (isinstance(rounds, Integral) and rounds >= 0):
            raise InputError(f"rounds must be a count, not {rounds!r}")
        if self._manner["dense"] and rounds is None and not self._functions["until"]:
            raise InputError("a dense program would never end: give it `until` or `rounds`")
        if self._manner["dense"] and mask is not None:
            raise InputError("a dense program takes no mask: test a field in apply")
        if width is not None and not (isinstance(width, Real) and 0 < width < math.inf):
            raise InputError(f"the width must be a positive number, not {width!r}")
        driver = self.driver(network, total, arguments, mask, {"rounds", "width", "mask"})
        width = float(width or 1) if total.dtype.kind == "f" else math.ceil(width or 1)
        limit = _NO_LIMIT if rounds is None else min(int(rounds), _NO_LIMIT)
        count = driver.iterate(limit, width, with_host(driver, self._along_edges))
        for each in (total, *arguments.values()):
            if isinstance(each, Field):
                each.storage.fresh = frozenset()
        return count

    def driver(
        self,
        network: Network,
        total: Field,
        arguments: dict[str, Any],
        mask: Field | None,
        options: set[str],
    ) -> Driver:
        """Check a call's arguments. `options` are the keywords that the call keeps to itself."""
        if taken := self._names & options:
            raise InputError(
                f"{min(taken)} is an option of the call, and never reaches the program's "
                "functions: give their parameter another name"
            )
        if missing := self._needed - set(arguments):
            raise InputError(f"the program needs {', '.join(sorted(missing))}, by name")
        if spare := set(arguments) - self._names:
            raise InputError(f"no function of the program takes {', '.join(sorted(spare))}")
        arguments = dict(zip(arguments, plain(tuple(arguments.values()))))
        fields = {"the total": total, **({} if mask is None else {"the mask": mask})}
        for name, each in fields.items():
            if not isinstance(each, Field) or each.components:
                raise InputError(f"{name} must be a field with no components: use network.field()")
        for name, each in (fields | arguments).items():
            if isinstance(each, Field) and each.layout is not network.layout:
                raise InputError(f"{name} is not a field of this network: use network.field()")
        if total.type.dtype not in TOTALS:
            raise InputError(f"the total must be one of {', '.join(TOTALS)}, not {total.dtype}")
        real = _precision(network, total, arguments)
        many_edges = network.entries > _FEW_EDGES * network.vertices
        key = total.dtype, network.context.device.target.kind, many_edges, bool(network.outer)
        if key not in self._rules:
            self._rules[key] = self._rules_for(*key)
        total_array, mask_array = (each and each.storage.array[0] for each in (total, mask))
        rules = self._rules[key]
        if any(
            isinstance(arguments.get(name), network.context.xp.ndarray) for name in self._ending
        ):
            rules = varied(rules, until_reads=True)
        return Driver(network, rules, network.context, total_array, arguments, real, mask_array)

    def _rules_for(
        self, dtype: np.dtype[Any], device: str, many_edges: bool, shared: bool
    ) -> Rules:
        combine, whole = self._combine, dtype.kind == "i"
        top: Any = int(np.iinfo(dtype).max) if whole else math.inf
        if isinstance(combine, str):
            identity = {"sum": 0, "min": top, "max": -top - 1}[combine]
            function, atomic = _COMBINATIONS[combine]
        else:
            function, atomic, identity = combine, None, self._identity
        if not isinstance(identity, Integral if whole else Real) or not -top - 1 <= identity <= top:
            raise InputError(f"the identity {identity!r} is not a number of the total's {dtype}")
        selects, manner = combine in ("min", "max"), self._manner
        # A message may be left to come again if it cannot then be another, and changes nothing.
        harmless = (selects and not self._along_edges) or (manner["once"] and not selects)
        return Rules(
            **self._functions,
            **manner,
            combine=function,
            atomic=atomic,
            identity=dtype.type(identity).item(),
            top=top,
            selects=selects,
            compensates=manner["dense"] and combine == "sum" and dtype == np.float32,
            eager=self._eager and not shared,
            withdraws=not manner["dense"] and (shared or not harmless),
            tuning=tuning_for(device, manner["dense"], many_edges),
        )


def _further_parameters(function: UserFunction | None, given: int) -> list[inspect.Parameter]:
    if function is None:
        return []
    if not isinstance(function, FunctionType):
        raise KernelError(f"a vertex program is made from plain functions, not from {function!r}")
    parameters = list(inspect.signature(function).parameters.values())
    try:
        syntax_tree(function)  # Now, before its file can be edited.
        if len(parameters) < given or any(p.kind != p.POSITIONAL_OR_KEYWORD for p in parameters):
            raise Refusal(f"{function.__name__} needs at least {given} parameters, all plain")
    except Refusal as refusal:
        raise KernelError(f"{definition_place(function)}: {refusal}") from None
    return parameters[given:]


def _precision(network: Network, total: Field, arguments: dict[str, Any]) -> str:
    """That of a real total, so that a message is the same number before and after it is stored."""
    context, values = network.context, list(arguments.values())
    types = types_of(values, list(arguments), context)
    sums = sum(isinstance(each, Sum) for each in values)
    for name, each in arguments.items():
        numbers = isinstance(each, int | float | tuple)
        array = isinstance(each, Field | context.xp.ndarray) and each.dtype.kind != "c"
        if not (numbers or array or (isinstance(each, Sum) and sums <= SLOT_WORDS)):
            raise KernelError(
                f"{name} cannot be given to a vertex program, which takes real numbers, tuples, "
                f"fields, arrays and up to {SLOT_WORDS} sums"
            )
    if total.dtype.kind == "f":
        return total.type.dtype
    weights = network.inner.push.weights
    if weights is not None and weights.itemsize == 8:
        return PRECISIONS["double"]
    return precision(types, context)
