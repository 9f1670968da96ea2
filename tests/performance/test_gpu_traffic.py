"""The GPU model's counts, against every address that a small launch would make."""

import itertools
import math

import numpy as np
import pytest
import scipy.sparse

import hpcsim
from hpcsim import Schedule
from hpcsim.performance.gpu.counts import work_of
from hpcsim.performance.gpu.geometry import spanned
from hpcsim.performance.gpu.instructions import SPECIAL
from hpcsim.performance.machines import load_profile

H100 = load_profile("h100")
STAR = ((0, 0, 0), (-2, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 3))
CUBE = tuple(itertools.product((-1, 0, 1), repeat=3))


@pytest.fixture(autouse=True)
def cuda_compiles():
    """Nothing here is run."""


def work(kernel, *arguments, schedule=None):
    (launch,) = hpcsim.record(lambda: kernel(*arguments)).launches
    return work_of(launch.workload(H100.target), schedule or Schedule(), H100.processor)


def blocks_of(shape, schedule):
    """The points of each block."""
    _, rows, length = shape
    across, down = schedule.block
    points = np.indices(shape).reshape(3, -1)
    slab, row, column = points[0] // schedule.depth, points[1], points[2] // schedule.width
    numbers = (slab * rows + row // down) * length + column // across
    if schedule.flat:
        numbers = ((slab * rows + row) * (length // schedule.width) + column) // schedule.threads
    return [points[:, numbers == number] for number in np.unique(numbers)]


@pytest.mark.parametrize("offsets", [STAR, CUBE])
@pytest.mark.parametrize(
    ("shape", "schedule"),
    [
        ((4, 8, 1024), Schedule()),
        ((4, 51, 99), Schedule(block=(256, 1))),
        ((8, 32, 1024), Schedule(4, 4, (32, 8), flat=False)),
        ((6, 32, 255), Schedule(1, 2, (16, 16), flat=False)),
        ((4, 64, 128), Schedule(block=(4, 32), flat=False)),
        ((8, 64, 64), Schedule(2, 4, (128, 1))),
    ],
)
def test_a_stencil_reads_from_l2_the_sectors_that_its_blocks_touch(offsets, shape, schedule):
    @hpcsim.stencil
    def add(new, old):
        new[0, 0, 0] = sum([old[at] for at in offsets])

    grid, sectors = hpcsim.Grid(shape, periodic=True, halo=3), 0
    for points in blocks_of(shape, schedule):
        read = (points[:, None] + np.transpose(offsets)[..., None]).reshape(3, -1)
        sectors += np.unique(np.ravel_multi_index(read, shape, mode="wrap") // 8).size
    counted = work(add, grid.field(), grid.field(), schedule=schedule)
    assert counted.l2_read == pytest.approx(32 * sectors, rel=0.05)
    assert sum(use.read + use.written for use in counted.uses) == 8 * np.prod(shape)
    assert counted.flops == (len(offsets) - 1) * np.prod(shape)


@pytest.mark.parametrize(("start", "size", "grain"), [(0, 128, 128), (4, 128, 128), (-4, 40, 12)])
def test_the_lines_of_a_run_are_the_mean_over_its_places(start, size, grain):
    firsts = start + grain * np.arange(128)
    lines = (firsts + size - 1) // 128 - firsts // 128 + 1
    assert spanned(start, size, grain) == pytest.approx(lines.mean())


@hpcsim.range_kernel
def gather(i, out, table, places):
    out[i] = table[places[i]]


@hpcsim.range_kernel
def scatter(i, bins, places):
    bins[places[i]] += 1


@pytest.mark.parametrize("stride", [1, 2, 8, 11])
def test_a_strided_gather_reads_whole_sectors(context, stride):
    count, xp = 1 << 17, context.xp
    out, table = xp.zeros(count, "float32"), xp.zeros(count * stride, "float32")
    counted = work(gather, count, out, table, xp.asarray(np.arange(count, dtype="int32") * stride))
    assert counted.l2_read == pytest.approx(count * (4 + min(32, 4 * stride)), rel=0.01)
    assert counted.l2_written == pytest.approx(4 * count)
    assert sum(use.read for use in counted.uses) == pytest.approx(count * (4 + 4 * stride), 0.01)
    assert not any(use.scattered for use in counted.uses)


def test_a_random_gather_costs_a_sector_an_item_unless_l1_holds_its_table():
    count, rng = 1 << 21, np.random.default_rng(0)
    with hpcsim.Context("cpu").as_default():
        large, small = (
            work(gather, count, np.zeros(count, "f"), np.zeros(n, "f"), rng.integers(0, n, count))
            for n in (1 << 23, 64)
        )
    assert large.l2_read == pytest.approx(count * (8 + 32), rel=0.02)
    assert small.l2_read == pytest.approx(count * 8, rel=0.03)
    assert max(use.scattered for use in large.uses) > count * 32


def test_a_gather_needs_room_only_for_the_part_of_a_table_that_it_reaches():
    count, rng = 1 << 22, np.random.default_rng(0)
    places = 16 * rng.choice(1 << 20, 100_000, replace=False)[rng.integers(0, 100_000, count)]
    with hpcsim.Context("cpu").as_default():
        counted = work(gather, count, np.zeros(count, "f"), np.zeros(1 << 24, "f"), places)
    (table,) = (use for use in counted.uses if use.scattered)
    assert table.distinct == pytest.approx(64 * 100_000, rel=0.1)


def test_a_loop_that_is_cut_short_still_reaches_all_of_its_row():
    @hpcsim.range_kernel
    def row_sums(i, out, table):
        total = 0.0
        for k in range(table.shape[1]):
            total += table[i, k]
        out[i] = total

    with hpcsim.Context("cpu").as_default():
        table = np.zeros((20_000, 1000), "f")
        counted = work(row_sums, len(table), np.zeros(len(table), "f"), table)
    assert sum(use.read for use in counted.uses) == pytest.approx(table.nbytes)


def test_what_is_the_same_in_each_round_is_fetched_once():
    @hpcsim.range_kernel
    def powers(i, out, bases, rounds):
        total = 1.0
        for _ in range(rounds):
            total *= bases[i]
        out[i] = total

    with hpcsim.Context("cpu").as_default():
        counted = work(powers, 4096, np.zeros(4096, "f"), np.zeros(4096, "f"), 50)
    assert (counted.l1_bytes, counted.flops) == pytest.approx((8 * 4096, 50 * 4096))


def test_a_threads_points_share_a_flux():
    def flux(u):
        return math.exp(u * u)

    @hpcsim.stencil
    def carry(new, old):
        new[0] = flux(old[0]) - flux(old[-1])

    grid = hpcsim.Grid(4096, periodic=True)
    for width, fluxes in (1, 2), (4, 5):
        counted = work(carry, grid.field(), grid.field(), schedule=Schedule(width))
        assert counted.mix[SPECIAL] == pytest.approx(fluxes * 4096 / 32 / width)


def test_atomics_on_one_word_are_seen_to_contend():
    count = 1 << 18
    with hpcsim.Context("cpu").as_default():
        one, apart = (
            work(scatter, count, np.zeros(count, "f"), places)
            for places in (np.zeros(count, int), np.arange(count))
        )
    assert (one.contended, one.atomic_repeats) == pytest.approx((count, count * 31 / 32))
    assert apart.contended == apart.atomic_repeats == 0
    assert (one.crowded_lines, apart.crowded_lines) == pytest.approx((1, count / 32), rel=0.01)
    assert apart.atomic_sectors == pytest.approx(count / 8)


def test_a_sample_finds_the_one_long_row_and_all_the_entries():
    size, longest, rng = 200_000, 30_000, np.random.default_rng(0)
    lengths = rng.integers(0, 4, size)
    lengths[123_456] = longest
    starts = np.append(0, lengths.cumsum())
    columns = np.arange(starts[-1]) % size
    entries = scipy.sparse.csr_array((np.ones(columns.size, "f"), columns, starts), (size, size))
    with hpcsim.Context("cpu").as_default():
        matrix = hpcsim.SparseMatrix(entries, format="csr")
        counted = work(matrix.multiply, matrix.field(), matrix.field())
    stored = 8 * entries.nnz + (8 + 2 + 4) * size  # With the starts, the lengths and the vector.
    assert sum(use.read for use in counted.uses) == pytest.approx(stored, rel=0.1)
    assert counted.longest[0] > longest / 4  # Up to four rounds wait together.


def test_fused_steps_move_each_field_once_and_compute_their_margins_again():
    @hpcsim.stencil
    def smooth(new, old):
        new[0, 0, 0] = old[-1, 0, 0] + old[1, 0, 0] + old[0, -1, 0] + old[0, 0, 1]

    grid = hpcsim.Grid((16, 48, 48), periodic=True)
    new, old = grid.field(), grid.field()
    step = hpcsim.record(lambda: (smooth(new, old), hpcsim.swap(new, old)))
    assert step.most_steps(H100.target) >= 4
    schedule = Schedule(1, 16, (32, 32), flat=False, shared=True, steps=4)
    counted = work_of(step.launches[0].workload(H100.target), schedule, H100.processor)
    assert counted.blocks == 4  # Cores of 24 by 24.
    assert sum(use.read + use.written for use in counted.uses) == 8 * 16 * 48 * 48
    assert counted.l2_read >= 4 * (16 + 8) * 32 * 32 * 4
    assert counted.flops == 4 * 3 * 16 * 48 * 48
