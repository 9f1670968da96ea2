"""Whole cases on meshes and voxels: accuracy, ranks, restarts, and what is said of bad input."""

import dataclasses
import itertools
import runpy
import tomllib
from pathlib import Path

import h5py
import hpcsim_cardiac
import numpy as np
import pytest
from hpcsim_cardiac.geometry.box_mesh import box_mesh
from hpcsim_cardiac.geometry.mesh_writing import write_opencarp
from hpcsim_cardiac.geometry.ventricles import EARLY_SITES
from hpcsim_cardiac.tissue.problem import pose
from hpcsim_cardiac.tissue.settings import TissueSettings
from scipy.spatial.transform import Rotation

import hpcsim
from hpcsim.jobs import loop, signals

REFINEMENT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/refinement.py"))
VENTRICLES = tomllib.loads((hpcsim_cardiac.app.examples / "ventricles.toml").read_text())
CONVERGED_MS = np.array([1.22, 26.5, 31.6, 41.3, 8.3, 28.0, 32.8, 42.3, 19.6])


@pytest.fixture
def run(context, tmp_path):
    """Gives the results, with the activation map as `map`."""
    numbers = itertools.count()

    def go(case, changes=None, folder=None, **options):
        folder = folder or tmp_path / f"run{next(numbers)}"
        options = {"output": folder, "context": context, "quiet": True} | options
        results = hpcsim.run(case, changes, **options)["results"]
        with h5py.File(folder / "activation.vtkhdf", locking=False) as file:
            return results | {"map": file["VTKHDF/PointData/activation_ms"][...]}

    return go


def on_file(path, centre=(0, 0, 0)):
    site = {"centre": list(centre), "radius": 1.5}
    return {
        "job": "cardiac.tissue",
        "geometry": {"mesh": path, "mesh_unit": "um"},
        "tissue": {
            "conductivity_S_per_m": {"fibre": 0.3, "sheet": 0.12, "normal": 0.06},
            "grid_correction": False,
        },
        "stimulus": {"s": {"sphere_mm": site, "duration_ms": 2, "current_uA_per_cm2": 50}},
        "time": {"end_ms": 14},
    }


def rough_slab():
    mesh = box_mesh([5, 3, 2], 0.25)
    inner = ((mesh.points_mm > 0) & (mesh.points_mm < [5, 3, 2])).all(1)
    mesh.points_mm[inner] += np.random.default_rng(0).uniform(-0.02, 0.02, (inner.sum(), 3))
    return mesh


def test_turning_mesh_and_fibres_together_changes_no_time(run, tmp_path):
    mesh, turn = rough_slab(), Rotation.from_rotvec([0.4, -1.1, 0.8])
    turned = dataclasses.replace(
        mesh,
        points_mm=turn.apply(mesh.points_mm) + np.array([30, -7, 12]),
        fibres=turn.apply(mesh.fibres),
        sheets=turn.apply(mesh.sheets),
    )
    write_opencarp(tmp_path / "plain", mesh)
    write_opencarp(tmp_path / "turned", turned)
    plain, other = run(on_file(tmp_path / "plain")), run(on_file(tmp_path / "turned", (30, -7, 12)))
    assert plain["activated_fraction"] == 1
    np.testing.assert_allclose(other["map"], plain["map"], atol=1e-3)


@pytest.mark.parametrize("bidomain", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_few_slivers_cost_no_steps_and_move_no_time(run, tmp_path, bidomain):
    mesh, spoilt = rough_slab(), rough_slab()
    points, cells = spoilt.points_mm, spoilt.cells[4]
    inner = np.flatnonzero(((points > 0.3) & (points < [4.7, 2.7, 1.7])).all(1)[cells].all(1))
    for a, *face in cells[np.random.default_rng(1).choice(inner, 8)]:
        normal = np.cross(*(points[face[1:]] - points[face[0]]))
        points[a] -= 0.999 * normal * (normal @ (points[a] - points[face[0]])) / (normal @ normal)
    assert spoilt.qualities.min() < 0.002
    got, stable = [], []
    for name, each in (("good", mesh), ("bad", spoilt)):
        write_opencarp(tmp_path / name, each)
        case = on_file(tmp_path / name)
        if bidomain:
            inner = case["tissue"].pop("conductivity_S_per_m")
            pair = {"intracellular_S_per_m": inner, "extracellular_S_per_m": 0.6}
            case["tissue"] |= {"equations": "bidomain", **pair}
        got.append(run(case))
        del case["job"]
        stable.append(pose(TissueSettings.model_validate(case))[0].stable_step_ms)
    assert got[1]["steps"] == got[0]["steps"] and stable[0] < 1.2 * stable[1]
    assert got[1]["last_activation_ms"] == pytest.approx(got[0]["last_activation_ms"], rel=0.01)


@pytest.mark.long
def test_the_slab_as_tetrahedra_converges(run):
    times = []
    for spacing_mm, end_ms in ((0.2, 56), (0.1, 46)):
        changes = {"geometry.elements": "tetrahedra", "geometry.spacing_mm": spacing_mm}
        got = run("niederer", changes | {"time.end_ms": end_ms, "tissue.grid_correction": False})
        times.append(np.array(list(got["activation_ms"].values())))
    coarse, fine = times
    assert (abs(fine - CONVERGED_MS) < 0.01 + abs(coarse - CONVERGED_MS) / 2.5).all()
    np.testing.assert_allclose(fine + (fine - coarse) / 3, CONVERGED_MS, atol=0.9)


@pytest.mark.parametrize(
    "name", ["ellipsoid", "ventricle", "atrium", pytest.param("heart", marks=pytest.mark.long)]
)
def test_other_peoples_meshes_run(run, reference_data, name):
    _, case = next(REFINEMENT["cases"](name, reference_data / "cardiac/meshes"))
    changes = {"tissue.cell": "mitchell_schaeffer", "time.step_ms": 0.05}
    if name == "heart":
        changes |= {"geometry.spacing_mm": 1.5, "tissue.surface_to_volume_per_mm": 30}
    assert run(case, changes)["activated_fraction"] > 0.999


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "key", "levels"),
    [
        ("ellipsoid", "refine", (1, 2)),
        ("ventricle", "refine", (1, 2)),
        ("atrium", "refine", (1, 2)),
        ("heart", "spacing_mm", (1.0, 0.7)),
    ],
)
def test_refinement_settles_the_last_activation(run, reference_data, name, key, levels):
    """This cell's front is wide enough for a CPU. The benchmark does the same for a human cell."""
    _, case = next(REFINEMENT["cases"](name, reference_data / "cardiac/meshes"))
    changes = {"tissue.cell": "mitchell_schaeffer", "time.end_ms": case["time"]["end_ms"] * 1.25}
    if name == "heart":
        changes |= {"tissue.surface_to_volume_per_mm": 25, "time.end_ms": 160, "time.step_ms": 0.05}
    coarse, fine = (run(case, changes | {f"geometry.{key}": level}) for level in levels)
    assert min(coarse["activated_fraction"], fine["activated_fraction"]) > 0.9999
    assert coarse["last_activation_ms"] == pytest.approx(fine["last_activation_ms"], rel=0.1)


@pytest.mark.long
def test_the_example_activates_and_repolarises_both_ventricles(run):
    got = run("ventricles")
    assert got["activated_fraction"] > 0.9999 and 60 < got["last_activation_ms"] < 120
    assert all(next(iter(states.values())) < -80 for states in got["final_states"].values())


def test_the_example_is_stimulated_at_the_early_sites():
    assert {
        name: (tuple(each["sphere_mm"]["centre"]), each["start_ms"])
        for name, each in VENTRICLES["stimulus"].items()
    } == {name: (site.centre_mm, site.delay_ms) for name, site in EARLY_SITES.items()}


@pytest.mark.parametrize("elements", ["voxels", "tetrahedra"])
def test_the_heart_with_a_scar_is_shared_evenly_among_up_to_64_parts(elements):
    tables = {key: VENTRICLES[key] for key in ("tissue", "region", "time")}
    scar = {"sphere_mm": {"centre": [20, 20, 0], "radius": 25}, "conducting": False}
    tables["tissue"] = tables["tissue"] | {"grid_correction": False}
    tables["region"] = tables["region"] | {"scar": scar}
    geometry = {"heart": "ventricles", "spacing_mm": 1.5, "elements": elements}
    substrate = pose(TissueSettings.model_validate(tables | {"geometry": geometry}))[1]
    anatomy, work = substrate.shape.anatomy, substrate.work
    assert 0.05 < 1 - substrate.live.mean() < 0.5
    for parts in (2, 7, 24, 64):
        if elements == "voxels":
            owners = hpcsim.partition_mask(anatomy.mask, parts, work)
        else:
            matrix = substrate.diffusion.matrix
            owners = hpcsim.partition_rows(matrix, parts, anatomy.points_mm, work)
        loads = np.bincount(owners, work, parts)
        assert loads.max() < 1.05 * loads.mean()


def patchwork(elements):
    return {
        "job": "cardiac.tissue",
        "geometry": {
            "size_mm": [6, 4, 2.5],
            "spacing_mm": 0.25,
            "elements": elements,
            "fibre_direction": [2, 1, 0.5],
        },
        "tissue": {"conductivity_S_per_m": {"fibre": 0.3, "sheet": 0.1}, "grid_correction": False},
        "region": {
            "other": {"box_mm": [[4, 0, 0], [6, 4, 3]], "cell": "mitchell_schaeffer"},
            "slow": {"box_mm": [[5, 0, 0], [6, 2, 3]], "scales": {"tau_in": 1.3}},
            "line": {"box_mm": [[2.5, 0, 0], [2.75, 2.5, 3]], "conducting": False},
            "fibrosis": {"fraction": 0.1, "conducting": False},
        },
        "stimulus": {
            "s": {
                "sphere_mm": {"centre": [1, 2, 1], "radius": 1.3},
                "duration_ms": 2,
                "current_uA_per_cm2": 60,
                "then_after_ms": [9],
            }
        },
        "time": {"end_ms": 12, "step_ms": 0.02},
        "output": {"probes_mm": {"a": [2.1, 3.3, 1], "b": [4, 3.5, 1]}, "states_at_ms": [4, 12]},
    }


def stored(folder):
    with h5py.File(folder / "state_12ms.h5", locking=False) as file:
        states = [each[...].tobytes() for each in file["state"].values()]
    return states, (folder / "traces.csv").read_text()


@pytest.mark.mpi
@pytest.mark.parametrize("elements", ["voxels", "tetrahedra"])
def test_any_ranks_give_the_same_bits_even_across_a_restart(
    run, context, elements, mpi_tmp_path, monkeypatch
):
    case, alone = patchwork(elements), context.split(context.rank)
    own, shared, broken = (mpi_tmp_path / name for name in (str(context.rank), "all", "broken"))
    expected = run(case, folder=own, context=alone)
    assert expected["activated_fraction"] > 0.8
    np.testing.assert_equal(run(case, folder=shared), expected)
    assert stored(shared) == stored(own)

    # A stored state is asked for between steps, which is a place to send the signal from.
    save = hpcsim.Output.save_fields
    with monkeypatch.context() as patch:
        patch.setattr(loop, "STRETCH_SECONDS", 0)
        patch.setattr(signals, "_received", [])
        patch.setattr(hpcsim.Output, "save_fields", lambda *a: (save(*a), signals.request()))
        with pytest.raises(hpcsim.Stopped, match=r"at step 2\d\d of"):
            run(case, folder=broken)
    fewer = context.split(int(context.rank == 0))
    if context.rank or context.size == 1:
        np.testing.assert_equal(run(case, folder=broken, context=fewer, restart=True), expected)
        assert stored(broken) == stored(own)
    context.comm.Barrier()

    changes = {"initial.state": mpi_tmp_path / "0/state_4ms.h5"}
    run(case, changes, folder=own / "later", context=alone)
    run(case, changes, folder=shared / "later")
    assert stored(own / "later") == stored(shared / "later") != stored(own)


TWO_STATES = "[[model]]\nc.a = 1\nc.b = 2\n[c]\nt = 0 bind time\ndot(a) = -b\ndot(b) = a\n"
WHOLE = {"box_mm": [[0, 0, 0], [9, 9, 9]]}


@pytest.mark.parametrize(
    ("files", "changes", "message"),
    [
        ({}, {"geometry": {"mesh": "m.pts"}}, r"m\.elem: the mesh's unit is not stated"),
        ({"m.lon": "1\n" + "1 0 0\n" * 3}, {}, r"m\.lon: .*3 .* 2 elements"),
        ({"m.elem": "2\nTt 0 1 2 3 1\nTt 1 2 2 4 2\n"}, {}, r"m\.\w+: degenerate elements .*: 1 "),
        ({"m.elem": "2\nTt 0 1 2 3 1\nTt 1 2 3 9 2\n"}, {}, r"m\.\w+: .*node 9, .* out of range"),
        ({}, {"region.r": {"tags": [2]}}, r"region\.r of .*m\.pts has no settings"),
        (
            {},
            {
                "tissue": {"grid_correction": False},
                "region.r": {"tags": [2], "conductivity_S_per_m": 0.1},
            },
            r"m\.pts: the tissue with tag 1 has no conductivity",
        ),
        ({"c.mmt": TWO_STATES}, {"tissue.cell": "c.mmt"}, r"c\.mmt: .*(voltage|potential)"),
        ({}, {"region.r": {"tags": [5], "conducting": False}}, r"m\.pts has no tag 5, only tags 1"),
        ({}, {"region.r": WHOLE | {"conducting": False}}, r"m\.pts: the regions leave no tissue"),
        ({"e": "0\n2\n"}, {"region.r": {"elements": "e", "conducting": False}}, r"e\b.*range"),
        ({"k.dat": "1\n1\n1\n"}, {"tissue.scales.g_Kr": "k.dat"}, r"k\.dat: it holds 3 values"),
        ({}, {"tissue.scales.g_Kx": 0.5}, r"g_Kx"),
        ({"s.h5": "text"}, {"initial.state": "s.h5"}, r"s\.h5"),
        ({}, {"geometry.refine": 11}, r"m\.pts: with geometry.refine = 11 it has 1.72e\+10 elem"),
        (
            {},
            {"geometry": {"size_mm": [9, 9, 9], "spacing_mm": 1e-3, "elements": "tetrahedra"}},
            r"the box: .* preparing them takes about .* GB",
        ),
    ],
)
def test_bad_input_is_named_with_its_cause(run, tmp_path, monkeypatch, files, changes, message):
    monkeypatch.chdir(tmp_path)
    usual = {
        "m.pts": "5\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 1 1\n",
        "m.elem": "2\nTt 0 1 2 3 1\nTt 1 2 3 4 2\n",
        "m.lon": "1\n1 0 0\n1 0 0\n",
    }
    for name, text in (usual | files).items():
        Path(name).write_text(text)
    case = on_file("m.pts") | {"geometry": {"mesh": "m.pts", "mesh_unit": "mm"}}
    with pytest.raises(hpcsim.InputError, match=message):
        run(case, changes)


def test_a_plain_box_does_not_import_scipy(python):
    script = "import sys, hpcsim_cardiac.tissue.job; print('scipy' in sys.modules)"
    assert python("-c", script).stdout == "False\n"
