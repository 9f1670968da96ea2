"""Gmsh's files of versions 2 and 4, as text or binary."""

from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.mesh_file import CORNERS, Block, MeshFile


def read_gmsh(path: Path) -> MeshFile:
    import meshio

    try:
        mesh = meshio.gmsh.read(path)
    except IndexError:
        raise hpcsim.InputError(
            f"{path}: an element's node is out of range, or a line is cut short"
        ) from None
    except Exception as error:  # meshio raises whatever its parsing runs into.
        raise hpcsim.InputError(f"{path}: this cannot be read as a Gmsh file. {error}") from None
    blocks, count = [], 0
    for cells in mesh.cells:
        shape = cells.type.rstrip("0123456789")
        corners = np.ascontiguousarray(cells.data[:, : CORNERS[shape]], np.int32)
        # Version 2 repeats an element for each physical group that it is in.
        rows = corners.view(f"V{corners.itemsize * corners.shape[1]}")
        kept = np.sort(np.unique(rows, return_index=True)[1]).astype(np.int32)
        blocks.append(Block(shape, corners[kept], count + kept))
        count += len(corners)
    cell_data = {name: np.concatenate(parts) for name, parts in mesh.cell_data.items() if parts}
    node_data = {name: each for name, each in mesh.point_data.items() if name != "gmsh:dim_tags"}
    points = np.asarray(mesh.points, float).reshape(-1, 3)
    return MeshFile(path, points, blocks, count, cell_data, node_data, first=1)
