"""A run learns the noise, the norms, the scales and the spread of shifts that made its images."""

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_stack, write_stack
from hpcsim_cryoem.formats.particles import ORIGINS
from hpcsim_cryoem.formats.star import read_star

import hpcsim

GRID = {"rlnImageSize": 24, "rlnImagePixelSize": 5.0}
AS_POSED = {"skip_align": True, "classes": 1, "initial_low_pass_A": 0, "iterations": 6}


def noise_of(outcome, group):
    return outcome.model[f"model_optics_group_{group}"].numbers("rlnSigma2Noise")


def test_each_optics_group_has_its_own_noise_spectrum(study):
    study.write(groups=[GRID, GRID], count=300, noise=0)
    random, k = np.random.default_rng(0), np.fft.fftfreq(24, 1 / 24)
    colours = [lambda shell: 2 + 0 * shell, lambda shell: 5 * np.exp(-shell / 10)]
    for number, colour in enumerate(colours):
        white = np.fft.fft2(random.normal(size=(300, 24, 24)))
        noise = np.fft.ifft2(white * colour(np.hypot(k, k[:, None]).round())).real
        path = study.folder / f"a{number}.mrcs"
        write_stack(path, read_stack(path) + noise, 5)
    outcome = study.run("class3d", **AS_POSED, zero_mask=False, norm=False)
    for group, colour in enumerate(colours, 1):
        # RELION's is the variance of a real part, in a transform divided by the number of pixels.
        # The first shell also holds the error of interpolating a strong signal.
        expected = colour(np.arange(2, 13)) ** 2 / 2 / 24**2
        np.testing.assert_allclose(noise_of(outcome, group)[2:], expected, rtol=0.12)


def test_the_noise_is_on_relions_scale(study, relion):
    study.write()
    ours = noise_of(study.run("class3d", **AS_POSED, particle_diameter_A=100), 1)
    relion(
        *("relion_refine", "--i", "a.star", "--ref", "class3d/run_it006_class001.mrc"),
        *("--o", "./r", "--iter", 3, "--skip_align", "--ctf", "--ctf_corrected_ref"),
        *("--zero_mask", "--particle_diameter", 100, "--tau2_fudge", 4, "--random_seed", 1),
    )
    theirs = read_star(study.folder / "r_it003_model.star")["model_group_1"]
    np.testing.assert_allclose(ours[2:12], theirs.numbers("rlnSigma2Noise")[2:12], rtol=0.15)


@pytest.mark.parametrize("norm", [True, False])
def test_norms_undo_a_factor_on_each_image(study, norm):
    study.write()
    factors = np.exp(np.random.default_rng(0).uniform(-0.5, 0.5, 240))
    path = study.folder / "a0.mrcs"
    write_stack(path, read_stack(path) * factors[:, None, None], 5)
    norms = study.run("class3d", **AS_POSED, norm=norm).rows.numbers("rlnNormCorrection")
    assert np.log(norms / factors).std() < 0.04 if norm else (norms == 1).all()


@pytest.mark.parametrize("scale", [True, False])
def test_scales_are_the_strength_of_each_micrographs_signal(study, scale):
    strengths, micrograph = np.array([0.6, 1.1, 1.3]), np.arange(240) % 3
    study.write(
        change=lambda images, _: images * strengths[micrograph, None, None],
        rlnMicrographName=np.array(["a.mrc", "b.mrc", "c.mrc"])[micrograph],
    )
    outcome = study.run("class3d", **AS_POSED, scale=scale)
    groups = outcome.model["model_groups"]
    found = groups.numbers("rlnGroupScaleCorrection")[outcome.rows.integers("rlnGroupNumber") - 1]
    np.testing.assert_allclose(found, strengths[micrograph] if scale else 1, rtol=0.04)
    assert groups.integers("rlnGroupNrParticles").tolist() == [80] * 3


def test_the_prior_on_shifts_takes_their_spread(study):
    origins = np.random.default_rng(0).normal(0, 6, (2, 240))
    study.write(**dict(zip(ORIGINS, origins)))
    study.without_poses("a")
    general = study.run("class3d", classes=1).model["model_general"]
    assert general.numbers("rlnSigmaOffsetsAngst")[0] == pytest.approx(origins.std(), rel=0.1)


def test_a_shell_that_a_group_reaches_in_part_has_the_noise_of_the_others(study):
    study.write(groups=[GRID, {"rlnImageSize": 20, "rlnImagePixelSize": 6.32}], count=100, noise=20)
    noise = noise_of(study.run("class3d", **AS_POSED, zero_mask=False), 2)
    assert np.flatnonzero(noise).max() == 10
    np.testing.assert_allclose(noise[10], noise[3:10].mean(), rtol=0.15)


def test_a_blank_optics_group_does_not_pull_the_map_to_zero(study, blobs):
    study.write(groups=[GRID, GRID], count=100)
    write_stack(study.folder / "a1.mrcs", np.zeros((100, 24, 24)), 5)
    found, truth = study.run("class3d", **AS_POSED).maps[0], 4000 * blobs.density(24, 5)
    assert np.vdot(found, truth) / np.vdot(truth, truth) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_the_unit_of_the_images_changes_only_that_of_the_map(study, factor):
    study.write(count=60)
    plain, path = study.run("class3d", "plain", **AS_POSED).maps, study.folder / "a0.mrcs"
    write_stack(path, read_stack(path) * factor, 5)
    found = study.run("class3d", **AS_POSED).maps / factor
    np.testing.assert_allclose(found, plain, atol=1e-3 * plain.max())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_images_whose_squares_overflow_are_refused(study):
    study.write(count=20, noise=1e20)
    with pytest.raises(hpcsim.InputError, match=r"a\.star.*overflow"):
        study.run("class3d")
