"""A coarse grid's waves have their converged velocities."""

import dataclasses
import json
import runpy
import types
from pathlib import Path

import numpy as np
import pytest
from hpcsim_cardiac.geometry.box_mesh import box_mesh
from hpcsim_cardiac.geometry.lattice import Numbering
from hpcsim_cardiac.geometry.mesh_writing import write_opencarp
from hpcsim_cardiac.geometry.voxels import Voxels
from hpcsim_cardiac.tissue import job, problem
from hpcsim_cardiac.tissue.correction import cables, refining
from hpcsim_cardiac.tissue.correction.dispersion import Dispersion
from hpcsim_cardiac.tissue.correction.materials import Material, Materials
from hpcsim_cardiac.tissue.correction.mesh_tensors import MeshScheme
from hpcsim_cardiac.tissue.correction.outcome import with_worst_error
from hpcsim_cardiac.tissue.correction.stairs import inner_corners
from hpcsim_cardiac.tissue.correction.voxel_tensors import VoxelScheme
from hpcsim_cardiac.tissue.settings import TissueSettings
from scipy.spatial.transform import Rotation

import hpcsim

STUDY = types.SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/correction.py"))
)
run, PLAIN, SIMPLE, long = STUDY.run, STUDY.PLAIN, "mitchell_schaeffer", pytest.mark.long


def cable(spacing_mm=0.5, sigma=0.02, probes=(5, 10), **geometry):
    geometry = {"size_mm": [probes[-1] + 3], "spacing_mm": spacing_mm} | geometry
    places = [[x] for x in probes]
    return STUDY.tissue(geometry, [{"box_mm": [[0], [2]]}], places, 150, SIMPLE, [sigma])


def settings_of(case):
    return TissueSettings.model_validate({key: case[key] for key in case.keys() - {"job"}})


def test_the_slab_at_half_a_millimetre_is_within_2_ms(context):
    results = run("niederer", context, {"geometry.spacing_mm": 0.5, "time.end_ms": 46})
    assert results["nodes"] == 41 * 15 * 7
    np.testing.assert_allclose(STUDY.times_ms(results), STUDY.CONVERGED_MS, atol=2)
    converged = results["correction"]["regions"]["tissue"]["converged_m_per_s"]
    assert converged == pytest.approx({"fibre": 0.611, "sheet": 0.222, "normal": 0.222}, rel=0.01)


def test_a_cable_has_the_velocities_that_are_reported_and_the_closed_forms(context):
    """While its gate stays open, this cell is Nagumo's cubic."""
    roots = (1 + np.array([1, -1]) * np.sqrt(1 - 4 * 0.3 / 6)) / 2
    exact = np.sqrt(0.02 / 1.4 / (2 * 0.3)) * (roots[0] - 2 * roots[1])
    corrected, plain = run(cable(), context), run(cable(), context, PLAIN)
    told = corrected["correction"]["regions"]["tissue"]
    fast, slow = (5 / STUDY.crossing_ms(each)[0] for each in (corrected, plain))
    assert fast == pytest.approx(exact, rel=0.015) and slow < 0.85 * exact
    assert told["corrected_m_per_s"]["fibre"] == pytest.approx(fast, rel=0.005)
    assert told["uncorrected_m_per_s"]["fibre"] == pytest.approx(slow, rel=0.005)
    assert told["applied"] and plain["correction"]["regions"]["tissue"] == told | {"applied": False}
    assert f"{slow:.2g}"[:4] in job.estimate(settings_of(cable())).notes["  tissue"]


def test_a_grid_too_coarse_to_correct_still_tells_the_plain_velocities():
    sheet = STUDY.tissue({"size_mm": [5, 5], "spacing_mm": 0.5}, [], [], 1, SIMPLE, [0.02, 2e-4])
    sheet["tissue"]["grid_correction"] = False
    told, along = (
        problem.pose(settings_of(each))[0].correction.results()["regions"]["tissue"]
        for each in (sheet, cable())
    )
    assert not (told["applied"] or told["corrected_m_per_s"])
    assert told["uncorrected_m_per_s"] == along["uncorrected_m_per_s"] | {"sheet": 0}
    assert "too coarse for it" in job.estimate(settings_of(sheet)).notes["  tissue"]


def test_a_velocity_in_the_wrong_unit_is_doubted():
    case = cable() | {"time": {"end_ms": 1}}
    for speed, count in (0.6, 0), (60, 1):
        case["tissue"] = {"cell": SIMPLE, "velocity_m_per_s": speed}
        warnings = job.estimate(settings_of(case)).warnings
        assert sum("tissue.velocity_m_per_s" in each for each in warnings) == count


def test_the_worst_error_is_no_less_than_an_axiss():
    trial = {"fibre": 0.845, "sheet": 0.416}, {"fibre": 0.8, "sheet": 0.4}
    found = dict(zip(("corrected_m_per_s", "converged_m_per_s"), trial))
    assert with_worst_error(found, 0.048)["worst_error"] == pytest.approx(0.05625, abs=1e-4)
    assert with_worst_error(found, 0.07)["worst_error"] == 0.07


@pytest.mark.parametrize("elements", ["voxels", pytest.param("tetrahedra", marks=long)])
def test_stated_velocities_are_met_in_each_region_whatever_the_switch(context, elements):
    case = cable(probes=(5, 10, 15, 20), elements=elements)
    case["tissue"] = {"cell": SIMPLE, "velocity_m_per_s": 0.4, "grid_correction": False}
    case["region"] = {"slow": {"box_mm": [[12], [23]], "velocity_m_per_s": 0.15}}
    results = run(case, context)
    np.testing.assert_allclose(5 / np.diff(STUDY.times_ms(results))[::2], [0.4, 0.15], rtol=0.01)
    assert list(results["correction"]["regions"]) == ["tissue", "slow"]


@pytest.mark.parametrize("kind", ["voxels", 3, pytest.param(2, marks=long)])
def test_the_continuums_fit_changes_nothing_and_a_coarse_one_stays_dissipative(kind):
    random = np.random.default_rng(0)
    if kind == "voxels":
        anatomy, scheme = Voxels.full([2, 2, 1.5], 0.5), VoxelScheme
    else:
        anatomy, scheme = box_mesh([2, 1.5, 1][:kind], 0.5), MeshScheme
        anatomy.points_mm[...] += random.uniform(-0.08, 0.08, anatomy.points_mm.shape)
    axes = Rotation.random(len(anatomy.tags), random).as_matrix().astype(np.float32)
    anatomy = dataclasses.replace(anatomy, fibres=axes[:, 0].copy(), sheets=axes[:, 1].copy())
    rates = [(0.1, 0.03, 0.01), (0.02, 0.02, 0.005), (0.0, 0.0, 0.0)]
    numbers = random.choice(3, len(anatomy.tags), p=[0.6, 0.3, 0.1]).astype(np.int32)
    materials = Materials(tuple(Material((), None, (), each, 1) for each in rates), numbers)

    def matrix(diffusivities):
        diffusion = anatomy.diffusion(diffusivities)
        units = np.eye(len(diffusion.masses))
        return np.array([diffusion.masses * diffusion.apply(each) for each in units])

    delays = np.geomspace(0.1, 10, 16)
    coarse = Dispersion.of(0.25, 0.25 * np.hypot(1, 2 * delays) / delays**2, delays)
    plain = matrix(materials.by_piece())
    same, fitted = (
        matrix(scheme(anatomy, materials).tensors([each] * 3))
        for each in (Dispersion.none(), coarse)
    )
    np.testing.assert_allclose(same, plain, atol=2e-3 * abs(plain).max())
    np.testing.assert_allclose(fitted, fitted.T, atol=1e-6)
    assert np.linalg.eigvalsh(fitted).max() < 1e-6 and np.trace(fitted) < 1.5 * np.trace(plain)


def test_stairs_slow_a_wave_along_a_wall_unless_it_is_corrected(context):
    simple = {"tissue.cell": SIMPLE, "time.step_ms": 0.05}
    corrected, plain = (STUDY.strip(context, 0.8, 30, simple | each) for each in ({}, PLAIN))
    assert abs(corrected) < 0.01 and plain < -0.04


def test_only_the_voxels_at_stairs_count_their_corners():
    def corners(mask):
        return inner_corners(Numbering(mask))

    holed = np.ones((5, 6, 7), bool)
    holed[2, 2, 2:4] = holed[1, 4, 5] = False
    assert not corners(holed).any()
    # A triangle has 11 stairs, and a prism has those in each layer.
    prism = np.broadcast_to(np.tri(12, dtype=bool), (3, 12, 12))
    for axes in (0, 1, 2), (1, 0, 2), (2, 1, 0):
        assert corners(prism.transpose(axes)).sum() == pytest.approx(3 * 11, rel=0.1)


def test_a_grid_that_is_too_coarse_is_refined_if_that_fits(context, monkeypatch):
    results = run(cable(2), context)
    assert results["correction"]["refined"] == "geometry.spacing_mm = 1"
    assert STUDY.crossing_ms(results) == pytest.approx(5 / 0.129, rel=0.02)
    monkeypatch.setattr(refining, "_BYTES_A_PIECE", 1e15)
    with pytest.raises(hpcsim.InputError, match=r"needs 0.929 mm \(geometry.spacing_mm = 1\).* GB"):
        run(cable(2), context, {"time.end_ms": 1})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tissue.velocity_m_per_s": 0.5}, "either conductivities or velocity_m_per_s"),
        ({"tissue.conductivity_S_per_m": 1e-6}, r"It needs 0\.0\d+ mm .* Check the units"),
        ({"tissue.conductivity_S_per_m": 1e-30}, "are the units right"),
        (
            {"geometry.spacing_mm": 2, "region.r": {"fraction": 0.1, "conducting": False}},
            "needs 1 mm .* they count voxels",
        ),
        (
            {"geometry.size_mm": [2, 2], "tissue.conductivity_S_per_m": {"fibre": 1, "sheet": 0}},
            "needs tissue.grid_correction = false",
        ),
    ],
)
def test_what_cannot_be_corrected_is_refused_with_a_remedy(context, changes, message):
    with pytest.raises(hpcsim.InputError, match=message):
        run(cable(), context, changes)


def test_conductivities_on_a_mesh_from_a_file_must_say_whether_they_are_tuned(context, tmp_path):
    write_opencarp(tmp_path / "m", box_mesh([2, 2], 0.5))
    case = cable() | {"geometry": {"mesh": tmp_path / "m.pts", "mesh_unit": "um"}}
    with pytest.raises(hpcsim.InputError, match=r"need tissue\.grid_correction: true if"):
        run(case | {"tissue": {"conductivity_S_per_m": 0.1}}, context)
    assert settings_of(case | {"tissue": {"velocity_m_per_s": 0.5}}).tissue.grid_correction is None


def test_electrograms_come_from_the_tissues_own_conductivity():
    substrates = []
    for corrected in (True, False):
        case = cable(elements="voxels")
        case["tissue"]["grid_correction"] = corrected
        substrates.append(problem.pose(settings_of(case))[1])
    fitted, plain = substrates
    values = np.sin(np.arange(len(plain.live)))
    np.testing.assert_array_equal(fitted.uncorrected.apply(values), plain.diffusion.apply(values))
    assert fitted.diffusion.largest_rate_per_ms > 1.2 * plain.diffusion.largest_rate_per_ms


@pytest.mark.mpi
def test_a_restart_on_any_ranks_keeps_the_fit_where_cables_would_now_differ(
    context, mpi_tmp_path, monkeypatch
):
    case = cable(probes=(4, 6))
    case["time"]["end_ms"], case["output"]["report"] = 45, False

    def results(name, ranks=context, **options):
        summary = hpcsim.run(case, output=mpi_tmp_path / name, context=ranks, quiet=True, **options)
        return json.dumps(summary["results"])

    alone = results(str(context.rank), context.split(context.rank))
    with pytest.raises(hpcsim.Stopped):
        results("broken", time_limit=1e-6)
    monkeypatch.setattr(cables, "_LEVEL", 0.6)
    monkeypatch.setattr(cables.hpcsim, "cached", lambda key, build: build(), raising=False)
    problem._pose.cache_clear()
    try:
        assert results("broken", restart=True) == alone
    finally:
        problem._pose.cache_clear()


@long
@pytest.mark.parametrize("cell", [STUDY.TEN_TUSSCHER, "courtemanche_1998", SIMPLE])
def test_a_wave_from_a_point_is_within_a_tenth_in_eight_directions(context, cell):
    converged = STUDY.crossing_ms(run(STUDY.corner(STUDY.IN_PLANE, 0.1, cell), context))
    for degrees, geometry in ((0, {}), (30, {}), (45, {}), (0, {"elements": "tetrahedra"})):
        results = run(STUDY.turned(degrees, STUDY.IN_PLANE, cell=cell, **geometry), context)
        assert not results["correction"]["refined"]
        np.testing.assert_allclose(converged / STUDY.crossing_ms(results), 1, atol=0.1)


@long
@pytest.mark.parametrize(
    ("name", "converged_ms"), [("ellipsoid", 14.1), ("ventricle", 33.1), ("atrium", 107.5)]
)
def test_other_peoples_meshes_need_no_refinement(context, reference_data, name, converged_ms):
    """The converged times are extrapolated from the plain scheme on refined meshes."""
    study = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/refinement.py"))
    _, case = next(study["cases"](name, reference_data / "cardiac/meshes"))
    results = run(case, context, {"tissue.grid_correction": True})
    assert results["activated_fraction"] == 1 and not results["correction"]["refined"]
    assert results["last_activation_ms"] == pytest.approx(converged_ms, rel=0.12)
