"""Cutting a grid into blocks, and getting values into and out of its fields."""

import copy
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcsim
from hpcsim.grid.partition import cut, partition

mpi = pytest.mark.mpi


@given(st.lists(st.integers(1, 60), min_size=1, max_size=3), st.integers(1, 64), st.integers(1, 3))
def test_a_grid_is_cut_if_any_cut_exists(shape, ranks, least):
    possible = {1}
    for points in shape:
        possible = {n * p for n in possible for p in range(1, max(1, points // least) + 1)}
    if ranks not in possible:
        fewer = max(count for count in possible if count < ranks)
        with pytest.raises(hpcsim.InputError, match=f"use {fewer} rank"):
            partition(tuple(shape), ranks, (least,) * len(shape))
        return
    parts = partition(tuple(shape), ranks, (least,) * len(shape))
    assert math.prod(parts) == ranks
    for points, count, cuts in zip(shape, parts, cut(shape, parts, (least,) * len(shape))):
        sizes = np.diff(cuts)
        assert sizes.sum() == points and np.ptp(sizes) <= 1
        assert count == 1 or sizes.min() >= least


def test_many_ranks_get_compact_blocks_with_long_rows():
    assert partition((512, 512, 512), 4, (1, 1, 1))[2] == 1
    blocks = 2048 // np.array(partition((2048, 2048, 2048), 4096, (1, 1, 1)))
    assert blocks.min() >= 64 and blocks[2] == blocks.max()


def test_a_deep_halo_keeps_the_last_axis_whole_unless_that_costs_more_than_fusing_gains():
    ones = (1, 1, 1)
    assert partition((64, 64, 4096), 2, ones) == (1, 1, 2)
    assert partition((64, 64, 4096), 2, ones, halo_steps=4)[2] == 1
    assert partition((4, 4, 4096), 4, ones, halo_steps=4) == (1, 1, 4)


@mpi
def test_a_grid_is_cut_as_asked(context):
    ranks = context.size
    grid = hpcsim.Grid((40, 8, 12), parts=(1, 1, ranks))
    assert grid.field().local.shape == (40, 8, 12 // ranks) or 12 % ranks
    for parts in ((ranks, 2, 1), (ranks, 1), (-1, -ranks, 1), (ranks, 1.0, 1)):
        with pytest.raises(hpcsim.InputError, match="parts"):
            hpcsim.Grid((40, 8, 12), parts=parts)


@mpi
def test_a_function_of_the_coordinates_is_called_on_bounded_pieces(context):
    largest = []

    def ramp(x, y):
        assert x.shape == y.shape
        largest.append(x.size)
        return 8 * x + y

    grid = hpcsim.Grid((3000, 1500), spacing=(0.5, 2), origin=(-1, 3))
    gathered = grid.field(ramp).gather()
    assert max(largest) < 3000 * 1500 / 2
    if context.rank == 0:
        i, j = np.indices(grid.shape)
        np.testing.assert_array_equal(gathered, 8 * (0.5 * i - 1) + 2 * j + 3)


@mpi
@pytest.mark.parametrize(
    "region",
    [np.s_[4], np.s_[-1, ::3], np.s_[2:11:4, 5, 1:], np.s_[:, :, -2], np.s_[7:7], (3, 4, 5)],
)
def test_a_region_is_gathered_as_numpy_indexes_it(context, region):
    values = np.random.default_rng(0).random((13, 11, 6, 2))
    gathered = hpcsim.Grid((13, 11, 6)).field(values, components=2).gather(region)
    if context.rank == 0:
        np.testing.assert_array_equal(gathered, values[region], strict=True)


@mpi
def test_an_array_that_only_rank_0_has_is_scattered(context):
    values = np.random.default_rng(0).random((13, 11))
    shuffled = np.random.default_rng(1).permutation(13)[context.rank :: context.size]
    for layout in hpcsim.Grid(values.shape), hpcsim.IndexLayout(shuffled):
        field = layout.scatter(None if context.rank else values, "float32")
        expected = layout.field(values, "float32", components=field.components)
        np.testing.assert_array_equal(np.asarray(field), np.asarray(expected), strict=True)
        with pytest.raises(hpcsim.InputError, match=r"shape \(11, 13\) cannot fill"):
            layout.scatter(values.T)


@mpi
def test_the_local_block_is_lent_without_a_copy(context):
    values = np.arange(12 * 10, dtype="float32").reshape(12, 10)
    grid = hpcsim.Grid(values.shape)
    field, xp = grid.field(values), context.xp
    views = [field.local, xp.asarray(field), xp.from_dlpack(field)]
    with field.edit() as block:
        block += 1
    for view in views:
        np.testing.assert_array_equal(context.to_host(view), values[grid.block] + 1)
    np.testing.assert_array_equal(np.asarray(field), values[grid.block] + 1)
    if xp is np:
        for view in (field.local, block, np.from_dlpack(field)):
            with pytest.raises(ValueError, match="read-only"):
                view[0, 0] = 0


def test_pytorch_borrows_a_field(context):
    torch = pytest.importorskip("torch")
    field = hpcsim.Grid((4, 6)).field(3)
    tensor = torch.from_dlpack(field)
    assert tensor.data_ptr() == context.device.address(field.local) and tensor.sum().item() == 72


def test_a_copy_has_its_own_memory_and_the_same_boundaries(context):
    grid = hpcsim.Grid(4)
    field, new = grid.field(np.arange(4.0), boundaries=hpcsim.Fixed(9)), grid.field(dtype=float)
    copies = field.copy(), copy.copy(field), copy.deepcopy(field)
    field.fill(0)
    for each in copies:
        shift(new, each)
        assert new.gather().tolist() == [1, 2, 3, 9]


@hpcsim.stencil
def shift(new, old):
    new[0] = old[1]


@mpi
def test_an_edit_reaches_the_neighbours_ghosts(context):
    grid = hpcsim.Grid(24, periodic=True)
    old, new = grid.field(1), grid.field()
    shift(new, old)
    with old.edit() as block:
        block[...] = context.xp.arange(24)[grid.block]
    shift(new, old)
    np.testing.assert_array_equal(np.asarray(new), np.roll(np.arange(24), -1)[grid.block])


@mpi
def test_a_sampler_keeps_each_point_at_each_period(context):
    grid = hpcsim.Grid(24, periodic=True)
    old, new, clock = grid.field(np.arange(24.0)), grid.field(dtype=float), hpcsim.Counter()
    sampler = hpcsim.Sampler(old, [23, 0, 11, 0], samples=101, clock=clock, period=3)

    @hpcsim.record
    def step():
        shift(new, old)
        hpcsim.swap(old, new)
        clock.advance()
        sampler.take()

    sampler.take()
    step.repeat(302)
    series = sampler.gather()
    if context.rank == 0:
        np.testing.assert_array_equal(series, np.add.outer([23, 0, 11, 0], 3 * np.arange(101)) % 24)


def test_a_kernel_wider_than_the_halo_is_refused_with_the_remedy(context):
    @hpcsim.stencil
    def wide(new, old):
        new[0] = old[-3]

    grid = hpcsim.Grid(20)
    with pytest.raises(hpcsim.KernelError, match=r"test_grid.py, line \d+.*old.*halo=3"):
        wide(grid.field(), grid.field())


def test_a_field_cannot_be_both_the_input_and_the_output(context):
    field = hpcsim.Grid(20).field()
    with pytest.raises(hpcsim.KernelError, match="write to a second field"):
        shift(field, field)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hpcsim.Grid((4, 0)), "positive integers"),
        (lambda: hpcsim.Grid((4.5, 4)), "positive integers"),
        (lambda: hpcsim.Grid((2, 2, 2, 2)), "1, 2 or 3"),
        (lambda: hpcsim.Grid((4, 4), periodic=(True,)), "periodic has 1 values"),
        (lambda: hpcsim.Grid((4, 4), halo=5), "needs 5 points along x"),
        (lambda: hpcsim.Grid((4, 4), boundaries={"z": hpcsim.Fixed()}), "not a face"),
        (lambda: hpcsim.Grid((4, 4), boundaries="zero"), "must be hpcsim.ZeroFlux"),
        (lambda: hpcsim.Grid(4, True, boundaries=hpcsim.Fixed()), "every axis is periodic"),
        (lambda: hpcsim.Grid(4, True, boundaries={"x+": hpcsim.Fixed()}), "both faces of axis x"),
        (lambda: hpcsim.Grid(4).field(boundaries=hpcsim.Periodic()), "same axes as its grid"),
        (lambda: hpcsim.Grid((4, 4)).field(np.zeros((4, 5))), r"shape \(4, 5\) cannot fill"),
        (lambda: hpcsim.Grid(10, 10), "a shape is one tuple"),
        (lambda: hpcsim.Fixed(np.arange(3.0)), "one number"),
        (lambda: hpcsim.Grid((4, 3)).field(lambda x, y: y, components=3), "return a tuple"),
        (lambda: hpcsim.Grid((4, 4, 4)).locate([[1, 1], [2, 2], [3, 3]]), "rows of 3 whole"),
        (lambda: hpcsim.Sampler(hpcsim.Grid(9).field(), [0.5]), "not of coordinates"),
        (lambda: hpcsim.Grid(4).field().__setitem__(1, 2), "field.edit"),
        (lambda: hpcsim.Grid(4).field(dtype=complex), "dtype must be one of"),
        (lambda: hpcsim.Grid(4).field().gather(9), "not integers and rising slices"),
        (lambda: shift(hpcsim.Grid(4).field(), hpcsim.Grid(4).field()), "all on the same grid"),
    ],
)
def test_a_bad_grid_or_field_is_refused_by_its_cause(context, make, message):
    with pytest.raises(hpcsim.InputError, match=message):
        make()
