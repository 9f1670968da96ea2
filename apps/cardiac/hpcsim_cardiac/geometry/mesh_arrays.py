"""Find a mesh's fibres, sheets and tags among its file's arrays, and take them to its pieces."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.mesh_file import MeshFile
from hpcsim_cardiac.formats.numbers import integers
from hpcsim_cardiac.formats.opencarp import read_directions
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.simplices import dot, minus, scaled, vector

# Names are compared in lower case, without punctuation. The first pattern that fits decides.
_NAMES = {
    "fibres": (
        r"fib(re|er)?s?(dir(ection)?s?|orientations?|long)?|f0|lon",
        r"(?!.*(sheet|normal|trans|cross)).*fib.*",
    ),
    "sheets": (r"(fib(re|er)s?)?sheets?(dir(ection)?s?|orientations?)?|s0",),
    "tags": (
        r"(elem(ent)?|cell)?tags?", r"gmshphysical", r"(model)?regions?(ids?)?",
        r"material(ids?)?|labels?|domainid|cellentityids",
    ),
}  # fmt: skip


def _search(arrays: Mapping[str, Values], what: str, pattern: str, exact: bool) -> list[str]:
    widths = (1,) if what == "tags" else (3, 6, 9)
    return [
        name
        for name, values in arrays.items()
        if math.prod(values.shape[1:]) in widths
        and re.fullmatch(pattern, name if exact else re.sub(r"[\W_]", "", name.lower()))
    ]


def _find(file: MeshFile, what: str, name: str | None) -> tuple[Values, bool] | None:
    """The array of fibres, sheets or tags, and whether it is by node."""
    sources = (
        (file.cell_data, file.elements, "elements"),
        (file.node_data, len(file.points), "nodes"),
    )
    for pattern in [re.escape(name)] if name else _NAMES[what]:
        for arrays, count, things in sources:
            if not (found := _search(arrays, what, pattern, exact=bool(name))):
                continue
            if len(found) > 1:
                raise hpcsim.InputError(
                    f"{file.path}: the {what} may be any of {', '.join(found)}: name the array"
                )
            if len(values := arrays[found[0]]) != count:
                raise hpcsim.InputError(
                    f"{file.path}: {found[0]} holds {len(values):,} {what}, "
                    f"but the mesh has {count:,} {things}"
                )
            return values, things == "nodes"
    if name:
        raise hpcsim.InputError(
            f"{file.path}: no array of {'numbers' if what == 'tags' else 'vectors'} is called "
            f"{name!r}, for the {what}. Its arrays are: "
            + (", ".join([*file.cell_data, *file.node_data]) or "none")
        )
    return None


def piece_tags(
    file: MeshFile, cells: Mapping[int, Values], parents: Values, name: str | None
) -> Values:
    """From nodes, a piece takes the tag that most of its corners have, or the lowest of those."""
    found = _find(file, "tags", name)
    if found is None:
        return np.zeros(len(parents), np.int32)
    tags = integers(found[0].ravel(), file.path, "tags")
    if not found[1]:
        return tags[parents]
    parts = []
    for each in cells.values():
        own = np.sort(tags[each], axis=1)
        votes = sum((own == column[:, None]).astype(np.int8) for column in own.T)
        parts.append(own[np.arange(len(own)), np.argmax(votes, axis=1)])
    return np.concatenate(parts)


@hpcsim.range_kernel
def _mean_axes(
    i: int, rows: Values, table: Values, column: int, fibres: Values, out: Values
) -> None:
    """The unit mean of some rows of the table, at right angles to the fibre if there are any."""
    total = 0.0, 0.0, 0.0
    for k in range(rows.shape[1]):
        own = tuple(table[rows[i, k], column + axis] for axis in (0, 1, 2))
        # A fibre has no sense: v and -v are the same.
        total = minus(total, scaled(1.0 if dot(total, own) < 0 else -1.0, own))
    before = dot(total, total)
    if len(fibres) > 0:
        fibre = vector(fibres, i)
        total = scaled(dot(fibre, fibre), minus(total, scaled(dot(total, fibre), fibre)))
    square = dot(total, total)
    factor = 0.0 if square <= 1e-6 * before and math.isfinite(before) else 1 / math.sqrt(square)
    out[i, 0], out[i, 1], out[i, 2] = scaled(factor, total)


def piece_directions(
    file: MeshFile,
    cells: Mapping[int, Values],
    parents: Values,
    fibres: Path | str | None,
    sheets: Path | str | None,
) -> tuple[Values | None, Values | None]:
    """Fibres and sheets. Each comes from a file, from the array of that name, or from a search."""

    def load(what: str, source: Path | str | None) -> tuple[Values, bool] | None:
        if not isinstance(source, Path):
            return _find(file, what, source)
        table = read_directions(source, file.elements, len(file.points))
        return table, len(table) != file.elements

    def axes(found: tuple[Values, bool], column: int, along: Values) -> Values:
        table, out, first = (
            np.require(found[0], None, ["C", "A"]),
            np.empty((len(parents), 3), "f4"),
            0,
        )
        for rows in cells.values() if found[1] else [parents[:, None]]:
            span = slice(first, first := first + len(rows))
            hpcsim.run_on_host(_mean_axes, len(rows), rows, table, column, along[span], out[span])
        if not np.isfinite(out.sum()):
            element = parents[~np.isfinite(out).all(1)][0] + file.first
            raise hpcsim.InputError(
                f"{file.path}: the fibre or sheet of element {element} is not finite"
            )
        return out

    if (found := load("fibres", fibres)) is None:
        return None, None
    along = axes(found, 0, np.empty((0, 3), np.float32))
    if sheets is None and found[0].shape[1] > 3:
        return along, axes(found, 3, along)
    if sheets is None and isinstance(fibres, Path):
        return along, None  # The mesh's own sheets belong to other fibres.
    found = load("sheets", sheets)
    return along, None if found is None else axes(found, 0, along)
