"""The command `calibrate`, and the sums that turn its measurements into a profile."""

import os
import socket

import pytest

import hpcsim
from hpcsim.devices import hardware
from hpcsim.performance import machines
from hpcsim.performance.machines import load_profile
from hpcsim.studies.calibration import bench, study
from hpcsim.studies.calibration.cpu import working_sets
from hpcsim.studies.calibration.power import unit_energies
from hpcsim.studies.calibration.study import with_measured

FIND = """
import hpcsim
from hpcsim.performance.machines import profile_for
print(profile_for(hpcsim.Context("{}").device).processor.dram.latency_s)
"""


@pytest.fixture
def calibrate(command, tmp_path):
    def run(*arguments, ranks=None, cache="cache"):
        env = {"HPCSIM_CACHE_DIR": str(tmp_path / cache), "OMP_NUM_THREADS": "1"}
        return command("calibrate", "--trials", 1, *arguments, ranks=ranks, env=env)

    return run


def test_ranks_measure_mpi_and_a_later_calibration_keeps_that(calibrate, python, tmp_path, device):
    done = calibrate("--device", device, "--output", "first.toml", ranks=2)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The profile is in") == 1
    first = load_profile(tmp_path / "first.toml")
    assert first.target.kind == device
    assert "network.between_hosts" in first.assumed
    assert not {"processor", "network", "network.within_host"} & set(first.assumed)
    assert getattr(first.processor, "cores", 2) == 2

    done = calibrate("--device", device, "--output", "folder")
    assert done.returncode == 0, done.stderr
    second = load_profile(tmp_path / "folder/profile.toml")
    assert second.network.within_host == first.network.within_host
    assert "network.within_host" not in second.assumed
    kept = {load_profile(each) for each in (tmp_path / "cache/profiles").iterdir()}
    assert kept == {first, second} and first != second
    found = python("-c", FIND.format(device), env={"HPCSIM_CACHE_DIR": str(tmp_path / "cache")})
    assert float(found.stdout) == second.processor.dram.latency_s


@pytest.mark.parametrize(
    ("output", "cache", "message"),
    [
        ("mine.toml", "cache", "mine.toml exists: give --overwrite"),
        ("mine.toml/within", "cache", "cannot write in mine.toml/within"),
        ("new.toml", "mine.toml", "cannot write in"),
        ("", "cache", "--output is empty"),
    ],
)
def test_a_place_that_cannot_be_used_is_refused_first(calibrate, tmp_path, output, cache, message):
    (tmp_path / "mine.toml").write_text("edited")
    done = calibrate("--device", "cpu", "--output", output, cache=cache)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "mine.toml").read_text() == "edited"
    assert not os.path.exists(tmp_path / "new.toml")


@pytest.mark.mpi
def test_each_kind_of_host_is_measured_once_and_a_damaged_profile_is_set_aside(
    mpi_tmp_path, monkeypatch
):
    """Ranks 0 and 1 share a host, rank 2 has another kind, and any more have the first kind."""
    rank = hpcsim.Context("cpu").rank
    monkeypatch.setenv("HPCSIM_CACHE_DIR", str(mpi_tmp_path))
    monkeypatch.setattr(socket, "gethostname", lambda: f"node{max(1, rank)}")
    monkeypatch.setattr(hardware, "cpu_model", lambda: "new" if rank == 2 else "old")
    monkeypatch.setattr(study, "measure_host", lambda host, *_: {"processor.cores": host.size})
    monkeypatch.setattr(study, "_measure_alone", lambda *_: {"processor.clock_hz": 1e9 + rank})
    context = hpcsim.Context("cpu")
    own = machines.calibrated_path(context.device)
    own.parent.mkdir(exist_ok=True)
    own.write_text("damaged")
    context.synchronize()
    profiles = study.calibrate(context, 1, lambda subject: None)
    found = [(p.name, p.processor.cores, p.processor.clock_hz) for p in profiles.values()]
    assert (
        found == [("old", min(2, context.size), 1e9), ("new", 1, 1e9 + 2)][: 1 + (context.size > 2)]
    )
    assert ("network.between_hosts" in profiles[own].assumed) == (context.size <= 2)
    assert not own.exists() and own.with_suffix(".previous.toml").read_text() == "damaged"


def test_a_disturbed_trial_and_a_fixed_cost_do_not_count(monkeypatch):
    delays = iter([0.5, 0, 0, 0.3, 0, 0.1])
    monkeypatch.setattr(bench, "seconds_once", lambda _, __, n: 1e-5 + 1e-7 * n + next(delays, 0))
    assert bench.seconds_each(None, lambda n: None, 3) == pytest.approx(1e-7, rel=2e-3)


def test_only_what_was_not_measured_stays_assumed():
    profile = load_profile("h100").with_values({"assumed": ("processor.power", "network")})
    measured = {"network.within_host.latency_s": 1e-6, "network.within_host.bytes_per_s": 9e9}
    after = with_measured(profile, measured | {"network.exchange.staged_s": 2e-5})
    assert after.network.within_host.bytes_per_s == 9e9
    exchanges = {name for name in profile.parameters() if name.startswith("network.exchange")}
    assert set(after.assumed) == (exchanges - {"network.exchange.staged_s"}) | {
        *("processor.power", "network.devices_per_host", "network.between_hosts"),
        *("network.host_device", "network.between_gpus"),
    }


def test_energies_are_recovered_from_the_loads_power():
    busy, l1, l2, dram, fp32, fp64 = 120, 5e-12, 20e-12, 80e-12, 9e-12, 22e-12
    costs = {"busy": 0, "l1": l1, "l2": l1 + l2, "dram": l1 + l2 + dram, "fp32": fp32, "fp64": fp64}
    rates = dict(zip(costs, [250, 30e12, 5e12, 3e12, 33e12, 16e12]))
    found = unit_energies({k: (busy + costs[k] * rates[k], rates[k]) for k in costs})
    assert list(found.values()) == pytest.approx([busy, l1, l2, dram, fp32, fp64], 1e-9, 0)


@pytest.mark.parametrize("cores", [1, 2, 16, 128])
def test_a_working_set_fits_its_level_and_no_nearer_one(cores):
    cpu = load_profile("xeon").processor
    sizes = list(working_sets(cpu, cores).values())
    l1, l2, l3 = (c.size_bytes / min(cores, c.shared_by_cores) for c in (cpu.l1, cpu.l2, cpu.l3))
    assert sizes[0] < l1 < sizes[1] < l2 < sizes[2] < l2 + l3 < sizes[3] / 2
