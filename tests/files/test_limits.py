"""A file that is, or claims to be, too large is refused at once and in little memory."""

import bz2
import gzip
import lzma
import os
import struct
import zlib

import numpy as np
import pytest
from hpcsim_graph.formats import lines

import hpcsim

MIB = 1 << 20
MRC = struct.pack("<4i", 30_000, 30_000, 30_000, 2).ljust(1024, b"\0")
GMSH = b"$MeshFormat\n%s 0 8\n$EndMeshFormat\n$Nodes\n%s\n$EndNodes\n"
VTK = b"# vtk DataFile Version 3.0\n\nASCII\n"
MATRIX = b"%%MatrixMarket matrix array real general\n"
NRRD = b"NRRD0004\ntype: double\nsizes: %s\nencoding: gzip\n\n"


@pytest.fixture
def refuse(tmp_path, sample_named, capped):
    def check(like, content, cause, name=None, **cap):
        reader, path = sample_named(like).reader, tmp_path / (name or like)
        path.write_bytes(content)
        with capped(**cap), pytest.raises(hpcsim.InputError, match=f"{path.name}.*{cause}"):
            reader(path)

    return check


def endless(start=b""):
    """A stream of zlib of 2 MB, which gives 2 GiB of zeros after `start`."""
    packer = zlib.compressobj()
    head, part = (
        packer.compress(each) + packer.flush(zlib.Z_FULL_FLUSH) for each in (start, bytes(MIB))
    )
    return head + part * 2048


def nifti(side):
    header = bytearray(352)
    struct.pack_into("<i36x8h14x2h", header, 0, 348, 3, *[side] * 3, 1, 1, 1, 1, 64, 64)
    struct.pack_into("<f", header, 108, 352)
    header[344:348] = b"n+1\0"
    return bytes(header)


def vtu(points, size, block):
    return (
        b'<VTKFile compressor="vtkZLibDataCompressor" header_type="UInt64"><UnstructuredGrid>'
        b'<Piece NumberOfPoints="%d"><Points><DataArray type="Float64" NumberOfComponents="3" '
        b'format="appended" offset="0"/></Points></Piece></UnstructuredGrid>'
        b'<AppendedData encoding="raw">_%s%s'
    ) % (points, struct.pack("<4Q", 1, size, 0, len(block)), block)


def test_a_file_larger_than_the_memory_is_not_read_whole(unpacked_sample, tmp_path, capped):
    path, reader = unpacked_sample.written(tmp_path), unpacked_sample.reader
    clean = reader(path)
    os.truncate(path, 2 * hpcsim.host_memory())  # The zeros take no room on the disk.
    try:
        with capped():
            np.testing.assert_equal(reader(path), clean)
    except hpcsim.InputError as error:
        assert path.name in str(error)


@pytest.mark.parametrize(
    ("like", "content", "cause"),
    [
        ("a.pts", b"1000000000000\n0 0 0\n", "1,000,000,000,000 nodes are promised"),
        ("a.node", b"1e12 3 0 0\n1 0 0 0\n", "nodes are promised"),
        ("text.vtk", VTK + b"POINTS 999999999 float\n0", "cannot hold"),
        ("zlib.vtu", vtu(10**8, 24 * 10**8, zlib.compress(b"")), "packs 2,400,000,000 in 8"),
        ("zlib.vtu", vtu(5, 10**12, zlib.compress(b"")), "of 120 bytes packs"),
        ("text2.msh", GMSH % (b"2.2", b"999999999999"), "holds less than its counts"),
        ("text4.msh", GMSH % (b"4.1", b"999999999999 9 1 9"), "holds less than its counts"),
        ("a.nii", nifti(30_000), "the limit is 1,000,000,000"),
        ("a.nii", nifti(1000), "352 bytes, and its header calls for 8,000,000,352"),
        ("a.nii.gz", gzip.compress(nifti(1000)), "it has 352 bytes"),
        ("gzip.nrrd", NRRD % b"1000 1000 1000" + zlib.compress(b""), "holds 0 bytes"),
        ("a.mrc", MRC, "cut short"),
        ("a.mrcs", MRC, "cut short"),
        ("a.mtx", MATRIX + b"99999 99999\n1\n", "cannot hold"),
        ("a.mtx", MATRIX + b"9999999999 9999999999\n", "vertices"),
    ],
    ids=lambda each: each if isinstance(each, str) and "." in each else "",
)  # fmt: skip
def test_a_headers_claim_takes_no_memory(refuse, like, content, cause):
    refuse(like, content, cause)


def test_what_is_unpacked_ends_where_the_header_says(refuse):
    zeros = gzip.compress(bytes(MIB)) * 2048
    refuse("zlib.vtu", vtu(5, 120, endless()), "not of the size that its array states")
    refuse("gzip.nrrd", NRRD % b"4 3 2" + endless(), "holds more than the 192 bytes")
    refuse("a.mrc.gz", gzip.compress(MRC) + zeros, "30000 pixels, which need 216,000 GB")
    small = struct.pack("<3i", 2, 2, 2) + MRC[12:]
    for name, header in {"a.mrc.gz": small, "a.nii.gz": nifti(2)}.items():
        refuse(name, gzip.compress(header) + zeros, "has over .* and its header calls for")


@pytest.mark.parametrize("limit", [MIB, pytest.param(lines.SMALL_BYTES, marks=pytest.mark.long)])
@pytest.mark.parametrize("line", [b"1000 2000\n", b"# no edge\n", b"1"])
@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_graph_that_unpacks_without_end_is_refused(
    refuse, monkeypatch, suffix, module, line, limit
):
    monkeypatch.setattr(lines, "SMALL_BYTES", limit)
    part = module.compress(line * (100_000 // len(line)))
    content = part * (4 * limit // 100_000)
    refuse(f"edges.txt.{suffix}", content, "unpacks to over 200 times", seconds=30)


def test_a_need_beyond_the_hosts_memory_is_refused_with_both_sizes(monkeypatch):
    monkeypatch.setattr("hpcsim.devices.limits.host_memory", lambda: 500_000_000)
    hpcsim.check_host_memory(500_000_000, "a.mrc needs")
    with pytest.raises(hpcsim.InputError) as refusal:
        hpcsim.check_host_memory(2e12, "a.mrc needs", "bin it")
    assert str(refusal.value) == "a.mrc needs 2,000 GB of memory, and this host has 0.5 GB: bin it"


def test_a_packed_graph_is_refused_once_it_outgrows_the_memory(refuse, monkeypatch):
    monkeypatch.setattr(lines, "SMALL_BYTES", 1000)
    monkeypatch.setattr("hpcsim.devices.limits.host_memory", lambda: 10_000)
    edges = b"".join(b"%d %d\n" % (n, n + 1) for n in range(1000))
    monkeypatch.setattr(lines, "BLOCK_BYTES", 500)
    refuse("edges.txt.gz", gzip.compress(edges), r"up to line 5\d\d: 5\d\d edges need")


@pytest.mark.long
def test_a_model_that_unpacks_without_end_is_refused(refuse):
    content = gzip.compress(b" " * MIB) * 4096
    refuse("a.pdb", content, "over 512 MiB", "a.pdb.gz", megabytes=1200, seconds=30)


@pytest.mark.parametrize(
    ("like", "content", "cause"),
    [
        ("case.toml", b"#" * (5 * MIB), "over 4 MiB"),
        ("site.toml", b"a." * MIB + b"a = 1", "nested over 32 deep"),
        ("case.toml", b"a = " + b"[" * 300 + b"]" * 300, "nested over 32 deep"),
        ("profile.toml", b"a = " + b"{a = " * 100_000, "nested over 32 deep"),
        ("picks.star", b"data_\nloop_\n_a\n" + b"x" * 4000 + b"\n1" * 400_000, "16 times"),
        ("picks.star", b"data_\nloop_\n_a\n" + b"'a " * 300_000, "does not end with it"),
    ],
    ids=range(6),
)
def test_a_small_text_takes_no_great_time_or_memory(refuse, like, content, cause):
    refuse(like, content, cause)


def test_a_stream_is_read_up_to_the_limit(tmp_path):
    ends = os.pipe()
    os.write(ends[1], b"\xef\xbb\xbfa\r\nb\r")
    os.close(ends[1])
    assert hpcsim.read_plain(f"/dev/fd/{ends[0]}") == b"a\nb\n"
    os.close(ends[0])
    with pytest.raises(hpcsim.InputError, match="over 3 MiB"):
        hpcsim.read_bytes("/dev/zero", 3 * MIB)
