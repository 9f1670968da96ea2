"""The maps that particles are simulated from: files of density, atomic models or the phantom."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.atoms import Atoms, is_model, read_atoms
from hpcsim_cryoem.maps.inputs import load_reference, pixel_size, read_density
from hpcsim_cryoem.simulation.phantom import FILL
from hpcsim_cryoem.simulation.points import Volume, blur_points

SMALLEST_BOX, USUAL_BOX, LARGEST_BOX = 8, 64, 1024
_PHANTOM_WIDTH_A = 325


def choose_grid(
    sources: Sequence[Path], box: int | None, pixel_A: float | None
) -> tuple[int, float]:
    """What is not given keeps the first map's field of view, or leaves room around the molecule."""
    width_A, usual_box = float(_PHANTOM_WIDTH_A), USUAL_BOX
    if maps := [path for path in sources if not is_model(path)]:
        found = read_density(maps[0])
        usual_box = len(found.values)
        width_A = usual_box * pixel_size(maps[0], found, found.pixel_A or pixel_A)
    elif sources:
        reach_A = max(np.linalg.norm(each.positions_A, axis=1).max() for each in _models(sources))
        width_A = max(2 * float(reach_A), 10) / FILL
    if box is None:
        box = usual_box
        if pixel_A and abs(width_A / pixel_A - box) > 0.5:
            box = 2 * round(min(width_A / pixel_A, 1e9) / 2)
    if not SMALLEST_BOX <= box <= LARGEST_BOX:
        raise hpcsim.InputError(
            f"the box would be {box:,} pixels for a width of {width_A:.0f} Å, and must be "
            f"{SMALLEST_BOX} to {LARGEST_BOX:,}: give box_px, or another pixel_size_A"
        )
    return box, pixel_A or float(f"{width_A / box:.6g}")


def load_sources(
    sources: Sequence[Path], box: int, pixel_A: float, b_factor_A2: float
) -> list[Volume]:
    """The B-factor blurs the atoms of models."""
    models, maps = iter(_models(sources)), []
    for path in sources:
        if not is_model(path):
            maps.append(load_reference(path, box, pixel_A))
            continue
        atoms = next(models)
        reach_A = np.linalg.norm(atoms.positions_A, axis=1).max()
        if reach_A > box * pixel_A / 2:
            raise hpcsim.InputError(
                f"{path}: atoms lie up to {reach_A:.0f} Å from the centre, and the box is only "
                f"{box * pixel_A:.0f} Å wide: raise box_px or pixel_size_A"
            )
        maps.append(blur_points(atoms.positions_A, box, pixel_A, b_factor_A2, atoms.weights))
    return maps


def _models(sources: Sequence[Path]) -> list[Atoms]:
    """All move with the first one's centre of mass, so that they stay superposed."""
    models = [read_atoms(path) for path in sources if is_model(path)]
    if not models:
        return []
    centre = np.average(models[0].positions_A, 0, models[0].weights)
    return [Atoms(each.positions_A - centre, each.weights) for each in models]
