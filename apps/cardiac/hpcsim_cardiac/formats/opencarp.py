"""openCARP's text files: meshes, fibres, lists of nodes or elements, and values by node."""

from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.mesh_file import CORNERS, Block, MeshFile, by_kind, node_rows
from hpcsim_cardiac.formats.numbers import WORD, Lines, Values, integers, word

SUFFIXES = (".pts", ".elem", ".lon")
_SHAPES = {word("Ln"): "line", word("Tr"): "triangle", word("Qd"): "quad", word("Tt"): "tetra"}
_OTHERS = {word("Hx"): "hexahedra", word("Pr"): "prisms", word("Py"): "pyramids"}


def read_opencarp(points: Path, elements: Path) -> MeshFile:
    coordinates = Lines.read(points).counted("nodes").table(3)
    lines = Lines.read(elements).counted("elements")
    values, starts = lines.values, lines.starts[:-1]
    blocks, tags = [], np.zeros(len(lines), np.int32)
    if np.count_nonzero(words := values >= WORD) > len(lines):
        words[starts] = False
        if words.any():
            line = int(np.searchsorted(starts, words.argmax())) - 1
            raise lines.error(line, "only numbers may follow the element's type")
    for kind, chosen in by_kind(values[starts]):
        if kind in _OTHERS:
            raise lines.error(
                chosen[0], f"{_OTHERS[kind]} are not read from this format: convert it to VTK"
            )
        if kind not in _SHAPES:
            raise lines.error(chosen[0], "an element's type must be Tt, Tr, Qd or Ln")
        corners = CORNERS[_SHAPES[kind]]
        extra, firsts = lines.widths[chosen] - 1 - corners, starts[chosen] + 1
        if (wrong := (extra < 0) | (extra > 1)).any():
            raise lines.error(chosen[wrong][0], f"{corners} nodes and a tag must follow this type")
        blocks.append(Block(_SHAPES[kind], node_rows(values, firsts, corners, elements), chosen))
        tagged = slice(None) if extra.all() else extra > 0
        tags[chosen[tagged]] = integers(values[firsts[tagged] + corners], elements, "tags")
    return MeshFile(elements, coordinates, blocks, len(lines), {"tags": tags})


def read_directions(path: Path, elements: int, nodes: int) -> Values:
    """Fibres, and perhaps sheets and normals, from .lon or from Chaste's .axi and .ortho.

    The line before them, with a count of vectors or of elements, may be missing.
    """
    lines = Lines.read(path)
    table = (lines[1:] if lines.widths[0] == 1 else lines).table(3, 6, 9)
    if len(table) not in (elements, nodes):
        raise hpcsim.InputError(
            f"{path}: it holds {len(table):,} fibres, but the mesh has {elements:,} elements "
            f"(and {nodes:,} nodes)"
        )
    return table


def _after_header(lines: Lines, things: str) -> Lines | None:
    """What follows a count and the word intra or extra, if the file starts with those."""
    if len(lines) < 2 or lines.values[lines.starts[1]] not in (word("in"), word("ex")):
        return None
    if (count := lines.values[0]) != len(lines) - 2:
        raise lines.error(0, f"{count:,.0f} {things} are promised, but {len(lines) - 2:,} follow")
    return lines[2:]


def _indices(lines: Lines, values: Values, count: int, thing: str) -> Values:
    indices = integers(values, lines.path, f"{thing} numbers")
    if (outside := (indices < 0) | (indices >= count)).any():
        raise lines.error(
            outside.argmax(), f"this is out of range: the mesh has {thing}s 0 to {count - 1:,}"
        )
    return indices


def _read_list(path: Path, count: int, thing: str) -> Values:
    lines = Lines.read(path)
    listed = _after_header(lines, f"{thing}s")
    if listed is None and len(lines) > 1 and lines.values[0] == len(lines) - 1:
        # A sorted list may just happen to start with the number of the lines after the first.
        if (np.diff(lines.values) > 0).all():
            raise lines.error(
                0, f"this may be a count or one of the {thing}s: start the file with the count, "
                "and then a line with the word intra",
            )  # fmt: skip
        listed = lines[1:]
    listed = lines if listed is None else listed
    return _indices(listed, listed.table(1)[:, 0], count, thing)


def read_vertices(path: Path, nodes: int) -> Values:
    """The nodes, counted from 0, in a .vtx file or a bare list."""
    return _read_list(path, nodes, "node")


def read_elements(path: Path, elements: int) -> Values:
    """The elements, counted from 0, in a .regele file or a bare list."""
    return _read_list(path, elements, "element")


def read_node_values(path: Path, nodes: int) -> Values:
    """(nodes,) from a .dat file, with a line for each node, or an .adj file of nodes and values.

    A node that an .adj file leaves out has NaN.
    """
    lines = Lines.read(path)
    listed = _after_header(lines, "values")
    if listed is None:
        headed = len(lines) > 1 and lines.widths[0] == 1
        headed = headed and (lines.widths[1] == 2 or len(lines) - 1 == nodes == lines.values[0])
        listed = lines.counted("values") if headed else lines
    table = listed.table(1, 2)
    if table.shape[1] == 2:
        values = np.full(nodes, np.nan)
        indices = _indices(listed, table[:, 0], nodes, "node")
        values[indices] = table[:, 1]
        if (replaced := values[indices] != table[:, 1]).any():
            raise listed.error(replaced.argmax(), "another line gives this node another value")
        return values
    if len(table) != nodes:
        raise hpcsim.InputError(
            f"{path}: it holds {len(table):,} values, but the mesh has {nodes:,} nodes"
        )
    return table[:, 0]
