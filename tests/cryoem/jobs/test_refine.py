"""The job `refine`: it finds known poses, keeps its halves apart, and RELION goes on from it."""

import functools

import mrcfile
import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_map, read_stack, write_map, write_stack
from hpcsim_cryoem.formats.particles import ANGLES, ORIGINS
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.imaging.poses import matrices_of
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.refinement import gold_standard
from scipy.spatial.transform import Rotation

import hpcsim


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def half_maps(outcome):
    return [read_map(outcome.path(f"half{n}_class001_unfil.mrc")).values for n in (1, 2)]


def grid(box, pixel_A):
    return {"rlnImageSize": box, "rlnImagePixelSize": float(pixel_A)}


@pytest.fixture(scope="module")
def refined_on(new_study):
    @functools.cache
    def refine(device):
        study, origins = new_study(), np.random.default_rng(0).uniform(-9, 9, (2, 240))
        micrographs = [f"m{row % 3}.mrc" for row in range(240)]
        rows = study.write(**dict(zip(ORIGINS, origins)), rlnMicrographName=micrographs)
        study.without_poses("a")
        return study, rows, study.run("refine")

    return refine


@pytest.fixture
def refined(context, device, refined_on):
    return refined_on(device)


def test_it_finds_the_poses_and_the_molecule_and_stops_by_itself(refined, blobs):
    _, rows, outcome = refined
    steps = outcome.results["history"]["step_deg"]
    assert outcome.results["converged"]
    assert steps == sorted(steps, reverse=True)
    assert steps[-1] < outcome.results["accuracy_deg"] < steps[0]
    assert np.median(outcome.degrees_from(rows)) < 3
    true_origins = np.stack([rows[label] for label in ORIGINS], 1)
    assert np.median(np.hypot(*(outcome.origins_A - true_origins).T)) < 0.8
    truth = 4000 * blobs.density(24, 5)
    assert np.linalg.norm(outcome.maps[0] - truth) < 0.12 * np.linalg.norm(truth)
    assert np.bincount(outcome.rows.integers("rlnRandomSubset")).tolist() == [0, 120, 120]
    assert "Converged" in (outcome.folder / "report.html").read_text("utf-8")


def test_the_files_of_each_iteration_name_each_other(refined):
    study, _, outcome = refined
    for number in range(1, outcome.results["iterations"] + 1):
        control = read_star(outcome.path(f"it{number:03}_optimiser.star"))["optimiser_general"]
        assert control.integers("rlnCurrentIteration") == [number]
        for label in ("rlnExperimentalDataStarFile", "rlnOrientSamplingStarFile"):
            assert read_star(study.folder / control.text(label)[0])
        for label in ("rlnModelStarFile", "rlnModelStarFile2"):
            classes = read_star(study.folder / control.text(label)[0])["model_classes"]
            assert read_map(study.folder / classes.text("rlnReferenceImage")[0]).pixel_A == 5


@pytest.mark.parametrize(("box", "pixel_A"), [(45, 3.1), (18, 6.5)])
def test_a_reference_on_another_grid_gives_the_same_map(refined, blobs, box, pixel_A):
    study, _, outcome = refined
    write_map(study.folder / f"{box}.mrc", blobs.density(box, pixel_A), pixel_A)
    found = study.run("refine", f"grid{box}", reference=f"{box}.mrc")
    assert correlation(found.maps, outcome.maps) > 0.998
    assert np.median(found.degrees_from(outcome.angles)) < 1


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_images_grey_scale_is_the_maps_whatever_the_references(refined, blobs, factor):
    study, _, outcome = refined
    write_map(study.folder / f"{factor}.mrc", 1000 / factor * blobs.density(24, 5), 5)
    stack = f"times{factor}.mrcs"
    write_stack(study.folder / stack, factor * read_stack(study.folder / "a0.mrcs"), 5)
    text = (study.folder / "a.star").read_text().replace("a0.mrcs", stack)
    (study.folder / f"times{factor}.star").write_text(text)
    found = study.run(
        "refine", f"times{factor}", particles=f"times{factor}.star", reference=f"{factor}.mrc"
    )
    found.maps = found.maps / factor
    found.assert_like(outcome)


@pytest.mark.parametrize(
    "grids", [[(25, 5)], [(24, 5), (33, 3.7), (22, 6)], [(25, 5), (24, 5)]], ids=str
)
def test_odd_boxes_float16_and_groups_on_other_grids(study, blobs, grids):
    rows = study.write(groups=[grid(*each) for each in grids], count=240 // len(grids))
    study.without_poses("a")
    mrcfile.write(study.folder / "a0.mrcs", read_stack(study.folder / "a0.mrcs").astype("f2"), True)
    outcome = study.run("refine")
    assert correlation(outcome.maps, blobs.density(*grids[0])) > 0.99
    missed_A = np.hypot(*(outcome.origins_A.T - [rows[label] for label in ORIGINS]))
    for group in range(len(grids)):
        assert np.median(outcome.degrees_from(rows)[group :: len(grids)]) < 3.5
        assert np.median(missed_A[group :: len(grids)]) < 1


def test_a_local_search_mends_poses_that_are_near_and_leaves_those_that_are_far(study):
    rows = study.write()
    true = Rotation.from_euler("ZYZ", np.stack([rows[k] for k in ANGLES], 1), degrees=True)
    far = np.arange(240) % 12 == 0
    errors = Rotation.random(240, 5).apply([0, 0, 1]) * np.where(far, 120, 10)[:, None]
    wrong = (true * Rotation.from_rotvec(errors, degrees=True)).as_euler("ZYZ", degrees=True)
    given = study.write("b", **dict(zip(ANGLES, wrong.T)), rlnImageName=rows["rlnImageName"])
    outcome = study.run("refine", particles="b.star", healpix_order=3, iterations=2)
    assert np.median(outcome.degrees_from(rows)[~far]) < 5
    assert outcome.degrees_from(given).max() < 50
    assert not outcome.results["converged"]


def test_a_mask_bounds_the_references_but_not_the_half_maps(study, blobs):
    study.write()
    mask = (blobs.density(24, 5) > 2e-5).astype("f4")
    write_map(study.folder / "mask.mrc", mask, 5)
    outcome = study.run("refine", solvent_mask="mask.mrc", solvent_correct_fsc=True, iterations=3)
    reference = read_map(outcome.path("it003_half1_class001.mrc")).values
    assert not reference[mask == 0].any()
    assert half_maps(outcome)[0][mask == 0].any()
    assert correlation(outcome.maps, blobs.density(24, 5)) > 0.97


@pytest.mark.parametrize(("joined_A", "first_free_shell"), [(0, 5), (24, 7)])
def test_pure_noise_gives_no_fsc_beyond_what_the_halves_share(study, joined_A, first_free_shell):
    study.write(groups=[grid(32, 3.75)], count=400, change=lambda images, _: 0 * images)
    keys = {"initial_low_pass_A": 60, "low_resol_join_halves_A": joined_A, "iterations": 6}
    keys["max_significant"] = 128  # With few poses each, the noise would copy the first reference.
    curve = np.array(study.run("refine", **keys).results["fsc"])
    # The sphere makes about two voxels alike, and Friedel's law two more.
    shells = np.arange(first_free_shell, 16)
    scores = curve[shells] * np.sqrt(4 * np.pi * shells**2 / 4)
    assert scores.max() < 3.5
    assert abs(scores.mean()) < 1.2


@pytest.mark.parametrize("joined_A", [0, 40])
def test_one_half_knows_the_other_only_by_fsc_sampling_and_joined_shells(
    study, monkeypatch, joined_A
):
    monkeypatch.setattr(
        "hpcsim_cryoem.refinement.half_maps.fsc", lambda *_: np.linspace(1, 0.3, 13)
    )
    monkeypatch.setattr(gold_standard.GoldStandard, "_go_on", lambda *_: None)
    halves = 1 + np.arange(240) % 2
    study.write(rlnRandomSubset=halves)
    keys = {"low_resol_join_halves_A": joined_A, "iterations": 4}
    before = study.run("refine", "before", **keys)
    images = read_stack(study.folder / "a0.mrcs")
    images[halves == 2] += np.random.default_rng(0).normal(0, 1, (120, 24, 24))
    write_stack(study.folder / "a0.mrcs", images, 5)
    after = study.run("refine", "after", **keys)
    assert (after.rows.integers("rlnRandomSubset") == halves).all()
    first, second = (
        np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in zip(*map(half_maps, (before, after)))
    )
    assert second > 0.02
    assert (first > 1e-3) == bool(joined_A)


def test_relion_reconstructs_the_same_map(refined, relion, tmp_path):
    study, _, outcome = refined
    (tmp_path / "a0.mrcs").symlink_to(study.folder / "a0.mrcs")
    relion("relion_reconstruct", "--i", outcome.path("data.star"), "--o", "all.mrc", "--ctf")
    relion(
        *("relion_reconstruct", "--i", outcome.path("data.star")),
        *("--o", "half.mrc", "--ctf", "--subset", 2),
    )
    theirs, half = (read_map(tmp_path / f"{name}.mrc").values for name in ("all", "half"))
    # Theirs is not filtered, and the molecule has no signal in the last shells.
    low = np.linalg.norm(np.meshgrid(*[np.fft.fftfreq(24)] * 3), axis=0) < 8.5 / 24
    ours, theirs = (np.fft.fftn(each)[low][1:] for each in (outcome.maps[0], theirs))
    assert np.linalg.norm(ours - theirs) < 0.08 * np.linalg.norm(ours)
    first, second = (correlation(half, each) for each in half_maps(outcome))
    assert 1 - second < (1 - first) / 2


def test_relion_refine_goes_on_from_our_poses_and_map(refined, relion, tmp_path):
    study, _, outcome = refined
    (tmp_path / "a0.mrcs").symlink_to(study.folder / "a0.mrcs")
    flags = """--o ./next --iter 1 --ctf --ctf_corrected_ref --firstiter_cc --ini_high 20
        --particle_diameter 110 --zero_mask --healpix_order 3 --sigma_ang 3 --offset_range 1
        --offset_step 1 --oversampling 0 --norm --scale --random_seed 1"""
    ours = "--i", outcome.path("data.star"), "--ref", outcome.path("class001.mrc")
    relion("relion_refine", *ours, *flags.split())
    theirs = read_star(tmp_path / "next_it001_data.star")["particles"]
    order = np.argsort([int(name.split("@")[0]) for name in theirs.text("rlnImageName")])
    assert np.median(outcome.degrees_from({k: theirs.numbers(k)[order] for k in ANGLES})) < 6
    assert correlation(read_map(tmp_path / "next_it001_class001.mrc").values, outcome.maps) > 0.9


def test_relion_subtracts_our_map_from_the_particles(study, relion, monkeypatch):
    monkeypatch.chdir(study.folder)
    micrographs = [f"m{row % 3}.mrc" for row in range(240)]
    study.write(noise=0.5, rlnMicrographName=micrographs, rlnCoordinateX=1.0, rlnCoordinateY=1.0)
    study.run("refine")
    kept = np.zeros((24, 24, 24), np.float32)
    kept[12, 12, 1] = 1
    write_map(study.folder / "kept.mrc", kept, 5)
    flags = "--i refine/run_optimiser.star --mask kept.mrc --o less"
    relion("relion_particle_subtract", *flags.split())
    (stack,) = study.folder.glob("less/**/*.mrcs")
    assert read_stack(study.folder / "a0.mrcs").std() > 1.5
    assert read_stack(stack).std() == pytest.approx(0.5, rel=0.2)


@pytest.mark.long
def test_the_fsc_of_the_halves_foretells_their_correlation_with_the_truth(study):
    """Halves that had learnt each other's noise would promise more than they keep."""
    case = {"job": "cryoem.simulate", "count": 500, "box_px": 32, "snr": 0.25, "shift_px": 1}
    hpcsim.run(case | {"project": str(study.folder)}, output=study.folder / "set", quiet=True)
    keys = {"particle_diameter_A": 290, "initial_low_pass_A": 60, "low_resol_join_halves_A": 100}
    outcome = study.run(
        "refine", particles="set/particles.star", reference="set/true_map.mrc", **keys
    )
    truth = np.fft.fftn(read_map(study.folder / "set/true_map.mrc").values)
    first, second = map(np.fft.fftn, half_maps(outcome))
    radius = np.sqrt(sum(k**2 for k in np.meshgrid(*[np.fft.fftfreq(32, 1 / 32)] * 3)))
    outer = (radius > 11) & (radius < 15)

    def fsc(a, b):
        return (
            np.vdot(a[outer], b[outer]).real / np.linalg.norm(a[outer]) / np.linalg.norm(b[outer])
        )

    assert 0.1 < fsc(first, second) < 0.9
    assert fsc(first, second) == pytest.approx(fsc(first, truth) * fsc(second, truth), abs=0.05)


@pytest.mark.long
def test_relion_ctf_refine_finds_the_defocus_from_our_files(study, relion, monkeypatch):
    monkeypatch.chdir(study.folder)
    optics = grid(40, 3) | {"rlnMicrographOriginalPixelSize": 3.0}
    places = {"rlnCoordinateX": np.arange(240.0), "rlnCoordinateY": 5.0}
    rows = study.write(groups=[optics], noise=0.5, rlnMicrographName="Movies/m.mrc", **places)
    study.run("refine")
    for job, keys in {
        "mask": {"map": "refine/run_class001.mrc", "threshold": 0.05},
        "postprocess": {
            "half_map": "refine/run_half1_class001_unfil.mrc",
            "mask": "mask/mask.mrc",
            "b_factor_A2": -50,
        },
    }.items():
        hpcsim.run({"job": f"cryoem.{job}", **keys}, output=job, quiet=True)
    flags = """--i refine/run_data.star --f postprocess/postprocess.star --o ctf/ --fit_defocus
        --kmin_defocus 40 --fit_mode fpfff"""
    relion("relion_ctf_refine", *flags.split())
    theirs = read_star(study.folder / "ctf/particles_ctf_refine.star")["particles"]
    order = np.argsort(theirs.numbers("rlnCoordinateX"))
    changes = theirs.numbers("rlnDefocusU")[order] / rows["rlnDefocusU"] - 1
    assert 0 < np.median(abs(changes)) < 0.05


@pytest.mark.long
def test_real_particles_reach_relions_resolution_and_poses(context, real_particles, tmp_path):
    case, poses = real_particles
    keys = {"symmetry": "D2", "initial_low_pass_A": 40}
    keys["reference"] = f"{case['project']}/relion_reconstruction.mrc"
    summary = hpcsim.run(
        {"job": "cryoem.refine", **case, **keys}, output=tmp_path / "o", quiet=True
    )
    assert summary["results"]["converged"]
    assert summary["results"]["resolution_A"] < 7.56
    rows = read_star(tmp_path / "o/run_data.star")["particles"]
    found = matrices_of(np.stack([rows.numbers(label) for label in ANGLES], 1))
    apart = [Rotation.from_matrix(found @ g @ poses.swapaxes(1, 2)) for g in point_group("D2")]
    assert np.degrees(np.median(np.min([each.magnitude() for each in apart], 0))) < 1.5
