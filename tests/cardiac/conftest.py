"""Run small cardiac cases in this process."""

import itertools
import types

import numpy as np
import pytest
from hpcsim_cardiac.tissue.correction import fitter

import hpcsim


@pytest.fixture(autouse=True)
def no_forecasts(monkeypatch, request):
    """Where a correction is off, only its own tests wait for what it would have given."""
    if not request.module.__name__.endswith("test_correction"):
        monkeypatch.setattr(fitter, "forecast", lambda *_: {})


@pytest.fixture
def simulate(context, request):
    """Run `niederer` with changes and the plain scheme. Gives its results, traces and map."""
    shared = request.node.get_closest_marker("mpi")
    folders = request.getfixturevalue("mpi_tmp_path" if shared else "tmp_path")
    numbers = itertools.count()

    def run(changes, precision="single", ranks=context):
        import h5py

        own = hpcsim.Context(context.device.target.kind, precision, ranks.comm if shared else None)
        folder = folders / f"{next(numbers)}-{context.rank - ranks.rank}"
        changes = changes | {"tissue.grid_correction": False}
        summary = hpcsim.run("niederer", changes, output=folder, context=own, quiet=True)
        with h5py.File(folder / "activation.vtkhdf", locking=False) as file:
            times = file["VTKHDF/PointData/activation_ms"][...]
        text = (folder / "traces.csv").read_text()
        return types.SimpleNamespace(
            **summary["results"],
            results=summary["results"],
            map=times,
            text=text,
            traces=np.loadtxt(text.splitlines()[1:], delimiter=",", ndmin=2).T
            if summary["results"]["activation_ms"]
            else None,
        )

    return run


@pytest.fixture
def cable():
    """Changes for a cable, stimulated at x = 0, with probes at its ends."""

    def changes(length_mm=4, **stimulus):
        pulse = {"box_mm": [[0], [1]], "duration_ms": 2, "current_uA_per_cm3": 50000}
        return {
            "geometry.size_mm": [length_mm],
            "stimulus.corner": pulse | stimulus,
            "output.probes_mm": {"near": [0], "far": [length_mm]},
            "time.end_ms": 20,
        }

    return changes


@pytest.fixture
def single_cell():
    """Changes for two nodes that are stimulated alike, and so behave as one cell."""

    def changes(name, end_ms, step_ms, **stimulus):
        pulse = {"box_mm": [[0], [1]], "duration_ms": 1, "current_uA_per_cm2": 52}
        return {
            "geometry": {"size_mm": [1], "spacing_mm": 1},
            "tissue.cell": f"ten_tusscher_2006_{name}",
            "stimulus.corner": pulse | stimulus,
            "time": {"end_ms": end_ms, "step_ms": step_ms},
            "output": {"probes_mm": {"cell": [0]}},
        }

    return changes


@pytest.fixture
def beat():
    """Rest, peak and APD90 of the one beat in a trace, from its steepest rise."""

    def measure(time, V):
        rest, top = V[0], V.argmax()
        level = V[top] - 0.9 * (V[top] - rest)
        end = top + np.argmax(V[top:] < level)
        repolarised = np.interp(level, V[[end, end - 1]], time[[end, end - 1]])
        return rest, V[top], repolarised - time[np.diff(V).argmax()]

    return measure
