"""The job `simulate`, and what RELION makes of its files."""

import json

import mrcfile
import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_map, read_stack, write_map
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.simulation.particles import Recipe, simulate_set

import hpcsim


@pytest.fixture
def simulate(context, tmp_path):
    def run(name="set", **keys):
        case = {"job": "cryoem.simulate", "project": str(tmp_path), "box_px": 32, "count": 40}
        case = {key: value for key, value in (case | keys).items() if value is not None}
        summary = hpcsim.run(case, output=tmp_path / name, quiet=True)
        return read_stack(tmp_path / name / "particles.mrcs"), summary["results"]

    return run


def correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.mark.parametrize("box", [48, 49])
def test_images_follow_from_their_rows_and_their_classes(simulate, tmp_path, blobs, box):
    for name, factor in (("a", 1), ("b", -2)):
        write_map(tmp_path / f"{name}.mrc", factor * blobs.density(box, 4), 4)
    images, results = simulate(
        source=str(tmp_path / "a.mrc"),
        mixed_with=[str(tmp_path / "b.mrc")],
        box_px=None,
        snr=1e6,
        astigmatism_um=0.3,
    )
    assert (results["box_px"], results["pixel_size_A"], results["classes"]) == (box, 4, 2)
    table = read_star(tmp_path / "set/particles.star")["particles"]
    rows = {label: table.numbers(label) for label in table.columns if "Name" not in label}
    factors = np.array([1, -2])[rows["rlnClassNumber"].astype(int) - 1]
    assert 10 < (factors == 1).sum() < 30
    expected = blobs.images({"rlnImageSize": box, "rlnImagePixelSize": 4}, rows)
    expected *= results["grey_scale"] * factors[:, None, None]
    assert (images - expected).std() < 0.02 * expected.std()
    assert np.allclose(
        read_map(tmp_path / "set/true_class002.mrc").values, -2 * blobs.density(box, 4)
    )


@pytest.mark.parametrize("snr", [0, 0.05, 2])
def test_the_snr_is_as_asked_and_the_background_is_normalised(simulate, snr):
    images, results = simulate(count=300, snr=snr)
    clean, exact = simulate("clean", count=300, snr=1e6)
    signal = clean * results["grey_scale"] / exact["grey_scale"]
    assert signal.var((1, 2)).mean() / (images - signal).var() == pytest.approx(snr, rel=0.03)
    radius = np.hypot(*np.mgrid[-16:16, -16:16])
    assert images[:, radius > 14.4].mean() == pytest.approx(0, abs=0.01)
    assert images[:, radius > 14.4].std() == pytest.approx(1, abs=0.01)
    assert clean[:, radius < 6].mean() > clean.std() / 4


def test_a_set_starts_with_a_smaller_one_whatever_the_batches(simulate, context, monkeypatch):
    whole, other = simulate()[0], simulate("other", seed=1)[0]
    monkeypatch.setattr(context, "working_bytes", 3 * 4 * 32**2)
    np.testing.assert_allclose(simulate("part", count=7)[0], whole[:7], atol=1e-5)
    assert abs(correlation(whole, other)) < 0.1


def test_1_2_and_3_ranks_write_the_same_files(simulate, command, tmp_path, device):
    files = []
    simulate("set", count=2100, box_px=16, float16=True)
    for ranks in (1, 2, 3):
        if ranks > 1:
            flags = "--count", 2100, "--box_px", 16, "--float16", "--device", device, "--overwrite"
            done = command("cryoem", "simulate", *flags, "--o", "set", ranks=ranks)
            assert done.returncode == 0, done.stderr
        assert json.loads((tmp_path / "set/summary.json").read_text())["ranks"] == ranks
        files.append([(tmp_path / f"set/particles.{end}").read_bytes() for end in ("mrcs", "star")])
    assert files[0] == files[1] == files[2]


@pytest.mark.parametrize("count", [1, 5])
def test_float16_holds_the_same_images(simulate, tmp_path, count):
    single, _ = simulate(count=count)
    simulate("half", count=count, float16=True)
    assert mrcfile.validate(tmp_path / "half/particles.mrcs")
    half = mrcfile.read(tmp_path / "half/particles.mrcs")
    assert half.dtype == np.float16
    assert np.array_equal(half.reshape(single.shape), single.astype(np.float16))


def test_relion_reconstructs_our_map_from_our_files(simulate, tmp_path, relion):
    _, results = simulate(count=1500, snr=10, symmetry="C3", b_factor_A2=3000)
    relion(
        "relion_reconstruct", "--i", "set/particles.star", "--o", "r.mrc", "--ctf", "--sym", "C3"
    )
    case = {"particles": str(tmp_path / "set/particles.star"), "project": str(tmp_path)}
    hpcsim.run(case | {"job": "cryoem.reconstruct", "symmetry": "C3"}, output=tmp_path / "ours")
    theirs, ours, true = (
        read_map(tmp_path / name).values for name in ("r.mrc", "ours/map.mrc", "set/true_map.mrc")
    )
    assert min(correlation(theirs, ours), correlation(theirs, true)) > 0.99
    assert theirs.std() == pytest.approx(results["grey_scale"] * true.std(), rel=0.03)


def test_relion_refine_takes_the_images_as_normalised(simulate, tmp_path, relion):
    simulate(snr=5)
    flags = "--ctf", "--iter", 1, "--particle_diameter", 280, "--psi_step", 60, "--norm", "--scale"
    relion(
        "relion_refine", "--i", "set/particles.star", "--o", "./run", "--oversampling", 0, *flags
    )
    assert len(read_particles(tmp_path / "run_it001_data.star", tmp_path)) == 40


def test_a_model_is_centred_in_a_box_that_fits_it(simulate, tmp_path, reference_data):
    model = reference_data / "cryoem/formats/model/1CRN.cif.gz"
    _, results = simulate(source=str(model), box_px=None, pixel_size_A=1.5, ctf=False)
    box, values = results["box_px"], read_map(tmp_path / "set/true_map.mrc").values
    assert 40 < 1.5 * box < 60
    assert values.sum() == pytest.approx(2205, rel=1e-4)
    centre = (np.indices(values.shape) * values).sum((1, 2, 3)) / values.sum()
    np.testing.assert_allclose(centre, box // 2, atol=0.02)
    assert read_particles(tmp_path / "set/particles.star", tmp_path).ctf is None
    with pytest.raises(hpcsim.InputError, match="only 16 Å wide"):
        simulate("tight", source=str(model), pixel_size_A=0.5)


def test_paths_of_images_lead_from_the_project_to_the_stack(context, tmp_path, blobs):
    for project, start in ((tmp_path, "a b/"), (tmp_path / "elsewhere", str(tmp_path))):
        star = simulate_set(tmp_path / "a b", [blobs.density(16, 9)], 9, Recipe(count=3), project)
        (name,) = read_particles(star, project).images.stacks
        assert name.startswith(start)
        assert read_stack(project / name).shape == (3, 16, 16)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"defocus_min_um": 3}, "above defocus_max_um"),
        ({"defocus_max_um": 15000}, "defocus_max_um"),
        ({"snr": 1e6, "float16": True}, "overflow"),
        ({"shift_px": 17}, "past half of the box"),
        ({"symmetry": "Cs"}, "symmetry 'Cs'"),
        ({"source": "flat.mrc", "symmetry": "C2"}, "for the phantom"),
        ({"source": "flat.mrc"}, "flat.mrc: the map is empty"),
        ({"source": "absent.mrc"}, "absent.mrc"),
        ({"mixed_with": ["flat.mrc"]}, "needs a source"),
        ({"box_px": None, "pixel_size_A": 0.1}, "3,250 pixels"),
    ],
)
def test_bad_settings_are_refused(simulate, tmp_path, monkeypatch, keys, words):
    monkeypatch.chdir(tmp_path)
    write_map(tmp_path / "flat.mrc", np.ones((32, 32, 32)), 2)
    with pytest.raises(hpcsim.InputError, match=words):
        simulate(**keys)
