"""Point groups, in RELION's orientations."""

import re

import numpy as np

import hpcsim
from hpcsim_cryoem.imaging.poses import Reals, turns

HIGHEST_FOLD = 99

_GOLDEN = (1 + 5**0.5) / 2
_X, _Z = (1, 0, 0), (0, 0, 1)

# Two rotations that generate each group, as (fold, axis).
_POLYHEDRA = {
    "T": ((3, _Z), (2, (0, 2**0.5, 1))),
    "O": ((4, _Z), (3, (1, 1, 1))),
    "I1": ((2, _Z), (5, (0, 1, _GOLDEN))),
    "I2": ((2, _Z), (5, (1, 0, _GOLDEN))),
    "I3": ((5, _Z), (2, (-1, 0, _GOLDEN))),
    "I4": ((5, _Z), (2, (1, 0, _GOLDEN))),
}
_POLYHEDRA["I"] = _POLYHEDRA["I2"]


def point_group(name: str) -> Reals:
    """The rotations G for which map(G r) = map(r), as (order, 3, 3) with the identity first."""
    if generators := _POLYHEDRA.get(name.upper()):
        return _closure(np.concatenate([_cycle(*each)[1:2] for each in generators]))
    axial = re.fullmatch("([CD])0*([1-9][0-9]{0,8})", name.upper())
    if not axial or int(axial[2]) > HIGHEST_FOLD:
        raise hpcsim.InputError(
            f"the symmetry {name!r} is not supported: use Cn or Dn with n from 1 to "
            f"{HIGHEST_FOLD}, T, O, I, or I1 to I4 (no mirrors, no helices)"
        )
    about_z = _cycle(int(axial[2]), _Z)
    return about_z if axial[1] == "C" else np.concatenate([about_z, about_z @ _cycle(2, _X)[1]])


def _cycle(fold: int, axis: tuple[float, float, float]) -> Reals:
    return turns(np.outer(np.arange(fold) * 360 / fold, axis) / np.linalg.norm(axis))


def _closure(generators: Reals) -> Reals:
    found = [np.eye(3)]
    for known in found:  # It grows until no product is new.
        for product in known @ generators:
            if np.abs(found - product).max((1, 2)).min() > 1e-6:
                found.append(product)
    return np.array(found)
