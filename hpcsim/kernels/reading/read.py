"""Read a whole kernel for one signature, and find out what it accesses."""

import inspect
import os
from contextlib import ExitStack
from types import FunctionType
from typing import Any

import hpcsim.kernels
from hpcsim.errors import KernelError
from hpcsim.kernels import passes
from hpcsim.kernels.form import Accesses, Memory, Program, walk
from hpcsim.kernels.reading import parameters
from hpcsim.kernels.reading.algebra import ApproximateBuilder
from hpcsim.kernels.reading.bricks import BrickLookup
from hpcsim.kernels.reading.builder import Builder
from hpcsim.kernels.reading.launch import Launch
from hpcsim.kernels.reading.source import Assumption, Refusal, definition_place
from hpcsim.kernels.reading.statements import Reader
from hpcsim.kernels.signature import SameAs, Signature, SubsetType


def read_kernel(
    function: FunctionType,
    signature: Signature,
    device: str,
    approximate: bool,
    contested: frozenset[Memory] = frozenset(),
) -> tuple[Program, list[Assumption]]:
    """The typed form of `function` on a kind of device, and the outside values that it holds.

    The slots are: the address for faults; any subset or bricks that it runs over; the arguments.
    In `contested` arrays, even an update at the kernel's own index is atomic.
    """
    program = Program(function.__name__, signature.real, approximate, signature.by_bands)
    build = (ApproximateBuilder if approximate else Builder)(program)
    launch = Launch(
        build,
        signature.over,
        place=definition_place(function),
        contested=contested,
        trusted=signature.trusted,
    )
    reader = Reader(launch, device)
    try:
        bound = _read(function, signature, reader, device)
        passes.prune(program.body)
        passes.fuse_multiply_adds(program.body)
        launch.place = definition_place(function)
        _check_accesses(program, bound, launch.bricks)
    except (Refusal, RecursionError) as refusal:
        own = os.path.dirname(hpcsim.kernels.__file__)
        places = [p for p in dict.fromkeys([launch.place, *reader.calls[:0:-1]]) if own not in p]
        callers = "".join(f"\n  called from {place}" for place in places[1:])
        problem = refusal if isinstance(refusal, Refusal) else "this is nested too deeply"
        raise KernelError(f"{places[0]}: {problem}{callers}") from None
    arrays = [each for each in bound if isinstance(each, parameters.ArrayParameter)]
    # That `a[i] += x` can meet `a[i + 1] += y` shows only when both have been read.
    if racing := {
        each.memory
        for each in arrays
        if each.updated_plainly and not each.is_private(each.private_axes)
    }:
        return read_kernel(function, signature, device, approximate, contested | racing)
    return program, list(reader.assumptions.values())


def _read(function: FunctionType, signature: Signature, reader: Reader, device: str) -> list[Any]:
    launch, build = reader.launch, reader.build
    ranged = not isinstance(signature.over, int)
    names = list(inspect.signature(function).parameters)
    takes_point = len(names) > len(signature.arguments)
    names = names[takes_point:]
    if signature.over == "subset":
        subset = parameters.bind(launch, "", SubsetType(), Accesses())
    if isinstance(signature.over, int) and signature.brick_bits:
        launch.bricks = BrickLookup(build, signature.over, signature.brick_bits)
    bound: list[Any] = []
    for number, (name, of) in enumerate(zip(names, signature.arguments)):
        if isinstance(of, SameAs):
            bound.append(bound[of.argument])
        else:
            accesses = build.program.accesses[number] = Accesses()
            bound.append(parameters.bind(launch, name, of, accesses))
    with ExitStack() as stack:
        if ranged:
            axes = (1, 2) if signature.over == "pair" else (2,)
            launch.own = tuple(build.pure("index", "int", detail=axis) for axis in axes)
        if signature.over == "subset":
            (place,) = launch.own
            stack.enter_context(build.when(build.apply("lt", place, launch.fetch(subset.count, 0))))
            launch.own = (launch.fetch(subset.indices, place),)
        first: Any = [launch.own] if signature.over == "pair" else launch.own
        if takes_point and isinstance(signature.over, int):
            first = [parameters.OwnPoint((0,) * signature.over)]
        for each in bound if device == "cpu" else ():
            if isinstance(each, parameters.SelectionParameter):
                own = launch.own[0] if isinstance(signature.over, str) else (0,) * signature.over
                stack.enter_context(build.when(each.marks.get(own)))
        if reader.inline(function, *first, *bound) is not None:
            raise Refusal("a kernel returns nothing: write to a field, or add to a hpcsim.Sum")
    return bound


def _check_accesses(program: Program, bound: list[Any], bricks: BrickLookup | None) -> None:
    """Note each field's reach, and refuse what would depend on the order of the points."""
    if not any(each.written for each in program.accesses.values()):
        raise Refusal(
            f"{program.name} has no effect, since assigning to a name changes no argument: "
            "write to a field or an array by an index, or add to a hpcsim.Sum"
        )
    if program.selection and program.totals:
        raise Refusal(
            f"{program.name} is given a selection, whose points have no fixed order, so it cannot "
            "add to a reduction: run it at all points, and test a field"
        )
    points = [node.detail for node in walk(program.body) if node.op == "load"]
    if bricks:
        looked_up = [bricks.reads[node] for node in walk(program.body) if node in bricks.reads]
        program.through_bricks = bool(looked_up)
        points += looked_up
    for each in bound:
        if isinstance(each, parameters.ReductionParameter) and each.read and each.accesses.written:
            raise Refusal(
                f"{each.name} has no value until this kernel, which adds to it, has ended"
            )
        if isinstance(each, parameters.FieldParameter):
            each.accesses.reach |= {
                (p.component, p.offset) for p in points if p.field == each.on_grid and any(p.offset)
            }
            if each.accesses.reach and each.accesses.written:
                raise Refusal(
                    f"{program.name} writes the field {each.name} and also reads it at other "
                    "points, so the result would depend on their order: write to a second field, "
                    "and swap the two afterwards"
                )
