"""The built-in cells against their CellML files, and Mitchell-Schaeffer in closed form."""

import re

import myokit.formats
import numpy as np
import pytest
from hpcsim_cardiac.cells.cell import CellSpec
from hpcsim_cardiac.cells.library import CELLS
from hpcsim_cardiac.cells.load import load_cell
from hpcsim_cardiac.cells.pacing import paced_state
from hpcsim_cardiac.cells.runner import Pulses, SingleCells
from myokit.formats.python import NumPyExpressionWriter

import hpcsim

OHARA_RUDY = "ohara_rudy_2011_endo", "membrane.Istim"
# Each one's file, the file's stimulus, that for -3 A/F, and the file's number for the layer.
FILES = {
    "ohara_rudy_2011_endo": (*OHARA_RUDY, -3, 0),
    "ohara_rudy_2011_epi": (*OHARA_RUDY, -3, 1),
    "ohara_rudy_2011_mid": (*OHARA_RUDY, -3, 2),
    "courtemanche_1998": ("courtemanche_ramirez_nattel_1998", "membrane.i_st", -300, None),
} | {
    f"ten_tusscher_2006_{ours}": (f"ten_tusscher_model_2006_{theirs}", "membrane.i_Stim", -3, None)
    for ours, theirs in {"epi": "epi", "mid": "M", "endo": "endo"}.items()
}


def keys(model):
    return [
        "voltage" if each.parent().name() == "membrane" else each.name().lower().replace("_", "")
        for each in model.states()
    ]


def rates_of(model, state):
    """By Myokit's own NumPy code."""
    writer = NumPyExpressionWriter()
    writer.set_lhs_function(lambda lhs: re.sub(r"\W", "_", str(lhs)))
    names = {
        writer.ex(myokit.Name(each)): state[key] for key, each in zip(keys(model), model.states())
    }
    with np.errstate(over="ignore", under="ignore"):
        for equation in (each for part in model.solvable_order().values() for each in part):
            names[writer.ex(equation.lhs)] = eval(writer.ex(equation.rhs), {"numpy": np}, names)
    return {key: names[writer.ex(each.lhs())] for key, each in zip(keys(model), model.states())}


@pytest.mark.parametrize("name", FILES)
def test_every_rate_equals_the_cellml_files(reference_data, name):
    file, stimulus, current, layer = FILES[name]
    path = reference_data / f"cardiac/cellml/{file}.cellml"
    theirs, (ours, _) = myokit.formats.importer("cellml").model(str(path)), CELLS[name].read()
    theirs.get(stimulus).set_rhs(current)
    ours.label("stimulus_current").set_rhs(-3)
    if layer is not None:
        next(v for v in theirs.variables() if v.name() == "celltype").set_rhs(layer)
    initial, their_initial = (dict(zip(keys(m), m.initial_values(True))) for m in (ours, theirs))
    assert initial == pytest.approx(their_initial, rel=1e-12, abs=1e-100)
    concentrations = [
        key
        for key, each in zip(keys(ours), ours.states())
        if each.parent().name() in ("calcium", "sodium", "potassium")
    ]
    rng = np.random.default_rng(0)
    state = {key: rng.random(400) for key in initial} | {"voltage": np.linspace(-95, 60, 400)}
    state |= {key: initial[key] * rng.uniform(0.5, 5, 400) for key in concentrations}
    if "u" in state:  # So that Courtemanche's release is often near its two thresholds.
        state["u"] *= 0.1
    mine, exact = rates_of(ours, state), rates_of(theirs, state)
    for key in initial:
        np.testing.assert_allclose(mine[key], exact[key], rtol=1e-9, atol=1e-18, err_msg=key)


def test_mitchell_schaeffer_follows_its_restitution_map(context):
    """The paper's APD = τ_close ln((1 - (1 - h_min) exp(-DI / τ_open)) / h_min), above v_gate.

    It is the limit of fast currents, and h_min = 4 τ_in / τ_out.
    """
    h_min, errors, step_ms = 0.2, [], 0.004
    seconds = np.array([300, 350, 450, 700])
    for faster in (8, 27):
        scales = {"tau_in": 1 / faster, "tau_out": 1 / faster}
        cells = SingleCells(load_cell(CellSpec("mitchell_schaeffer", scales=scales)), context, 4)
        pulses = Pulses(np.stack([0 * seconds, seconds], axis=1), 0.1, 500)
        active = cells.run(step_ms, 50_000, 5, pulses) > -67
        edges = [np.flatnonzero(np.diff(each)) * 5 * step_ms for each in active.T]
        up, down, again, over = np.transpose(edges)
        recovered = 1 - (1 - h_min) * np.exp(-(again - down) / 120)
        errors.append((down - up) / (150 * np.log(1 / h_min)) - 1)
        assert np.abs((over - again) - 150 * np.log(recovered / h_min)).max() < 55 / faster ** (
            2 / 3
        )
    assert np.abs(errors[1]).max() < 0.025
    # The delay at a fold goes as the power 2/3 of the ratio of the time scales.
    np.testing.assert_allclose(errors[0] / errors[1], (27 / 8) ** (2 / 3), rtol=0.1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_paced_state_is_that_of_an_adaptive_solver(dtype):
    from scipy.integrate import solve_ivp

    def rates(_, y, current):
        v, h = y
        gate = (1 - h) / 120 if v < 0.13 else -h / 100
        return h * v * v * (1 - v) / 0.3 - v / 6 + current, gate

    state = [0, 1]
    for span, current in [((0, 1), 0.3), ((1, 300), 0)] * 3:
        state = solve_ivp(rates, span, state, args=[current], rtol=1e-8, atol=1e-10).y[:, -1]
    cell = load_cell(CellSpec("mitchell_schaeffer", varying=("tau_close",)))
    V, (h,) = paced_state(cell, 300, 3, 0.01, [100], dtype)
    assert pytest.approx(-80 + 100 * state[0], abs=0.01) == V
    assert h + cell.origins[0] == pytest.approx(state[1], abs=1e-3)


def test_pacing_that_cannot_work_is_refused():
    cell = load_cell(CellSpec("mitchell_schaeffer", varying=("tau_close",)))
    with pytest.raises(hpcsim.InputError, match=r"cannot be paced every 0\.5 ms"):
        paced_state(cell, 0.5, 3, 0.01)
    with pytest.raises(hpcsim.InputError, match="NaN or infinite in paced beat 1"):
        paced_state(cell, 300, 3, 0.01, [-0.1])
