"""Atomic models in the PDB and mmCIF formats."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

import hpcsim

_SUFFIXES = (".pdb", ".ent", ".cif", ".mmcif")
_MOST_BYTES = 512 << 20


@dataclass(frozen=True)
class Atoms:
    positions_A: npt.NDArray[np.float64]
    """Rows of x, y and z."""
    weights: npt.NDArray[np.float64]
    """Atomic number times occupancy."""


def is_model(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def read_atoms(path: Path) -> Atoms:
    """The first model as it is listed, without water. No assembly is built."""
    import gemmi

    name = path.name.lower()
    text = hpcsim.read_plain(path, _MOST_BYTES, gzipped=name.endswith(".gz"))
    is_cif = name.removesuffix(".gz").endswith("cif")
    try:
        structure = gemmi.read_structure_string(
            text, format=gemmi.CoorFormat.Mmcif if is_cif else gemmi.CoorFormat.Pdb
        )
    except (RuntimeError, ValueError, IndexError) as error:
        raise hpcsim.InputError(f"{path}: it cannot be read as a model: {error}") from None
    structure.remove_waters()
    atoms = [each.atom for each in structure[0].all()] if len(structure) else []
    positions = np.array([atom.pos.tolist() for atom in atoms])
    weights = np.array([atom.element.atomic_number * max(atom.occ, 0) for atom in atoms], float)
    if not weights.any():
        raise hpcsim.InputError(f"{path}: the model has no atoms of a known element, but for water")
    if not (sound := np.isfinite(positions).all(1) & np.isfinite(weights)).all():
        serial = atoms[sound.argmin()].serial
        raise hpcsim.InputError(f"{path}: atom {serial} has no position or no occupancy")
    return Atoms(positions[weights > 0], weights[weights > 0])
