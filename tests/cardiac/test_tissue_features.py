"""Regions, lesions, stimuli and stored states, against closed forms and runs that lack them."""

import itertools
import shutil
import types

import h5py
import numpy as np
import pytest
from hpcsim_cardiac.cells.library import CELLS
from hpcsim_cardiac.geometry.box_mesh import box_mesh
from hpcsim_cardiac.geometry.mesh import Mesh
from hpcsim_cardiac.geometry.mesh_writing import write_opencarp
from hpcsim_cardiac.tissue.lesions import sealed
from scipy.integrate import solve_ivp
from scipy.sparse import coo_array, csgraph
from scipy.spatial import Delaunay

import hpcsim

# With a rate of 0, the potential counts the charge that a node has received.
CAPACITOR = """[[model]]
c.V = -80
c.x = 0
[c]
t = 0 bind time
pace = 0 bind pace
rate = 0.1
stimulus = -50 * pace
    label stimulus_current
dot(V) = -rate * (V + 80) - stimulus
    label membrane_potential
dot(x) = (V + 80) / 100 - x
[[protocol]]
1 10 1 1000 0
"""
BOTH = pytest.mark.parametrize("elements", ["voxels", "tetrahedra"])


def pulse(**place):
    return {"duration_ms": 1, "current_uA_per_cm2": 60} | place


def strip(elements, size_mm=(8, 2), **tables):
    """A wave along x from its low end."""
    rest = len(size_mm) - 1
    return {
        "geometry": {"size_mm": list(size_mm), "spacing_mm": 0.25, "elements": elements},
        "tissue": {"cell": "mitchell_schaeffer", "conductivity_S_per_m": 0.2},
        "stimulus": {"s1": pulse(box_mm=[[0] + [0] * rest, [1.5] + [99] * rest])},
        "time": {"end_ms": 30, "step_ms": 0.02},
        "output": {"probes_mm": {f"x{x}": [x] + [1] * rest for x in (3, 5, 7)}},
    } | tables


@pytest.fixture
def run(context, tmp_path):
    """Gives the results, the folder, the map, and the potential and the states at the end."""
    numbers = itertools.count()

    def go(case, changes=None):
        folder, changes = tmp_path / f"run{next(numbers)}", changes or {}
        changes = changes | {"tissue.grid_correction": False}
        if isinstance(case, dict):
            end = changes.get("time.end_ms", case["time"]["end_ms"])
            case, changes = (
                {"job": "cardiac.tissue"} | case,
                changes | {"output.states_at_ms": [end]},
            )
        summary = hpcsim.run(case, changes, output=folder, context=context, quiet=True)
        got = types.SimpleNamespace(**summary["results"], folder=folder)
        with h5py.File(folder / "activation.vtkhdf", locking=False) as file:
            got.map = file["VTKHDF/PointData/activation_ms"][...].ravel()
        for got.state in folder.glob("state_*.h5"):
            with h5py.File(got.state, locking=False) as file:
                got.V, got.states = (file[f"state/{name}"][...] for name in ("V", "states"))
        return got

    return go


def nodes_of(elements, size_mm):
    """Their places and volumes."""
    if elements == "tetrahedra":
        mesh = box_mesh(size_mm, 0.25)
        return mesh.points_mm[:, : len(size_mm)], mesh.node_volumes()
    axes = np.meshgrid(*(np.arange(0.125, side, 0.25) for side in size_mm[::-1]), indexing="ij")
    points = np.stack([axis.ravel() for axis in axes[::-1]], 1)
    return points, np.full(len(points), 0.25 ** len(size_mm))


def scattered(size_mm, count, seed):
    points = np.zeros((count, 3))
    points[:, : len(size_mm)] = np.random.default_rng(seed).random((count, len(size_mm))) * size_mm
    cells = Delaunay(points[:, : len(size_mm)]).simplices.astype(np.int32)
    return Mesh("scattered", points, {cells.shape[1]: cells}, np.zeros(len(cells), np.int32))


@BOTH
def test_a_region_with_four_times_the_conductivity_has_twice_the_speed(run, elements):
    case = strip(elements, [24], region={"fast": {"box_mm": [[12], [24]]}})
    changes = {"geometry.spacing_mm": 0.1, "region.fast.conductivity_S_per_m": 0.8}
    changes |= {"time.end_ms": 50, "time.step_ms": 0.005}
    at = run(case, changes | {"output.probes_mm": {str(x): [x] for x in (5, 8, 17, 20)}})
    a, b, c, d = at.activation_ms.values()
    assert (b - a) / (d - c) == pytest.approx(2, rel=0.03)


@BOTH
def test_each_region_has_its_own_cell_and_constants(run, elements):
    """No current flows, so each part does what a whole tissue of its kind does."""
    kinds = {
        "slow": {"scales": {"tau_in": 2}},
        "short": {"parameters": {"gate.tau_close": 20}},
        "human": {"cell": "ten_tusscher_2006_epi"},
    }
    case = strip(elements, [8], stimulus={"all": pulse(box_mm=[[0], [8]])})
    case["tissue"]["conductivity_S_per_m"] = 0
    regions = {k: v | {"box_mm": [[x], [x + 2]]} for x, (k, v) in zip((2, 4, 6), kinds.items())}
    mixed, seen = run(case | {"region": regions}), []
    for node, kind in zip((4, 12, 20, 28), [{}, *kinds.values()]):
        alone = run(strip(None, [8], stimulus=case["stimulus"], tissue=case["tissue"] | kind), {})
        assert mixed.V[node] == pytest.approx(alone.V[0], abs=0.01)
        seen.append(alone.V[0])
    assert np.diff(np.sort(seen)).min() > 0.5


@BOTH
def test_constants_by_node_come_from_files_beside_the_case(run, elements, tmp_path):
    count = len(nodes_of(elements, [4, 1])[0])
    rates = np.random.default_rng(0).uniform(0.02, 0.3, count)
    np.savetxt(tmp_path / "rates.dat", rates)
    (tmp_path / "twice.adj").write_text("2\nintra\n3 2.0\n40 0.5\n")
    rates[[3, 40]] *= 2, 0.5
    (tmp_path / "cell.mmt").write_text(CAPACITOR)
    (tmp_path / "case.toml").write_text(f"""
        job = "cardiac.tissue"
        geometry = {{ size_mm = [4, 1], spacing_mm = 0.25, elements = "{elements}" }}
        stimulus.all = {{ box_mm = [[0, 0], [4, 1]], duration_ms = 5, current_uA_per_cm2 = 10 }}
        time = {{ end_ms = 5, step_ms = 0.005 }}
        output.states_at_ms = [5]
        [tissue]
        cell = "cell.mmt"
        conductivity_S_per_m = 0
        parameters.c.rate = "rates.dat"
        scales.c.rate = "twice.adj"
    """)
    got = run(tmp_path / "case.toml")
    np.testing.assert_allclose(got.V + 80, 10 * -np.expm1(-5 * rates) / rates, rtol=2e-3)


def test_a_files_units_can_be_given_by_hand(run, tmp_path):
    text = CAPACITOR.replace("c.V = -80", "c.V = -0.08").replace("V + 80", "V + 0.08")
    text = text.replace("rate = 0.1", "rate = 100").replace("1 10 1 1000 0", "1 0.01 0.001 1 0")
    (tmp_path / "si.mmt").write_text(text)
    tissue = {"cell": tmp_path / "si.mmt", "cell_time_unit": "s", "cell_voltage_unit": "V"}
    case = strip(None, [8], stimulus={"all": pulse(box_mm=[[0], [8]], duration_ms=30)})
    got = run(case | {"tissue": tissue | {"conductivity_S_per_m": 0}})
    assert got.V[0] == pytest.approx(-80 + 600 * -np.expm1(-3), rel=2e-3)


@pytest.fixture
def charged(run, tmp_path):
    """The potential above rest of tissue that is only a capacitor."""
    (tmp_path / "cell.mmt").write_text(CAPACITOR)

    def go(elements, size_mm, stimulus, end_ms=2, **tables):
        tissue = {"cell": tmp_path / "cell.mmt", "conductivity_S_per_m": 0.1}
        case = strip(elements, size_mm, stimulus={"s": stimulus}, output={}, **tables)
        changes = {"time.end_ms": end_ms, "tissue.parameters.rate": tmp_path / "zeros.adj"}
        count = len(nodes_of(elements, size_mm)[0])
        np.savetxt(tmp_path / "zeros.adj", np.zeros(count))
        return run(case | {"tissue": tissue}, changes).V + 80.0

    return go


@BOTH
def test_a_stimulus_gives_the_charge_of_its_place(charged, elements, tmp_path):
    size = [3, 2, 2]
    volumes = nodes_of(elements, size)[1]
    (tmp_path / "some.vtx").write_text("3\nintra\n0\n77\n301\n")
    region = {"here": {"box_mm": [[1, 0.5, 0.5], [2, 1, 1.5]]}}
    for place, volume_mm3, tables in (
        ({"box_mm": [[-1, 0.33, 0.4], [0.9, 1.1, 1.21]]}, 0.9 * 0.77 * 0.81, {}),
        ({"sphere_mm": {"centre": [1.4, 1, 0], "radius": 0.6}}, 2 / 3 * np.pi * 0.6**3, {}),
        ({"region": "here"}, 0.5, {"region": region}),
        ({"vertices": tmp_path / "some.vtx"}, volumes[[0, 77, 301]].sum(), {}),
    ):
        V = charged(elements, size, pulse(**place), **tables)
        assert V @ volumes == pytest.approx(60 * volume_mm3, rel=0.015), place


def test_a_sphere_in_a_plain_box_gives_its_charge(run, tmp_path):
    (tmp_path / "cell.mmt").write_text(CAPACITOR)
    case = strip(None, [3, 2], stimulus={"s": pulse(sphere_mm={"centre": [1.4, 0], "radius": 0.6})})
    got = run(case, {"tissue.cell": tmp_path / "cell.mmt", "time.end_ms": 1, "output": {}})
    charge = np.trapezoid(np.trapezoid(got.V + 80.0, dx=0.25), dx=0.25)
    assert charge == pytest.approx(600 * -np.expm1(-0.1) * np.pi * 0.18, rel=0.015)


@pytest.mark.parametrize(
    ("timing", "starts_ms"),
    [
        ({"period_ms": 3, "pulses": 3}, [1, 4, 7]),
        ({"period_ms": 1.53}, 1 + 1.53 * np.arange(13)),
        ({"then_after_ms": [5.01]}, [1, 6.01]),
        ({"period_ms": 4, "pulses": 3, "then_after_ms": [3, 2.5]}, [1, 5, 9, 12, 14.5]),
    ],
    ids=["train", "burst", "s1-s2", "s1-s2-s3"],
)
def test_pulses_come_when_the_protocol_says(run, tmp_path, timing, starts_ms):
    (tmp_path / "cell.mmt").write_text(CAPACITOR)
    case = strip(None, [8], stimulus={"s": pulse(box_mm=[[0], [8]], start_ms=1) | timing})
    got = run(case, {"tissue.cell": tmp_path / "cell.mmt", "time.end_ms": 20})
    table = np.genfromtxt(got.folder / "traces.csv", delimiter=",", names=True)
    since = table["time_ms"][:, None] - starts_ms
    rises = np.exp(-0.1 * np.maximum(since - 1, 0)) - np.exp(-0.1 * np.maximum(since, 0))
    np.testing.assert_allclose(table["V_x3_mV"] + 80, 600 * rises.sum(1), atol=0.5)


@BOTH
@pytest.mark.parametrize("size_mm", [(8, 2), (8, 2, 1)], ids=["sheet", "slab"])
def test_an_oblique_line_one_piece_wide_blocks_and_a_gap_does_not(run, elements, size_mm, tmp_path):
    mesh = box_mesh(size_mm, 0.25)
    centres = mesh.centres_mm() if elements == "tetrahedra" else nodes_of(elements, size_mm)[0]
    line = np.flatnonzero(abs(centres[:, 0] + centres[:, 1] - 5.01) < 0.125)
    np.savetxt(tmp_path / "line.txt", line, "%d")
    regions = {"line": {"elements": tmp_path / "line.txt", "conducting": False}}
    case = strip(elements, size_mm, region=regions)
    blocked = run(case)
    assert blocked.activation_ms["x3"] and blocked.activation_ms["x7"] is None
    beyond = nodes_of(elements, size_mm)[0][:, :2].sum(1) > 5.2
    np.testing.assert_allclose(blocked.V[beyond], -80, atol=1e-3)
    gap = {"box_mm": [[0, 1, 0][: len(size_mm)], [8, 2, 1][: len(size_mm)]], "conducting": True}
    assert run(case, {"region.gap": gap}).activation_ms["x7"]


@pytest.mark.parametrize("size_mm", [(8, 4), (4, 2, 2)], ids=["triangles", "tetrahedra"])
@pytest.mark.parametrize("seed", range(3))
def test_banks_that_share_no_face_are_left_with_no_node_in_common(size_mm, seed):
    mesh = scattered(size_mm, 1500, seed)
    (cells,), centres = mesh.cells.values(), mesh.centres_mm()
    left = centres[:, 0] + 0.3 * centres[:, 1] < size_mm[0] / 2
    beside = Delaunay(mesh.points_mm[:, : len(size_mm)]).neighbors
    line = left & ((beside >= 0) & ~left[beside]).any(1)

    def joined(lesion):
        ends = np.repeat(cells[~lesion, 0], cells.shape[1]), cells[~lesion].ravel()
        graph = coo_array((np.ones(len(ends[0])), ends), (1500, 1500))
        parts = csgraph.connected_components(graph, directed=False)[1]
        return parts[mesh.points_mm[:, 0].argmin()] == parts[mesh.points_mm[:, 0].argmax()]

    closed = sealed(mesh, line)
    assert joined(line) and not joined(closed)
    assert closed[line].all() and closed.sum() < 4 * line.sum()


def test_a_ragged_line_is_sealed_but_listed_fibrosis_is_not(run, tmp_path):
    mesh = box_mesh([8, 2], 0.25)
    inner = ((mesh.points_mm > 0) & (mesh.points_mm < [8, 2, 1]))[:, :2].all(1)
    mesh.points_mm[inner, :2] += np.random.default_rng(0).uniform(-0.06, 0.06, (inner.sum(), 2))
    mesh.tags[np.random.default_rng(0).random(len(mesh.tags)) < 0.3] = 1
    write_opencarp(tmp_path / "ragged", mesh)
    case = strip(None, [8, 2, 1], geometry={"mesh": tmp_path / "ragged"}, output={})

    def activated(**lesion):
        return run(case, {"region.r": lesion | {"conducting": False}}).activated_fraction

    line = [[3.9, 0, -1], [4.1, 2, 1]]
    assert activated(box_mm=line) < 0.6 and activated(box_mm=line, sealed=False) == 1
    assert activated(tags=[1]) == activated(tags=[1], sealed=False) > 0.95
    assert activated(tags=[1], sealed=True) < 0.9


@BOTH
def test_fibrosis_takes_its_fraction_by_its_seed_and_slows_the_wave(run, elements):
    def fibrotic(fraction, seed):
        scar = {"box_mm": [[2, 0], [6, 2]], "fraction": fraction, "seed": seed, "conducting": False}
        return run(strip(elements, region={"scar": scar}))

    healthy, one, same, other = run(strip(elements)), *(fibrotic(0.2, seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(one.map, same.map)
    assert healthy.activation_ms["x7"] + 0.3 < one.activation_ms["x7"] != other.activation_ms["x7"]
    assert fibrotic(0.9, 1).activation_ms["x7"] is None
    if elements == "voxels":
        assert np.isnan(one.map).sum() == pytest.approx(0.2 * 128, abs=3 * (0.16 * 128) ** 0.5)


def test_a_label_images_scar_is_as_good_as_no_tissue(run, tmp_path):
    import nibabel

    labels = np.ones((32, 8, 4), np.uint8)
    labels[14:18, :6] = 7

    def of(labels, name, **tables):
        image = nibabel.Nifti1Image(labels, np.diag([0.25, 0.25, 0.25, 1]))
        nibabel.save(image, tmp_path / name)
        geometry = {"image": tmp_path / name, "image_unit": "mm"}
        return run(strip(None, [8, 2, 1], geometry=geometry, output={}, **tables))

    scarred = of(labels, "scar.nii.gz", region={"scar": {"tags": [7], "conducting": False}})
    holed, whole = of(labels * (labels == 1), "hole.nii"), of(labels, "whole.nii")
    np.testing.assert_allclose(scarred.map, holed.map, atol=1e-3)
    assert scarred.activated_fraction == 1
    assert scarred.last_activation_ms > whole.last_activation_ms + 0.5


def test_a_folded_surface_and_a_bent_line_conduct_as_flat_ones(run, tmp_path):
    for size_mm in ([8, 2], [8]):
        flat = box_mesh(size_mm, 0.25)
        x, y, _ = flat.points_mm.T
        points = np.c_[np.minimum(x, 4), y, np.maximum(x - 4, 0)]
        write_opencarp(tmp_path / "bent", Mesh("bent", points, flat.cells, flat.tags))
        geometry = {"mesh": tmp_path / "bent.pts"}
        stimulus = {"s": pulse(box_mm=[[-1, -1, -1], [1.5, 9, 1]])}
        bent = run(strip(None, geometry=geometry, stimulus=stimulus, output={}))
        np.testing.assert_allclose(bent.map, run(strip("tetrahedra", size_mm)).map, atol=2e-3)
        np.testing.assert_allclose(bent.map[:33], run(strip(None, [8])).map, atol=0.1)


def test_a_line_carries_the_wave_over_a_scar(run, tmp_path):
    sheet = box_mesh([8, 2], 0.25)
    row = 4 * 33 + np.arange(14, 19, dtype=np.int32)
    scar = abs(sheet.centres_mm()[:, 0] - 4) < 0.5
    cells, tags = {3: sheet.cells[3], 2: np.c_[row[:-1], row[1:]]}, np.r_[scar, [2] * 4]
    write_opencarp(tmp_path / "bridge", Mesh("", sheet.points_mm, cells, tags.astype(np.int32)))
    case = strip(None, [8, 2, 1], output={"probes_mm": {"far": [7, 1, 0]}})
    case["geometry"] = {"mesh": tmp_path / "bridge", "line_area_mm2": 1}
    times = [
        run(case, {"region.scar": {"tags": tags, "conducting": False}}).activation_ms["far"]
        for tags in ([1], [1, 2])
    ]
    assert times[0] and times[1] is None


@pytest.mark.parametrize("elements", [None, "voxels", "tetrahedra"])
def test_a_run_from_a_stored_state_goes_on_as_the_unbroken_one(run, elements):
    case = strip(elements)
    whole, early = run(case), run(case, {"time.end_ms": 5})
    late = run(case | {"stimulus": {}}, {"initial.state": early.state, "time.end_ms": 25})
    np.testing.assert_allclose(late.V, whole.V, atol=2e-3)
    assert late.activation_ms["x7"] + 5 == pytest.approx(whole.activation_ms["x7"], abs=1e-3)
    if elements:
        scar = {"box_mm": [[6, 0], [6.25, 2]], "conducting": False}
        cut = run(case | {"stimulus": {}}, {"initial.state": early.state, "region.scar": scar})
        assert cut.activation_ms["x5"] and cut.activation_ms["x7"] is None


def test_a_stored_state_keeps_its_meaning_under_other_constants(run, tmp_path):
    """A constant that makes a state stiff changes how the state is stored."""
    text = CAPACITOR.replace("c.x = 0", "c.x = 1\nc.y = 0").replace(
        "rate = 0.1", "rate = 0.1\nk = 1"
    )
    text = text.replace("(V + 80) / 100 - x", "k * (2 + V / 80 - x^3)\ndot(y) = x^2 - y^3")
    (tmp_path / "cell.mmt").write_text(text)
    case = strip(None, [8], stimulus={}) | {"time": {"end_ms": 1, "tolerance": 0}}
    case["tissue"]["cell"] = tmp_path / "cell.mmt"
    slow = run(case)
    fast = run(case, {"tissue.parameters.k": 1e4, "initial.state": slow.state})
    assert slow.states[0, 0] == pytest.approx(0, abs=1e-4) and fast.states[0, 0] > 0.9
    y = solve_ivp(lambda _, y: 1 - y**3, (0, 2), [0], rtol=1e-8).y[0, -1]
    back = run(case, {"initial.state": fast.state, "time.end_ms": 0.01})
    assert list(back.final_states["x3"].values()) == pytest.approx([-80, 1, y], abs=0.01)


def test_an_s2_is_swept_from_one_stored_state(run, python, tmp_path):
    case = strip(None, [8])
    shutil.copy(run(case, {"time.end_ms": 200}).state, tmp_path / "paced.h5")
    (tmp_path / "s2.toml").write_text("""
        job = "cardiac.tissue"
        geometry = { size_mm = [8], spacing_mm = 0.25 }
        tissue.cell = "mitchell_schaeffer"
        tissue.conductivity_S_per_m = 0.2
        tissue.grid_correction = false
        stimulus.s2 = { box_mm = [[0], [1.5]], duration_ms = 1, current_uA_per_cm2 = 60 }
        initial.state = "paced.h5"
        time = { end_ms = 300, step_ms = 0.02 }
        output.probes_mm.x7 = [7]
    """)
    vary = ["--vary", "stimulus.s2.start_ms=[20, 250]", "--output", "swept"]
    done = python("-m", "hpcsim", "sweep", "s2.toml", *vary)
    assert done.returncode == 0, done.stderr
    table = np.genfromtxt(tmp_path / "swept/results.csv", delimiter=",", names=True)
    (column,) = (name for name in table.dtype.names if name.endswith("activation_msx7"))
    unbroken = run(case, {"stimulus.s1.then_after_ms": [450], "time.end_ms": 500})
    assert np.isnan(table[column][0])
    assert table[column][1] + 200 == pytest.approx(unbroken.activations_ms["x7"][1], abs=0.01)


@BOTH
def test_paced_cells_start_as_a_paced_tissue_ends(run, elements):
    case = strip(elements, [8], region={"r": {"box_mm": [[4], [8]], "scales": {"tau_open": 2}}})
    case["tissue"]["conductivity_S_per_m"] = 0
    train = pulse(box_mm=[[0], [8]], current_uA_per_cm2=30, period_ms=400)
    paced = run(case, {"stimulus.s1": train, "time.end_ms": 1200})
    initial = {"paced_beats": 3, "paced_cycle_ms": 400}
    started = run(case | {"stimulus": {}, "initial": initial}, {"time.end_ms": 0.02})
    np.testing.assert_allclose(started.states, paced.states, atol=1e-3)
    assert np.ptp(paced.states) > 0.1


def test_a_mistyped_cell_lists_the_names(run):
    with pytest.raises(hpcsim.InputError, match=", ".join(CELLS)):
        run(strip(None), {"tissue.cell": "ten_tuscher"})


def test_two_spellings_of_one_constant_are_refused(run):
    case = strip("voxels", [8], stimulus={"all": pulse(box_mm=[[0], [8]])})
    case["tissue"]["scales"] = {"tau_close": 2}
    region = {"box_mm": [[0], [8]], "scales": {"gate.tau_close": 3}}
    with pytest.raises(hpcsim.InputError, match=r"both tau_close and gate\.tau_close"):
        run(case | {"region": {"all": region}})
