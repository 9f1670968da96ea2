"""Assemble the stiffness matrix of linear elements row by row, so that no two threads meet."""

import functools
import math
from typing import Any

import numpy as np
import scipy

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.simplices import (
    Vector,
    cross,
    dot,
    hat_gradients,
    minus,
    scaled,
    vector,
)

_SCRATCH = 2**24
"""Rows are listed in batches that need about this many entries before repeats are dropped."""


@functools.cache
def _listing(corners: int) -> hpcsim.Kernel:
    def list_neighbours(
        i: int, starts: Values, elements: Values, which: Values, cells: Values, scratch: Values,
        counts: Values,
    ) -> None:  # fmt: skip
        first, count = (starts[i] - starts[0]) * (corners - 1), 0
        for at in range(starts[i], starts[i + 1]):
            element, own = elements[at], which[at]
            for k in range(1, corners):
                other = cells[element, (own + k) % corners]
                place = search(scratch, first, count, other)
                if place == first + count or scratch[place] != other:
                    for moved in range(first + count, place, -1):
                        scratch[moved] = scratch[moved - 1]
                    scratch[place] = other
                    count += 1
        counts[i] = count

    return hpcsim.range_kernel(list_neighbours)


def search(ordered: Values, first: int, count: int, wanted: int) -> int:
    """The first place, of `count` from `first`, whose item is not below `wanted`."""
    while count > 0:
        half = count >> 1
        below = ordered[first + half] < wanted
        first, count = (first + half + 1, count - half - 1) if below else (first, half)
    return first


@hpcsim.range_kernel
def _pack(
    i: int, starts: Values, others: int, scratch: Values, ends: Values, columns: Values
) -> None:
    first = (starts[i] - starts[0]) * others
    for k in range(ends[i + 1] - ends[i]):
        columns[ends[i] + k] = scratch[first + k]


def neighbour_pattern(cells: Values, around: Any) -> tuple[Values, Values]:
    """The starts and sorted columns of a CSR matrix of the nodes that share an element."""
    nodes, others = around.shape[0], cells.shape[1] - 1
    cuts = np.searchsorted(around.indptr, np.arange(0, cells.size, _SCRATCH // others))
    cuts = np.unique([0, *cuts, nodes])
    scratch = np.empty(others * int(np.diff(around.indptr[cuts]).max()), np.int32)
    counts, parts = np.empty(nodes, np.int32), []
    for first, stop in zip(cuts.tolist(), cuts[1:].tolist()):
        starts, own = around.indptr[first : stop + 1], counts[first:stop]
        arrays = starts, around.indices, around.data, cells, scratch, own
        hpcsim.run_on_host(_listing(others + 1), len(own), *arrays)
        ends = np.r_[0, own.cumsum()]
        parts.append(np.empty(ends[-1], np.int32))
        hpcsim.run_on_host(_pack, len(own), starts, others, scratch, ends, parts[-1])
    ends = np.r_[0, counts.cumsum()]
    return ends.astype(np.int32 if ends[-1] < 2**31 else np.int64), np.concatenate(parts)


def flux(gradients: tuple[Vector, ...], rates: Vector, fibre: Vector, sheet: Vector) -> Vector:
    """The diffusion tensor times the first of an element's hat gradients."""
    along, in_sheet, normal = rates
    own = gradients[0]
    if len(gradients) == 2 or dot(fibre, fibre) == 0:
        return scaled(along, own)
    if len(gradients) == 3:
        # A surface is its own sheet, and its fibres are laid into it.
        up = cross(gradients[1], gradients[2])
        fibre = minus(fibre, scaled(dot(fibre, up) / dot(up, up), up))
        square = dot(fibre, fibre)
        fibre = scaled(1 / math.sqrt(square) if square > 1e-6 else 0.0, fibre)
        across, extra = in_sheet, 0.0
    elif dot(sheet, sheet) > 0:
        across, extra = normal, in_sheet - normal
    else:
        across, extra = (in_sheet + normal) / 2, 0.0
    on_fibre, on_sheet = (along - across) * dot(fibre, own), extra * dot(sheet, own)
    return tuple(across * g + on_fibre * f + on_sheet * s for g, f, s in zip(own, fibre, sheet))


def directions_of(anatomy: Any, pieces: Any) -> list[Any]:
    """With NumPy: the fibres and the sheets for `direction`, empty where there are none."""
    return [
        np.empty((0, 3), np.float32) if each is None else np.ascontiguousarray(each[pieces], "f4")
        for each in (anatomy.fibres, anatomy.sheets)
    ]


def direction(rows: Values, row: int) -> Vector:
    return vector(rows, row) if len(rows) > 0 else (0.0, 0.0, 0.0)


@functools.cache
def _assembling(corners: int, tensors: bool) -> hpcsim.Kernel:
    def assemble(
        node: int, starts: Values, elements: Values, which: Values, points: Values, cells: Values,
        diffusivities: Values, fibres: Values, sheets: Values, depth: float, rows: Values,
        columns: Values, links: Values,
    ) -> None:  # fmt: skip
        first, count = rows[node], rows[node + 1] - rows[node]
        here = vector(points, node)
        for at in range(starts[node], starts[node + 1]):
            element, own = elements[at], which[at]
            others = tuple(cells[element, (own + k) % corners] for k in range(1, corners))
            places = (here,) + tuple(vector(points, other) for other in others)  # noqa: RUF005
            size, gradients = hat_gradients(places)
            rates = vector(diffusivities, element)
            if tensors:
                xy, xz, yz = tuple(diffusivities[element, k] for k in (3, 4, 5))
                rows_of_D = (rates[0], xy, xz), (xy, rates[1], yz), (xz, yz, rates[2])
                flow = tuple(dot(row, gradients[0]) for row in rows_of_D)
            else:
                fibre, sheet = direction(fibres, element), direction(sheets, element)
                flow = flux(gradients, rates, fibre, sheet)
            for other, gradient in zip(others, gradients[1:]):
                place = search(columns, first, count, other)
                # Not -=, which would be atomic.
                links[place] = links[place] - depth * size * dot(flow, gradient)

    return hpcsim.range_kernel(assemble)


def conductances(
    points: Values,
    cells: Values,
    around: Any,
    pattern: tuple[Values, Values],
    diffusivities: Values,
    fibres: Values | None,
    sheets: Values | None,
    depth: float,
) -> Any:
    """Minus the stiffness matrix, without its diagonal: CSR, in mm³/ms and double precision.

    `depth` turns a length or an area into a volume. A row is summed in the order of its elements.
    """
    rows, columns = (each.copy() for each in pattern)
    links, none = np.zeros(len(columns)), np.empty((0, 3), np.float32)
    kernel = _assembling(cells.shape[1], diffusivities.shape[1] == 6)
    hpcsim.run_on_host(
        kernel, len(points), around.indptr, around.indices, around.data,
        points, cells, diffusivities, none if fibres is None else fibres,
        none if sheets is None else sheets, float(depth), rows, columns, links,
    )  # fmt: skip
    return scipy.sparse.csr_array((links, columns, rows), (len(points),) * 2)
