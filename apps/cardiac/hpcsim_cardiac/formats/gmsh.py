"""Gmsh's files of versions 2.2, 4.1 and 4.2, as text or binary.

meshio cannot read 4.2, trusts every count, and misreads a short line or data that are out of order.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.gmsh_sections import Section, sections
from hpcsim_cardiac.formats.mesh_file import CORNERS, Block, MeshFile, by_kind, node_rows
from hpcsim_cardiac.formats.numbers import Values, as_type

# Each type's number of nodes. Elements of higher order list their corners first.
_TYPES = {
    "vertex": {15: 1},
    "line": {1: 2, 8: 3, 26: 4, 27: 5, 28: 6},
    "triangle": {2: 3, 9: 6, 20: 9, 21: 10, 22: 12, 23: 15, 24: 15, 25: 21},
    "quad": {3: 4, 16: 8, 10: 9, 36: 16, 37: 25, 38: 36},
    "tetra": {4: 4, 11: 10, 29: 20, 30: 35, 31: 56},
    "hexahedron": {5: 8, 17: 20, 12: 27, 92: 64, 93: 125},
    "wedge": {6: 6, 18: 15, 13: 18, 90: 40, 91: 75},
    "pyramid": {7: 5, 19: 13, 14: 14, 118: 30, 119: 55},
}
_SHAPES = {kind: (shape, nodes) for shape, kinds in _TYPES.items() for kind, nodes in kinds.items()}
_MOST_COMPONENTS = 9
_INT = np.dtype("<i4")

Groups = dict[tuple[int, int], int]
"""Each entity's first physical group, or 0, by its dimension and number."""


@dataclass(frozen=True)
class _Elements:
    block: Block
    """Its corners are the file's numbers of nodes."""
    labels: Values
    """Rows of an element's own number, its physical group and its entity."""


def read_gmsh(path: Path) -> MeshFile:
    try:
        return _read(path)
    except hpcsim.InputError:
        raise
    except ValueError as error:
        raise hpcsim.InputError(
            f"{path}: it is damaged, cut short or not supported: {error}"
        ) from None


def _read(path: Path) -> MeshFile:
    nodes, points, parts = np.empty(0, _INT), np.empty((0, 3)), list[_Elements]()
    groups: Groups = {}
    old = False
    data: dict[str, dict[str, tuple[Values, Values]]] = {"NodeData": {}, "ElementData": {}}
    for section in sections(path):
        old = section.version < 4
        if section.name == "Entities":
            groups = _groups(section)
        elif section.name == "Nodes":
            nodes, points = section.records(section.count(), 3) if old else _nodes(section)
        elif section.name == "Elements" and old:
            parts = _old_binary_elements(section) if section.binary else _old_elements(section)
        elif section.name == "Elements":
            parts = _elements(section, groups)
        elif section.name in data:
            name, numbers, values = _data(section)
            data[section.name][name] = numbers, values
        elif section.name == "PartitionedEntities":
            raise ValueError("save the mesh without its partitions")
        else:
            section.skip()
    labels = np.zeros((sum(len(part.labels) for part in parts), 3), np.int64)
    blocks = [part.block for part in parts]
    for part in parts:
        labels[part.block.elements] = part.labels
    if blocks:
        places = _places(nodes, np.concatenate([each.corners.ravel() for each in blocks]), "node")
        ends = np.cumsum([each.corners.size for each in blocks])
        blocks = [
            replace(block, corners=own.reshape(block.corners.shape))
            for block, own in zip(blocks, np.split(places, ends[:-1]))
        ]
    cell_data = {"gmsh:physical": labels[:, 1], "gmsh:geometrical": labels[:, 2]}
    cell_data = {name: each for name, each in cell_data.items() if each.any()}
    firsts = np.arange(len(labels))
    if old:
        blocks = [_without_repeats(block, firsts) for block in blocks]
    for name, (numbers, values) in data["ElementData"].items():
        rows = firsts[_places(labels[:, 0], numbers, "element")]
        cell_data[name] = _spread(values, rows, len(labels))
    node_data = {
        name: _spread(values, _places(nodes, numbers, "node"), len(nodes))
        for name, (numbers, values) in data["NodeData"].items()
    }
    return MeshFile(path, points, blocks, len(labels), cell_data, node_data, first=1)


def _shape(kind: int) -> tuple[str, int]:
    if kind not in _SHAPES:
        raise ValueError(f"elements of type {kind} are not read")
    return _SHAPES[kind]


def _groups(section: Section) -> Groups:
    groups = {}
    for dimension, count in enumerate(section.sizes(4).tolist()):
        for _ in range(count):
            (entity,) = section.integers(1).tolist()
            section.reals(6 if dimension else 3)
            physical = section.integers(section.size()).tolist()
            groups[dimension, entity] = next(iter(physical), 0)
            if dimension:
                section.integers(section.size())  # Its boundary.
            if dimension and section.version > 4.1:
                section.integers(2 * section.size())  # What is embedded in it.
    return groups


def _nodes(section: Section) -> tuple[Values, Values]:
    numbers, points = [np.empty(0, np.int64)], [np.empty((0, 3))]
    for _ in range(section.sizes(4)[0]):
        dimension, _, parametric = section.integers(3).tolist()
        numbers.append(section.sizes(count := section.size()))
        width = 3 + max(dimension, 0) * bool(parametric)
        points.append(section.reals(count * width).reshape(count, width)[:, :3])
    return np.concatenate(numbers), np.concatenate(points)


def _elements(section: Section, groups: Groups) -> list[_Elements]:
    parts, first = [], 0
    for _ in range(section.sizes(4)[0]):
        dimension, entity, kind = section.integers(3).tolist()
        (shape, nodes), count = _shape(kind), section.size()
        rows = section.sizes(count * (1 + nodes)).reshape(count, 1 + nodes)
        group = groups.get((dimension, entity), 0)
        labels = np.c_[rows[:, 0], np.full((count, 2), (group, entity))]
        places = np.arange(first, first := first + count, dtype=np.int32)
        parts.append(_Elements(Block(shape, rows[:, 1 : 1 + CORNERS[shape]], places), labels))
    return parts


def _old_elements(section: Section) -> list[_Elements]:
    """Each line has an element's number, its type, its number of tags, those, and its nodes."""
    values, starts, widths = section.lines(section.count())
    values = as_type(values, _INT)
    if widths.min(initial=4) < 4:
        raise ValueError(f"element {values[starts[widths.argmin()]]} lacks its type or nodes")
    return _by_type(
        section.path,
        values,
        values[starts + 1],
        starts,
        starts + 3,
        starts + widths,
        values[starts + 2],
    )


def _old_binary_elements(section: Section) -> list[_Elements]:
    """A type, a count and a number of tags lead that many elements. Gmsh's count is always 1."""
    left, values = section.count(), section.ahead(_INT)
    runs, at, reach = [np.empty((4, 0), np.int64)], 0, 16
    while left:
        kind, count, tags = header = (
            values[at : at + 3].tolist() if at + 3 < len(values) else [0] * 3
        )
        if not 0 < count <= left or tags < 0:
            raise ValueError(f"$Elements lacks {left:,} of its elements")
        width = 1 + tags + _shape(kind)[1]
        stride = 3 + count * width
        whole = min(reach, left // count, (len(values) - at) // stride)
        if not whole:
            raise ValueError("$Elements ends early")
        alike = (values[at : at + whole * stride].reshape(whole, stride)[:, :3] == header).all(1)
        run = whole if alike.all() else int(alike.argmin())
        starts = (at + 3 + stride * np.arange(run)[:, None] + width * np.arange(count)).ravel()
        runs.append(np.stack(np.broadcast_arrays(kind, starts, starts + width, tags)))
        at, left, reach = at + stride * run, left - count * run, 2 * run + 16
    section.integers(at)
    kinds, starts, ends, counts = np.concatenate(runs, 1)
    return _by_type(section.path, values, kinds, starts, starts + 1, ends, counts)


def _by_type(
    path: Path, values: Values, kinds: Values, starts: Values, tags: Values, ends: Values,
    counts: Values,
) -> list[_Elements]:  # fmt: skip
    """Where in `values` each element starts, has the first of `counts` tags, and ends."""
    parts = []
    for kind, chosen in by_kind(kinds):
        (shape, nodes), first, count = _shape(int(kind)), tags[chosen], counts[chosen]
        labels = np.zeros((len(chosen), 3), np.int64)
        labels[:, 0] = values[starts[chosen]]
        if (wrong := (count < 0) | (first + count + nodes != ends[chosen])).any():
            raise ValueError(
                f"element {labels[wrong.argmax(), 0]} must have its tags and {nodes} nodes"
            )
        for k in (0, 1):
            labels[count > k, 1 + k] = values[first[count > k] + k]
        corners = node_rows(values, first + count, CORNERS[shape], path)
        parts.append(_Elements(Block(shape, corners, chosen), labels))
    return parts


def _without_repeats(block: Block, firsts: Values) -> Block:
    """Version 2 repeats an element for each of its physical groups. `firsts` notes the one kept."""
    rows = block.corners.view(f"V{block.corners.itemsize * block.corners.shape[1]}").ravel()
    _, kept, alike = np.unique(rows, return_index=True, return_inverse=True)
    firsts[block.elements] = block.elements[kept[alike]]
    kept.sort()
    return Block(block.shape, block.corners[kept], block.elements[kept])


def _data(section: Section) -> tuple[str, Values, Values]:
    """An array's name, the numbers of its nodes or elements, and their values."""
    names = [section.line() for _ in range(section.count())]
    for _ in range(section.count()):
        section.line()
    counts = [section.count() for _ in range(section.count())]
    if len(counts) < 3 or not 1 <= counts[1] <= _MOST_COMPONENTS:
        raise ValueError(f"${section.name} must state 1 to {_MOST_COMPONENTS} components")
    name, width = "".join(names[:1]).strip('"'), counts[1]
    if section.version <= 4.1:
        return name, *section.records(counts[2], width)
    numbers, values = [np.empty(0, np.int64)], [np.empty(0)]
    for _ in range(section.sizes(4)[0]):
        numbers.append(section.sizes(section.size()))
        values.append(section.reals(len(numbers[-1]) * width))
    return name, np.concatenate(numbers), np.concatenate(values).reshape(-1, width)


def _spread(values: Values, rows: Values, count: int) -> Values:
    """What the file gives no value has NaN."""
    whole = np.full((count, values.shape[1]), np.nan)
    whole[rows] = values
    return whole[:, 0] if values.shape[1] == 1 else whole


def _places(known: Values, wanted: Values, thing: str) -> Values:
    """Where each of the `wanted` numbers is among the `known`, which may be in any order."""
    order = np.argsort(known, kind="stable").astype(np.int32)
    ranked = known[order]
    if (again := ranked[1:] == ranked[:-1]).any():
        raise ValueError(f"two {thing}s have the number {ranked[again.argmax()]}")
    if len(ranked) and int(ranked[-1]) - int(ranked[0]) == len(ranked) - 1:
        places = wanted - ranked[0]  # A search takes many times as long.
        absent = (wanted < ranked[0]) | (wanted > ranked[-1])
    else:
        places, absent = np.searchsorted(ranked, wanted), ~np.isin(wanted, ranked, kind="sort")
    if absent.any():
        raise ValueError(f"{thing} {wanted[absent.argmax()]} is out of range: none has that number")
    return order[places]
