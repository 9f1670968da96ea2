"""Write a `Mesh` for openCARP."""

from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.rows import write_rows
from hpcsim_cardiac.geometry.mesh import Mesh


def write_opencarp(stem: Path, mesh: Mesh) -> None:
    """`stem`.pts in µm, `stem`.elem, and `stem`.lon if there are fibres."""
    with hpcsim.replacing(Path(f"{stem}.pts")) as file:
        file.write(f"{len(mesh.points_mm)}\n")
        write_rows(file, "%.12g %.12g %.12g", mesh.points_mm * 1000)
    with hpcsim.replacing(Path(f"{stem}.elem")) as file:
        file.write(f"{len(mesh.tags)}\n")
        for corners, span in mesh.spans.items():
            row = {4: "Tt", 3: "Tr", 2: "Ln"}[corners] + " %d" * (corners + 1)
            write_rows(file, row, np.c_[mesh.cells[corners], mesh.tags[span]])
    if vectors := [each for each in (mesh.fibres, mesh.sheets) if each is not None]:
        with hpcsim.replacing(Path(f"{stem}.lon")) as file:
            file.write(f"{len(vectors)}\n")
            write_rows(file, " ".join(["%.8g"] * 3 * len(vectors)), np.hstack(vectors))
