"""Find what a job's recorded steps carry from one to the next."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hpcsim.grid.sampler import Sampler
from hpcsim.kernels.form import Point, walk
from hpcsim.kernels.signature import SameAs
from hpcsim.parallel.field import Field, Swap
from hpcsim.steps.arguments import words_of
from hpcsim.steps.launch import Launch
from hpcsim.steps.step import Step
from hpcsim.steps.values import Advance, Clear, Counter, Every, Reduction


def changed_by(steps: Sequence[Step], clock: Counter) -> Mapping[str, Any]:
    """What prepared steps change, less the fields that no step needs from the one before."""
    changed: dict[int, tuple[str, Any]] = {}
    for step in steps:
        for name, value in _changes(step.operations):
            changed.setdefault(id(value), (name, value))
    ticking = [step for step in steps if Advance(clock, 1) in step.operations]
    found: dict[str, Any] = {}
    for name, value in changed.values():
        if isinstance(value, Field) and ticking:
            uses = {step: _first_use(step.operations, value) for step in steps}
            if all(uses[step] == "replaced" for step in ticking) and "needed" not in uses.values():
                continue
        names = itertools.chain([name], (f"{name} {number}" for number in itertools.count(2)))
        found[next(each for each in names if each not in found)] = value
    return found


def _changes(operations: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for each in operations:
        match each:
            case Every():
                yield from _changes(each.operations)
            case Launch() if not each.kernel.writes_scratch:
                program = each.translation.program
                for number, value in enumerate(each.values):
                    if number in program.accesses and program.accesses[number].written:
                        if sampler := Sampler.behind(value):
                            yield "sampler", sampler
                        else:
                            yield f"{program.name}.{each.kernel.parameters[number]}", value
            case Swap():
                yield from (("swapped", field) for field in (each.first, each.second))
            case Advance():
                yield "counter", each.counter
            case Clear():
                yield "subset", each.subset


def _first_use(operations: Sequence[Any], field: Field) -> str | None:
    """Whether the field's values are "needed", "replaced" before any is read, or not touched."""
    for each in operations:
        match each:
            case Every() if _first_use(each.operations, field):
                return "needed"
            case Swap() if field in (each.first, each.second):
                return "needed"
            case Launch() if any(value is field for value in each.values):
                return "replaced" if _replaces(each, field) else "needed"
    return None


def _replaces(launch: Launch, field: Field) -> bool:
    """Whether it is a stencil that never reads the field, and stores all of it on every path."""
    if not launch.stencil:
        return False
    grid: Any = launch.over
    slot = 1 + len(grid.words())  # After the address for faults, and any bricks.
    for value, kind in zip(launch.values, launch.signature().arguments):
        if value is field:
            break
        if not isinstance(kind, SameAs):
            slot += 2 if isinstance(value, Reduction) else len(words_of(value, launch.context))

    def components(nodes: Any, op: str) -> set[int]:
        points = (node.detail for node in nodes if node.op == op)
        return {p.component for p in points if isinstance(p, Point) and p.field.memory.slot == slot}

    body = launch.translation.program.body
    whole = len(components(body, "store")) == (field.components or 1)
    return whole and not components(walk(body), "load")
