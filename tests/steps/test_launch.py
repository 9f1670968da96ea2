"""What a launch checks of its arguments before it runs."""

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
