"""What a launch checks of its arguments before it runs."""

import collections

import numpy as np
import pytest

import hpcsim


@hpcsim.range_kernel
def copy(i, target, source):
    target[i] = source[i]


def test_overlapping_views_are_refused_and_disjoint_ones_run(context):
    values = context.xp.arange(8)
    with pytest.raises(hpcsim.KernelError, match="target is written and shares memory with source"):
        copy(7, values[1:], values[:-1])
    copy(4, values[4:], values[:4])
    copy(8, values[:], values[:])
    assert context.to_host(values).tolist() == [0, 1, 2, 3] * 2


def test_source_is_given_for_known_devices_only(context):
    values = context.xp.arange(8)
    with pytest.raises(hpcsim.KernelError, match="cpu or gpu, not 'cuda'"):
        copy.source(8, values, values, device="cuda")


def test_an_array_in_place_of_a_field_is_refused(context):
    @hpcsim.stencil
    def scale(field, factor):
        field[0, 0] *= factor[0, 0]

    @hpcsim.stencil
    def scale_by_index(field, factor):
        field[0, 0] *= factor[hpcsim.index()]

    factor = context.xp.arange(12.0).reshape(4, 3)
    field = hpcsim.Grid((4, 3)).field(2)
    with pytest.raises(hpcsim.KernelError, match=r"pass grid.field\(factor\)"):
        scale(field, factor)
    scale_by_index(field, factor)
    assert field.gather().tolist() == (2 * factor).tolist()


def test_a_kernel_without_effect_and_a_real_in_an_integer_field_are_refused(context):
    @hpcsim.stencil
    def forgetful(new, old):
        new = old[1] + 1  # noqa: F841

    @hpcsim.stencil
    def halve(new, old):
        new[0] = old[0] / 2

    grid = hpcsim.Grid(4)
    with pytest.raises(hpcsim.KernelError, match="has no effect"):
        forgetful(grid.field(), grid.field())
    with pytest.raises(hpcsim.KernelError, match="new is int64, and would cut"):
        halve(grid.field(dtype="int64"), grid.field())


def test_a_named_tuple_keeps_its_names(context):
    @hpcsim.range_kernel
    def line(i, out, of):
        out[i] = of.slope * i + of.height

    out = context.xp.zeros(3)
    line(3, out, collections.namedtuple("Line", "height slope")(1.0, np.float32(2)))
    assert out.tolist() == [1, 3, 5]


def test_a_fault_is_raised_in_whichever_context_launched_it(device):
    @hpcsim.range_kernel
    def pick(i, out, source, where):
        out[i] = source[where]

    for context in (hpcsim.Context(device), hpcsim.Context(device)):
        with context.as_default(), pytest.raises(hpcsim.KernelError, match="outside the array"):
            pick(1, context.xp.zeros(1), context.xp.zeros(3), 99)
            context.synchronize()
