"""The job `pick`, and the whole way from simulated micrographs to each particle's defocus."""

import json
import shutil

import mrcfile
import numpy as np
import pytest
from hpcsim_cryoem.formats.coordinates import places_in, read_coordinates
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.formats.star import read_star, write_star
from hpcsim_cryoem.preprocess.blobs import pick_blobs
from hpcsim_cryoem.preprocess.peaks import Rules
from scipy import ndimage
from scipy.spatial import KDTree

import hpcsim

PIXEL_A, DIAMETER_A = 2.5, 130
LISTED = "sim/true_micrographs.star"
_PATHS = {"micrographs", "coordinates", "particles", "templates", "reference", "half_map"}
_PATHS |= {"postprocess"}


def run(project, job, output, /, **keys):
    keys = {key: str(project / value) if key in _PATHS else value for key, value in keys.items()}
    case = {"job": f"cryoem.{job}", "project": str(project), **keys}
    return hpcsim.run(case, output=project / output, quiet=True)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("micrographs")
    keys = {"movies": 2, "frames": 1, "dose_per_frame_e_per_A2": 40, "movie_format": "mrc"}
    keys |= {"width_px": 960, "height_px": 800, "pixel_size_A": PIXEL_A, "box_px": 76}
    keys |= {"astigmatism_um": 0.2, "defocus_spread_um": 0.2, "b_factor_A2": 30, "potential_V": 3}
    run(folder, "simulate", "sim", **keys)
    return folder


@pytest.fixture
def project(simulated, tmp_path, context):
    shutil.copytree(simulated, tmp_path, dirs_exist_ok=True)
    return tmp_path


def shares(found, true, reach):
    """Recall and precision."""
    right = (KDTree(found).query(true)[0] < reach).sum()
    return right / len(true), right / len(found)


def assert_found(project, output):
    truth = read_star(project / "sim/true_particles.star")["particles"]
    listing = read_star(project / output / "autopick.star")["coordinate_files"]
    for name, file in zip(*map(listing.text, ("rlnMicrographName", "rlnMicrographCoordinates"))):
        true = places_in(truth)[np.array(truth.text("rlnMicrographName")) == name]
        found = places_in(read_coordinates(project / file))
        assert min(shares(found, true, DIAMETER_A / 5 / PIXEL_A)) >= 0.9
    assert len(listing) == 2


def test_micrographs_become_particles_with_their_defocus(project):
    run(project, "ctf", "ctf", micrographs=LISTED)
    keys = {"micrographs": "ctf/micrographs_ctf.star", "particle_diameter_A": DIAMETER_A}
    true, found = (read_star(project / p)["micrographs"] for p in (LISTED, keys["micrographs"]))
    for label in ("rlnDefocusU", "rlnDefocusV"):
        np.testing.assert_allclose(found.numbers(label), true.numbers(label), rtol=0.01)
    turn = found.numbers("rlnDefocusAngle") - true.numbers("rlnDefocusAngle")
    assert abs((turn + 90) % 180 - 90).max() < 5
    picked = run(project, "pick", "pick", **keys)["results"]
    assert_found(project, "pick")
    cut = run(project, "extract", "cut", coordinates="pick/autopick.star", **keys)["results"]
    assert (cut["particles"], cut["box_px"]) == (picked["particles"], 80)
    mean = mrcfile.read(project / "cut/Truth/movie_00001.mrcs").mean(0)
    assert mean[32:48, 32:48].mean() > 0.1  # Protein is white, and in the middle.


def test_relion_takes_the_picks_from_any_folder(project, relion):
    picked = run(project, "pick", "pick", micrographs=LISTED, particle_diameter_A=DIAMETER_A)
    flags = f"""--i {LISTED} --coord_dir pick/ --coord_suffix _autopick.star --extract
        --extract_size 16 --part_dir cut/ --part_star cut.star"""
    relion("relion_preprocess", *flags.split())
    assert len(read_star(project / "cut.star")["particles"]) == picked["results"]["particles"]


def test_a_map_or_its_views_serve_as_templates(project):
    keys = {"micrographs": LISTED, "template_step_deg": 40, "template_low_pass_A": 25}
    run(project, "pick", "map", templates="sim/true_map.mrc", template_healpix_order=0, **keys)
    assert_found(project, "map")
    density = mrcfile.read(project / "sim/true_map.mrc")
    turned = [ndimage.rotate(density, 45, (n, n - 1), False, order=1) for n in range(3)]
    views = np.stack([0 * density[0], *(each.sum(axis) for each in turned for axis in range(3))])
    mrcfile.write(project / "views.mrcs", views, voxel_size=PIXEL_A)
    run(project, "pick", "views", templates="views.mrcs", micrographs=LISTED)
    assert_found(project, "views")
    table = read_coordinates(project / "views/sim/Truth/movie_00001_autopick.star")
    assert set(table.integers("rlnClassNumber")) == set(range(2, 11))


def test_a_templates_pick_has_relions_psi(tmp_path, context):
    shape = np.zeros((40, 40), "f4")
    shape[18:22, 8:32] = shape[8:20, 28:32] = 1
    shape = ndimage.gaussian_filter(shape, 1)
    image = np.random.default_rng(0).normal(size=(200, 300)).astype("f4")
    # psi = 90 shows at (x, y) what the template has at (-y, x).
    image[50:90, 210:250] -= 5 * np.roll(np.rot90(shape), 1, 0)
    mrcfile.write(tmp_path / "a.mrc", image)
    mrcfile.write(tmp_path / "shape.mrcs", shape, voxel_size=5)
    keys = {"templates": "shape.mrcs", "template_step_deg": 30, "pixel_size_A": 5}
    run(tmp_path, "pick", "out", micrographs="a.mrc", **keys)
    table = read_coordinates(tmp_path / "out/a_autopick.star")
    np.testing.assert_allclose(places_in(table), [[230, 70]], atol=1)
    assert table.numbers("rlnAnglePsi").tolist() == [90]


def discs(places, inner=0, contrast=1.0):
    y, x = np.indices((400, 500))
    radius = KDTree(places).query(np.stack([x, y], -1))[0]
    noise = np.random.default_rng(0).normal(size=x.shape)
    return np.float32(noise - contrast * ((radius >= inner) & (radius < 14)))


GRID = np.indices((11, 9)).reshape(2, -1).T * 41 + 35


@pytest.mark.parametrize(
    ("places", "inner", "contrast"),
    [(GRID, 0, 0.5), (GRID, 11, 1), (GRID[::30], 0, 1), (GRID[::3], 0, 100), (GRID, 0, -0.5)],
    ids=["faint", "hollow", "sparse", "without noise", "white"],
)
def test_the_threshold_follows_the_micrograph(context, places, inner, contrast):
    image = context.xp.asarray(discs(places, inner, contrast))
    picks = pick_blobs(image, 4, Rules(90, 120, dark=contrast > 0))
    assert min(shares(picks.places, places, 4)) >= 0.95
    assert picks.learned == bool(inner)


def test_the_thresholds_can_be_moved(context):
    image = discs(GRID, contrast=0.7)
    image[25:45, 25:45] -= 3  # A crystal on the first disc.

    def picked(**rules):
        return pick_blobs(context.xp.asarray(image), 4, Rules(90, 120, **rules))

    plain = picked()
    assert len(plain) == len(GRID)
    assert np.array_equal(picked(upper=5).places, plain.places[1:])
    assert len(picked(adjust=2)) < len(GRID) / 2
    assert len(picked(min_score=plain.scores[10])) == 10
    assert len(picked(edge_A=120)) < len(GRID) - 18
    assert len(picked(min_distance_A=180)) < len(GRID) / 2 + 2


def test_contamination_and_noise_are_not_picked(context):
    image = discs(GRID, contrast=0.7)
    image[:, 440:] -= 30
    picks = pick_blobs(context.xp.asarray(image), 4, Rules(90, 120))
    assert min(shares(picks.places, GRID[GRID[:, 0] < 420], 4)) >= 0.95
    assert len(pick_blobs(context.xp.asarray(discs(GRID, contrast=0)), 4, Rules(90, 120))) <= 3


@pytest.mark.parametrize("diameters_A", [(100, 140), (84, 120), (105, 150)])
def test_real_apoferritin_is_picked_at_its_centres(context, reference_data, diameters_A):
    image = (
        mrcfile.read(reference_data / "cryoem/micrograph/apoferritin.mrc").squeeze().astype("f4")
    )
    picks = pick_blobs(context.xp.asarray(image), 1.5, Rules(*diameters_A))
    assert 80 <= len(picks) <= 105
    # Each has a dark shell all round, 30 pixels out, and a bright fringe beyond.
    smooth, turn = ndimage.gaussian_filter(image, 3), np.exp(2j * np.pi * np.arange(24) / 24)
    points = (picks.places @ [1, 1j])[:, None, None] + np.outer([31, 45], turn)
    shell, fringe = ndimage.map_coordinates(
        smooth, [points.imag, points.real], mode="nearest"
    ).swapaxes(0, 1)
    assert ((shell < fringe).mean(1) > 0.7).mean() >= 0.95


def test_each_particles_defocus_is_refined(project):
    keys = {"particles": "sim/true_particles.star", "keep_ctfs_micrographs": True, "box_px": 76}
    run(project, "extract", "cut", micrographs=LISTED, **keys)
    run(project, "reconstruct", "maps", particles="cut/particles.star")

    def error_A(star):
        true, found = (read_star(project / p)["particles"] for p in (keys["particles"], star))
        return np.sqrt(np.mean((found.numbers("rlnDefocusV") - true.numbers("rlnDefocusV")) ** 2))

    before = error_A("cut/particles.star")
    run(project, "ctf-refine", "a", particles="cut/particles.star", reference="sim/true_map.mrc")
    assert error_A("a/particles_ctf_refine.star") < 0.3 * before
    halves = {"half_map": "maps/half1.mrc", "particle_diameter_A": 140}
    run(project, "ctf-refine", "b", particles="cut/particles.star", **halves)
    assert error_A("b/particles_ctf_refine.star") < 0.6 * before


def test_real_particles_return_to_relions_defocus(reference_data, tmp_path, context):
    folder = reference_data / "cryoem/betagal"
    real, keys = read_particles(folder / "particles.star", folder), {"project": str(folder)}
    errors = np.random.default_rng(0).normal(0, 500, 10)[real.images.stack]
    labels = "rlnDefocusU", "rlnDefocusV"
    real.write(tmp_path / "off.star", {label: real.numbers(label) + errors for label in labels})
    run(tmp_path, "reconstruct", "maps", particles="off.star", symmetry="D2", **keys)
    general = {f"rlnUnfilteredMapHalf{n}": str(tmp_path / f"maps/half{n}.mrc") for n in (1, 2)}
    write_star(tmp_path / "post.star", {"general": general | {"rlnMaskName": "mask.mrc.gz"}})
    run(tmp_path, "ctf-refine", "out", particles="off.star", postprocess="post.star", **keys)
    found = read_star(tmp_path / "out/particles_ctf_refine.star")["particles"]
    left = found.numbers(labels[0]) - real.numbers(labels[0])
    print(f"{errors.std():.0f} Å became {left.std():.0f} Å")
    assert left.std() < 0.4 * errors.std()


@pytest.mark.long
def test_the_guis_commands_run_on_two_ranks(simulated, command, tmp_path):
    shutil.copytree(simulated, tmp_path, dirs_exist_ok=True)
    listed = "--i CtfFind/job003/micrographs_ctf.star"
    lines = {
        "CtfFind/job003/": f"""ctf --i {LISTED} --o CtfFind/job003/ --Box 512 --ResMin 30 --ResMax 5
            --dFMin 5000 --dFMax 50000 --FStep 500 --dAst 100 --ctffind_exe ctffind --ctfWin -1
            --is_ctffind4 --fast_search""",
        "AutoPick/job004/": f"""pick {listed} --odir AutoPick/job004/ --pickname autopick --LoG
            --LoG_diam_min 100 --LoG_diam_max 130 --shrink 0 --lowpass 20 --LoG_adjust_threshold 0
            --LoG_upper_threshold 5""",
        "Extract/job005/": f"""extract {listed} --coord_list AutoPick/job004/autopick.star
            --part_star Extract/job005/particles.star --part_dir Extract/job005/ --extract
            --extract_size 80 --float16 --scale 40 --norm --bg_radius 15 --white_dust -1
            --black_dust -1 --invert_contrast""",
    }
    for folder, line in lines.items():
        done = command("cryoem", *line.split(), "--pipeline_control", folder, ranks=2)
        assert done.returncode == 0, done.stderr
        assert (tmp_path / folder / "RELION_JOB_EXIT_SUCCESS").exists()
    assert_found(tmp_path, "AutoPick/job004")
    results = json.loads((tmp_path / "Extract/job005/summary.json").read_text())["results"]
    assert (results["micrographs"], results["pixel_size_A"]) == (2, 2 * PIXEL_A)
