"""Voxels as an anatomy, and diffusion between them."""

import dataclasses

import numpy as np
import pytest
from hpcsim_cardiac.geometry.places import Place
from hpcsim_cardiac.geometry.voxel_diffusion import diffusion_at
from hpcsim_cardiac.geometry.voxels import Voxels
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import hpcsim

RATES = np.array([0.095, 0.03, 0.0126])


def voxels_of(mask, spacing=0.5, frames=None):
    nodes = int(mask.sum())
    frames = np.broadcast_to(np.eye(3) if frames is None else frames, (nodes, 3, 3))
    fibres, sheets = (frames[:, :, k].astype(np.float32) for k in (0, 1))
    return Voxels("test", mask, (0, 0, 0), spacing, np.ones(nodes, np.int32), fibres, sheets)


def ragged(seed, shape=(4, 5, 4)):
    random = np.random.default_rng(seed)
    mask = random.random(shape) < random.uniform(0.4, 1)
    return voxels_of(mask, frames=Rotation.random(mask.sum(), random).as_matrix()), random


@given(st.integers(0, 10**6), st.sampled_from(["even", "scarred", "wide", "fibres only"]))
def test_any_mask_and_fibres_give_a_symmetric_conservative_dissipative_operator(seed, kind):
    voxels, random = ragged(seed)
    nodes = len(voxels.tags)
    rates = np.tile(RATES, (nodes, 1)) * ([1, 0, 0] if kind == "fibres only" else 1)
    scar = (random.random(nodes) < 0.3) & (kind == "scarred")
    rates[scar] = 0
    if kind == "wide":
        rates *= 10 ** random.uniform(-4, 0, (nodes, 1))
    diffusion = voxels.diffusion(rates)
    assert diffusion.links.dtype == (np.int16 if kind in ("even", "scarred") else np.float32)
    matrix = np.array([diffusion.apply(column) for column in np.eye(nodes)])
    spectrum = np.linalg.eigvalsh(matrix)
    assert np.array_equal(matrix, matrix.T)
    assert not diffusion.apply(np.full(nodes, -85.23)).any()
    assert not matrix[scar].any()
    assert spectrum.max() <= 1e-6 * -spectrum.min()
    assert 1 <= diffusion.largest_rate_per_ms / -spectrum.min() * (1 + 1e-6) < 2


def test_the_operator_is_of_second_order_where_fibres_turn_and_conductivity_varies():
    def frames(p):
        return Rotation.from_euler("zy", np.c_[0.8 * p[:, 2] + 0.3, 0.5 * p[:, 0]]).as_matrix()

    def rates(p):
        return RATES * (1 + 0.4 * np.sin(p[:, 1:2]))

    wave = np.array([1.3, -0.9, 1.1])

    def flux(p):
        slope = np.cos(p @ wave)[:, None] * wave
        return np.einsum("nik,nk,njk,nj->ni", frames(p), rates(p), frames(p), slope)

    errors = []
    for count in (16, 32):
        voxels = Voxels.full([3, 3, 3], 3 / count)
        p = voxels.points_mm
        voxels = voxels_of(voxels.mask, voxels.spacing_mm, frames(p))
        exact = sum((flux(p + d) - flux(p - d)) @ d / 2e-10 for d in 1e-5 * np.eye(3))
        error = voxels.diffusion(rates(p)).apply(np.sin(p @ wave)) - exact
        errors.append(np.sqrt(np.mean(error[(abs(p - 1.5) < 0.75).all(axis=1)] ** 2)))
    assert errors[0] / errors[1] > 3.4
    assert errors[1] < 0.01 * abs(exact).max()


def test_a_slope_that_drives_no_flux_through_a_wall_stays_as_it_is():
    frame = Rotation.from_euler("zyx", [0.5, 0.7, 0.2]).as_matrix()
    voxels = voxels_of(np.ones((4, 9, 9), bool), frames=frame)
    p = voxels.points_mm
    values = p @ np.linalg.solve(frame * RATES @ frame.T, [0.03, 0.01, 0])
    away_from_the_sides = (abs(p[:, :2] - 2) < 1.2).all(axis=1)
    assert abs(voxels.diffusion(RATES).apply(values)[away_from_the_sides]).max() < 1e-4


@pytest.mark.parametrize("degrees", [0, 20, 30, 45])
def test_a_short_wave_across_oblique_fibres_decays_at_the_rate_across(degrees):
    """Central differences are 21% too fast at 45 degrees, for this wave of 8 voxels."""
    frame = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    voxels = voxels_of(np.ones((1, 7, 7), bool), 1.0, frame)
    k = 2 * np.pi / 8
    values = np.cos(k * (voxels.points_mm - [3, 3, 0]) @ frame[:, 1])
    rate = -voxels.diffusion(RATES[[0, 2, 2]]).apply(values)[24]
    assert rate == pytest.approx(RATES[2] * k**2, rel=0.06)


def test_a_poor_conductor_one_voxel_thick_has_its_full_resistance():
    voxels = Voxels.full([5, 1, 1], 1.0)
    rates = np.array([1, 1, 0.001, 1, 1])
    steady = np.cumsum(1 / rates) - 0.5 / rates
    change = voxels.diffusion(np.tile(rates[:, None], 3)).apply(steady)
    assert change == pytest.approx([1, 0, 0, 0, -1], abs=1e-5)


@pytest.mark.parametrize("spread", [1, 1e-4])
def test_the_stencil_is_the_operator(context, spread):
    voxels, random = ragged(3, (5, 6, 7))
    nodes = len(voxels.tags)
    diffusion = voxels.diffusion(RATES * random.choice([1, spread], (nodes, 1)))
    values = random.normal(size=nodes).astype(np.float32)

    @hpcsim.stencil
    def apply(new, old, links, scale):
        new[0, 0, 0] = diffusion_at(old, links, scale)

    grid = hpcsim.MaskedGrid(voxels.mask)
    links = grid.field(diffusion.links, diffusion.links.dtype, components=9)
    new = grid.field()
    apply(new, grid.field(values), links, diffusion.scale)
    assert new.gather() == pytest.approx(diffusion.apply(values), abs=1e-5)


@pytest.mark.parametrize("high", [[1.37, 1.1, 1.62], [0.5, 0.45, 0.5], [9, 9, 0.37]])
def test_shares_give_a_box_its_volume(high):
    voxels, low = Voxels.full([3, 3, 2], 0.5), np.array([0.21, 0.3, 0.33])
    shares = voxels.node_shares(Place.box([low, high]))
    volume = np.prod(np.minimum(high, [3, 3, 2]) - low)
    assert shares @ voxels.node_volumes() == pytest.approx(volume, rel=0.03)


def test_probes_and_gradients_are_exact_for_a_slope():
    voxels, slope = Voxels.full([3, 2, 2], 0.5), np.array([1.0, -2, 3])
    values = voxels.points_mm @ slope
    weights = voxels.neighbours([1.1, 0.6, 1.25])
    assert sum(values[n] * w for n, w in weights.items()) == pytest.approx(1.1 - 1.2 + 3.75)
    assert voxels.neighbours([0, 0, 0]) == voxels.neighbours([-0.5, 0.25, 0.25]) == {0: 1}
    assert voxels.neighbours([-2, 0, 0]) is voxels.neighbours([1e300, 0, 0]) is None
    assert np.allclose(voxels.gradient(values), slope)
    values[0] = np.nan
    assert np.isnan(voxels.gradient(values)).any(axis=1).sum() == 4


def test_faces_enclose_the_nodes_and_edges_join_them():
    voxels = Voxels.full([3, 2, 1.5], 0.5)
    assert np.linalg.det(voxels.points_mm[voxels.faces()]).sum() / 6 == pytest.approx(2.5 * 1.5)
    assert len(Voxels.full([3, 2, 0.5], 0.5).faces()) == 2 * 5 * 3
    ends = voxels.points_mm[voxels.edges()]
    assert np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1).tolist() == [0.5] * (60 + 54 + 48)


def test_voxels_without_fibres_are_isotropic():
    voxels = Voxels.full([3, 3, 3], 1.0)
    for fibres in (None, 0 * voxels.fibres):
        links = dataclasses.replace(voxels, fibres=fibres, sheets=None).diffusion(RATES).links
        assert links[13].tolist() == [32767] * 3 + [0] * 6


@pytest.mark.parametrize(
    ("size", "spacing", "cause"),
    [([100] * 3, 1e-3, "the limit is"), ([1] * 3, 0, "more than 0"), ([1, 1], 1, "three sides")],
)
def test_an_impossible_box_is_refused(size, spacing, cause):
    with pytest.raises(hpcsim.InputError, match=cause):
        Voxels.full(size, spacing)
