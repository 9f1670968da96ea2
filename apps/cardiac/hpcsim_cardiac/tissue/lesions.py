"""Close the leaks of a thin lesion on a mesh."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hpcsim_cardiac.tissue.settings import Region

if TYPE_CHECKING:
    from hpcsim_cardiac.geometry.mesh import Mesh

# On three hearts, `scatter` was 0 to 0.02 for lines, and 0.025 to 0.75 for 2% to 80% of fibrosis.
_SCATTERED = 0.023
_FEW_GROUPS = 5


def with_seals(mesh: "Mesh", region: Region, covered: Any, lines: Any) -> Any:
    """A lesion's pieces. If it is sealed, it joins `lines`, the earlier ones that are."""
    wanted = region.sealed
    if wanted is None:
        # Sealing would add half as much again to fibrosis, which tags or a file may hold too.
        listed = region.tags or region.elements
        wanted = not (region.fraction or (listed and scatter(mesh, covered) > _SCATTERED))
    if not wanted:
        return covered
    grown = covered | (sealed(mesh, lines | covered) & ~lines)
    lines |= grown
    return grown


def scatter(mesh: "Mesh", lesion: Any) -> float:
    """Near 0 for lines and solid scars, which are few and have whole tissue close by.

    Sparse fibrosis falls into many parts, denser fibrosis leaves islands of whole tissue, and the
    densest has nodes far from any. This is the number of all three, over the border's nodes.
    """

    def touched(pieces: Any) -> Any:
        return mesh.lumped(pieces.astype(float)) > 0

    inside = touched(lesion)
    border, near = inside & touched(~lesion), ~inside
    for _ in range(2):
        near = touched(np.concatenate([near[cells].any(1) for cells in mesh.cells.values()]))
    own = [cells[lesion[mesh.spans[corners]]] for corners, cells in mesh.cells.items()]
    spokes = [np.c_[cells[:, 0].repeat(cells.shape[1]), cells.ravel()] for cells in own]
    edges = mesh.edges()
    groups = _groups(np.concatenate([*spokes, edges[~inside[edges].any(1)]]).T, len(inside))
    count = len(np.unique(groups[mesh.used])) - _FEW_GROUPS + (border & ~near).sum()
    return float(max(count, 0) / max(border.sum(), 1))


def sealed(mesh: "Mesh", lesion: Any) -> Any:
    """These pieces, and those that would let a wave past them.

    The two banks of a line that is one element wide share no face, but may share a node, and the
    potential is the node's. There, the bank with the fewer elements gives way.
    """
    lesion = lesion.copy()
    for corners in mesh.cells.keys() - {2}:
        cells, own = mesh.cells[corners], lesion[mesh.spans[corners]]
        latest = np.flatnonzero(own)
        while latest.size:
            rim = np.zeros(len(mesh.points_mm), bool)
            rim[cells[latest]] = True
            banks = np.flatnonzero(rim[cells].any(1) & ~own)
            latest = banks[_lesser_banks(cells[banks], rim)] if banks.size else banks
            own[latest] = True
    return lesion


def _lesser_banks(cells: Any, rim: Any) -> Any:
    """The cells that, round a node of the rim, no chain of faces joins to its largest group."""
    cells = np.sort(cells, axis=1)
    count, corners = cells.shape
    sides = [np.delete(np.arange(corners), left_out) for left_out in range(corners)]
    faces = cells[:, sides].reshape(-1, corners - 1)
    order = np.lexsort(faces.T)
    twins = np.flatnonzero((faces[order[1:]] == faces[order[:-1]]).all(1))
    # The graph's vertices are the cells' corners, and a shared face joins its own in pairs.
    places = np.arange(cells.size).reshape(count, corners)[:, sides].reshape(faces.shape)
    pairs = places[order[twins]].ravel(), places[order[twins + 1]].ravel()
    groups = _groups(pairs, cells.size)
    ranks = (np.bincount(groups)[groups] * cells.size + groups).reshape(cells.shape)
    best = np.zeros(len(rim), np.int64)
    np.maximum.at(best, cells, ranks)
    return np.flatnonzero((rim[cells] & (ranks < best[cells])).any(1))


def _groups(pairs: Any, count: int) -> Any:
    """For each of so many things, a number that it shares with those that the pairs join it to."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(pairs[0]), bool), tuple(pairs)), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]
