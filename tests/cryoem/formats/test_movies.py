"""Movies as cameras' programs write them, whole and damaged."""

import mrcfile
import numpy as np
import pytest
import tifffile
from hpcsim_cryoem.formats.movies import open_movie, read_image, write_movie
from PIL import Image

import hpcsim

COUNTS = np.random.default_rng(0).poisson(3, (4, 20, 30)).clip(0, 15).astype(np.uint8)


def read(path, first=0):
    movie = open_movie(path)
    return movie.read(np.empty((movie.shape[0] - first, *movie.shape[1:]), movie.dtype), first)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u1", {"compression": "lzw", "rowsperstrip": 2}),
        ("u2", {"compression": "zlib", "predictor": True, "byteorder": ">"}),
        ("i2", {"bigtiff": True}),
        ("f4", {"compression": "zstd", "tile": (16, 16)}),
    ],
)
def test_a_tiffs_first_row_is_the_last(tmp_path, dtype, options):
    tifffile.imwrite(tmp_path / "a.tiff", COUNTS.astype(dtype), photometric="minisblack", **options)
    assert (read(tmp_path / "a.tiff", 1) == COUNTS[1:, ::-1]).all()


@pytest.mark.parametrize("dtype", ["i1", ">i2", "u2", "f2", "f4"])
def test_an_mrc_stack_is_read_in_each_mode(tmp_path, dtype):
    mrcfile.write(tmp_path / "a.mrcs", COUNTS.astype(dtype))
    assert (read(tmp_path / "a.mrcs", 2) == COUNTS[2:]).all()
    with pytest.raises(hpcsim.InputError, match="4 images, where one"):
        read_image(tmp_path / "a.mrcs")


def test_two_pixels_in_a_byte_have_the_first_in_the_low_bits(tmp_path):
    mrcfile.write(tmp_path / "a.mrc", (COUNTS[..., ::2] + 16 * COUNTS[..., 1::2]).view("i1"))
    data = bytearray((tmp_path / "a.mrc").read_bytes())
    data[0], data[12] = 30, 101
    (tmp_path / "a.mrc").write_bytes(data)
    assert (read(tmp_path / "a.mrc") == COUNTS).all()

    page = np.zeros((7420, 3838), np.uint8)
    page[0, 1] = 0x52
    tifffile.imwrite(tmp_path / "k2.tif", page, compression="zstd")
    frames = read(tmp_path / "k2.tif")
    assert frames.shape == (1, 7420, 7676)
    assert frames[0, -1, :5].tolist() == [0, 0, 2, 5, 0]


def test_written_movies_are_read_by_other_programs(tmp_path):
    write_movie(tmp_path / "a.tif", COUNTS, 1.5)
    assert (np.asarray(Image.open(tmp_path / "a.tif")) == COUNTS[0, ::-1]).all()
    for frames in COUNTS, COUNTS.astype(np.uint16) * 100:
        write_movie(tmp_path / "a.mrc", frames, 1.5)
        assert (mrcfile.read(tmp_path / "a.mrc") == frames).all()


@pytest.mark.parametrize("writer", ["libtiff", "tifffile", "plain", "mrc"])
def test_a_file_that_is_cut_anywhere_never_gives_fewer_frames(tmp_path, writer):
    path = tmp_path / ("a.mrc" if writer == "mrc" else "a.tif")
    if writer == "libtiff":  # As SerialEM does, it writes each page's tags after its pixels.
        first, *rest = map(Image.fromarray, COUNTS[:, ::-1])
        first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")
    elif writer == "plain":
        tifffile.imwrite(path, COUNTS[:, ::-1], photometric="minisblack")
    else:
        write_movie(path, COUNTS, 1)
    data, refusals = path.read_bytes(), []
    for size in range(0, len(data), 13):
        path.write_bytes(data[:size])
        try:
            assert np.array_equal(read(path), COUNTS)
        except hpcsim.InputError as error:
            refusals.append(str(error))
    assert len(refusals) > 0.95 * len(data) / 13
    assert all(path.name in each for each in refusals)


def test_what_cannot_be_read_says_why(tmp_path):
    write_movie(path := tmp_path / "a.tif", COUNTS, 1)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.filehandle.seek(tiff.pages[2].dataoffsets[0] + 20)
        tiff.filehandle.write(b"\xff" * 50)
    with pytest.raises(hpcsim.InputError, match="damaged in frame 3"):
        read(path)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(65001)
    tifffile.imwrite(tmp_path / "rgb.tif", np.zeros((8, 8, 3), np.uint8))
    reasons = {
        "a.tif": "EER", "b.EER": "EER", "gain.dm4": "dm2mrc", "a.mrc.bz2": "unpack",
        "none.tif": "No such file", "rgb.tif": "grey",
    }  # fmt: skip
    for name, reason in reasons.items():
        with pytest.raises(hpcsim.InputError, match=reason):
            open_movie(tmp_path / name)
