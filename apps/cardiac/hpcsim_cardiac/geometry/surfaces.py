"""Which nodes of a pair of ventricles, or of one, lie on the base, epicardium and endocardia."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Anatomy, Values


@dataclass(frozen=True, eq=False)
class Surfaces:
    """Lists of nodes. `left` and `right` are endocardia, and a lone ventricle is `left`."""

    base: Values
    epicardium: Values
    left: Values
    right: Values


def surfaces_of_nodes(
    anatomy: Anatomy,
    base: Sequence[int] | Values,
    epicardium: Sequence[int] | Values,
    left: Sequence[int] | Values,
    right: Sequence[int] | Values = (),
) -> Surfaces:
    lists = [np.unique(np.asarray(nodes, np.int64)) for nodes in (base, epicardium, left, right)]
    names = ("base", "epicardium", "left endocardium", "right endocardium")
    count = len(anatomy.points_mm)
    for name, nodes in zip(names, lists):
        if len(nodes) < 3 and (len(nodes) or name != names[-1]):
            raise hpcsim.InputError(
                f"{anatomy.source}: the {name} has {len(nodes)} nodes, too few for a surface"
            )
        if (wrong := nodes[(nodes < 0) | (nodes >= count)]).size:
            raise hpcsim.InputError(
                f"{anatomy.source}: the {name} lists node {wrong[0]}, "
                f"but the nodes are 0 to {count - 1}"
            )
    for name, nodes in zip(names[2:], lists[2:]):
        if np.isin(nodes, lists[1]).sum() > len(nodes) / 2:
            raise hpcsim.InputError(f"{anatomy.source}: most of the {name} is epicardium too")
    return Surfaces(*lists)


def surfaces_of_labels(
    anatomy: Anatomy, array: str = "class", labels: Sequence[int] = (1, 2, 3, 4)
) -> Surfaces:
    """`labels` are the point array's values on base, epicardium, left and right endocardium."""
    values = anatomy.node_data.get(array)
    if values is None or values.size != len(values):
        raise hpcsim.InputError(
            f"{anatomy.source} has no point array {array!r} of labels. "
            f"Its point arrays are: {', '.join(anatomy.node_data) or 'none'}"
        )
    return surfaces_of_nodes(anatomy, *(np.flatnonzero(values == label) for label in labels))


def surfaces_of_shape(anatomy: Anatomy) -> Surfaces:
    """For ventricles that are cut off by a plane: without that face, their surface falls apart."""
    from scipy.spatial import ConvexHull

    nodes, faces = np.unique(anatomy.faces(), return_inverse=True)
    points, faces = anatomy.points_mm[nodes], faces.reshape(-1, 3)
    edges = np.concatenate([faces[:, :2], faces[:, 1:], faces[:, ::2]])
    h, (axis, depths) = anatomy.spacing_mm, _below_widest_face(points)
    deep = max(2.4 * h, 0.1 * depths.max(initial=0))
    count = len(_sides(edges, depths < deep))
    refusal = hpcsim.InputError(
        f"{anatomy.source}: found no flat base that parts an epicardium from one or two "
        "endocardia. Give the surfaces, as labels in a point array or as lists of nodes, or "
        "use a smaller spacing if a wall is thin."
    )
    if count not in (2, 3):
        raise refusal
    # The shallowest cut that does as much. A base can be a little rounded, or have steps.
    for tolerance in sorted((0.1 * h, 0.5 * h, 1.2 * h, deep / 2, deep)):
        if len(sides := _sides(edges, base := depths < tolerance)) == count:
            break
    spreads = [_spreads(points[side], axis) for side in sides]
    outer = int(np.argmax([spread.sum() for spread in spreads]))
    epicardium, _ = sides.pop(outer), spreads.pop(outer)
    # Through a hole, the epicardium would take in an endocardium, and so lose that cavity.
    from_base = points - points[base].mean(axis=0)
    enclosed = np.linalg.det(from_base[faces[np.isin(faces, epicardium).all(axis=1)]]).sum() / 6
    if enclosed < 0.75 * ConvexHull(points[epicardium]).volume:
        raise refusal
    # Seen along the axis, the left ventricle is a disc and the right a crescent.
    endocardia = [nodes[sides[k]] for k in np.argsort([-low / high for low, high in spreads])]
    return surfaces_of_nodes(anatomy, nodes[base], nodes[epicardium], *endocardia)


def _sides(edges: Values, base: Values) -> list[Values]:
    """The large parts of a surface that meet its base, each with its rim."""
    from scipy.sparse import coo_array, csgraph

    ends = base[edges]
    kept, crossing = edges[~ends.any(axis=1)], edges[ends[:, 0] != ends[:, 1]]
    graph = coo_array((np.ones(len(kept), bool), tuple(kept.T)), (len(base),) * 2)
    part, sides = csgraph.connected_components(graph, directed=False)[1], []
    for label in np.flatnonzero(np.bincount(part) > max(0.02 * len(base), 3)):
        if len(rim := crossing[(part[crossing] == label).any(axis=1)]):
            sides.append(np.union1d(np.flatnonzero(part == label), rim))
    return sides


def _below_widest_face(points: Values) -> tuple[Values, Values]:
    """The normal of the convex hull's largest face, which spans a cavity, and depths below it."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = ConvexHull(points)
    except (QhullError, ValueError):  # All in one plane, or none.
        return np.zeros(3), np.zeros(len(points))
    a, b, c = points[hull.simplices].transpose(1, 0, 2)
    plane = hull.equations[np.linalg.norm(np.cross(b - a, c - a), axis=1).argmax()]
    return plane[:3], -(points @ plane[:3] + plane[3])


def _spreads(points: Values, axis: Values) -> Values:
    """The two principal variances across the axis, the smaller first."""
    return np.linalg.eigvalsh(np.cov((points - np.outer(points @ axis, axis)).T))[1:]
