"""Tell a mesh's format from its name, and find the files that belong to it."""

from dataclasses import dataclass
from pathlib import Path

import hpcsim
from hpcsim_cardiac.formats import opencarp, tetgen
from hpcsim_cardiac.formats.gmsh import read_gmsh
from hpcsim_cardiac.formats.mesh_file import MeshFile
from hpcsim_cardiac.formats.vtk_legacy import read_vtk_legacy
from hpcsim_cardiac.formats.vtk_xml import read_vtk_xml

_SINGLE = {".vtu": read_vtk_xml, ".vtp": read_vtk_xml, ".vtk": read_vtk_legacy, ".msh": read_gmsh}
_SETS = {
    "openCARP": (opencarp.SUFFIXES, (".lon",)),
    "TetGen": (tetgen.SUFFIXES, (".ortho", ".axi")),
}


@dataclass(frozen=True)
class MeshPaths:
    format: str
    parts: tuple[Path, ...]
    fibres: Path | None = None
    """The file of fibres that has the same stem, if there is one."""

    def read(self) -> MeshFile:
        if self.format in _SINGLE:
            return _SINGLE[self.format](*self.parts)
        reader = opencarp.read_opencarp if self.format == "openCARP" else tetgen.read_tetgen
        return reader(*self.parts)


def find_mesh(path: Path) -> MeshPaths:
    """`path` is a mesh's file, or one of a set of files, or their stem."""
    suffix = path.suffix.lower()
    if suffix in _SINGLE and path.is_file():
        return MeshPaths(suffix, (path,))
    for name, (suffixes, directions) in _SETS.items():
        named = suffix in suffixes + directions
        stem = path.with_suffix("") if named else path
        parts = tuple(_spelt(stem, each) for each in suffixes[:2])
        if named or any(each.exists() for each in parts):
            beside = [path] if suffix in directions else []
            beside += filter(Path.exists, (_spelt(stem, each) for each in directions))
            return MeshPaths(name, parts, next(iter(beside), None))
    if suffix in (".bpts", ".belem", ".blon") or Path(f"{path}.bpts").exists():
        raise hpcsim.InputError(
            f"{path}: openCARP's binary meshes are not supported: convert it to text or to VTK"
        )
    problem = "this is no known kind of mesh" if path.exists() else "there is no such mesh"
    raise hpcsim.InputError(f"{path}: {problem}: give a .pts, .vtu, .vtp, .vtk, .msh or .node file")


def _spelt(stem: Path, suffix: str) -> Path:
    """With the suffix in capitals, if that is how the file is named."""
    paths = [Path(f"{stem}{each}") for each in (suffix, suffix.upper(), suffix.title())]
    return next(filter(Path.exists, paths), paths[0])


def mesh_files(path: Path) -> list[Path]:
    """All that reading the mesh `path` may open."""
    found = find_mesh(path)
    return [*found.parts, *filter(None, [found.fibres])]
