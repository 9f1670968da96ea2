"""What a GPU's compiler saves: work that leaves a loop, or that a warp or a thread does once."""

import itertools
from collections import defaultdict
from collections.abc import Container
from dataclasses import replace

from hpcsim.kernels.form import EFFECTS, Block, GridField, Node, Offset, Program, walk

_BOUND = EFFECTS | {"read", "assign", "if", "loop", "faulted"}
_OF_THE_POINT = frozenset({"index", "position", "load", "atomic"})


def hoisted(program: Program) -> Program:
    """With what is the same in every round of a loop before that loop."""
    return replace(program, body=_hoisted(program.body)) if program.operations["loop"] else program


def _hoisted(block: Block) -> Block:
    found = []
    for node in block:
        blocks = [_hoisted(each) for each in node.blocks]
        if node.op == "loop":
            inner = set(walk([each for part in blocks for each in part]))
            # Arrays may overlap, so a store keeps every fetch where it is.
            stores = any(each.op in ("store", "put", "atomic") for each in inner)
            bound = _BOUND | {"fetch", "load"} if stores else _BOUND
            for each in itertools.chain(*blocks):
                if each.op not in bound and inner.isdisjoint(each.args):
                    inner.remove(each)
                    found.append(each)
            blocks = [[each for each in part if each in inner] for part in blocks]
        found.append(replace(node, blocks=tuple(blocks)) if blocks else node)
    return found


def varying(program: Program) -> set[Node]:
    """The values and variables that may differ between threads."""
    found: set[Node] = set()
    count = -1
    while count < (count := len(found)):
        for node in walk(program.body):
            if node.op in _OF_THE_POINT or not found.isdisjoint(node.args):
                found.add(node.args[0] if node.op == "assign" else node)
    return found


def steady(block: Block, changing: Container[GridField]) -> Block:
    """What is the same in each of several fused steps. Each of those has its own arguments."""
    found: dict[Node, None] = {}
    for node in block:
        if node.op in _BOUND | {"slot", "fetch"} or (
            node.op == "load" and node.detail.field in changing
        ):
            continue
        if all(each in found or each.op == "constant" for each in node.args):
            found[node] = None
    return list(found)


def alike(block: Block) -> list[tuple[Node, list[Offset]]]:
    """Each formula of a stencil's loads, and the places about the point where it is worked out.

    Points of one thread that need it at the same place share it, as neighbours do a flux.
    """
    numbers: dict[object, int] = {}
    formulas: dict[Node, tuple[int, Offset | None]] = {}
    places: dict[int, dict[Offset, Node]] = defaultdict(dict)
    for node in block:
        if node.op == "load":
            key: object = node.detail.field, node.detail.component
            place = node.detail.offset
        elif node.op in _BOUND | _OF_THE_POINT or node.op == "fetch":
            continue
        elif all(each in formulas or each.op == "constant" for each in node.args):
            args = [formulas.get(each, (each.detail, None)) for each in node.args]
            place = next((at for _, at in args if at), None)
            parts = ((n, at and tuple(a - b for a, b in zip(at, place or at))) for n, at in args)
            key = node.op, node.detail, *(each.op == "constant" for each in node.args), *parts
        else:
            continue
        formulas[node] = numbers.setdefault(key, len(numbers)), place
        if place and node.op != "load":
            places[numbers[key]][place] = node
    return [(next(iter(each.values())), list(each)) for each in places.values() if len(each) > 1]
