"""The job `cardiac.cell`, against reference.csv and an adaptive solver."""

import csv
import itertools
import types

import numpy as np
import pytest
from hpcsim_cardiac.single.settings import CellSettings
from scipy.integrate import solve_ivp

import hpcsim
from hpcsim.jobs.schema import settings_of

POPULATION = {
    "population": {"members": 37, "seed": 3, "scales": {"gate": {"tau_close": [0.5, 1.3]}}},
    "pacing": {"cycle_ms": 420, "steady": True, "beats": 40},
    "restitution": {"s2_ms": [380, 500], "cycles_ms": [400], "beats": 2},
    "step_ms": 0.05,
}


@pytest.fixture
def run(context, request):
    shared = request.node.get_closest_marker("mpi")
    folders = request.getfixturevalue("mpi_tmp_path" if shared else "tmp_path")
    numbers = itertools.count()

    def run(changes, ranks=context, folder=None, **options):
        folder = folder or folders / f"{next(numbers)}-{context.rank - ranks.rank}"
        case = {"job": "cardiac.cell", "cell": "mitchell_schaeffer"}
        summary = hpcsim.run(case, changes, output=folder, context=ranks, quiet=True, **options)
        texts = {path.stem: path.read_text() for path in folder.glob("*.csv")}

        def table(name):
            header, *rows = csv.reader(texts[name].splitlines())
            return dict(zip(header, np.array(rows, float).T))

        return types.SimpleNamespace(**summary["results"], texts=texts, table=table, folder=folder)

    return run


def solved(intervals_ms, tau_close=150):
    """Mitchell-Schaeffer's upstroke and APD90 in each interval after a pulse, by SciPy."""

    def rates(_, y, current):
        v, h = y
        gate = (1 - h) / 120 if v < 0.13 else -h / tau_close
        return h * v * v * (1 - v) / 0.3 - v / 6 + current, gate

    state, beats = [0, 1], []
    for interval in intervals_ms:
        v = []
        for span, current in (((0, 1), 0.3), ((1, interval), 0)):
            times = np.linspace(*span, round(100 * (span[1] - span[0])) + 1)
            y = solve_ivp(rates, span, state, t_eval=times, args=[current], rtol=1e-7, atol=1e-9).y
            v, state = np.append(v, y[0, :-1]), y[:, -1]
        top, upstroke = v.argmax(), np.diff(v).argmax()
        end = top + np.argmax(v[top:] < v[top] - 0.9 * (v[top] - v[0]))
        beats.append((upstroke / 100, (end - upstroke) / 100))
    return np.array(beats)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("ohara_rudy_2011_endo", "ohara_rudy_2011_endo"),
        ("courtemanche_1998", "courtemanche_ramirez_nattel_1998"),
        (None, "noble_model_1962"),
    ],
)
def test_with_no_other_setting_it_gives_the_reference_beat(run, reference_data, name, file):
    folder = reference_data / "cardiac/cellml"
    with (folder / "reference.csv").open() as text:
        row = next(row for row in csv.DictReader(text) if row["file"] == f"{file}.cellml")
    done = run({"cell": name or str(folder / row["file"])})
    assert done.rest_mV == pytest.approx(float(row["rest_mV"]), abs=0.05)
    assert done.peak_mV == pytest.approx(float(row["peak_mV"]), abs=1)
    assert done.apd90_ms == pytest.approx(float(row["apd90_ms"]), rel=0.003)
    traces = done.table("traces")
    steepest = traces["time_ms"][np.diff(traces["V_mV"][:5000]).argmax()]
    assert steepest == pytest.approx(float(row["t_upstroke_ms"]), abs=0.5)
    assert (done.folder / "cell.png").read_bytes().startswith(b"\x89PNG")


def test_pacing_and_both_restitutions_match_an_adaptive_solver(run):
    restitution = {"s2_ms": [150, 330, 600], "cycles_ms": [400, 330], "beats": 3}
    done = run({"pacing": {"cycle_ms": 500, "beats": 3}, "restitution": restitution})
    paced = [500] * 3
    np.testing.assert_allclose(done.table("beats")["apd90_ms"], solved(paced)[:, 1], atol=0.1)
    s1s2 = done.table("restitution_s1s2")
    assert np.isnan(s1s2["apd90_ms"][0])  # It falls on the plateau.
    for row, interval in ((1, 330), (2, 600)):
        (up, apd), (second_up, second_apd) = solved([*paced, interval, 500])[-2:]
        assert s1s2["apd90_ms"][row] == pytest.approx(second_apd, abs=0.15)
        assert s1s2["diastole_ms"][row] == pytest.approx(interval + second_up - up - apd, abs=0.15)
    slope = np.diff(s1s2["apd90_ms"]) / np.diff(s1s2["diastole_ms"])
    assert done.s1s2_slope == pytest.approx(slope[1], rel=1e-5)
    exact, dynamic = solved(paced + [400] * 3 + [330] * 3)[:, 1], done.table("restitution_dynamic")
    np.testing.assert_allclose(dynamic["apd90_ms"], exact[[5, 8]], atol=0.15)
    np.testing.assert_allclose(dynamic["previous_apd90_ms"], exact[[4, 7]], atol=0.15)


def test_the_measures_are_those_of_the_trace(run):
    done = run({"trace_every_ms": 0.01, "stimulus.start_ms": 5})
    time, V = done.table("traces").values()
    assert (done.rest_mV, done.peak_mV) == pytest.approx((V[500], V.max()))
    assert done.upstroke_V_per_s == pytest.approx(100 * np.diff(V).max(), rel=1e-3)
    for share in (30, 50, 90):
        last = time[V.max() - share / 100 * (V.max() - V[500]) <= V][-1]
        apd = getattr(done, f"apd{share}_ms")
        assert 5 + done.upstroke_ms + apd == pytest.approx(last, abs=0.011)


def test_steady_pacing_stops_where_longer_pacing_changes_nothing(run):
    base = {"pacing.cycle_ms": 330, "step_ms": 0.05}
    steady, long = run(base | {"pacing.steady": True}), run(base | {"pacing.beats": 120})
    assert steady.steady
    assert steady.beats < 60
    assert steady.apd90_ms == pytest.approx(long.apd90_ms, abs=0.01)
    assert not run(base | {"pacing.steady": True, "pacing.beats": 12}).steady


def test_a_weak_pulse_excites_nothing(run):
    done = run({"stimulus.amplitude_A_per_F": 1})
    assert (done.excited, done.apd90_ms) == (False, None)


def test_a_member_is_the_cell_with_its_constants_set_or_scaled(run, tmp_path):
    path = tmp_path / "factors.csv"
    path.write_text("\ufefftau_close, membrane.tau_out\n" + "0.5,1\n\n1,1\n1,-1e-9\n" * 12, "utf-8")
    done = run({"population.file": str(path), "scales.gate.tau_close": 0.8})
    table = done.table("population")
    assert (done.members, done.excited, done.failed) == (36, 24, 12)
    assert table["failed"][:3].tolist() == [0, 0, 1]
    exact = [solved([1000], tau_close)[0, 1] for tau_close in (60, 120)]
    np.testing.assert_allclose(table["apd90_ms"][-3:-1], exact, atol=0.1)
    assert run({"parameters.tau_close": 60}).apd90_ms == pytest.approx(exact[0], abs=0.1)


def test_a_drawn_member_does_not_depend_on_the_others(run):
    whole, part = run(POPULATION), run(POPULATION | {"population.members": 33})
    assert whole.texts["population"].startswith(part.texts["population"])
    table = whole.table("population")
    factors = table["scale_gate.tau_close"]
    assert 0.5 <= factors.min() < 0.6 < 1.2 < factors.max() <= 1.3
    assert (np.diff(table["apd90_ms"][factors.argsort()]) > 0).all()
    other = run(POPULATION | {"population.seed": 4}).table("population")
    assert not np.isin(other["scale_gate.tau_close"], factors).any()


@pytest.mark.mpi
@pytest.mark.parametrize("members", [1, 37])
def test_any_number_of_ranks_gives_the_same_bits(run, context, members):
    changes = POPULATION | {"population.members": members}
    together, alone = run(changes), run(changes, context.split(context.rank))
    assert len(together.texts) == 5
    assert together.texts == alone.texts


def test_a_restart_gives_the_same_bits(run, tmp_path, monkeypatch):
    from hpcsim_cardiac.single.experiment import Experiment

    whole, folder = run(POPULATION), tmp_path / "stopped"

    def fail(*_):
        raise hpcsim.Error("cut short")

    with monkeypatch.context() as patch:
        patch.setattr(Experiment, "_dynamic", fail)
        with pytest.raises(hpcsim.Error, match="cut short"):
            run(POPULATION, folder=folder, checkpoint_every=1e-6)
    assert (folder / "checkpoint.h5").exists()
    assert run(POPULATION, folder=folder, restart=True).texts == whole.texts


def test_a_cell_that_breaks_down_stops_the_run(run):
    with pytest.raises(hpcsim.NotFiniteError, match="by beat 1"):
        run({"stimulus.amplitude_A_per_F": 1e9})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cell": "ohara"}, "neither a file nor a built-in"),
        ({"scales.tau_clos": 2}, "did you mean gate.tau_close"),
        ({"step_ms": 1}, "stable only up to"),
        ({"pacing.cycle_ms": 0.5}, "longer than the pulse"),
        ({"restitution.s2_ms": [300, 1]}, "s2_ms has 1 ms"),
        ({"population.members": 5}, "both members and scales"),
        ({"population": {"members": 5, "scales": {"tau_in": [2, 1]}}}, "lowest factor first"),
        ({"population": {"members": 5, "scales": {"h": [1, 2]}}}, "not a constant"),
        (POPULATION | {"population.members": 10**6, "restitution.s2_ms": [400] * 21}, "limit"),
        ({"population.file": "missing.csv"}, "missing.csv: .*No such file"),
    ],
)
def test_bad_settings_are_refused(run, changes, message):
    with pytest.raises(hpcsim.InputError, match=message):
        run(changes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"tau_in\n", "needs a header"),
        (b"tau_in,tau_out\n1,1\n1\n", "line 3"),
        (b"tau_in\nnan\n", "line 2"),
        (b"tau_in\n=1+1\n", "line 2"),
        (b"tau_in,tau_in\n1,1\n", "named twice"),
        (b"\xff\xfe\x00", "not plain text"),
    ],
)
def test_a_bad_file_of_factors_is_refused(run, tmp_path, content, message):
    (tmp_path / "factors.csv").write_bytes(content)
    with pytest.raises(hpcsim.InputError, match=message):
        run({"population.file": str(tmp_path / "factors.csv")})


def test_the_manual_names_every_setting(request):
    text = (request.config.rootpath / "docs/cardiac-single-cells.md").read_text("utf-8")
    assert all(f"`{key}" in text for key, _ in settings_of(CellSettings))


def test_a_model_in_seconds_and_volts_runs_with_its_units_given_by_hand(run, tmp_path):
    model = tmp_path / "seconds.mmt"
    model.write_text("""[[model]]
        \rc.v = 0
        \rc.h = 1
        \r[c]
        \rt = 0 bind time
        \ru = v / 0.1
        \rdot(v) = 100 * (h * u * u * (1 - u) / 0.3 - u / 6)
        \rdot(h) = 1000 * if(u < 0.13, (1 - h) / 120, -h / 150)
    """)
    units = {"cell_time_unit": "s", "cell_voltage_unit": "V"}
    pulse = {"duration_ms": 1, "amplitude_A_per_F": 30}
    own, usual = run({"cell": str(model), "stimulus": pulse, **units}), run({"stimulus": pulse})
    assert own.apd90_ms == pytest.approx(usual.apd90_ms, abs=0.5)
    assert own.peak_mV == pytest.approx(usual.peak_mV + 80, abs=0.5)
