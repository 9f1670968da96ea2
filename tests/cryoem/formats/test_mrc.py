"""MRC files: those of real programs, and ours against mrcfile."""

import io
import os

import mrcfile
import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import new_stack, read_map, read_stack, write_map, write_stack

import hpcsim

VALUES = np.random.default_rng(0).normal(size=(3, 4, 5)).astype(np.float32)


@pytest.mark.parametrize(
    ("name", "shape", "figures", "pixel_A"),
    [
        ("EMD-3197.map", (20, 20, 20), (-4.13375, 5.57674, 0.783612), 11.4),
        ("EMD-3197_big_endian.map", (20, 20, 20), (-4.13375, 5.57674, 0.783612), 11.4),
        ("axes_swapped.ccp4", (10, 6, 8), (-0.531038, 2.39883, 0.34712), "oblique"),
        ("no_map_id.mrcs", (5, 64, 64), (-0.00014116, 17.8063, 0.402932), 1),
        ("reversed_machine_stamp.mrc", (1, 8, 512), (747.871, 1761.54, 1241.99), 1),
        ("mode0_signed.ccp4", (3, 100, 69), (-88, 65, -35.602), "oblique"),
        ("mode1_int16.mrc", (1, 16, 512), (5, 2207, 274.593), 1),
        ("mode6_negative_cell.mrc", (32, 4, 8), (0, 31, 15.5), None),
        ("mode6_fei2_extended_header.mrc.gz", (1, 16, 16), (3923, 9399, 6066.2), 56.7913),
    ],
)
def test_other_programs_files_have_their_published_figures(formats, name, shape, figures, pixel_A):
    values = read_stack(path := formats / "mrc" / name)
    assert (values.shape, values.dtype) == (shape, np.float32)
    assert (values.min(), values.max(), values.mean()) == pytest.approx(figures, rel=2e-5)
    if pixel_A == "oblique":
        with pytest.raises(hpcsim.InputError, match="oblique cell"):
            read_map(path)
    else:
        assert read_map(path).pixel_A == pytest.approx(pixel_A)
        np.testing.assert_array_equal(read_map(path).values, values)


@pytest.mark.parametrize(("write", "volume"), [(write_map, True), (write_stack, False)])
def test_what_is_written_is_valid_mrc2014(tmp_path, write, volume):
    write(path := tmp_path / "a.mrc", VALUES.astype(float), 1.07)
    assert mrcfile.validate(path, io.StringIO())
    with mrcfile.open(path) as file:
        np.testing.assert_array_equal(file.data, VALUES)
        assert (file.is_volume(), file.voxel_size.x) == (volume, pytest.approx(1.07))
    assert read_map(path).pixel_A == 1.07


def test_axes_come_in_the_order_z_y_x(tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", VALUES.transpose(2, 0, 1).copy()) as file:
        file.header.maps, file.header.mapr, file.header.mapc = 1, 3, 2
    np.testing.assert_array_equal(read_map(tmp_path / "a.mrc").values, VALUES)


def test_four_bit_pixels_start_with_the_low_bits_and_rows_fill_whole_bytes(tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", np.array([[0x21, 0x03], [0x5F, 0x06]], np.int8)) as file:
        file.header.mode, file.header.nx = 101, 3
    assert read_map(tmp_path / "a.mrc").values.tolist() == [[[1, 2, 3], [15, 5, 6]]]


@pytest.mark.parametrize(
    ("start", "data", "message"),
    [
        (1100, None, "cut short: it has 1,100 bytes, and its header calls for 1,264"),
        (10, None, "not an MRC file"),
        (0, b"data_particles\nloop_", "not an MRC file"),
        (12, np.int32(4), "mode 4"),
        (48, np.float32(9), "voxels of 1 by 1 by 3 Å"),
        (1024 + 4 * 27, np.float32("nan"), "nan at x = 2, y = 1, z = 1"),
    ],
)
def test_a_bad_map_is_refused(tmp_path, start, data, message):
    write_map(path := tmp_path / "a.mrc", VALUES, 1)
    with path.open("r+b") as file:
        file.seek(start)
        file.truncate() if data is None else file.write(np.asarray(data).tobytes())
    with pytest.raises(hpcsim.InputError, match=f"a.mrc.*{message}"):
        read_map(path)


@pytest.mark.mpi
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_ranks_fill_one_stack_that_appears_when_it_is_whole(tmp_path, dtype):
    context = hpcsim.default_context()
    path = context.allgather(tmp_path)[0] / "a.mrcs"
    with new_stack(path, VALUES.shape, 2, float16=dtype == "f2") as fill:
        for row in range(context.rank, 3, context.size):
            fill(row, VALUES[row : row + 1])
        assert not path.exists()
    assert mrcfile.validate(path, io.StringIO())
    np.testing.assert_array_equal(mrcfile.read(path), VALUES.astype(dtype))


def test_several_hosts_write_a_stack_as_nfs_needs(context, tmp_path, monkeypatch):
    opened, real = [], os.open
    monkeypatch.setattr(os, "open", lambda *a: (opened.append(a), real(*a))[1])
    monkeypatch.setattr(context, "hosts", ["a", "b"])
    with new_stack(tmp_path / "a", VALUES.shape, 2, context) as fill:
        fill(0, VALUES)
    assert opened[:2] == [
        (tmp_path, os.O_RDONLY),
        (tmp_path / ".a.draft", os.O_WRONLY | os.O_DSYNC),
    ]


def test_a_stack_that_is_given_up_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="fit"), new_stack(tmp_path / "a", (3, 4, 5), 2) as fill:
        fill(1, VALUES)
    assert not list(tmp_path.iterdir())
