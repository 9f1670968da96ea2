"""How a stencil on a masked grid finds its neighbours and its index, through the grid's bricks."""

from hpcsim.kernels.form import Memory, Node, Offset, Point
from hpcsim.kernels.reading.builder import Builder, Number
from hpcsim.kernels.signature import kind_of, padded_axes


class BrickLookup:
    """Claims three slots, for the `places`, `table` and `corners` of `hpcsim.grid.bricks`.

    A brick has `2**bits` entries along each axis. Nothing is checked, since the launch refuses
    offsets past the halo, and no kernel can write the tables.
    """

    def __init__(self, build: Builder, dimensions: int, bits: int) -> None:
        self._build, self._axes, self._bits = build, padded_axes(dimensions), bits
        places, self._table, self._corners = (
            Memory(build.slot("address"), "int32") for _ in range(3)
        )
        self._place = self._fetch(places, build.pure("position", "int"))
        self.reads: dict[Node, Point] = {}
        """What each read of a neighbour stands for."""

    def load(self, point: Point, stride: Node) -> Node:
        """All fields share the look-up of an offset. `stride` parts this one's components."""
        apply = self._build.apply
        position = self._fetch(self._table, apply("add", self._place, self._shift(point.offset)))
        first = apply("mul", stride, point.component) if point.component else 0
        node = self._fetch(point.field.memory, apply("add", position, first))
        self.reads[node] = point
        return node

    def index(self) -> tuple[Number, ...]:
        apply, bits, count = self._build.apply, self._bits, len(self._axes)
        first = apply("mul", apply("shr", self._place, bits * count), count)
        return tuple(
            apply(
                "add",
                self._fetch(self._corners, apply("add", first, axis)),
                apply("and", apply("shr", self._place, bits * (count - 1 - axis)), 2**bits - 1),
            )
            for axis in range(count)
        )

    def _shift(self, offset: Offset) -> int:
        return sum(offset[axis] << self._bits * n for n, axis in enumerate(reversed(self._axes)))

    def _fetch(self, memory: Memory, index: Number) -> Node:
        """Of what the kernel does not write, so one read serves throughout."""
        build = self._build
        args = build.cast(index, "int"), build.cast(True, "bool")
        return build.pure("fetch", kind_of(memory.dtype), *args, detail=memory)
