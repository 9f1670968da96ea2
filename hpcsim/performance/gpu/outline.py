"""What the model needs of a program under any schedule, worked out once."""

import functools
import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hpcsim.kernels.form import Block, Memory, Node, Offset, Point, Program, walk
from hpcsim.kernels.pipeline import side_branches
from hpcsim.performance.gpu.instructions import Mix, Straight, is_fence, mix_of, straight
from hpcsim.performance.gpu.optimised import alike, hoisted, varying
from hpcsim.performance.trace import INDEXED, counter_of, memory_of

_PASSES = {"if": 0.5, "loop": 3}


class Stream(NamedTuple):
    """One component of a field, as far as a stencil is sure to access it."""

    slot: int
    itemsize: int
    offsets: frozenset[Offset]
    """At which it is read."""
    stored: bool
    fetched: int | None
    """Its number, if the kernel also looks the field up by index."""


class Walled(NamedTuple):
    """A component's loads that reach equally far past one wall."""

    axis: int
    far: int
    fixed: bool
    offsets: frozenset[Offset]


@dataclass
class Guess:
    """What one point does beside the streams, with no knowledge of the data."""

    mix: Mix = field(default_factory=lambda: np.zeros(5))
    waits: float = 0
    read_bytes: float = 0
    written_bytes: float = 0


@dataclass
class Outline:
    body: Block
    """The program's, as the compiler leaves it."""
    streams: Counter[Stream]
    components: bool
    """Whether any stream lies past its field's first, so that its address takes 64-bit sums."""
    walled: list[Walled]
    wraps: bool
    """Whether its first axis is periodic."""
    blocks: dict[int, Straight]
    """By the identity of each block of the program."""
    live_words: int
    """The most registers that one point's values fill at once, if each is loaded when needed."""
    fetches: int
    """The most in one inner block, such as a loop's."""
    regular: bool
    """Whether it has no branch, no loop, and no access but the streams."""
    fences: int
    """Divisions and functions that branch for rare numbers, which keeps them from overlapping."""
    side_branches: bool
    """Whether a marching block holds the body twice, to put off branches such as an alarm's."""
    uniform: Mix
    """The part of the outermost block that is the same at all points."""
    alike: list[tuple[Mix, frozenset[Offset]]]
    """Formulas that it works out at several places about a point."""
    guess: Guess = field(default_factory=Guess)

    def saved(self, shape: Offset) -> Mix:
        """By a thread that takes a box of points, and does once what they have in common."""
        count = math.prod(shape)
        mix = self.uniform * (count - 1)
        for each, places in self.alike:
            mix = mix + each * (count * len(places) - covered(places, shape))
        return mix


@functools.lru_cache(4096)
def covered(places: frozenset[Offset], shape: Offset) -> int:
    """How many there are about all the points of a box."""
    box = list(itertools.product(*map(range, shape)))
    return len({(i + a, j + b, k + c) for i, j, k in places for a, b, c in box})


_outlines: WeakKeyDictionary[Program, Outline] = WeakKeyDictionary()


def outline_of(program: Program) -> Outline:
    if program not in _outlines:
        _outlines[program] = _outline(hoisted(program))
    return _outlines[program]


def _outline(program: Program) -> Outline:
    nodes, differing = list(walk(program.body)), varying(program)
    blocks = [program.body, *(block for node in nodes for block in node.blocks)]
    loops = [node for node in nodes if node.op == "loop"]
    looped = {id(block) for node in walk(loops) for block in node.blocks}
    counted = {id(node.blocks[1]) for node in loops if counter_of(node)}
    points = [node.detail for node in nodes if node.op in ("load", "store")]
    # A fetch is made again after any store.
    same = [n for n in program.body if n not in differing and n.kind and n.op != "fetch"]
    outline = Outline(
        program.body,
        _streams(program),
        any(point.component for point in points),
        _walled(points),
        any(point.field.walls[0][0] == "periodic" for point in points),
        {
            id(each): straight(each, program, differing, id(each) in looped, id(each) in counted)
            for each in blocks
        },
        _live_words(nodes, np.dtype(program.real).itemsize // 4),
        max((sum(node.op == "fetch" for node in block) for block in blocks[1:]), default=0),
        len(blocks) == 1 and not any(node.op in INDEXED for node in nodes),
        sum(is_fence(node, program) for node in nodes),
        bool(side_branches(program)),
        straight(same, program, differing).mix,
        [(mix_of(node, program), frozenset(places)) for node, places in alike(program.body)],
    )
    _guess(outline, program.body, 1, differing, True)
    return outline


def _guess(outline: Outline, block: Block, passes: float, differing: set[Node], top: bool) -> None:
    """A branch on the data is taken by half of the warps, and a loop goes round a few times."""
    guess = outline.guess
    guess.mix += passes * outline.blocks[id(block)].mix
    guess.waits += passes * outline.blocks[id(block)].waits
    for node in block:
        if (node.op in INDEXED and node in differing) or (node.op in ("load", "store") and not top):
            size = passes * np.dtype(memory_of(node).dtype).itemsize
            guess.read_bytes += size * (node.op in ("fetch", "load"))
            guess.written_bytes += size * (node.op not in ("fetch", "load"))
        for inner in node.blocks:
            _guess(outline, inner, passes * _PASSES[node.op], differing, False)


def _walled(points: list[Point]) -> list[Walled]:
    found = defaultdict(set)
    for point in points:
        for axis, shift in enumerate(point.offset):
            if shift and (wall := point.field.walls[axis][shift > 0]) not in ("ghost", "periodic"):
                found[point.field, point.component, axis, shift, wall].add(point.offset)
    return [
        Walled(axis, abs(shift), wall == "fixed", frozenset(offsets))
        for (_, _, axis, shift, wall), offsets in found.items()
    ]


def _streams(program: Program) -> Counter[Stream]:
    offsets: dict[tuple[Memory, int], set[Offset]] = defaultdict(set)
    stored = set()
    for node in program.body:
        if node.op in ("load", "store"):
            key = node.detail.field.memory, node.detail.component
            offsets[key] |= {node.detail.offset} if node.op == "load" else set()
            stored |= {key} if node.op == "store" else set()
    fetched = {node.detail for node in program.body if node.op == "fetch"}
    return Counter(
        Stream(
            memory.slot,
            np.dtype(memory.dtype).itemsize,
            frozenset(reads),
            (memory, component) in stored,
            component if memory in fetched else None,
        )
        for (memory, component), reads in offsets.items()
    )


def _live_words(nodes: list[Node], real_words: int) -> int:
    born = {node: time for time, node in enumerate(nodes) if node.op != "load"}
    last = {}
    for time, node in enumerate(nodes):
        for each in node.args:
            born.setdefault(each, time)
            last[each] = time
    changes = np.zeros(len(nodes) + 1, int)
    for node, end in last.items():
        if node.op not in ("constant", "slot", "neg") and node.kind != "bool":
            words = real_words if node.kind == "real" else 1
            changes[born[node]] += words
            changes[end + 1] -= words
    return int(changes.cumsum().max())


@functools.lru_cache(4096)
def shifts(offsets: frozenset[Offset], width: int, depth: int) -> frozenset[Offset]:
    """Of a thread's loads from a stream. Those with no shift along the row are wide words."""
    return frozenset(
        (plane + i, j, 0 if 0 <= lane + k < width else lane + k)
        for i, j, k in offsets
        for plane in range(depth)
        for lane in range(width)
    )
