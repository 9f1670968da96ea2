"""A whole CPU kernel in LLVM: a thread's share of the units, their rows, and each row's vectors.

The body is written twice: plainly, and for vectors that are partly filled or that end a row.
Both do the same arithmetic, so a point's bits do not depend on which one takes it.
"""

import functools

from hpcsim.devices.device import Target
from hpcsim.kernels.emitters.lanes import classify
from hpcsim.kernels.emitters.llvm_arrays import Items
from hpcsim.kernels.emitters.llvm_body import VectorWriter, combine
from hpcsim.kernels.emitters.llvm_queue import Queue, queued_arrays
from hpcsim.kernels.emitters.llvm_text import Text, Value, integer
from hpcsim.kernels.form import GridField, Node, Point, Program, reflection, walk
from hpcsim.kernels.schedule import Schedule
from hpcsim.kernels.tiling import BOX_WORDS, LAUNCH_WORDS, SLICES


def emit_llvm(program: Program, schedule: Schedule, target: Target) -> str:
    text = Text(schedule.width, program.real)
    loops = _Loops(text, program, schedule, target)
    loops.write()
    bits = 8 * target.vector_bytes
    kernel = text.function(
        "void @kernel(ptr %arguments, i32 %thread, i32 %threads) nounwind"
        f' "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
    )
    drains = [line for queue in loops.queues.values() for line in queue.definition()]
    return "\n".join([*kernel, *drains, *text.declarations, ""])


class _Loops:
    def __init__(self, text: Text, program: Program, schedule: Schedule, target: Target) -> None:
        self.text, self.program, self.schedule, self.target = text, program, schedule, target
        self.lanes = classify(program.body)
        geometry = (*LAUNCH_WORDS, *BOX_WORDS)
        types = ["i64"] * len(geometry) + [text.elements.get(slot, "ptr") for slot in program.slots]
        words = []
        for number, type_ in enumerate(types):
            address = text.address(Value("ptr", "%arguments"), "int64", integer(number))
            words.append(text.let(type_, f"load {type_}, {address}, align 1"))
        self.geometry = dict(zip(geometry, words))
        self.words = words[len(geometry) :]
        self.totals = {total: text.cell(text.vector("double")) for total in program.totals}
        self.queues = {
            memory: Queue(Items(text, self.words[memory.slot], memory.dtype), op, f"drain{number}")
            for number, (memory, op) in enumerate(queued_arrays(program).items())
        }
        self.point = [integer(0)] * 3
        self.edge: Value | None = None
        """In a vector at a row's end, the lanes that lie inside the box."""

    def write(self) -> None:
        text, g = self.text, self.geometry
        op = text.binary
        thread, threads = (
            text.convert("sext", Value("i32", n), "i64") for n in ("%thread", "%threads")
        )
        # Each thread takes its slices from the same share of the units, and so of the memory.
        before, slices = op("mul", thread, SLICES), op("mul", threads, SLICES)
        first, last = (
            op("sdiv", op("mul", g["units"], op("add", before, g[end])), slices)
            for end in ("first_slice", "last_slice")
        )
        tiles = op("mul", g["count1"], g["count2"])
        with text.count(first, last) as unit:
            marches = op("sdiv", unit, g["march"])
            tile = op("srem", marches, tiles)
            plane = op("add", op("sdiv", marches, tiles), op("srem", unit, g["march"]))
            self.point[0] = op("add", g["start0"], plane)
            for total, cell in self.totals.items():
                text.set(cell, text.constant("double", total.identity))
            slow, fast = self.schedule.tile_axes
            spans = {
                axis: self._span(axis, op(divide, tile, g[f"count{fast}"]))
                for axis, divide in ((slow, "sdiv"), (fast, "srem"))
            }
            rows, columns = spans[1], spans[2]
            with text.when(op("icmp slt", self.point[0], g["stop0"])), text.count(*rows) as row:
                self.point[1] = row
                self._row(*columns)
            for total, cell in self.totals.items():
                lanes = [text.lane(text.get(cell), integer(lane)) for lane in range(text.width)]
                value = functools.reduce(functools.partial(combine, text, total), lanes)
                address = text.address(
                    self.words[total.slot], "float64", op("add", g["first_unit"], unit)
                )
                text.do(f"store {value}, {address}")
        for queue in self.queues.values():
            queue.drain()

    def _span(self, axis: int, tile: Value) -> tuple[Value, Value]:
        op, g = self.text.binary, self.geometry
        start = op("add", g[f"start{axis}"], op("mul", tile, g[f"tile{axis}"]))
        return start, self.text.intrinsic(
            "smin", op("add", start, g[f"tile{axis}"]), g[f"stop{axis}"]
        )

    def _row(self, start: Value, stop: Value) -> None:
        text, op, g = self.text, self.text.binary, self.geometry
        loads = [node.detail for node in walk(self.program.body) if node.op == "load"]
        shifts = [0, *(point.offset[2] for point in loads)]
        first_plain = integer(-min(shifts))
        plain_stop = text.intrinsic("smin", stop, op("sub", g["stride1"], max(shifts)))
        last_plain = op("sub", plain_stop, text.width)
        column = text.cell("i64")
        text.set(column, start)

        def plain() -> Value:
            now = text.get(column)
            return op("and", op("icmp sge", now, first_plain), op("icmp sle", now, last_plain))

        def inside() -> Value:
            return op("icmp slt", text.get(column), stop)

        def vector(at_edge: bool) -> None:
            self.point[2] = text.get(column)
            self._prefetch()
            self.edge = self._lanes("slt", stop) if at_edge else None
            VectorWriter(text, self.lanes, self, self.target.avx512).block(
                self.program.body, self.edge
            )
            text.set(column, op("add", self.point[2], text.width))

        with text.loop(inside):
            with text.loop(plain):
                vector(at_edge=False)
            with text.when(inside()):
                vector(at_edge=True)

    def _prefetch(self) -> None:
        text, distance = self.text, self.schedule.prefetch * self.schedule.width
        loads = (node.detail for node in self.program.body if node.op == "load" and distance)
        for point in dict.fromkeys(each for each in loads if not any(each.offset)):
            address = self._address(
                point, *self.point[:2], text.binary("add", self.point[2], distance)
            )
            text.prefetch(address)

    def _lanes(self, comparison: str, column: Value) -> Value:
        """Which lanes' columns compare so with `column`."""
        text = self.text
        gap = text.intrinsic("smax", text.binary("sub", column, self.point[2]), integer(-1))
        gap = text.convert("trunc", text.intrinsic("smin", gap, integer(text.width)), "i32")
        return text.binary(f"icmp {comparison}", text.counting(integer(0, "i32")), text.splat(gap))

    def place(self, node: Node) -> Value:
        text = self.text
        if node.op == "position":
            return text.counting(self._position(*self.point))
        index = text.binary("sub", self.point[node.detail], self.geometry[f"low{node.detail}"])
        return text.counting(index) if node.detail == 2 else text.splat(index)

    def store(self, point: Point, value: Value, mask: Value | None) -> None:
        self.text.store(self._address(point, *self.point), point.field.memory.dtype, value, mask)

    def load(self, point: Point) -> Value:
        text, field = self.text, point.field
        sides = [int(shift > 0) for shift in point.offset]
        wanted = [text.binary("add", p, shift) for p, shift in zip(self.point, point.offset)]
        row = [
            self._image(field, a, sides[a], wanted[a]) if point.offset[a] else wanted[a]
            for a in (0, 1)
        ]
        if self.edge and point.offset[2]:
            value = self._load_at_end(point, row, self.edge)
        else:
            value = text.load(self._address(point, *row, wanted[2]), field.memory.dtype, self.edge)
        value = text.widen(value, field.memory.dtype)
        for (axis, side), slot in field.fixed:
            if not point.offset[axis] or side != sides[axis] or (axis == 2 and not self.edge):
                continue
            if axis == 2:
                beyond = self._lanes("sge" if side else "slt", self._wall_column(point))
            else:
                beyond = self._beyond(axis, side, wanted[axis])
            fixed = text.splat(self.words[slot])
            fixed = text.binary("icmp ne", fixed, 0) if value.element == "i1" else fixed
            value = text.select(beyond, fixed, value)
        return value

    def _wall_column(self, point: Point) -> Value:
        """The column from which this offset reads the first point on the wall's high side."""
        shift = point.offset[2]
        return self.text.binary("sub", self.geometry["high2" if shift > 0 else "low2"], shift)

    def _load_at_end(self, point: Point, row: list[Value], active: Value) -> Value:
        """Load the lanes that stay in the row, then give each of the others its image or ghost."""
        text, op, dtype = self.text, self.text.binary, point.field.memory.dtype
        shift, side = point.offset[2], int(point.offset[2] > 0)
        length = self.geometry["stride1"]
        wall = op("sub", length, shift) if side else integer(-shift)
        inside = op("and", active, self._lanes("slt" if side else "sge", wall))
        loaded = text.load(
            self._address(point, *row, op("add", self.point[2], shift)), dtype, inside
        )
        value = text.cell(loaded.type)
        text.set(value, loaded)
        for depth in range(min(shift, 0), max(shift, 0)):
            column = op("add", wall, depth)
            lane = op("and", active, self._lanes("eq", column))
            with text.when(text.any(lane)):
                image = self._image(point.field, 2, side, op("add", column, shift))
                position = self._position(row[0], row[1], image)
                if point.field.ends.ghosts:
                    stays = op("icmp ult", image, length)
                    position = text.select(
                        stays, position, self._apart(side, row[0], row[1], image)
                    )
                text.set(value, text.load_one(self._address_at(point, position), dtype), lane)
        return text.get(value)

    def _beyond(self, axis: int, side: int, p: Value) -> Value:
        wall = self.geometry[f"{'high' if side else 'low'}{axis}"]
        return self.text.binary("icmp sge" if side else "icmp slt", p, wall)

    def _image(self, field: GridField, axis: int, side: int, p: Value) -> Value:
        """Where the value of coordinate `p` is stored."""
        op, g = self.text.binary, self.geometry
        *factors, extra = reflection(field.walls[axis][side], side)
        image = integer(extra)
        for term, factor in zip((p, g[f"low{axis}"], g[f"high{axis}"]), factors):
            image = op("add", image, op("mul", term, factor))
        return self.text.select(self._beyond(axis, side, p), image, p)

    def _position(self, p0: Value, p1: Value, p2: Value) -> Value:
        op, g = self.text.binary, self.geometry
        row = op("add", op("mul", p0, g["stride0"]), op("mul", p1, g["stride1"]))
        return op("add", op("add", g["origin"], row), p2)

    def _apart(self, side: int, p0: Value, p1: Value, p2: Value) -> Value:
        op, g = self.text.binary, self.geometry
        column = op("add", g[f"end{side}"], op("mul", p2, g["column"]))
        return op("add", column, op("add", op("mul", p0, g["rows"]), p1))

    def _address(self, point: Point, *at: Value) -> Value:
        return self._address_at(point, self._position(*at))

    def _address_at(self, point: Point, position: Value) -> Value:
        text, field = self.text, point.field
        component = text.binary("mul", self.words[field.stride_slot], point.component)
        base = text.address(self.words[field.memory.slot], field.memory.dtype, component)
        return text.address(base, field.memory.dtype, position)
