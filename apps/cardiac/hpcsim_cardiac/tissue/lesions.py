"""Close the leaks of a thin lesion on a mesh."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from hpcsim_cardiac.geometry.mesh import Mesh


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
    from scipy.sparse import coo_array, csgraph

    cells = np.sort(cells, axis=1)
    count, corners = cells.shape
    sides = [np.delete(np.arange(corners), left_out) for left_out in range(corners)]
    faces = cells[:, sides].reshape(-1, corners - 1)
    order = np.lexsort(faces.T)
    twins = np.flatnonzero((faces[order[1:]] == faces[order[:-1]]).all(1))
    # The graph's vertices are the cells' corners, and a shared face joins its own in pairs.
    places = np.arange(cells.size).reshape(count, corners)[:, sides].reshape(faces.shape)
    pairs = places[order[twins]].ravel(), places[order[twins + 1]].ravel()
    graph = coo_array((np.ones(len(pairs[0]), bool), pairs), (cells.size, cells.size))
    groups = csgraph.connected_components(graph, directed=False)[1]
    ranks = (np.bincount(groups)[groups] * cells.size + groups).reshape(cells.shape)
    best = np.zeros(len(rim), np.int64)
    np.maximum.at(best, cells, ranks)
    return np.flatnonzero((rim[cells] & (ranks < best[cells])).any(1))
