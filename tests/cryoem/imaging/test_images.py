"""Batches of spectra, against sums over pixels and a molecule whose transform is known."""

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_stack
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.imaging.halves import draw_halves
from hpcsim_cryoem.imaging.images import Images, split_into_batches
from hpcsim_cryoem.imaging.resampling import Resampler
from hpcsim_cryoem.jobs.settings import ParticleInput
from hypothesis import given
from hypothesis import strategies as st

import hpcsim

STRETCHED = {"rlnMagMat00": 1.04, "rlnMagMat01": 0.05, "rlnMagMat10": -0.02, "rlnMagMat11": 0.97}
ROUND = {"rlnMagMat00": 1.0, "rlnMagMat01": 0.0, "rlnMagMat10": 0.0, "rlnMagMat11": 1.0}


def grid(box, pixel_A):
    return {"rlnImageSize": box, "rlnImagePixelSize": float(pixel_A)}


def spectra_of(star, context, options=None, scratch_dir=None, factors=None, **keywords):
    """Each field for all particles on the host, and the terms' frequencies in 1/Å."""
    particles, found = read_particles(star, star.parent), {}
    settings = ParticleInput(particles=star, project=star.parent, scratch_dir=scratch_dir)
    images = Images(particles, settings, context, batch_rows=3, **options or {})

    def work(lane, n, raw):
        rows = images.rows[n]
        origins = particles.origins_A[rows] / images.pixel_A
        own = None if factors is None else factors[rows]
        spectra = images.spectra(n, raw, origins, factors=own, **keywords)
        assert all(each.flags.c_contiguous for each in vars(spectra).values())
        assert [each.dtype.char for each in vars(spectra).values()] == list("FFff")
        found[n] = {k: hpcsim.default_context().to_host(v) for k, v in vars(spectra).items()}

    images.feed.run(work)
    images.close()
    order = np.argsort(np.concatenate(images.rows))
    fields = {k: np.concatenate([found[n][k] for n in sorted(found)])[order] for k in found[0]}
    return fields, images.terms.frequencies.astype(float) / (images.box * images.pixel_A)


def plain_sums(images, waves):
    box = images.shape[-1]
    x, y = np.exp(-2j * np.pi / box * waves[..., None] * (np.arange(box) - box // 2))
    return np.einsum("nyx,ty,tx->nt", images, y, x)


@pytest.mark.parametrize("box", [4, 16, 21])
@pytest.mark.parametrize("on_grid", [True, False])
def test_resampled_terms_are_sums_over_pixels_up_to_nyquist(context, box, on_grid):
    random, xp = np.random.default_rng(box), context.xp
    images, waves = random.normal(size=(3, box, box)), random.uniform(-1, 1, (2, 500)) * box / 2
    waves = np.trunc(waves) if on_grid else waves
    resample = Resampler(box, waves, np.ones(500, complex), xp)
    assert resample.on_grid == on_grid
    got = resample(xp.asarray(images, "f4"), xp.asarray([[0, 0, 1]] * 3, "f4"), 500)
    # A term of unit noise is about as large as the box.
    assert abs(context.to_host(got) - plain_sums(images, waves)).max() < 1e-3 * box


@pytest.mark.parametrize(
    "groups",
    [
        [grid(48, 4)],
        [grid(49, 4)],
        [grid(48, 4), grid(64, 3), grid(57, 3.7), grid(36, 4.5)],
        [grid(49, 4) | STRETCHED, grid(49, 4) | ROUND],
    ],
    ids=["even", "odd", "several grids", "stretched"],
)
def test_every_group_gives_ctf_times_the_same_slice(context, write_set, blobs, groups):
    star, rows = write_set("a", groups, 4, blobs.images)
    found, q = spectra_of(star, context)
    reached = found["ctf"] != 0
    assert reached.mean() > 0.9
    np.testing.assert_allclose(found["ctf"], blobs.ctf(rows, *q) * reached, atol=5e-4)
    expected = found["ctf"] * blobs.slices(rows, *q) / 4**2
    assert abs(found["values"] - expected).max() < 1e-3 * abs(expected).max()
    assert np.array_equal(found["gain"], found["ctf"])


def test_terms_beyond_a_groups_nyquist_are_zero(context, write_set):
    star, _ = write_set("a", [grid(32, 2), grid(20, 4)], 2)
    found, q = spectra_of(star, context, {"ctf": False}, mask_radius_px=8)
    for field in found.values():
        assert field[::2].all()
        assert field[1::2, np.hypot(*q) < 0.12].all()
        assert not field[1::2, np.hypot(*q) > 0.132].any()
    assert set(found["ctf"].flat) == set(found["gain"].flat) == {0, 1}


@pytest.mark.parametrize("box", [24, 25])
def test_the_mask_follows_the_particle_and_leaves_the_backgrounds_mean(context, write_set, box):
    random = np.random.default_rng(0)
    star, _ = write_set(
        "a",
        [grid(box, 2)],
        4,
        lambda group, rows: 3 + random.normal(size=(4, box, box)),
        rlnOriginXAngst=4.0,
        rlnOriginYAngst=-2.0,
    )
    factors = np.array([1, 2, 0.5, -1])
    found, q = spectra_of(star, context, factors=factors, mask_radius_px=4.5)
    centred = np.roll(read_stack(star.parent / "a0.mrcs"), (-1, 2), (1, 2)) * factors[:, None, None]
    radius = np.hypot(*np.mgrid[:box, :box] - box // 2)
    outside = np.sin(np.pi / 2 * np.clip((radius - 4.5) / 5, 0, 1)) ** 2
    background = (centred * outside).sum((1, 2), keepdims=True) / outside.sum()
    masked = centred * (1 - outside) + background * outside
    np.testing.assert_allclose(found["values"], plain_sums(centred, q * box * 2), atol=5e-3)
    np.testing.assert_allclose(found["masked"], plain_sums(masked, q * box * 2), atol=5e-3)


def test_the_mask_has_one_size_in_angstroms_for_all_groups(context, write_set, blobs):
    groups = [grid(48, 4), grid(70, 2.5)]
    alike = dict.fromkeys(["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi", "rlnDefocusAngle"], 9.0)
    alike |= {"rlnDefocusU": 5000.0, "rlnDefocusV": 5000.0}
    star, _ = write_set("a", groups, 1, lambda *both: blobs.images(*both) + 1e-3, **alike)
    found, _ = spectra_of(star, context, mask_radius_px=3)
    (first, second), size = found["masked"], abs(found["masked"][0, 1:]).max()
    assert abs(first - second)[1:].max() < 5e-3 * size
    assert abs(first - found["values"][0]).max() > 0.2 * size
    assert second[0] == pytest.approx(first[0], rel=5e-3)


def test_a_mask_wider_than_the_box_changes_nothing(context, write_set):
    found, _ = spectra_of(write_set("a", [grid(16, 2)], 2)[0], context, mask_radius_px=40)
    np.testing.assert_allclose(found["masked"], found["values"], atol=1e-5)


def test_a_shell_keeps_the_first_terms_and_a_scratch_copy_changes_none(context, write_set):
    star, _ = write_set("a", [grid(16, 2), grid(20, 1.7)], 4)
    whole, q = spectra_of(star, context, mask_radius_px=4)
    scratch = star.parent / "scratch"
    part, _ = spectra_of(star, context, {"shuffle": 1}, scratch, mask_radius_px=4, shell=3)
    for name, field in part.items():
        np.testing.assert_allclose(field, whole[name][:, np.hypot(*q) * 32 < 3.5], atol=1e-4)
    assert not list(scratch.iterdir())


def test_a_ctf_without_defocus_is_refused(context, write_set):
    star, _ = write_set("a", [grid(16, 2)], 2, rlnDefocusU=None, rlnDefocusV=None)
    with pytest.raises(hpcsim.InputError, match=r"a\.star.*rlnDefocusU"):
        spectra_of(star, context)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(1, 2)), min_size=1, max_size=60),
    st.integers(1, 9),
    st.none() | st.integers(0, 9),
)
def test_batches_hold_each_particle_once_and_mix_no_groups_or_parts(labels, most, shuffle):
    group, parts = np.transpose(labels)
    batches = split_into_batches(group, parts, most, shuffle)
    assert sorted(np.concatenate(batches)) == list(range(len(labels)))
    assert all(len(rows) <= most and len({labels[r] for r in rows}) == 1 for rows in batches)


def test_a_seed_draws_the_batches():
    first, again, other, none = (
        np.concatenate(split_into_batches(np.zeros(99, int), None, 9, seed)).tolist()
        for seed in (0, 0, 1, None)
    )
    assert first == again != other != none == list(range(99))


def test_drawn_halves_are_even_and_follow_the_seed_and_the_row():
    halves = draw_halves(1000, 3)
    assert np.bincount(halves).tolist() == [0, 500, 500]
    assert np.array_equal(draw_halves(77, 3), halves[:77])
    assert 0.4 < (draw_halves(1000, 4) == halves).mean() < 0.6
