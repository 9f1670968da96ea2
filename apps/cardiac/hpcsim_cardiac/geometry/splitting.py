"""From a file's elements of any shape to the simplices that are tissue."""

import itertools

import numpy as np

from hpcsim_cardiac.formats.mesh_file import Block
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.simplices import group_rows

_FACES = {
    "pyramid": ((0, 1, 2, 3), (0, 1, 4), (1, 2, 4), (2, 3, 4), (3, 0, 4)),
    "wedge": ((0, 1, 2), (3, 4, 5), (0, 1, 4, 3), (1, 2, 5, 4), (2, 0, 3, 5)),
    "hexahedron": (
        (0, 1, 2, 3), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7),
    ),
}  # fmt: skip

Simplices = tuple[Values, Values]
"""(m, corners) nodes, and (m,) their elements in the file."""


def _triangles(faces: Values) -> list[Values]:
    """A quadrilateral is cut from its lowest node, so that both its elements cut it alike."""
    if faces.shape[1] == 3:
        return [faces]
    turned = np.take_along_axis(faces, (faces.argmin(1)[:, None] + np.arange(4)) % 4, 1)
    return [turned[:, :3], turned[:, [0, 2, 3]]]


def _split(block: Block) -> list[Simplices]:
    """A solid becomes the cones from its lowest node to the faces that do not have that node."""
    if block.shape == "quad":
        return [(each, block.elements) for each in _triangles(block.corners)]
    if block.shape not in _FACES:
        return [(block.corners, block.elements)]
    apex, parts = block.corners.min(1, keepdims=True), []
    for face in _FACES[block.shape]:
        for base in _triangles(block.corners[:, face]):
            # A collapsed element repeats nodes.
            kept = (base != apex).all(1) & (base != np.roll(base, 1, axis=1)).all(1)
            parts.append((np.c_[apex, base][kept], block.elements[kept]))
    return parts


def _lie_on(small: Values, large: Values, nodes: int) -> Values:
    """Whether each of the `small` simplices is a face or an edge of one of the `large`."""
    marked, width = np.zeros(nodes, bool), small.shape[1]
    marked[small] = True
    near = large[marked[large].sum(1, dtype=np.int8) >= width]
    sides = near[:, list(itertools.combinations(range(large.shape[1]), width))].reshape(-1, width)
    groups = group_rows(np.r_[small, sides[marked[sides].all(1)]])
    return np.isin(groups[: len(small)], groups[len(small) :])


def tissue_simplices(blocks: list[Block], nodes: int, outlined: bool) -> dict[int, Simplices]:
    """By the number of corners, in the file's order, without the faces of tetrahedra.

    In a file that is `outlined`, lines along other elements' edges only mark curves.
    """
    parts = [part for block in blocks for part in _split(block)]
    kinds: dict[int, Simplices] = {}
    for corners in (4, 3, 2):
        own = [part for part in parts if part[0].shape[1] == corners]
        if not own:
            continue
        cells, elements = own[0]
        if len(own) > 1:
            cells, elements = map(np.concatenate, zip(*own))
            order = np.argsort(elements, kind="stable")
            cells, elements = cells[order], elements[order]
        for larger, _ in kinds.values() if corners == 3 or outlined else ():
            kept = ~_lie_on(cells, larger, nodes)
            cells, elements = cells[kept], elements[kept]
        if len(cells):
            kinds[corners] = np.ascontiguousarray(cells), elements
    return kinds
