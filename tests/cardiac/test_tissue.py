"""Waves in tissue against the benchmark's values, symmetries and scaling laws."""

import re

import numpy as np
import pytest
from hpcsim_cardiac.measures.probes import shared_times
from hpcsim_cardiac.tissue.stimuli import Train
from hypothesis import given
from hypothesis import strategies as st

import hpcsim

# P1 to P9, from an independent solver in double precision with the same second-order scheme.
INDEPENDENT_MS = [1.23, 40.48, 34.91, 53.47, 11.97, 42.30, 36.38, 54.45, 24.40]
CONVERGED_MS = [1.22, 26.5, 31.6, 41.3, 8.3, 28.0, 32.8, 42.3, 19.6]


def test_the_benchmark_matches_an_independent_solver(simulate):
    run = simulate({"time.end_ms": 55})
    for ours, theirs, converged in zip(run.activation_ms.values(), INDEPENDENT_MS, CONVERGED_MS):
        assert abs(ours - theirs) < 0.3 or abs(ours - converged) < abs(theirs - converged)
        # That solver's step slows its wave by up to 1.1%, and ours by far less.
        assert ours == pytest.approx(theirs, rel=0.012)
    assert run.map.shape == (16, 36, 101) and run.activated_fraction == 1
    assert run.map[-1, -1, -1] == run.activation_ms["P8"] == run.last_activation_ms
    assert run.map[0, 0, -1] == run.activation_ms["P3"]


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"])
@pytest.mark.parametrize("step_ms", [0.01, 0.0025])
def test_a_fine_grid_nears_the_converged_time(simulate, step_ms):
    run = simulate({"geometry.spacing_mm": 0.05, "time.step_ms": step_ms, "time.end_ms": 46})
    assert run.activation_ms["P8"] == pytest.approx(CONVERGED_MS[7], abs=1)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"])
def test_a_large_grid_gives_a_small_ones_bits(simulate):
    """Only the large one takes two nodes a thread. Neither's wave reaches a far face."""

    def cube(side):
        changes = {"geometry.size_mm": [side] * 3, "output.probes_mm": {"near": [2, 1, 1]}}
        return simulate(changes | {"time.end_ms": 5})

    large, small = cube(27.8), cube(12)
    assert large.text == small.text
    np.testing.assert_array_equal(large.map[:61, :61, :61], small.map)


@pytest.mark.gpu
@pytest.mark.long
@pytest.mark.parametrize("device", ["gpu"])
def test_the_far_corner_of_500_million_nodes_matches_a_small_run(simulate, context):
    if context.device.free_bytes() < 60e9:
        pytest.skip("needs 60 GB on the GPU")

    def corner(side):
        return simulate(
            {
                "geometry.size_mm": [side] * 3,
                "stimulus.corner.box_mm": [[side - 1.5] * 3, [side] * 3],
                "output.probes_mm": {"corner": [side] * 3},
                "time": {"end_ms": 4, "step_ms": 0.02},
            }
        )

    huge, small = corner(159.8), corner(8)
    assert huge.nodes == 512_000_000
    assert np.isfinite(huge.map).sum() == np.isfinite(small.map).sum() > 512
    np.testing.assert_allclose(huge.map[-41:, -41:, -41:], small.map, atol=1e-4)
    np.testing.assert_allclose(huge.traces, small.traces, atol=1e-2)


@pytest.mark.mpi
@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize("size_mm", [[4.2, 2.6, 1.8], [9, 1], [12]], ids=["slab", "sheet", "cable"])
def test_any_number_of_ranks_gives_the_same_bits(simulate, context, size_mm, precision):
    changes = {
        "geometry.size_mm": size_mm,
        "stimulus.corner.box_mm": [[0] * len(size_mm), [1.4] * len(size_mm)],
        "output": {"probes_mm": {"far": size_mm, "between": [0.47 * side for side in size_mm]}},
        "time": {"end_ms": 14, "step_ms": 0.02},
    }
    together, alone = (
        simulate(changes, precision),
        simulate(changes, precision, context.split(context.rank)),
    )
    assert together.activated_fraction > 0.5
    assert (together.results, together.text) == (alone.results, alone.text)
    np.testing.assert_array_equal(together.map, alone.map)


def test_the_thread_count_changes_no_bit(command, tmp_path):
    for threads in "13":
        arguments = ["--set", "time.end_ms=4", "--device", "cpu", "--output", threads]
        done = command("run", "niederer", *arguments, env={"OMP_NUM_THREADS": threads})
        assert done.returncode == 0, done.stderr
    for name in ("traces.csv", "activation.vtkhdf"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "3" / name).read_bytes()


def test_a_plane_wave_is_the_same_in_one_two_and_three_dimensions(simulate, cable):
    line = simulate(cable())
    for across in ([0.6], [0.6, 0.4]):
        box = [[0] * (1 + len(across)), [1, *across]]
        slab = simulate(
            cable(box_mm=box) | {"geometry.size_mm": [4, *across], "output.probes_mm": {}}
        )
        np.testing.assert_allclose(slab.map, np.broadcast_to(line.map, slab.map.shape), atol=1e-5)


def test_each_conductivity_acts_along_its_own_axis(simulate, cable):
    sigmas = {"fibre": 0.13, "sheet": 0.07, "normal": 0.04}
    for axis, sigma in enumerate(sigmas.values()):
        size, box = [0.2] * 3, [0.2] * 3
        size[axis], box[axis] = 4, 1
        changes = cable(box_mm=[[0, 0, 0], box]) | {"geometry.size_mm": size}
        bar = simulate(
            changes | {"tissue.conductivity_S_per_m": sigmas, "output.probes_mm": {"far": size}}
        )
        line = simulate(cable() | {"tissue.conductivity_S_per_m": sigma})
        assert bar.activation_ms["far"] == pytest.approx(line.activation_ms["far"], abs=1e-4)


def test_a_fine_cable_conducts_at_the_converged_speed(simulate, cable):
    fine = {
        "geometry.spacing_mm": 0.025,
        "time.step_ms": 0.001,
        "output.probes_mm": {"a": [4], "b": [8]},
    }
    times = simulate(cable(10) | fine).activation_ms
    assert 4 / (times["b"] - times["a"]) == pytest.approx(0.611, rel=0.01)


def test_the_usual_step_changes_a_waves_speed_by_under_half_a_percent(simulate, cable):
    fine = cable(10) | {"geometry.spacing_mm": 0.05}
    usual, short = (simulate(fine | {"time.step_ms": ms}).activation_ms for ms in (0.01, 0.001))
    assert usual["far"] == pytest.approx(short["far"], rel=0.005)


def test_equivalent_units_give_the_same_wave(simulate, cable):
    usual = simulate(cable()).activation_ms
    bidomain = {"intracellular_S_per_m": {"fibre": 0.17}, "extracellular_S_per_m": 0.62}
    denser = {
        "conductivity_S_per_m": 0.133418 * 6,
        "surface_to_volume_per_mm": 280,
        "capacitance_uF_per_cm2": 3,
    }
    for changes in (
        cable() | {"tissue": bidomain},
        cable(current_uA_per_cm3=None, current_uA_per_cm2=50000 / 1400),
        cable(current_uA_per_cm3=300000) | {"tissue": denser},
    ):
        assert simulate(changes).activation_ms == pytest.approx(usual, abs=1e-3)


def test_a_stimulus_at_the_far_end_gives_the_mirrored_wave(simulate, cable):
    near, far = simulate(cable(box_mm=[[-5], [1.03]])), simulate(cable(box_mm=[[4], [2.97]]))
    np.testing.assert_allclose(far.map[::-1], near.map, atol=1e-4)


def test_stimuli_that_abut_or_overlap_add_up(simulate, cable):
    def pulse(low, high, start, duration, current):
        return {
            "box_mm": [[low], [high]],
            "start_ms": start,
            "duration_ms": duration,
            "current_uA_per_cm3": current,
        }

    parts = {
        "a": pulse(0, 0.04, 0, 2, 50000),
        "b": pulse(0.04, 1, 0, 0.703, 50000),
        "c": pulse(0.04, 1, 0.703, 1.297, 20000),
        "d": pulse(0.04, 1, 0.703, 1.297, 30000),
    }
    np.testing.assert_allclose(
        simulate(cable() | {"stimulus": parts}).map, simulate(cable()).map, atol=1e-3
    )


@given(st.floats(0, 20), st.floats(0.01, 9), st.floats(1, 9), st.integers(1, 5))
def test_a_train_delivers_its_charge_in_the_steps_that_it_announces(start, duration, gap, pulses):
    train = Train(0, 2.0, start, duration, max(duration, gap), pulses)
    currents, changes = zip(*(train.at(step) for step in range(80)))
    assert sum(currents) == pytest.approx(2.0 * duration * pulses, abs=1e-7)
    for step, change in enumerate(changes):
        assert change > step and len(set(currents[step : int(min(change, 80))])) == 1


def test_every_beat_is_listed_and_the_map_keeps_the_first(simulate, cable):
    changes = {
        "time": {"end_ms": 1400, "step_ms": 0.02},
        "output.probes_mm": {"between": [3.1], "far": [4]},
    }
    run = simulate(cable(period_ms=450, pulses=3) | changes)
    for times in run.activations_ms.values():
        assert np.diff(times) == pytest.approx([450, 450], abs=1.5)
    assert run.map[-1] == run.activation_ms["far"] == run.activations_ms["far"][0]


def test_a_dome_after_a_deep_notch_is_not_a_beat(simulate, cable):
    run = simulate(cable() | {"time.end_ms": 120, "output.activation_threshold_mV": 18})
    assert np.sum(np.diff(np.sign(run.traces[2] - 18)) > 0) == 2
    assert len(run.activations_ms["far"]) == 1


def test_the_first_activation_does_not_depend_on_the_sampling(simulate, cable):
    changes = cable(period_ms=3, pulses=2) | {"output.activation_threshold_mV": 30}
    for every_ms in (0.1, 5):
        run = simulate(changes | {"output.trace_every_ms": every_ms})
        assert run.activations_ms["near"] == [run.map[0]]


def test_a_probe_between_nodes_lists_only_the_beats_that_reach_them_all():
    assert shared_times([[10, 510, 1010], [12, 1014]], [0.75, 0.25]) == [10.5, 1011]
    assert shared_times([[10], []], [0.75, 0.25]) == []


def test_tissue_that_never_activates_gives_null_and_nan(simulate, cable):
    run = simulate(cable(current_uA_per_cm3=100) | {"output": {"probes_mm": {"near": [0]}}})
    assert run.activation_ms == {"near": None} and run.last_activation_ms is None
    assert np.isnan(run.map).all() and "too weak" in run.warning
    # Halfway from the cell's -85 mV to its 38 mV.
    assert run.activation_threshold_mV == pytest.approx(-23.5, abs=1.5)


@pytest.mark.parametrize("spacing_mm", [0.05, 0.1, 0.2, 0.5])
@pytest.mark.parametrize("dimensions", [1, 3])
def test_the_step_that_a_refusal_offers_is_stable(simulate, dimensions, spacing_mm):
    size = [4, 1, 0.5][:dimensions]
    changes = {
        "geometry": {"size_mm": size, "spacing_mm": spacing_mm},
        "stimulus.corner.box_mm": [[0] * dimensions, [1.5, 0.75, 0.5][:dimensions]],
        "output": {"probes_mm": {"far": size}},
        "time.end_ms": 25,
    }
    with pytest.raises(hpcsim.InputError, match="unstable") as refusal:
        simulate(changes | {"time.step_ms": 0.5})
    offered = float(re.search(r"largest stable step is (\S+) ms", str(refusal.value))[1])
    run = simulate(changes | {"time.step_ms": offered})
    assert run.activated_fraction == 1 and run.traces[1].min() > -87 and run.traces[1].max() < 90
    assert np.abs(np.diff(run.traces[1, -20:])).max() < 0.2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stimulus.corner.box_mm": [[0, 0, 1], [1, 1, 1]]}, "no thickness along z"),
        ({"stimulus.corner.box_mm": [[20, 0, 0], [21, 1, 1]]}, "covers no tissue.*x from 0 to 20"),
        ({"output.probes_mm.P2": [0, 7.01, 0]}, r"P2 = \[0.0, 7.01, 0.0\] is outside the tissue"),
        ({"output.probes_mm.P2": [0, 7]}, "P2 has 2 coordinates"),
        ({"geometry.spacing_mm": 200}, "is it in mm"),
        ({"tissue.conductivity_S_per_m": {"fibre": 0.1}}, "sheet"),
        ({"tissue.intracellular_S_per_m": 0.2}, "either conductivity_S_per_m"),
        ({"tissue.cell": "tt06"}, "ten_tusscher_2006_endo"),
        ({"stimulus.corner.current_uA_per_cm2": 3}, "either current_uA_per_cm3"),
        ({"stimulus.corner.pulses": 3}, "need a period_ms"),
        ({"output.activation_threshold_mV": -90}, "rests at -85.23 mV"),
        ({"time.end_ms": 1e300}, "too many steps"),
    ],
)
def test_a_case_that_cannot_work_is_refused_by_its_cause(tmp_path, changes, message):
    with pytest.raises(hpcsim.InputError, match=message):
        hpcsim.run("niederer", changes, output=tmp_path / "out")
    assert not (tmp_path / "out").exists()
