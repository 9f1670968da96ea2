"""Point groups are groups, and lie as RELION's do."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from hpcsim_cryoem.imaging.symmetry import point_group

import hpcsim

ORDERS = {"C1": 1, "c7": 7, "D1": 2, "D2": 4, "d5": 10, "T": 12, "o": 24, "I": 60}
ORDERS |= {f"i{n}": 60 for n in (1, 2, 3, 4)}


def gaps(some, others):
    return np.abs(some[:, None] - others).max((2, 3))


@pytest.mark.parametrize(("name", "order"), ORDERS.items())
def test_a_group_is_closed_and_has_each_rotation_once(name, order):
    group = point_group(name)
    assert group.shape == (order, 3, 3)
    assert np.array_equal(group[0], np.eye(3))
    assert np.allclose(group @ group.swapaxes(1, 2), np.eye(3))
    assert np.allclose(np.linalg.det(group), 1)
    for each in group:
        assert ((gaps(each @ group, group) < 1e-12).sum(0) == 1).all()


@pytest.mark.skipif(not shutil.which("relion_refine"), reason="RELION is not installed")
@pytest.mark.parametrize("name", [name for name in ORDERS if name != "C1"])
def test_the_rotations_are_relions(name, tmp_path):
    command = ["relion_refine", "--sym", name, "--print_symmetry_ops", "--i", "a", "--o", "b"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    blocks = re.split(r"R\(\d+\)=", printed)[1:]
    theirs = np.array([block.split()[:9] for block in blocks], float).reshape(-1, 3, 3)
    assert len(theirs) == ORDERS[name]
    assert gaps(point_group(name), theirs).min(1).max() < 1e-4


@pytest.mark.parametrize(
    "name", ["", "C", "C0", "D100", "C2v", "Ih", "I5", "C-2", "C" + "9" * 5000]
)
def test_other_groups_are_refused_by_name(name):
    with pytest.raises(hpcsim.InputError, match=f"'{name}' is not supported.* 1 to 99"):
        point_group(name)
