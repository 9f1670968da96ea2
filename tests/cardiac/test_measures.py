"""What a run of tissue measures, against its own dense traces and against closed forms."""

import itertools
import json
import math
import re
import types

import h5py
import numpy as np
import pytest
from hpcsim_cardiac.geometry.mesh import LINE_AREA_MM2
from hpcsim_cardiac.geometry.mesh_reading import read_mesh
from hpcsim_cardiac.measures import rhythm
from hpcsim_cardiac.measures.ecg import STANDARD_MM
from hpcsim_cardiac.measures.view import View
from hpcsim_cardiac.tissue import job
from hpcsim_cardiac.tissue.stimuli import Stimuli

import hpcsim

KINDS = pytest.mark.parametrize("elements", [None, "voxels", "tetrahedra"])
SIGMA = 0.2


def strip(elements=None, size=(8, 1), pulses=(), end_ms=400, quiet=False, **output):
    """A plane wave along x, of beats that last about 60 ms."""
    pulse = {"duration_ms": 2, "current_uA_per_cm2": 40, "then_after_ms": list(pulses)}
    box = [[0] * len(size), [1, *size[1:]]]
    return {
        "geometry": {"size_mm": list(size), "spacing_mm": 0.25}
        | ({"elements": elements} if elements else {}),
        "tissue.parameters": {"tau_close": 25, "tau_open": 30},
        "tissue.conductivity_S_per_m": SIGMA,
        "tissue.grid_correction": False,
        "stimulus": {"S1": {"box_mm": box, **pulse}},
        "time": {"end_ms": end_ms, "step_ms": 0.04, "stop_when_quiet": quiet},
        "output": output,
    }


def table(path):
    return np.genfromtxt(path, delimiter=",", names=True, ndmin=1)


@pytest.fixture
def measure(context, request):
    """Run `spiral` with changes. Gives its results, its folder and its maps."""
    shared = request.node.get_closest_marker("mpi")
    folders = request.getfixturevalue("mpi_tmp_path" if shared else "tmp_path")
    numbers = itertools.count()

    def run(changes, ranks=context, name=None, **options):
        folder = folders / (name or f"{next(numbers)}-{context.rank - ranks.rank}")
        summary = hpcsim.run("spiral", changes, output=folder, context=ranks, quiet=True, **options)
        with h5py.File(folder / "activation.vtkhdf", locking=False) as file:
            maps = {key: each[...].ravel() for key, each in file["VTKHDF/PointData"].items()}
        results = summary["results"]
        return types.SimpleNamespace(**results, results=results, folder=folder, maps=maps)

    run.folders = folders
    return run


def crossings(time, V, level, sign):
    at = np.flatnonzero(np.diff((level <= V).astype(int)) == sign)
    return time[at] + (level - V[at]) / (V[at + 1] - V[at]) * (time[at + 1] - time[at])


@KINDS
def test_each_beat_is_timed_as_in_a_trace_of_every_step(measure, elements):
    first_node = [0.125, 0.125] if elements == "voxels" else [0, 0]
    output = {"probes_mm": {"a": first_node}, "trace_every_ms": 0.04, "beats": 2}
    run = measure(strip(elements, pulses=[150, 110], **output))
    trace = table(run.folder / "traces.csv")
    ups = crossings(trace["time_ms"], trace["V_a_mV"], run.activation_threshold_mV, 1)
    downs = crossings(trace["time_ms"], trace["V_a_mV"], *run.repolarisation_thresholds_mV, -1)
    assert len(ups) == len(downs) == run.beats == 3
    apds = downs - ups
    listed = [each["a"] for each in (run.activations_ms, run.repolarisations_ms, run.apds_ms)]
    np.testing.assert_allclose(listed, [ups, downs, apds], atol=2e-3)
    expected = {"beats": 3, "last_activity_ms": ups[2], "last_apd_ms": apds[2]}
    for name, times in {"activation": ups, "repolarisation": downs, "apd": apds}.items():
        expected |= {f"{name}_ms": times[0], f"{name}_2_ms": times[1]}
    expected["cycle_length_ms"] = ups[2] - ups[1]
    del run.maps["velocity_m_per_s"]
    assert {name: each[0] for name, each in run.maps.items()} == pytest.approx(expected, abs=2e-3)
    assert run.apd_ms == pytest.approx(run.maps["last_apd_ms"].mean(), abs=2e-3)
    assert run.cycle_length_ms == pytest.approx(run.maps["cycle_length_ms"].mean(), abs=2e-3)
    assert run.last_activity_ms == run.maps["last_activity_ms"].max() and not run.sustained


def test_each_cell_model_repolarises_at_its_own_level(measure):
    changes = strip("voxels", end_ms=500, quiet=True, probes_mm={"a": [1, 0.5], "b": [7, 0.5]})
    region = {"box_mm": [[4, 0], [8, 1]], "cell": "ten_tusscher_2006_epi"}
    run = measure(changes | {"region.far": region, "time.step_ms": 0.02})
    trace = table(run.folder / "traces.csv")
    assert np.ptp(run.repolarisation_thresholds_mV) > 1 and run.stopped_quiet
    for name, level in zip("ab", run.repolarisation_thresholds_mV):
        expected = crossings(trace["time_ms"], trace[f"V_{name}_mV"], level, -1)
        assert run.repolarisations_ms[name][-1] == pytest.approx(expected[-1], abs=0.05)


def test_a_beat_that_the_end_cuts_short_has_no_apd(measure):
    run = measure(strip(pulses=[150], end_ms=180, probes_mm={"a": [4, 0]}))
    assert run.apds_ms["a"][0] > 40 and run.apds_ms["a"][1] is None
    assert np.isnan(run.maps["apd_2_ms"]).all() and np.isfinite(run.maps["last_apd_ms"]).all()


def test_without_all_maps_the_results_are_the_same(measure):
    full, lean = (measure(strip(pulses=[150], all_maps=each)) for each in (True, False))
    assert lean.results == full.results | {"velocity_m_per_s": None}
    assert list(lean.maps) == ["activation_ms"]
    np.testing.assert_array_equal(lean.maps["activation_ms"], full.maps["activation_ms"])


@KINDS
def test_the_velocity_of_a_plane_wave_is_distance_over_time(measure, elements):
    run = measure(strip(elements, (14, 1), end_ms=45, probes_mm={"a": [5, 0.5], "b": [9, 0.5]}))
    speed = 4 / (run.activation_ms["b"] - run.activation_ms["a"])
    assert run.velocity_m_per_s == pytest.approx(speed, rel=0.01)


@KINDS
@pytest.mark.parametrize("size", [(20,), (20, 1), (20, 1, 1)])
def test_an_electrogram_is_that_of_the_fronts_solid_angle(measure, elements, size):
    """Behind the front the plateau is level, so its only source is a layer of dipoles."""
    middle = [0.5] * (len(size) - 1)
    places = {"ahead": 60, "behind": -40}
    output = {
        "electrodes_mm": {k: [x, *middle, 0, 0][:3] for k, x in places.items()},
        "probes_mm": {"front": [12, *middle], "plateau": [3, *middle]},
        "bath_S_per_m": 0.7,
    }
    changes = strip(elements, size, end_ms=36, **output) | {"tissue.parameters.tau_close": 1e9}
    run = measure(changes)
    signals, jump = table(run.folder / "electrograms.csv"), run.final_states["plateau"]["V"] + 80
    for name, x in places.items():
        angle = math.copysign(4 * math.asin(0.25 / (0.25 + (x - 12) ** 2)), x - 12)
        angle *= LINE_AREA_MM2 if len(size) == 1 else 1
        found = np.interp(run.activation_ms["front"], signals["time_ms"], signals[f"phi_{name}_mV"])
        assert found == pytest.approx(SIGMA * jump * angle / (4 * math.pi * 0.7), rel=0.01)


def test_the_twelve_leads_of_a_wave_to_the_left_and_their_sums(measure):
    run = measure(strip(end_ms=12, electrodes_mm={k: list(v) for k, v in STANDARD_MM.items()}))
    ecg, unipolar = (table(run.folder / name)[-1] for name in ("ecg.csv", "electrograms.csv"))
    one, two, three, right, left, foot, *chest = ecg.tolist()[1:]
    assert one > 0 > right and chest[0] < 0 < chest[5]
    assert [two, right, left, foot] == pytest.approx(
        [one + three, -(one + two) / 2, (one - three) / 2, (two + three) / 2], rel=1e-4
    )
    wilson = np.mean([unipolar[f"phi_{name}_mV"] for name in ("RA", "LA", "LL")])
    assert chest[2] == pytest.approx(unipolar["phi_V3_mV"] - wilson, rel=1e-4)


def test_a_quiet_tissue_stops_the_run_but_not_before_its_last_pulse(measure):
    run = measure(strip(pulses=[300], end_ms=2000, quiet=True, probes_mm={"a": [0, 0]}))
    last = run.maps["repolarisation_2_ms"].max()
    assert run.stopped_quiet and run.end_ms == 10 * math.ceil(last / 10) > 300
    assert table(run.folder / "traces.csv")["time_ms"][-1] == pytest.approx(run.end_ms, abs=0.1)
    assert measure(strip(end_ms=900, quiet=True, states_at_ms=[333])).end_ms == 340
    assert measure(strip(pulses=[900], end_ms=300, quiet=True)).end_ms == 300


def test_paced_tissue_has_the_pacing_frequency_and_is_not_sustained(measure):
    run = measure(strip(pulses=[125] * 8, end_ms=1010))
    assert run.dominant_frequency_Hz == pytest.approx(8, abs=0.05)
    assert run.last_activity_ms > 1005 and not run.sustained


@pytest.mark.mpi
@KINDS
def test_other_ranks_and_a_restart_with_a_later_end_change_no_map(
    measure, context, elements, monkeypatch
):
    output = {"probes_mm": {"a": [5, 1]}, "electrodes_mm": {"e": [4, 1, 1]}, "frames": 5}
    changes = strip(elements, (8, 3), [110], 600, True, **output)
    alone = context.split(context.rank)
    whole, switch = measure(changes, alone), Stimuli.switch

    def stopping(self, step):
        if step >= 3000:
            patch.setattr("hpcsim.jobs.signals.requested", lambda: "a test")
        return switch(self, step)

    if context.rank == 0:
        with monkeypatch.context() as patch, pytest.raises(hpcsim.Stopped):
            patch.setattr(Stimuli, "switch", stopping)
            measure(changes | {"time.end_ms": 200}, alone, "parts")
    context.synchronize()
    parts = measure(changes, name="parts", restart=True)
    assert 3000 <= json.loads((parts.folder / "summary.json").read_text())["restarted_at"] < 5000
    assert parts.results == whole.results and whole.stopped_quiet and whole.beats == 2
    np.testing.assert_equal(parts.maps, whole.maps)
    ours, theirs = (table(each.folder / "electrograms.csv")["phi_e_mV"] for each in (parts, whole))
    np.testing.assert_allclose(ours, theirs, atol=1e-6 * abs(theirs).max())


def test_singularities_are_the_zeros_and_poles_of_a_complex_function():
    from scipy.spatial import Delaunay

    points = np.random.default_rng(0).uniform(-1, 1, (4000, 2))
    view = View(
        None, np.c_[points, np.zeros(4000)], Delaunay(points).simplices, np.ones(4000, bool)
    )
    z = points @ [1, 1j]
    field = (z - 0.5 - 0.2j) * np.conj(z + 0.4)
    places, turns = rhythm.singularities(view, field.real - 50, field.imag - 50, -50)
    np.testing.assert_allclose(places[np.argsort(turns)], [[-0.4, 0, 0], [0.5, 0.2, 0]], atol=0.01)
    assert sorted(turns) == [-1, 1]


@pytest.mark.parametrize(
    "changes",
    [
        {"time.step_ms": 0.05, "geometry.spacing_mm": 0.4},
        pytest.param({}, marks=pytest.mark.long),
        pytest.param(
            {"geometry.elements": "tetrahedra", "time.step_ms": 0.05}, marks=pytest.mark.long
        ),
        pytest.param({"geometry.elements": "voxels", "time.step_ms": 0.05}, marks=pytest.mark.long),
    ],
)
def test_the_example_spiral_is_sustained_round_one_singularity(measure, changes):
    run = measure(changes)
    assert run.sustained and run.phase_singularities == 1 and not run.stopped_quiet
    tips = table(run.folder / "singularities.csv")
    tips = tips[tips["time_ms"] > 600]
    assert len(set(tips["turn"])) == 1 and np.hypot(tips["x_mm"] - 25, tips["y_mm"] - 25).max() < 12
    cycles = np.diff(run.activations_ms["corner"][1:])
    assert run.dominant_frequency_Hz == pytest.approx(1000 / cycles.mean(), rel=0.05)
    assert run.cycle_length_ms == pytest.approx(cycles[-1], rel=0.1)


@KINDS
def test_opencarps_files_hold_the_runs_values_at_their_own_meshs_nodes(measure, elements):
    at = [5.125, 0.625, 0.375] if elements == "voxels" else [5, 0.5, 0.25]
    output = {
        "opencarp": True,
        "potential_every_ms": 2,
        "trace_every_ms": 2,
        "probes_mm": {"a": at},
    }
    run = measure(strip(elements, (8, 1, 0.75), end_ms=300, quiet=True, **output))
    mesh = read_mesh(run.folder / "nodes.pts", "um")
    (node,) = np.flatnonzero(abs(mesh.points_mm - at).max(1) < 1e-6)
    assert mesh.volumes_mm3.sum() == pytest.approx(np.ptp(mesh.points_mm, axis=0).prod())
    for name, values in run.maps.items():
        stored = np.loadtxt(run.folder / f"{name}.dat", np.float32)
        np.testing.assert_array_equal(stored, np.nan_to_num(values, nan=-1))
    assert run.maps["activation_ms"][node] == run.activation_ms["a"]
    content = (run.folder / "potential.igb").read_bytes()
    header = dict(word.split(":") for word in content[:1024].decode().split())
    assert content[1023:1024] == b"\f" and max(map(len, content[:1024].splitlines())) < 80
    assert (header["type"], header["systeme"], header["inc_t"]) == ("float", "little_endian", "2")
    frames = np.frombuffer(content[1024:], "<f4").reshape(int(header["t"]), int(header["x"]))
    trace = table(run.folder / "traces.csv")
    np.testing.assert_array_equal(frames[:, node], trace["V_a_mV"].astype(np.float32))
    assert float(header["dim_t"]) == trace["time_ms"][-1] == run.end_ms


@KINDS
@pytest.mark.parametrize("size", [(4,), (4, 1), (4, 1, 1)])
def test_a_report_stands_alone_and_keeps_names_as_text(measure, elements, size):
    name = "<script>"
    output = {
        "probes_mm": {name: [1] * len(size)},
        "electrodes_mm": {name: [0, 0, 3], "b": [0] * 3},
    }
    page = (measure(strip(elements, size, end_ms=90, **output)).folder / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "--frames:25" in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 5


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ({"ecg": True, "electrodes_mm": {"RA": [0, 0, 9]}}, "needs LA, LL, V1"),
        ({"electrodes_mm": {"a": [0, 0]}}, "electrodes_mm.a"),
        ({"repolarisation_threshold_mV": -90}, "must lie between the -80 mV"),
        ({"all_maps": False, "opencarp": True}, "need output.all_maps"),
    ],
)
def test_a_measure_that_cannot_be_taken_is_refused(measure, output, message):
    with pytest.raises(hpcsim.InputError, match=message):
        measure(strip(**output))


def test_a_huge_grid_keeps_only_what_is_asked_for():
    def reals(**output):
        case = {
            "geometry": {"size_mm": [159.8] * 3, "spacing_mm": 0.2},
            "tissue": {"conductivity_S_per_m": 0.1, "grid_correction": False},
            "time": {"end_ms": 1, "step_ms": 0.01},
            "output": output,
        }
        size = job.estimate(job.TissueSettings.model_validate(case))
        return size.reals_per_point + sum(size.other_reals.values()) / size.points

    assert 4 * reals() * 800**3 < 60e9
    assert reals(all_maps=True) > reals() + 10


def test_a_stimulus_past_the_end_and_a_spacing_in_the_wrong_unit_get_warnings(tmp_path):
    def warnings(name, changes):
        changes = strip(end_ms=1, report=False) | changes
        return hpcsim.run("spiral", changes, output=tmp_path / name, quiet=True).get("warnings")

    assert not warnings("sound", {})
    (late,) = warnings("late", {"stimulus.S1.start_ms": 5})
    assert "stimulus.S1 starts at 5 ms" in late
    (coarse,) = warnings("coarse", {"geometry": {"size_mm": [8000, 1000], "spacing_mm": 250}})
    assert "250 mm apart" in coarse


@pytest.mark.parametrize("where", ["tissue", "region"])
def test_tissue_that_rests_higher_has_its_own_apd_and_falls_quiet(context, tmp_path, where):
    high = {"parameters": {"K_o": 10}}
    single = hpcsim.run(
        {"job": "cardiac.cell", **high, "cell": "ten_tusscher_2006_epi"},
        output=tmp_path / "cell",
        quiet=True,
    )["results"]
    case = {
        "job": "cardiac.tissue",
        "geometry": {"size_mm": [12], "spacing_mm": 0.25},
        "tissue": {"conductivity_S_per_m": 0.13, **(high if where == "tissue" else {})},
        "region": {"sick": {"box_mm": [[2], [12]], **high}} if where == "region" else {},
        "stimulus": {
            "s": {
                "box_mm": [[0], [1.5]],
                "start_ms": 50,
                "duration_ms": 2,
                "current_uA_per_cm2": 50,
            }
        },
        "time": {"end_ms": 700, "stop_when_quiet": True}
        | ({"step_ms": 0.04} if where == "tissue" else {}),
        "output": {"probes_mm": {"far": [11]}, "activation_threshold_mV": -30},
    }
    results = hpcsim.run(case, output=tmp_path / "tissue", quiet=True)["results"]
    assert results["apds_ms"]["far"] == [pytest.approx(single["apd90_ms"], rel=0.06)]
    assert results["stopped_quiet"]
