"""A kernel that is given a selection runs at its points alone, and leaves the others."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
import scipy.sparse

import hpcsim
from hpcsim.devices.device import Target
from hpcsim.kernels.schedule import Schedule
from hpcsim.kernels.tiling import SLICES, launch_words, tile
from hpcsim.steps.launch import Launch

SHAPE = 9, 6, 37


@hpcsim.stencil
def add_neighbours(new, old, chosen):
    new[0, 0, 0] += old[-1, 0, 0] + old[0, 1, 0] + old[0, 0, -1] + old[0, 0, 1]


def neighbour_sums(whole, mode):
    padded = np.pad(whole, 1, mode)
    ahead = padded[:-2, 1:-1, 1:-1] + padded[1:-1, 2:, 1:-1]
    return ahead + padded[1:-1, 1:-1, :-2] + padded[1:-1, 1:-1, 2:]


def product(row, column, value, old):
    return value * old[column]


@hpcsim.sparse_rows(product)
def add_row(row, total, new, old, chosen):
    new[row] += total


def on_grid(random, whole):
    grid = hpcsim.Grid(SHAPE, periodic=True)
    return grid, add_neighbours, whole, neighbour_sums(whole, "wrap")


def on_voxels(random, whole):
    mask = random.random(SHAPE) < 0.8
    sums = neighbour_sums(whole * mask, "constant")
    return hpcsim.MaskedGrid(mask), add_neighbours, whole[mask], sums[mask]


def on_rows(format):
    def make(random, whole):
        dense = (random.random((300, 300)) < 0.03).astype(np.float32)
        dense[7] = 1
        matrix = hpcsim.SparseMatrix(scipy.sparse.csr_array(dense), format=format)
        values = whole.ravel()[:300]
        return matrix.layout, lambda *given: add_row(matrix, *given), values, dense @ values

    return make


CASES = {"grid": on_grid, "voxels": on_voxels, **{f: on_rows(f) for f in ("csr", "sell", "hyb")}}


@pytest.mark.mpi
@pytest.mark.parametrize("kind", CASES)
def test_only_the_chosen_points_are_updated(context, kind):
    random = np.random.default_rng(0)
    whole = random.integers(1, 99, SHAPE).astype(np.float32)
    layout, kernel, values, sums = CASES[kind](random, whole)
    new, old, wanted = layout.field(), layout.field(values), layout.field(dtype=bool)
    chosen, expected = hpcsim.Selection(layout), np.zeros_like(values)
    kernel(new, old, chosen)

    def step():
        chosen.choose(wanted)
        kernel(new, old, chosen)
        kernel(new, old, chosen)

    recorded = hpcsim.record(step, singly=True)
    for share in (0.1, 1, 0, 0.5):
        marks = random.random(values.shape) < share
        wanted.fill(marks)
        old.fill(values)  # Its ghosts are stale again.
        recorded()
        expected += 2 * marks * sums
    found = new.gather()
    assert context.rank or np.array_equal(found, expected)


@pytest.mark.mpi
def test_single_repeats_keep_swaps_counters_and_periods(context):
    @hpcsim.point_kernel
    def add(at, new, old, clock):
        new[at] = old[at] + clock

    grid, clock = hpcsim.Grid(40), hpcsim.Counter()
    new, old, thirds = grid.field(), grid.field(), grid.field()

    def step():
        for _ in range(5):
            add(new, old, clock)
            hpcsim.swap(new, old)
            clock.advance()
            with hpcsim.every(3, clock):
                add(thirds, thirds, clock)

    recorded = hpcsim.record(step, singly=True)
    for count in (1, 1, 3, 9):
        recorded(count)
    assert clock.value == 70
    assert (np.asarray(old) == sum(range(70))).all()
    assert (np.asarray(thirds) == sum(range(0, 71, 3))).all()


def test_a_wrong_layout_or_a_reduction_is_refused(context):
    @hpcsim.point_kernel
    def count(at, field, total, chosen):
        total.add(field[at])

    grid, other = hpcsim.Grid(SHAPE), hpcsim.Grid(SHAPE)
    with pytest.raises(hpcsim.KernelError, match="of the layout it runs over"):
        add_neighbours(grid.field(), grid.field(), hpcsim.Selection(other))
    with pytest.raises(hpcsim.KernelError, match="cannot add to a reduction"):
        count(grid.field(), hpcsim.Sum(), hpcsim.Selection(grid))
    with pytest.raises(hpcsim.InputError, match="a field of its layout"):
        hpcsim.Selection(grid).choose(other.field())


CUDA_IN_TURN = """
#define __global__
#define __launch_bounds__(threads)
struct { unsigned x; } threadIdx, blockIdx, gridDim;
typedef unsigned long long bits;
%s
extern "C" void launch(const Arguments *arguments, unsigned blocks, unsigned threads) {
    for (gridDim.x = blocks, blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(*arguments);
}
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("kind", ["grid", "voxels"])
def test_a_gpus_list_and_loop_reach_the_chosen_points_when_run_on_the_host(tmp_path, kind):
    with hpcsim.Context("cpu").as_default():
        random = np.random.default_rng(0)
        whole = random.integers(1, 99, SHAPE).astype(np.float32)
        layout, kernel, values, sums = CASES[kind](random, whole)
        marks, chosen = random.random(values.shape) < 0.5, hpcsim.Selection(layout)
        chosen.listed = hpcsim.Subset(capacity=marks.size)
        chosen.choose(layout.field(marks))
        new, old = layout.field(), layout.field(values)
        source = kernel.source(new, old, chosen, device="gpu")
        launch = Launch(kernel, layout, True, (new, old, chosen), layout.context)
        launch.bind()
    (tmp_path / "host.cpp").write_text(CUDA_IN_TURN % source[source.index("typedef float real") :])
    options = ["-Dindex=index_t", "-shared", "-fPIC", "-o", "host.so"]
    subprocess.run(["g++", "host.cpp", *options], cwd=tmp_path, check=True)
    gpu = Target("gpu")
    box = tile(launch.workload(gpu).program, Schedule(), gpu, layout.box, 0).words
    words = launch_words(layout.frame, 0, False, range(SLICES)) + box + launch.arguments()
    ctypes.CDLL(str(tmp_path / "host.so")).launch(words, 3, Schedule().threads)
    np.testing.assert_array_equal(new.gather(), marks * sums)
