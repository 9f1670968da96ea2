"""The filled part of the ranks' sums is all that they need to send."""

from contextlib import closing

import numpy as np
import pytest
from hpcsim_cryoem.imaging.lattice import Lattice
from hpcsim_cryoem.imaging.poses import matrices_of, random_poses
from hpcsim_cryoem.imaging.terms import terms_of
from hpcsim_cryoem.reconstruction.sharing import Sharing, plain_bytes
from hpcsim_cryoem.reconstruction.sums import Sums


@pytest.mark.mpi
@pytest.mark.parametrize(("dimensions", "box", "shell", "pad"), [(3, 32, 16, 2), (2, 25, 9, 1)])
def test_an_owner_gets_the_plain_sum_for_under_55_per_cent_of_its_bytes(
    context, dimensions, box, shell, pad
):
    random, xp = np.random.default_rng(context.rank), context.xp
    poses = random_poses(random, 600)
    if dimensions == 2:
        poses = matrices_of(random.uniform(0, 360, (600, 1)) * [0, 0, 1])
    values = xp.asarray(random.uniform(1, 2, (600, terms_of(box).count(shell))), "f4")
    sums = Sums(3, box, dimensions, shell, pad)
    sums.insert(xp.asarray(poses, "f4"), xp.arange(600, dtype="i4") % 3, values * (1 + 2j), values)
    plain, used = [sums.data.copy(), sums.weights.copy()], []
    for each in plain:
        context.sum(each)
    classes, owners, before = [slice(1), slice(1, 3)], [context.size - 1, 0], context.moved_bytes
    with closing(Sharing(context)) as sharing:
        sharing.add_up([sums.part(each) for each in classes], owners, used.append)
    assert context.moved_bytes - before <= 0.55 * plain_bytes(box, dimensions, pad, 3, context.size)
    assert used == [n for n in range(2) if owners[n] == context.rank]
    for n in used:
        for pair in zip((sums.data, sums.weights), plain):
            np.testing.assert_allclose(*(context.to_host(x[classes[n]]) for x in pair), rtol=1e-5)


@pytest.mark.parametrize("shape", [(2, 15, 15, 15), (7, 16, 16)])
def test_transforms_in_pieces_are_those_in_one(context, monkeypatch, shape):
    maps = context.xp.asarray(np.random.default_rng(0).normal(size=shape), "f4")
    lattice, found = Lattice(shape[-1], len(shape) - 1, 6), []
    for working_bytes in (1 << 30, 9000):
        monkeypatch.setattr(context, "working_bytes", working_bytes)
        values = lattice.transform(maps)
        found.append([context.to_host(each) for each in (values, lattice.invert(values))])
    for whole, pieces in zip(*found):
        np.testing.assert_allclose(pieces, whole, atol=1e-5 * abs(whole).max())
