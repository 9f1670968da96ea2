"""One point kernel serves every kind of layout."""

import numpy as np
import pytest

import hpcsim


def dealt(count, context):
    return hpcsim.IndexLayout(np.arange(count)[::-1][context.rank :: context.size])


LAYOUTS = {
    "line": lambda context: hpcsim.Grid(37),
    "box": lambda context: hpcsim.Grid((9, 8, 7)),
    "ids": lambda context: dealt(37, context),
}


@hpcsim.point_kernel
def mix(at, new, pairs, weights, clock, total, shift=1.0):
    first, second = pairs[at]
    new[at] = weights[0] * first + weights[1] * second + clock + shift
    pairs[at][1] = first
    total.add(first)


@pytest.mark.mpi
@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_point_kernel_computes_what_numpy_does(context, kind):
    layout = LAYOUTS[kind](context)
    values = np.random.default_rng(0).integers(0, 99, (*layout.shape, 2)).astype(np.float32)
    new, pairs, total = layout.field(), layout.field(values, components=2), hpcsim.Sum()
    mix(new, pairs, context.xp.asarray([2, 3], np.float32), hpcsim.Counter(5), total=total)
    assert total.value == values[..., 0].sum()
    new, pairs = new.gather(), pairs.gather()
    if context.rank == 0:
        assert np.array_equal(new, values @ [2, 3] + 6)
        assert np.array_equal(pairs[..., 1], values[..., 0])


def test_fields_of_two_layouts_and_arrays_at_a_grids_point_are_refused(context):
    @hpcsim.point_kernel
    def copy(at, new, old):
        new[at] = old[at]

    field = hpcsim.Grid(8).field()
    with pytest.raises(hpcsim.KernelError, match="all on the same layout"):
        copy(field, hpcsim.Grid(8).field())
    with pytest.raises(hpcsim.KernelError, match="old is an array"):
        copy(field, context.xp.zeros(9, np.float32))
