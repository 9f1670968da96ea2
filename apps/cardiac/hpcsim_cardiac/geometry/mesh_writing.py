"""Write a `Mesh` for openCARP or as VTU."""

from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.anatomy import Values
from hpcsim_cardiac.geometry.mesh import Mesh

_ROWS = 2**16


def _write_rows(file: Any, row: str, table: Values) -> None:
    for first in range(0, len(table), _ROWS):
        part = table[first : first + _ROWS]
        file.write(f"{row}\n" * len(part) % tuple(part.ravel().tolist()))


def write_opencarp(stem: Path, mesh: Mesh) -> None:
    """`stem`.pts in µm, `stem`.elem, and `stem`.lon if there are fibres."""
    with hpcsim.replacing(Path(f"{stem}.pts")) as file:
        file.write(f"{len(mesh.points_mm)}\n")
        _write_rows(file, "%.12g %.12g %.12g", mesh.points_mm * 1000)
    with hpcsim.replacing(Path(f"{stem}.elem")) as file:
        file.write(f"{len(mesh.tags)}\n")
        for corners, span in mesh.spans.items():
            row = {4: "Tt", 3: "Tr", 2: "Ln"}[corners] + " %d" * (corners + 1)
            _write_rows(file, row, np.c_[mesh.cells[corners], mesh.tags[span]])
    if vectors := [each for each in (mesh.fibres, mesh.sheets) if each is not None]:
        with hpcsim.replacing(Path(f"{stem}.lon")) as file:
            file.write(f"{len(vectors)}\n")
            _write_rows(file, " ".join(["%.8g"] * 3 * len(vectors)), np.hstack(vectors))


def write_vtu(path: Path, mesh: Mesh) -> None:
    """In mm, uncompressed, with the cell arrays `tags`, `fibres` and `sheets`."""
    sizes = np.repeat(list(mesh.cells), [len(each) for each in mesh.cells.values()])
    sections: dict[str, dict[str, Values | None]] = {
        "PointData": dict(mesh.node_data),
        "CellData": {"tags": mesh.tags, "fibres": mesh.fibres, "sheets": mesh.sheets},
        "Points": {"Points": mesh.points_mm},
        "Cells": {
            "connectivity": np.concatenate([each.ravel() for each in mesh.cells.values()]),
            "offsets": sizes.cumsum(),
            "types": np.array([0, 0, 3, 5, 10], np.uint8)[sizes],
        },
    }
    lines = [
        '<VTKFile type="UnstructuredGrid" version="1.0" byte_order="LittleEndian" '
        'header_type="UInt64"><UnstructuredGrid>',
        f'<Piece NumberOfPoints="{len(mesh.points_mm)}" NumberOfCells="{len(sizes)}">',
    ]
    arrays, offset = [], 0
    for section, named in sections.items():
        lines.append(f"<{section}>")
        for name, values in named.items():
            if values is None:
                continue
            kind = {"f": "Float", "i": "Int"}.get(values.dtype.kind, "UInt")
            lines.append(
                f'<DataArray type="{kind}{8 * values.itemsize}" Name={quoteattr(name)} '
                f'NumberOfComponents="{values[0].size}" format="appended" offset="{offset}"/>'
            )
            arrays.append(np.ascontiguousarray(values, values.dtype.newbyteorder("<")))
            offset += 8 + values.nbytes
        lines.append(f"</{section}>")
    lines.append('</Piece></UnstructuredGrid><AppendedData encoding="raw">_')
    with hpcsim.replacing(path) as file:
        file.buffer.write("\n".join(lines).encode())
        for values in arrays:
            file.buffer.write(values.nbytes.to_bytes(8, "little"))
            file.buffer.write(values.data)
        file.buffer.write(b"\n</AppendedData></VTKFile>\n")
