"""VTK's legacy files (.vtk) of unstructured grids and surfaces, as text or binary."""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.headed import read_headed
from hpcsim_cardiac.formats.mesh_file import MeshFile
from hpcsim_cardiac.formats.numbers import Values, as_type, parse
from hpcsim_cardiac.formats.vtk_cells import NUMBER_TYPES, POLYDATA, vtk_mesh

_TYPES = {
    "char": "i1", "signed_char": "i1", "unsigned_char": "u1", "short": "i2", "unsigned_short": "u2",
    "int": "i4", "unsigned_int": "u4", "long": "i8", "unsigned_long": "u8", "float": "f4",
    "double": "f8", "vtkidtype": "i4",
    **{f"vtktype{name}": name for name in NUMBER_TYPES},
}  # fmt: skip
_LISTS = {
    "CELLS": "cells", "VERTICES": "verts", "LINES": "lines", "POLYGONS": "polys",
    "TRIANGLE_STRIPS": "strips",
}  # fmt: skip
_COMPONENTS = {"VECTORS": 3, "NORMALS": 3, "TENSORS": 9, "GLOBAL_IDS": 1, "PEDIGREE_IDS": 1}
_START = re.compile(
    rb"# vtk DataFile Version (\d).*\n\s*+(?:.*\n)?(?=\s*(?:ascii|binary)\s)",
    re.I,
)
_LINE = re.compile(rb"\s*([^\n]*)\n?")
_METADATA = re.compile(rb"\s*METADATA.*?(\n\r?\n|\Z)", re.S)


class _Stream:
    def __init__(self, text: bytes, at: int) -> None:
        self.text, self.at, self.heading = text, at, ""
        self.binary = self.line()[0].upper() == "BINARY"

    def line(self) -> list[str]:
        """The words of the next line that has any."""
        if skipped := _METADATA.match(self.text, self.at):
            self.at = skipped.end()
        found = _LINE.match(self.text, self.at)
        assert found
        self.at, self.heading = found.end(), found[1][:300].decode(errors="replace").strip()
        return self.heading.split()

    def array(self, rows: int, components: int, kind: str) -> Values:
        if (name := kind.lower()) not in _TYPES and name not in NUMBER_TYPES:
            raise ValueError(f"{kind:.30} is no type of number that is read")
        dtype, count = np.dtype(_TYPES.get(name, name)), rows * components
        if rows < 0 or components < 1 or count > len(self.text):
            raise ValueError(f"the file cannot hold {count:,} numbers")
        if self.binary:
            values = np.frombuffer(self.text, dtype.newbyteorder(">"), count, self.at)
            self.at += values.nbytes
        else:
            values = as_type(self._numbers(count), dtype)
        return values.astype(dtype).reshape((rows, components) if components > 1 else rows)

    def _numbers(self, count: int) -> Values:
        """Only parsing tells where an array ends, so ever larger windows are tried."""
        window = 12 * count + 100
        while count:
            part = memoryview(self.text)[self.at : self.at + window]
            values, ends = parse(part)
            if len(values) > count or len(part) < window:
                line = int(np.searchsorted(ends, count))
                if line < len(ends) - 1 or len(part) < window:
                    if len(values) < count or ends[line] != count:
                        raise ValueError(f"{count:,} numbers must follow")
                    breaks = np.flatnonzero(np.frombuffer(part, np.uint8) == ord("\n"))
                    self.at += int(breaks[line]) if line < len(breaks) else len(part)
                    return values[:count]
            window *= 2
        return np.empty(0)


def read_vtk_legacy(path: Path) -> MeshFile:
    text = read_headed(path)
    if not (start := _START.match(text)):
        raise hpcsim.InputError(
            f"{path}: a .vtk file must start with '# vtk DataFile Version', a title, "
            "and a line that says ASCII or BINARY"
        )
    stream = _Stream(text, start.end())
    try:
        return _read(path, stream, with_offsets=int(start[1]) >= 5)
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise hpcsim.InputError(
            f"{path}: it is damaged, cut short or not supported at {stream.heading[:60]!r} "
            f"({error})"
        ) from None


def _read(path: Path, stream: _Stream, with_offsets: bool) -> MeshFile:
    points, kinds, rows = np.empty(0), np.empty(0), 0
    lists: dict[str, tuple[Values, Values, Values]] = {}
    data: dict[str, dict[str, Values]] = {"CELL_DATA": {}, "POINT_DATA": {}}
    arrays: dict[str, Values] = {}
    while words := stream.line():
        key = words[0].upper()
        if key == "DATASET":
            if words[1].upper() not in ("UNSTRUCTURED_GRID", "POLYDATA"):
                raise ValueError("a mesh is an UNSTRUCTURED_GRID or a POLYDATA")
        elif key == "POINTS":
            points = stream.array(int(words[1]), 3, words[2])
        elif key in _LISTS and with_offsets:
            offsets = stream.array(int(words[1]), 1, stream.line()[1]).astype(np.int64)
            nodes = stream.array(int(words[2]), 1, stream.line()[1])
            if offsets[:1].any():
                raise ValueError("the offsets must start with 0")
            lists[_LISTS[key]] = offsets[:-1], np.diff(offsets), nodes
        elif key in _LISTS:
            nodes = stream.array(int(words[2]), 1, "int")
            counts = _counts(nodes, int(words[1]))
            lists[_LISTS[key]] = counts + 1, nodes[counts], nodes
        elif key == "CELL_TYPES":
            kinds = stream.array(int(words[1]), 1, "int")
        elif key in data:
            arrays, rows = data[key], int(words[1])
        elif key == "FIELD":
            for _ in range(int(words[2])):
                name, components, tuples, kind = stream.line()
                arrays[unquote(name)] = stream.array(int(tuples), int(components), kind)
        elif key == "SCALARS":
            before = stream.at
            if stream.line()[0].upper() != "LOOKUP_TABLE":
                stream.at = before
            arrays[unquote(words[1])] = stream.array(rows, int((*words, "1")[3]), words[2])
        elif key in _COMPONENTS:
            arrays[unquote(words[1])] = stream.array(rows, _COMPONENTS[key], words[2])
        elif key == "TEXTURE_COORDINATES":
            arrays[unquote(words[1])] = stream.array(rows, int(words[2]), words[3])
        elif key in ("LOOKUP_TABLE", "COLOR_SCALARS"):
            each = 4 if key == "LOOKUP_TABLE" else rows
            stream.array(int(words[2]), each, "unsigned_char" if stream.binary else "float")
        else:
            raise ValueError("a keyword was expected")
    cells = [(kinds, *lists["cells"])] if "cells" in lists else []
    for name, code in POLYDATA.items():
        if name in lists:
            cells.append((np.full(len(lists[name][0]), code), *lists[name]))
    return vtk_mesh(path, points, cells, data["CELL_DATA"], data["POINT_DATA"])


def _counts(nodes: Values, cells: int) -> Values:
    """Where each cell's count stands, in a list of counts that are each followed by their nodes."""
    runs, at, reach = [np.empty(0, np.int64)], 0, 16
    while at < len(nodes):
        stride = int(nodes[at]) + 1
        if stride < 1:
            raise ValueError("a cell has a negative number of nodes")
        alike = nodes[at : at + reach * stride : stride] == nodes[at]
        run = len(alike) if alike.all() else int(alike.argmin())
        runs.append(at + stride * np.arange(run))
        at, reach = at + stride * run, 2 * run + 16
    places = np.concatenate(runs)
    if len(places) != cells or at != len(nodes):
        raise ValueError(f"the list does not hold {cells:,} cells")
    return places
