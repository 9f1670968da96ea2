"""Published CellML files against CVODES, as they are and as CellML 2.0, alone and in a cable."""

import csv

import myokit.formats
import numpy as np
import pytest
from hpcsim_cardiac.cells.beats import first_beat
from hpcsim_cardiac.cells.cell import CellSpec, dither
from hpcsim_cardiac.cells.load import load_cell
from hpcsim_cardiac.cells.runner import Pulses, SingleCells

import hpcsim

QUICK = ("beeler", "grandi", "paci")
WORKING = (
    *("ten_tusscher_model_2006_" + layer for layer in ("epi", "endo", "M")),
    *("ohara", "ToRORd", "courtemanche", "luo", "beeler", "bueno", "noble_model_1998"),
    *("nygren", "mahajan", "grandi", "shannon", "paci"),
)
ALL = (*WORKING, "difrancesco", "hodgkin", "noble_model_1962")


def models(names, quick=QUICK):
    marked = [pytest.param(n, marks=[] if n in quick else [pytest.mark.long]) for n in names]
    return pytest.mark.parametrize("row", marked, indirect=True)


@pytest.fixture
def row(request, reference_data):
    folder = reference_data / "cardiac/cellml"
    with (folder / "reference.csv").open() as file:
        [found] = [each for each in csv.DictReader(file) if each["file"].startswith(request.param)]
    return found | {"path": folder / found["file"]}


def assert_matches(cell, row, context):
    pacing, pulses, start = cell.pacing, Pulses(), None
    assert (pacing is None) == (row["self_excited"] == "yes")
    if pacing:
        start = pacing.start_ms
        assert start == float(row["stim_start_ms"])
        assert pacing.duration_ms == float(row["stim_duration_ms"])
        pulses = Pulses([start], pacing.duration_ms, pacing.amplitude_A_per_F)
    steps = round((start + 1000 if pacing else 2500) / cell.step_ms)
    V = SingleCells(cell, context).run(cell.step_ms, steps, 1, pulses)[:, 0]
    assert V.dtype == np.float32 and len(cell.names) + 1 == int(row["states"])
    beat = first_beat(cell.step_ms * np.arange(len(V)), V, start)
    rest, peak, apd90 = (float(row[key]) for key in ("rest_mV", "peak_mV", "apd90_ms"))
    assert beat.rest_mV == pytest.approx(rest, abs=0.005 * (peak - rest))
    assert beat.peak_mV == pytest.approx(peak, abs=0.025 * (peak - rest))
    assert beat.apd90_ms == pytest.approx(apd90, rel=0.01, abs=0.5)


@models(ALL)
def test_a_file_beats_as_it_does_in_cvodes(row, context):
    assert_matches(load_cell(CellSpec(row["path"])), row, context)


@models(ALL, quick=["noble_model_1998"])
@pytest.mark.filterwarnings("ignore")
def test_so_does_its_cellml_2_export_which_has_no_annotations(row, context, tmp_path):
    model, path = myokit.formats.importer("cellml").model(row["path"]), tmp_path / "export.cellml"
    myokit.formats.exporter("cellml2").model(path, model)
    assert "oxford-metadata" not in path.read_text()
    assert_matches(load_cell(CellSpec(path)), row, context)


@models(ALL)
def test_no_potential_within_150_mV_gives_a_nan(row, context):
    cell = load_cell(CellSpec(row["path"]))
    cells = SingleCells(cell, context, 30_001)
    cells.V[:] = context.xp.asarray(np.arange(-15_000, 15_001) / 100)
    assert np.isfinite(cells.run(cell.step_ms, 1, 1, Pulses())).all()
    assert np.isfinite(context.to_host(cells.states)).all()


@models(WORKING, quick=["beeler"])
def test_a_wave_crosses_a_cable(row, context):
    cell = load_cell(CellSpec(row["path"]))
    step, dt, amplitude = cell.step, cell.step_ms, cell.peak_mV - cell.rest_mV
    threshold = cell.rest_mV + amplitude / 2

    @hpcsim.stencil(approximate=True)
    def cable(new, old, states, arrival, clock):
        V, share = old[0], dither(clock, 2.0**-23)
        stimulus = 0.4 * amplitude * (hpcsim.index()[0] < 8 and clock * dt < 2)
        rate, states[0] = step(V, states[0], stimulus, dt, share)
        new[0] = V + (V * share + dt * (rate + 0.1 / 0.2**2 * ((old[-1] - V) + (old[1] - V))))
        if arrival[0] == 0 and new[0] > threshold:
            arrival[0] = clock * dt

    grid = hpcsim.Grid((40,), context=context)
    new, old, arrival = grid.field(), grid.field(cell.rest_mV), grid.field(0.0)
    states = grid.field(cell.initial, components=len(cell.names))
    for clock in range(round(60 / dt)):
        cable(new, old, states, arrival, clock)
        new, old = old, new
    assert np.isfinite(old.gather()).all()
    speeds = 1 / np.diff(arrival.gather()[15:36:5])
    assert 0.1 < speeds.min() <= speeds.max() < min(1.5, 1.1 * speeds.min())
