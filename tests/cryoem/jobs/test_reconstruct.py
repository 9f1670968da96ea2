"""The job `reconstruct`, on real particles and on a molecule whose density is known."""

import json

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_map, read_stack, write_map, write_stack
from hpcsim_cryoem.formats.star import read_star

import hpcsim

SMALL = {"rlnImageSize": 24, "rlnImagePixelSize": 6.0}


@pytest.fixture
def reconstruct(context, tmp_path):
    def run(star, name="out", **keys):
        case = {"job": "cryoem.reconstruct", "particles": str(star), "project": str(star.parent)}
        summary = hpcsim.run(case | keys, output=tmp_path / name, quiet=True)
        return read_map(tmp_path / name / "map.mrc").values, summary["results"]

    return run


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def curve_in(folder):
    return read_star(folder / "fsc.star")["fsc"].numbers("rlnFourierShellCorrelation")


def test_real_particles_give_relions_map_and_fsc(reconstruct, reference_data, tmp_path):
    folder = reference_data / "cryoem/betagal"
    ours, results = reconstruct(folder / "particles.star", symmetry="D2")
    theirs = read_map(folder / "relion_reconstruction.mrc").values
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.99
    assert ours.std() == pytest.approx(theirs.std(), rel=0.01)
    known = np.genfromtxt(folder / "relion_fsc.csv", delimiter=",", names=True)["relion5_unmasked"]
    # The last shell is half empty in RELION.
    np.testing.assert_allclose(curve_in(tmp_path / "out")[1:-1], known[:-1], atol=0.02)
    assert results["resolution_A"] == pytest.approx(7.08)
    assert "7.08 Å" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "grids", [[(40, 4)], [(41, 4)], [(40, 4), (57, 3.1)], [(41, 4), (36, 5)]], ids=str
)
def test_the_map_is_the_molecule_on_the_first_groups_grid(reconstruct, write_set, blobs, grids):
    groups = [{"rlnImageSize": box, "rlnImagePixelSize": float(pixel)} for box, pixel in grids]
    found, results = reconstruct(write_set("a", groups, 300, blobs.images)[0])
    assert (results["box_px"], results["pixel_size_A"]) == grids[0]
    assert error(found, blobs.density(*grids[0])) < 0.05


def test_subset_and_class_choose_their_particles(reconstruct, write_set, tmp_path):
    rows = np.arange(90)
    labels = {"rlnRandomSubset": 1 + (rows % 3 == 0), "rlnClassNumber": 1 + 2 * (rows % 3 > 0)}
    star, _ = write_set("a", [SMALL], 90, **labels)
    reconstruct(star)
    for half, count, keys in ((2, 30, {"subset": 2}), (1, 60, {"class_number": 3})):
        found, results = reconstruct(star, f"part{half}", **keys)
        assert error(found, read_map(tmp_path / f"out/half{half}.mrc").values) < 1e-4
        assert (results["particles"], results["resolution_A"]) == (count, None)
        assert not (tmp_path / f"part{half}/half1.mrc").exists()


def test_halves_of_pure_noise_do_not_correlate(reconstruct, write_set, tmp_path):
    reconstruct(write_set("a", [SMALL], 400)[0])
    assert abs(curve_in(tmp_path / "out")[4:].mean()) < 0.05


def test_no_detail_is_finer_than_maxres(reconstruct, write_set):
    dots = np.pad(np.ones((300, 1, 1)), ((0, 0), (12, 11), (12, 11)))
    star, _ = write_set("a", [SMALL], 300, lambda *_: dots, rlnOriginXAngst=0, rlnOriginYAngst=0)
    cut, results = reconstruct(star, ctf=False, max_resolution_A=24)
    # A point becomes the transform of the ball that ends with shell 6.
    radius = np.linalg.norm(np.mgrid[-12:12, -12:12, -12:12], axis=0)
    u = 2 * np.pi * 6.5 / 24 * np.maximum(radius[radius < 8], 1e-3)
    assert (
        error(cut[radius < 8], 4 * np.pi * (6.5 / 24 / u) ** 3 * (np.sin(u) - u * np.cos(u))) < 0.06
    )
    assert results["resolution_A"] == 24


def test_1_2_and_3_ranks_agree_with_or_without_a_cache(
    reconstruct, command, write_set, tmp_path, device
):
    star, _ = write_set("a", [SMALL, {"rlnImageSize": 27, "rlnImagePixelSize": 5.0}], 300)
    found = [[reconstruct(star, symmetry="C2")[0], read_map(tmp_path / "out/half2.mrc").values]]
    for ranks, flags in ((2, ("--memory_GB", 1e-4)), (3, ("--scratch_dir", "disk"))):
        pasted = "--i", "a.star", "--o", f"{ranks}/my.mrc", "--sym", "c2", "--ctf", "--maxres", -1
        done = command("cryoem", "reconstruct", *pasted, *flags, "--device", device, ranks=ranks)
        assert done.returncode == 0, done.stderr
        folder = tmp_path / str(ranks)
        assert json.loads((folder / "summary.json").read_text())["ranks"] == ranks
        found.append(np.array([read_map(folder / f"{n}.mrc").values for n in ("my", "half2")]))
    assert max(error(each, np.array(found[0])) for each in found[1:]) < 1e-5


def test_relion_postprocess_takes_the_half_maps(reconstruct, write_set, relion, tmp_path):
    reconstruct(write_set("a", [SMALL], 300)[0])
    write_map(tmp_path / "mask.mrc", np.pad(np.ones((20, 20, 20)), 2), 6)
    relion("relion_postprocess", "--i", "out/half1.mrc", "--o", "./post", "--mask", "mask.mrc")
    table = read_star(tmp_path / "post.star")["fsc"]
    theirs = table.numbers("rlnFourierShellCorrelationUnmaskedMaps")
    # RELION counts the plane x = 0 twice, which tells in the smallest shells.
    np.testing.assert_allclose(curve_in(tmp_path / "out")[2:], theirs[2:], atol=0.03)


def test_a_nan_pixel_stops_all_ranks_with_its_row(command, write_set, tmp_path):
    write_set("a", [SMALL], 40)
    images = read_stack(tmp_path / "a0.mrcs")
    images[36, 3, 4] = np.nan
    write_stack(tmp_path / "a0.mrcs", images, 6)
    done = command("cryoem", "reconstruct", "--i", "a.star", "--output", "out", ranks=2)
    assert (done.returncode, done.stderr.count("a.star")) == (2, 1), done.stderr
    assert "row 37" in done.stderr
    assert not (tmp_path / "out/map.mrc").exists()


@pytest.mark.parametrize(
    ("columns", "keys", "words"),
    [
        ({"rlnAngleTilt": None}, {}, "a.star.*rlnAngleTilt"),
        ({"rlnDefocusU": None, "rlnDefocusV": None}, {}, "a.star.*rlnDefocusU"),
        ({"rlnImageName": "1@absent.mrcs"}, {}, "a.star.*absent.mrcs is missing"),
        ({}, {"class_number": 1}, "a.star.*rlnClassNumber"),
        ({"rlnClassNumber": 1}, {"class_number": 2}, "no particle of class 2"),
        ({}, {"symmetry": "D0"}, "symmetry 'D0'"),
        ({}, {"map_name": "half2.mrc"}, "a half map's name"),
        ({}, {"map_name": "report.html"}, "must end in .mrc"),
    ],
)
def test_bad_input_is_refused(reconstruct, write_set, columns, keys, words):
    with pytest.raises(hpcsim.InputError, match=words):
        reconstruct(write_set("a", [SMALL], 4, **columns)[0], **keys)
