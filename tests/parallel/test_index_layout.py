"""Fields over shuffled lists of ids, read through their ghosts."""

import numpy as np
import pytest

import hpcsim

pytestmark = pytest.mark.mpi


@hpcsim.range_kernel
def add_neighbours(i, new, old, neighbours):
    total = old[i]
    for k in range(neighbours.shape[1]):
        total += old[neighbours[i, k]]
    new[i] = total


@pytest.mark.parametrize(("items", "seed"), [(500, 0), (2, 1), (5000, 2)])
def test_a_gather_sees_the_owners_latest_values(context, items, seed):
    rng = np.random.default_rng(seed)
    graph, values = rng.integers(items, size=(items, 3)), rng.integers(9, size=items)
    owners, order = rng.integers(context.size, size=items), rng.permutation(items)
    owned = order[owners[order] == context.rank]
    ghosts = np.setdiff1d(graph[owned], owned)[::-1]
    layout = hpcsim.IndexLayout(owned, ghosts)
    places = np.zeros(items, int)
    places[np.r_[owned, ghosts]] = np.arange(owned.size + ghosts.size)
    neighbours = context.xp.asarray(places[graph[owned]])
    old, new = layout.field(values), layout.field(dtype=values.dtype)

    @hpcsim.record
    def step():
        add_neighbours(layout, new, old, neighbours)
        hpcsim.swap(old, new)

    step.repeat(4)
    for _ in range(4):
        values = values + values[graph].sum(axis=1)
    gathered = old.gather()
    if context.rank == 0:
        np.testing.assert_array_equal(gathered, values)


def test_ids_that_do_not_cover_the_whole_are_refused_on_every_rank(context):
    with pytest.raises(hpcsim.InputError, match="owned twice"):
        hpcsim.IndexLayout([0, 0] if context.rank == 0 else [])
    with pytest.raises(hpcsim.InputError, match="ids must lie from 0 to 1"):
        hpcsim.IndexLayout([0, 5] if context.rank == 0 else [])
