"""The built-in cells against CVODES and an implicit solver, and in both precisions."""

import csv

import myokit
import numpy as np
import pytest
from hpcsim_cardiac.cells.cell import CellSpec
from hpcsim_cardiac.cells.library import CELLS
from hpcsim_cardiac.cells.load import load_cell
from hpcsim_cardiac.cells.runner import Pulses, SingleCells
from scipy.integrate import solve_ivp

import hpcsim

LAYERS = {"epi": "epi", "mid": "M", "endo": "endo"}
CONCENTRATIONS = ("Ca_i", "Ca_SR", "Ca_ss", "Na_i", "K_i")


def by_name(model, values):
    return {state.name().lower(): value for state, value in zip(model.states(), values)}


def paced(layer, context, step_ms, every_ms, end_ms, starts_ms):
    """The times and the potentials."""
    cells = SingleCells(load_cell(CellSpec(f"ten_tusscher_2006_{layer}")), context)
    samples, every = round(end_ms / every_ms), round(every_ms / step_ms)
    trace = cells.run(step_ms, samples, every, Pulses(starts_ms, 1, 52))
    return np.array([every_ms * np.arange(samples + 1), trace[:, 0]])


@pytest.mark.parametrize("layer", LAYERS)
def test_a_beat_matches_cvodes_on_the_cellml_file(reference_data, context, beat, layer):
    with (reference_data / "cardiac/cellml/reference.csv").open() as file:
        rows = {row["file"]: row for row in csv.DictReader(file)}
    row = rows[f"ten_tusscher_model_2006_{LAYERS[layer]}.cellml"]
    rest, peak, apd90 = beat(*paced(layer, context, 0.001, 0.02, 600, [100])[:, 5000:])
    assert rest == pytest.approx(float(row["rest_mV"]), abs=0.02)
    assert peak == pytest.approx(float(row["peak_mV"]), abs=0.3)
    assert apd90 == pytest.approx(float(row["apd90_ms"]), abs=0.2)


def test_the_kernel_converges_to_an_implicit_solution(simulate, single_cell):
    """Forward Euler and Rush-Larsen are of first order. Myokit alone evaluates the oracle."""
    model = CELLS["ten_tusscher_2006_epi"].read()[0]
    stimulus = model.label("stimulus_current")
    names = [myokit.Name(each) for each in (*model.states(), stimulus)]
    rates = [state.rhs().clone(expand=True, retain=[stimulus]) for state in model.states()]

    def derivatives(_, state, current):
        values = dict(zip(names, (*state.tolist(), current)))
        return [rate.eval(values) for rate in rates]

    state = model.initial_values(True)
    for span, current in (((0, 1), -52.0), ((1, 12), 0.0)):
        solution = solve_ivp(
            derivatives, span, state, "LSODA", args=[current], rtol=1e-7, atol=1e-10
        )
        state = solution.y[:, -1]
    exact = {each.name(): value for each, value in zip(model.states(), state)}

    def error(step_ms):
        final = simulate(single_cell("epi", 12, step_ms), "double").final_states["cell"]
        return max(abs(final[name] - value) / (abs(value) + 1e-6) for name, value in exact.items())

    coarse, fine = error(0.002), error(0.001)
    assert fine < 0.01
    assert coarse / fine == pytest.approx(2, abs=0.1)


def test_the_calcium_current_is_smooth_through_15_mV(context):
    cell = load_cell(CellSpec("ten_tusscher_2006_epi"))
    step = cell.step
    open_gates = tuple(0.5 if n == "d" else x for n, x in zip(cell.names, cell.initial))

    @hpcsim.range_kernel(approximate=True)
    def rate(i, out, V):
        out[i] = step(V[i], open_gates, 0.0, 0.01, 0)[0]

    V = (15 + np.array([-1e-3, -1e-5, -1e-6, 0, 1e-6, 1e-5, 1e-3])).astype("float32")
    out = context.xp.zeros(V.size, "float32")
    rate(V.size, out, context.xp.asarray(V))
    np.testing.assert_allclose(context.to_host(out), context.to_host(out)[0], rtol=3e-4)


@pytest.mark.parametrize(
    ("layer", "step_ms"),
    [
        *((layer, step_ms) for layer in LAYERS for step_ms in (0.01, 0.005)),
        ("endo", 0.00125),
    ],
)
@pytest.mark.long
def test_single_precision_follows_double_for_20_beats(simulate, single_cell, beat, layer, step_ms):
    changes = single_cell(layer, 20_000, step_ms, period_ms=1000)
    single, double = simulate(changes), simulate(changes, "double")
    assert len(single.activations_ms["cell"]) == 20
    model = CELLS[f"ten_tusscher_2006_{layer}"].read()[0]
    for name in CONCENTRATIONS:
        start = by_name(model, model.initial_values(True))[name.lower()]
        drifts = [run.final_states["cell"][name] - start for run in (single, double)]
        print(f"{name}: drift off by {drifts[0] / drifts[1] - 1:.4%}")
        assert drifts[0] == pytest.approx(drifts[1], rel=0.01), name
    apd90 = [beat(*run.traces[:, 190_000:])[2] for run in (single, double)]
    print(f"APD90 off by {apd90[0] - apd90[1]:.4f} ms")
    assert apd90[0] == pytest.approx(apd90[1], abs=0.5)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_cell_is_stable_at_its_longest_step(context, beat, layer):
    longest = load_cell(CellSpec(f"ten_tusscher_2006_{layer}")).longest_step_ms
    coarse, fine = (paced(layer, context, ms, 0.1, 1500, [0, 500, 1000]) for ms in (longest, 0.02))
    assert (np.diff(np.sign(coarse[1] + 25)) > 0).sum() == 3
    durations = [beat(*each[:, 10_000:])[2] for each in (coarse, fine)]
    assert durations[0] == pytest.approx(durations[1], rel=0.02)
