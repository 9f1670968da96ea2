"""Multi-rate steps follow fixed ones, with far fewer cell updates, on any ranks."""

import runpy
from pathlib import Path

import h5py
import numpy as np
import pytest
from hpcsim_cardiac.cells.cell import CellSpec
from hpcsim_cardiac.cells.families import families
from hpcsim_cardiac.cells.library import CELLS
from hpcsim_cardiac.cells.load import load_cell
from hpcsim_cardiac.tissue import job
from hpcsim_cardiac.tissue.problem import pose
from hpcsim_cardiac.tissue.rates import balance, stepper
from hpcsim_cardiac.tissue.rates.premature import near_premature
from hpcsim_cardiac.tissue.rates.schedule import Rates
from hypothesis import given
from hypothesis import strategies as st

import hpcsim
from hpcsim.jobs import loop, signals
from hpcsim.jobs.case import load_case
from hpcsim.performance.machines import load_profile
from hpcsim.studies.prediction.model import modelled

STUDY = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/multirate.py"))
run, fixed, errors, box = (STUDY[name] for name in ("run", "fixed", "errors", "box"))


@pytest.fixture
def uncrowded():
    with STUDY["uncrowded"]():
        yield


def against_fixed_steps(case, context):
    summary, maps = run(case, context)
    plain, exact = run(fixed(case), context)
    assert "rates" not in plain["results"]
    late, long = errors(maps, exact)
    return summary["results"], late.max(), long.max()


@given(st.sampled_from([0.01, 0.005, 0.0025, 0.002, 0.0003125]), st.floats(0, 1.99))
def test_the_stages_cover_their_span_and_damp_every_pattern(step_ms, stiffness):
    rates = Rates.of(1e-3, step_ms, stiffness / step_ms)
    decays = np.linspace(0, stiffness, 200)
    for span, stages in [
        (rates.block, rates.strides()),
        *((s, rates.stages(s)) for s in rates.spans),
    ]:
        # dx/dt = -decay x for each pattern, and dx/dt = 1 for the last item.
        now = before = np.append(np.ones(200), 0)
        for stage in stages:
            rate = np.append(-decays * now[:-1], 1)
            now, before = now + stage.momentum * (now - before) + stage.gain * rate, now
            assert now[-1] == pytest.approx(stage.start + stage.length)
            assert abs(now[:-1]).max() <= 1 and 0 <= stage.due < span
        assert now[-1] == pytest.approx(span)
    assert all(stage.length % 2 for stage in rates.strides())


@pytest.mark.parametrize("long", [False, True])
def test_the_layers_of_a_wall_share_one_step_that_equals_each_ones_own(long):
    cells = [load_cell(CellSpec(f"ten_tusscher_2006_{each}")) for each in ("endo", "mid", "epi")]
    (family,) = families(cells, long)
    timing = (0.5, 0.25, -0.1, 0.0, ()) if long else (0.01, 0.0, ())
    for model, cell in enumerate(cells):
        (own,) = families([cell], long)
        for V in (-85.0, -30.0, 20.0):
            arguments = V, cell.initial, 1.0, *timing
            assert family.step(model, *arguments) == own.step(0, *arguments)


@pytest.mark.long
def test_paced_beats_and_an_early_one_follow_fixed_steps(context, uncrowded):
    case = box([20], 0.2, 700, start_ms=3.217, then_after_ms=[345])
    results, late, long = against_fixed_steps(case, context)
    assert results["beats"] == 2 and late < 0.2 and long < 0.002
    assert results["rates"]["cell_updates_share"] < 0.05


@pytest.mark.long
def test_an_early_beat_that_is_blocked_along_a_line_follows_fixed_steps(context, uncrowded):
    case = STUDY["sheet"](60, 0.4, 319)
    late, long = errors(*(run(each, context)[1] for each in (case, fixed(case))))
    assert np.quantile(late, 0.999) < 1 and np.quantile(long, 0.999) < 0.01


@pytest.mark.parametrize(
    ("pulses", "resumed", "window_ms"),
    [
        ({"period_ms": 500}, False, None),
        ({"then_after_ms": [40]}, False, None),
        ({"period_ms": 600, "pulses": 3, "then_after_ms": [320]}, False, (1100, 1650)),
        ({"period_ms": 400, "start_ms": 1000}, False, (1000, 3000)),
        ({"start_ms": 20}, True, (0, 150)),
        ({"start_ms": 460}, True, None),
    ],
)
def test_the_tolerance_is_tighter_round_a_premature_pulse_wherever_the_run_ends(
    pulses, resumed, window_ms
):
    for end_ms in (3000, 1200):
        case = box([4], 0.2, end_ms, {"cell": "mitchell_schaeffer"}, **pulses)
        del case["job"]
        problem = pose(job.TissueSettings.model_validate(case))[0]
        is_near, (start, stop) = near_premature(problem.trains, 0.01, resumed), window_ms or (0, 0)
        for ms in range(5, end_ms, 10):
            assert is_near(100 * ms) == (start <= ms < stop), ms


def test_a_tissue_too_small_to_gain_at_its_front_takes_long_steps_after_it(context):
    rates = run(box([20], 0.2, 700, {"cell": "mitchell_schaeffer"}), context)[0]["results"]["rates"]
    assert 0.04 < rates["plain_share"] < rates["cell_updates_share"] < 1 / 3


@pytest.mark.long
@pytest.mark.parametrize("cell", CELLS)
def test_every_cell_follows_fixed_steps(context, uncrowded, cell):
    results, late, long = against_fixed_steps(STUDY["cable"](cell), context)
    assert results["beats"] == 4 and late < 1 and long < 0.01


@pytest.mark.parametrize("interval_ms", [285, pytest.param(310, marks=pytest.mark.long)])
def test_a_switch_that_the_potential_does_not_show_is_followed(
    context, uncrowded, monkeypatch, interval_ms
):
    """After an early beat, this cell's release of calcium stays on if a step overshoots."""
    monkeypatch.setattr(stepper, "TIGHTER", 1)
    tissue = {"cell": "courtemanche_1998", "grid_correction": False}
    case = box([2], 0.4, 550, tissue, then_after_ms=[interval_ms])
    results, late, long = against_fixed_steps(case, context)
    assert results["beats"] == 2 and 150 < results["apd_ms"] < 200 and late < 0.1 and long < 0.005


@pytest.mark.long
def test_a_switch_among_stiff_states_is_followed(context):
    """Half the calcium current leaves the release on if an implicit step overshoots: 442 ms."""
    case = box([1.2], 0.4, 260, {"cell": "courtemanche_1998", "parameters": {"g_CaL": 0.06}})
    case["stimulus"]["s"]["current_uA_per_cm2"] = 50
    results = run(case, context)[0]["results"]
    assert results["apd_ms"] == pytest.approx(234.4, rel=0.01)  # That of fixed steps.
    assert results["rates"]["cell_updates_share"] < 0.5


def patchwork(elements, end_ms, other=None):
    case = box([10, 4], 0.25, end_ms, {"cell": "mitchell_schaeffer"}, then_after_ms=[9.3])
    case["tissue"] |= {"parameters": {"tau_close": 10}}
    case["output"] |= {"probes_mm": {"a": [6.1, 3.3]}, "electrodes_mm": {"e": [5, 2, 1]}}
    if elements:
        case["geometry"] |= {"elements": elements, "fibre_direction": [2, 1]}
        case["region"] = {"line": {"box_mm": [[4, 0], [4.25, 2.5]], "conducting": False}}
    if other:
        case["region"]["other"] = {"box_mm": [[8, 0], [10, 4]], "cell": other}
    return case


@pytest.mark.long
@pytest.mark.parametrize("elements", ["voxels", "tetrahedra"])
def test_mixed_models_and_a_lesion_follow_fixed_steps(context, uncrowded, elements):
    case = patchwork(elements, 330, "ten_tusscher_2006_epi")
    results, late, long = against_fixed_steps(case, context)
    assert results["activated_fraction"] > 0.99 and late < 0.3 and long < 0.01
    assert results["rates"]["cell_updates_share"] < 0.15


def test_signals_frames_and_stored_states_follow_fixed_steps(context, uncrowded, tmp_path):
    case, found = patchwork("voxels", 80), []
    changes = {"output.states_at_ms": [55.27], "output.potential_every_ms": 7.77}
    for folder, each in ((tmp_path / "rates", case), (tmp_path / "fixed", fixed(case))):
        hpcsim.run(each, changes, output=folder, context=context, quiet=True)
        tables = ("traces.csv", "electrograms.csv")
        found.append(
            [np.loadtxt(folder / name, delimiter=",", skiprows=1)[:, 1] for name in tables]
        )
        with h5py.File(folder / "potential.vtkhdf", locking=False) as file:
            found[-1].append(file["VTKHDF/PointData/V_mV"][...])
        with h5py.File(folder / "state_55.27ms.h5", locking=False) as file:
            found[-1].append(file["state/states"][...])
    for ours, exact in zip(*found):
        assert 0 < np.nanmax(abs(ours - exact)) < 0.01 * (np.nanmax(exact) - np.nanmin(exact))


@pytest.mark.mpi
def test_ranks_restarts_and_outputs_change_no_bit(context, mpi_tmp_path, monkeypatch):
    elements = [None, "voxels", "tetrahedra"][context.size % 3]  # The suite has 1 to 4 ranks.
    monkeypatch.setattr(stepper, "most_fast_nodes", lambda problem, *_: 0.4 * problem.nodes)
    monkeypatch.setattr(balance, "_BYTES_A_NODE", context.device.launch_bytes // 40)

    def go(name, end_ms=70, changes=None, context=context, **options):
        folder, case = mpi_tmp_path / name, patchwork(elements, end_ms)
        summary = hpcsim.run(case, changes, output=folder, context=context, quiet=True, **options)
        with h5py.File(folder / "activation.vtkhdf", locking=False) as file:
            maps = {key: each[...] for key, each in file["VTKHDF/PointData"].items()}
        keys = "rates", "final_states", "activations_ms"
        return maps, [summary["results"][key] for key in keys], (folder / "traces.csv").read_text()

    expected = go(f"alone{context.rank}", context=context.split(context.rank))
    assert 0.05 < expected[1][0]["plain_share"] < 0.9
    frames, advance = {"output.potential_every_ms": 7.77}, stepper.MultiRate.advance

    # A frame ends a stretch. It is stopped within a front's block, and then within a calm span.
    for kind, restart in ((stepper.FRONT, False), (stepper.CALM, True)):

        def stopping(self, stop, kind=kind):
            advance(self, stop)
            if self.course[0] == kind and stop % 777 == 0:
                signals.request()

        with monkeypatch.context() as patch:
            patch.setattr(loop, "STRETCH_SECONDS", 1e9)
            patch.setattr(stepper.MultiRate, "advance", stopping)
            patch.setattr(signals, "_received", [])
            with pytest.raises(hpcsim.Stopped):
                go("broken", changes=frames, restart=restart)
    fewer = context.split(int(context.rank == 0))
    if context.rank or context.size == 1:
        np.testing.assert_equal(go("broken", 70, frames, fewer, restart=True), expected)
    context.comm.Barrier()


@pytest.mark.long
def test_ranks_change_no_bit_of_a_widened_front_through_two_models(python, tmp_path):
    script = f"""
import runpy, sys, numpy as np, hpcsim
study, context = runpy.run_path({STUDY["__file__"]!r}), hpcsim.Context("cpu")
case = study["box"]([12, 5], 0.4, 60, {{"conductivity_S_per_m": {{"fibre": 0.3, "sheet": 0.05}}}})
case["geometry"] |= {{"elements": "voxels", "fibre_direction": [2, 1]}}
case["region"] = {{"mid": {{"box_mm": [[6, 0], [12, 5]], "cell": "ten_tusscher_2006_mid"}}}}
with study["uncrowded"]():
    summary, maps = study["run"](case, context)
if not context.rank:
    assert summary["results"]["correction"]["widening"] > 1
    np.save(sys.argv[1], maps["activation_ms"])
"""
    for ranks in (1, 3):
        done = python("-c", script, f"on{ranks}", ranks=ranks)
        assert done.returncode == 0, done.stderr
    alone, shared = (np.load(tmp_path / f"on{ranks}.npy") for ranks in (1, 3))
    assert np.isfinite(alone).all() and (alone == shared).all()


@pytest.mark.parametrize(("far_corner", "parts"), [([1, 40], (4, 1)), ([40, 1], (1, 4))])
def test_a_box_is_cut_along_the_path_of_a_plane_wave(far_corner, parts):
    case = box([40, 40], 0.1, 100, box_mm=[[0, 0], far_corner])
    del case["job"]
    problem = pose(job.TissueSettings.model_validate(case))[0]
    assert balance.box_parts(problem, 4) == parts


def test_a_prediction_is_of_fixed_steps():
    changes = {"geometry.spacing_mm": 1, "time.end_ms": 20}
    with modelled(load_case("spiral", changes.items()), "single", load_profile("h100")) as model:
        (outline,) = model.solve.outlines
        assert outline.step is model.simulation.steps[0]
