"""The machine instructions that the typed form becomes, counted without compiling it.

The counts are those of NVRTC's code for the H100, on the path that ordinary numbers take.
"""

import math
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from hpcsim.kernels.form import Block, Node, Program

Mix = np.ndarray[tuple[int], np.dtype[np.float64]]
"""Instructions: all that are issued, and those among them for the pipes of logic, of reals and of
special functions. Then the arithmetic operations that they do. Logic is comparing, choosing,
and most work on integers. Its pipe takes half a warp in a cycle."""

ISSUED, LOGIC, REAL, SPECIAL, FLOPS = range(5)

# Those issued, and those of logic: fitted to the code of kernels with no loop, whose length they
# miss by 5% on average. Integers have 64 bits, which the compiler can often narrow.
COUNTS = {
    # A kernel's operations.
    "flag": (1.3, 1),
    "compare": (1.1, 1.1),
    "choose": (1.1, 1),
    "compare_integers": (1.3, 1.1),
    "choose_integer": (0.6, 0.6),
    "offset": (0.4, 0.4),
    "add": (2, 0.9),
    "scale": (1.8, 0.7),
    "mul": (3.9, 1.2),
    "bits": (1.4, 1.2),
    "constant_quotient": (4.6, 0.7),
    "quotient": (22, 10),
    "index": (1.6, 1.1),
    "position": (1, 0),
    "check": (1.8, 1.7),
    "faulted": (6, 4.5),
    "fetch": (1.8, 0.1),
    "guard": (1.8, 1),
    "put": (1.9, 0.2),
    "atomic": (3.5, 1),
    "branched_access": (1.4, 0.5),
    "if": (3, 0.6),
    "loop": (2, 0),
    # More within a loop, where integers stay wide and a check compares twice.
    "wide_check": (2, 2),
    # A thread's: to find its points, to report a fault, and its part in a reduction, with more for
    # a greatest or least value.
    "thread": (45.7, 13.2),
    "report": (6.9, 3.3),
    "reduction": (30.3, 5.2),
    "extreme": (27.2, 24),
    # A stencil's: an access with its address, more for a later component, and that one's start; a
    # position, a coordinate that a wall may move, and a read that a wall may replace.
    "access": (2.1, 0.4),
    "component": (1.1, 1),
    "stream": (1.2, 1.2),
    "place": (2.8, 0.4),
    "coordinate": (5.2, 3.6),
    "fixed": (1.3, 1.2),
    # A marching thread's: its start, a turn, more for one that wraps around, an access to memory
    # and to shared memory, a register that ages by a move, and a put-off branch. Then a value that
    # a mirror or a fixed wall may replace, and a step's test for a wall.
    "march": (240, 80),
    "turn": (8.3, 3),
    "wrapped": (10.4, 4.2),
    "plane_access": (5, 3.2),
    "passed": (1.3, 0.1),
    "copied": (0.2, 0.1),
    "put_off": (0.7, 0.5),
    "mirrored": (0.8, 0.8),
    "replaced": (0.9, 0.9),
    "wall": (1.2, 1.2),
}

# Those issued, and those for the pipes of reals and of special functions: in single precision, and
# in double, whose constants each take two moves.
_EXACT = {
    "div": ((10, 5, 1), (15, 8, 1)),
    "sqrt": ((10, 4, 1), (17, 8, 1)),
    "exp": ((10, 6, 1), (32, 15, 0)),
    "exp2": ((4, 2, 1), (30, 14, 0)),
    "expm1": ((25, 16, 1), (40, 18, 0)),
    "log": ((26, 16, 0), (58, 29, 1)),
    "sin": ((27, 12, 2), (38, 15, 2)),
    "tanh": ((17, 10, 2), (65, 24, 1)),
    "pow": ((65, 40, 3), (170, 85, 1)),
    "atan2": ((50, 22, 2), (130, 45, 2)),
    "scale": ((6, 2, 1), (8, 2, 1)),
}
_QUICK = {
    "div": ((2, 1, 1), (7, 5, 1)),
    "sqrt": ((1, 0, 1), _EXACT["sqrt"][1]),
    "exp2": ((1, 0, 1), _EXACT["exp2"][1]),
    "log": ((2, 1, 1), _EXACT["log"][1]),
}
_LIKE = {"cos": "sin", "tan": "sin"}
"""Any other function of the library costs what a logarithm does."""

# Of their other instructions, this share is logic. The rest are moves and branches.
_LOGIC_IN_FUNCTIONS = 0.4

_BRANCHING = frozenset({"div", "sqrt", "sin"})

_FREE = frozenset({"read", "assign", "part", "first_lane", "slot", "variable"})
_ROUNDINGS = frozenset({"rint", "floor"})
_COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne", "below"})

# A warp has a unit of its own for integers that all its threads share, which leaves this much.
_OWN_LOGIC = 0.4

# Counted loops are unrolled up to four times, while they stay under so many instructions.
_UNROLLED = 4, 200


def instructions(**counts: float) -> Mix:
    """Of so many of each of `COUNTS`."""
    issued = logic = 0.0
    for name, count in counts.items():
        issued, logic = issued + count * COUNTS[name][0], logic + count * COUNTS[name][1]
    return np.array((issued, logic, 0.0, 0.0, 0.0))


@dataclass(frozen=True)
class Straight:
    """A block of the program, without its inner blocks."""

    mix: Mix
    waits: float
    """The longest chain of fetches in which each must wait for the last."""


def straight(
    block: Block,
    program: Program,
    varying: Container[Node],
    looped: bool = False,
    counted: bool = False,
) -> Straight:
    """`looped` is within any loop. `counted` is the body of one whose rounds are known at first."""
    mix, ready, floor, top = np.zeros(5), dict[Node, int](), 0, block is program.body
    for node in block:
        if not top and node.op in ("load", "store"):
            mix += instructions(branched_access=1)
        else:
            own = mix_of(node, program)
            if looped:
                own += instructions(wide_check=node.op == "below")
            if node not in varying and node.kind in ("int", "bool"):
                own[LOGIC] *= _OWN_LOGIC
            mix += own
        after = max((ready.get(each, 0) for each in node.args), default=0)
        # L1 soon holds an item that all threads read, but a loop must still wait for it.
        if (node.op == "fetch" and (looped or node in varying)) or (node.op == "load" and not top):
            after = 1 + max(after, floor)
        elif node.op in ("put", "atomic", "if", "loop"):
            floor = max(floor, after)  # Arrays may overlap, so no later fetch goes before it.
        ready[node] = after
    rounds, most = _UNROLLED
    if not counted or any(node.blocks or node.op in ("put", "atomic") for node in block):
        rounds = 1
    while rounds > 1 and rounds * mix[ISSUED] > most:
        rounds //= 2
    return Straight(mix, max(ready.values(), default=0) / rounds)


def is_fence(node: Node, program: Program) -> bool:
    """Whether its code has a branch for rare numbers."""
    name = _function(node)
    return name in _BRANCHING and not (program.approximate and name in _QUICK)


def _function(node: Node) -> str:
    if node.op == "div" and node.args[1].op == "constant":
        return "mul" if math.frexp(node.args[1].detail)[0] == 0.5 else "div"
    return _LIKE.get(node.detail, node.detail) if node.op == "call" else node.op


def mix_of(node: Node, program: Program) -> Mix:
    """Without the loads and stores of a stencil, which depend on the schedule."""
    op, kinds = node.op, {each.kind for each in node.args}
    double = program.real == "float64"
    constants = [each.detail for each in node.args if each.op == "constant"]
    if op in _FREE or op in ("load", "store") or (op in ("neg", "abs") and node.kind == "real"):
        return np.zeros(5)
    if op == "fetch":
        return instructions(fetch=1, guard=node.args[1].op != "constant")
    if op in ("put", "atomic", "check", "if", "loop", "faulted", "index", "position"):
        return instructions(**{op: 1})
    if op == "reduce":
        compares = node.detail.operation != "sum"
        return np.array((2.0 - double + 3 * compares, 2 * compares, 1, not double, 1))
    if op in _ROUNDINGS or (op == "cast" and {node.kind, *kinds} == {"real", "int"}):
        return np.array((1.0, 0, 0, 1, 0))
    if op == "select" and node.kind == "real":
        # One instruction finds the lesser of a number and a constant, comparison and all.
        clamps = constants and not double and len(node.args[0].args) == 2
        clamps = clamps and any(each.op == "constant" for each in node.args[0].args)
        return instructions(choose=0 if clamps else 1 + double)
    if "real" not in kinds:
        name = _of_integers(node, bool(constants))
        return instructions(**{name: 1}) if name else np.zeros(5)
    if op in _COMPARISONS and not double:
        return instructions(compare=1)
    name = _function(node)
    if op == "call" or name in _EXACT:
        table = _EXACT | _QUICK if program.approximate else _EXACT
        issued, real, special = table.get(name, _EXACT["log"])[double]
        return np.array((issued, _LOGIC_IN_FUNCTIONS * (issued - real - special), real, special, 1))
    # An instruction has room for one constant of 32 bits.
    moves = (
        sum(1 * (float(np.float32(c)) != c) for c in constants) if double else len(constants) > 1
    )
    return np.array((1.0 + moves, 0, 1, 0, (node.kind == "real") * (1 + (op == "fma"))))


def _of_integers(node: Node, by_constant: bool) -> str | None:
    """Its name in `COUNTS`, if it takes any instruction."""
    op = node.op
    # A loop's test for `break` vanishes if there is none, and comparisons chain for nothing.
    if op == "eq" and by_constant and node.args[0].op == "read":
        return None
    if op in _COMPARISONS:
        return "compare_integers"
    if op == "select":
        return "choose_integer" if node.kind == "int" else None
    if node.kind == "bool":
        return "flag"
    if op in ("add", "sub"):
        return "offset" if by_constant else "add"
    if op == "mul":
        return "scale" if by_constant else "mul"
    if op == "quotient":
        return "constant_quotient" if node.args[1].op == "constant" else "quotient"
    return "bits"
