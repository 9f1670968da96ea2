"""Any rows come from their stacks as they were stored, or the fault is named with its row."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import mrcfile
import numpy as np
import psutil
import pytest
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.formats.stacks import Stacks

import hpcsim


def stacks_in(folder):
    return Stacks(read_particles(folder / "particles.star"), folder)


def read(stacks, rows, box=9):
    stacks.read(rows, out := np.empty((len(rows), box, box), np.float32))
    return out


def test_threads_read_any_rows_and_keep_no_file_open(project, tmp_path):
    stacks, random = stacks_in(tmp_path), np.random.default_rng(0)
    stacks.check()
    asked = [np.arange(6), *(random.integers(0, 6, count) for count in range(40))]
    before = psutil.Process().num_fds()
    with ThreadPoolExecutor(4) as pool:
        for rows, images in zip(asked, pool.map(lambda rows: read(stacks, rows), asked)):
            np.testing.assert_array_equal(images, project[rows])
    assert psutil.Process().num_fds() == before


def test_real_float16_stacks_are_read_as_mrcfile_reads_them(reference_data):
    folder = reference_data / "cryoem/betagal"
    theirs = np.concatenate([mrcfile.read(each) for each in sorted(folder.glob("Movies/*.mrcs"))])
    np.testing.assert_array_equal(read(stacks_in(folder), np.arange(1263), 64), theirs)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (os.unlink, r"row 1: the stack .*a.mrcs is missing \(1 of 4 stacks are\).*--project"),
        (lambda path: os.truncate(path, 1024 + 900), "row 3: .* cut short: .* before image 3"),
        (lambda path: os.truncate(path, 0), "row 1: .*a.mrcs is not an MRC file"),
        ((2, 9, 9), "row 3: .* has 2 images, and the row asks for image 3"),
        ((3, 8, 9), "row 1: .* images of 9 by 8 pixels, and the group's box is 9"),
    ],
)
def test_a_bad_stack_is_refused_with_its_row(project, tmp_path, spoil, message):
    if callable(spoil):
        spoil(tmp_path / "a.mrcs")
    else:
        mrcfile.write(tmp_path / "a.mrcs", np.ones(spoil, np.float32), overwrite=True)
    assert stacks_in(tmp_path).missing() == [tmp_path / "a.mrcs"] * (spoil is os.unlink)
    for use in (Stacks.check, lambda stacks: read(stacks, np.arange(6))):
        with pytest.raises(hpcsim.InputError, match=f"particles.star, {message}"):
            use(stacks_in(tmp_path))


def test_a_volume_is_no_particle(edited, tmp_path):
    edited("one.mrc", "a.mrcs")
    for use in (Stacks.check, lambda stacks: read(stacks, np.arange(6))):
        with pytest.raises(hpcsim.InputError, match=r"row 6: .* 3 sections.*3-D images"):
            use(stacks_in(tmp_path))


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinite")])
def test_a_pixel_that_is_not_finite_is_named_by_its_row_in_the_file(project, tmp_path, value, word):
    with mrcfile.mmap(tmp_path / "b c.mrc", "r+") as file:
        file.data[1, 4, 7] = value
    stacks = Stacks(read_particles(tmp_path / "particles.star").take([5, 3, 0]), tmp_path)
    with pytest.raises(hpcsim.InputError, match=f"row 4: .*b c.mrc .*{word} in image 2, at x = 7"):
        read(stacks, [0, 1, 2])


@pytest.mark.mpi
def test_a_staged_copy_needs_no_stack_and_leaves_no_file(project, tmp_path):
    context, stacks = hpcsim.default_context(), stacks_in(tmp_path)
    scratch = context.allgather(tmp_path)[0] / "scratch"
    with stacks.staged(scratch):
        (tmp_path / "a.mrcs").unlink()
        assert not list(scratch.iterdir())
        np.testing.assert_array_equal(read(stacks, [5, 0, 1, 2, 4]), project[[5, 0, 1, 2, 4]])
    context.synchronize()  # The next copy must not appear while a rank still looks.
    with pytest.raises(hpcsim.InputError, match=r"a\.mrcs"), stacks.staged(scratch):
        pass
    if context.rank == 0:
        shutil.rmtree(scratch)
        scratch.touch()
    with pytest.raises(hpcsim.InputError, match="cannot be staged"), stacks.staged(scratch):
        pass
