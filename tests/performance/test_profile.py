"""Profiles as files, and the estimates for machines that have none."""

import dataclasses
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcsim import InputError
from hpcsim.devices import hardware
from hpcsim.devices.cpu import Cpu
from hpcsim.devices.device import Target
from hpcsim.performance import machines
from hpcsim.performance.estimates import estimated_cpu, estimated_gpu, with_threads
from hpcsim.performance.machines import load_profile
from hpcsim.performance.profile_file import profile_text

H100, XEON = load_profile("h100"), load_profile("xeon")


@given(st.sampled_from([H100, XEON]), st.floats(0.5, 2), st.text(st.characters(codec="utf-8")))
def test_a_profile_survives_its_file_to_four_digits(tmp_path_factory, profile, factor, name):
    profile = profile.scaled("processor.dram.latency_s", factor).with_values({"name": name})
    path = tmp_path_factory.mktemp("profile") / "p.toml"
    path.write_text(profile_text(profile), "utf-8")
    read = load_profile(path)
    assert (read.name, read.assumed, read.target) == (name, profile.assumed, profile.target)
    assert read.parameters() == pytest.approx(profile.parameters(), rel=5e-4, abs=0)
    stored = tomllib.loads(path.read_text("utf-8"))["processor"]["dram"]["latency_s"]
    assert stored == read.processor.dram.latency_s


def test_scaling_changes_one_parameter_and_keeps_counts_whole():
    before = H100.parameters()
    for name, value in before.items():
        after = H100.scaled(name, 2).parameters()
        assert after == before | {name: 2 * value}
        assert type(after[name]) is type(value)
    with pytest.raises(InputError, match="no parameter speed"):
        H100.scaled("speed", 2)


@pytest.mark.parametrize(
    ("key", "line", "message"),
    [
        ("clock_hz", "clock_ghz = 1.98", r"unknown key processor.clock_ghz: did you mean clock_hz"),
        ("clock_hz", "clock_hz = 1.98", r"processor.clock_hz must be a number of hertz, from"),
        ("clock_hz", "clock_hz = nan", "not NaN"),
        ("clock_hz", "clock_hz = 1" + "0" * 400, "number of hertz"),
        ("clock_hz", "", "processor.clock_hz is missing"),
        ("clock_hz", "clock_hz = 2 GHz", r"line \d+"),
        ("read_bytes_per_s", 'read_bytes_per_s = "3 TB/s"', 'l1.read.*bytes a second.*"3 TB/s"'),
        ("read_bytes_per_s", "read_bytes_per_s = 3000", "bytes a second"),
        ("latency_s", "latency_s = 17", "l1.latency_s must be a number of seconds"),
        ("size_bytes", "size_bytes = 256", "l1.size_bytes must be a number of bytes"),
        ("multiprocessors", "multiprocessors = 0", "positive number, not 0"),
        ("multiprocessors", "multiprocessors = true", "positive number, not true"),
        ("multiprocessors", "multiprocessors = 1.5", "whole number"),
        ("capability", "capability = 90", "must be text"),
        ("capability", 'capability = "9.0"', "must be digits"),
        ("format", "format = 2", "format must be 1, not 2"),
        ("device", 'device = ["tpu"]', 'device must be "gpu" or "cpu"'),
    ],
)
def test_a_wrong_edit_is_named(tmp_path, key, line, message):
    lines = profile_text(H100).splitlines()
    lines[next(n for n, each in enumerate(lines) if each.startswith(key))] = line
    (tmp_path / "edited.toml").write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"edited.toml: .*{message}"):
        load_profile(tmp_path / "edited.toml")


def test_what_is_no_profile_is_refused(tmp_path):
    (tmp_path / "binary").write_bytes(bytes(range(256)))
    (tmp_path / "large").write_text("#" * (5 << 20))
    for name, message in {"": "directory", "binary": "UTF-8", "large": "4 MiB"}.items():
        with pytest.raises(InputError, match=message):
            load_profile(tmp_path / name)
    with pytest.raises(InputError, match=r"neither a file nor a shipped profile \(h100, xeon\)"):
        load_profile("a100")


def test_an_a100_is_estimated_near_its_data_sheet(tmp_path):
    """9.7 and 19.5 TFLOP/s, and 1,555 GB/s of which a copy gets about 90%."""
    facts = hardware.GpuFacts("80", 108, 65536, 2048, 32, 167936, 166912, 1.41e9, 40 << 20, 40e9, 2)
    profile = estimated_gpu(H100, "A100", facts, 1555e9)
    gpu = profile.processor
    assert gpu.dram.copy_bytes_per_s == pytest.approx(1400e9, rel=0.07)
    assert 2 * gpu.rates.fp32_per_s == pytest.approx(19.5e12, rel=0.1)
    assert 2 * gpu.rates.fp64_per_s == pytest.approx(9.7e12, rel=0.1)
    assert (gpu.capability, gpu.multiprocessors, gpu.shared_bytes_per_block) == ("80", 108, 166912)
    assert gpu.l2.size_bytes == 40 << 20 and "processor" in profile.assumed
    same = dataclasses.replace(facts, multiprocessors=132)
    assert estimated_gpu(H100, H100.name, same, 3352e9) == H100


def test_a_cpu_is_estimated_from_its_caches_and_extended_to_a_ranks_threads():
    caches = {1: hardware.Cache(32768, 1), 2: hardware.Cache(1 << 20, 4)}
    profile = estimated_cpu(XEON, "small", caches, Target("cpu", 32))
    cpu = profile.processor
    assert profile.target == Target("cpu", 32)
    assert [each.size_bytes for each in (cpu.l1, cpu.l2, cpu.l3)] == [32768, 1 << 20, 1 << 20]
    assert with_threads(profile, 2) == profile.with_values({"processor.threads": 2})
    wide = with_threads(profile, 4 * cpu.cores).processor
    assert wide.cores == wide.threads == 4 * cpu.cores
    assert wide.l1.read_bytes_per_s == 4 * cpu.l1.read_bytes_per_s
    assert 1 < wide.dram.read_bytes_per_s / cpu.dram.read_bytes_per_s < 4


def test_caches_are_read_as_linux_lays_them_out(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "CORES", tmp_path)
    monkeypatch.setattr(hardware, "allowed_cores", lambda: {33, 40})
    described = [
        ("1", "Data", "32K", "00000002,00000002"),
        ("1", "Instruction", "64K", "00000002,00000002"),
        ("2", "Unified", "512K", "00000002,00000002"),
        ("3", "Unified", "32768K", "000000ff,000000ff"),
    ]
    for index, texts in enumerate(described):
        (folder := tmp_path / f"cpu33/cache/index{index}").mkdir(parents=True)
        for name, text in zip(("level", "type", "size", "shared_cpu_map"), texts):
            (folder / name).write_text(f"{text}\n")
    found = {level: dataclasses.astuple(each) for level, each in hardware.cpu_caches().items()}
    assert found == {1: (32768, 2), 2: (524288, 2), 3: (32 << 20, 16)}


def test_unlike_nodes_share_a_home_and_a_damaged_profile_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCSIM_CACHE_DIR", str(tmp_path))
    device, find = Cpu(1), machines.profile_for.__wrapped__
    path = machines.calibrated_path(device)
    path.parent.mkdir()
    path.write_text(profile_text(machines.estimated(device).with_values({"name": "measured"})))
    assert find(device).name == "measured"
    with monkeypatch.context() as other_node:
        other_node.setattr(hardware, "cpu_model", lambda: "Another / CPU")
        assert find(device).name == "Another / CPU"
    path.write_text(profile_text(H100))
    with pytest.raises(InputError, match=r"another kind of processor.*hpcsim calibrate"):
        find(device)


def test_every_device_has_a_profile(context):
    profile = machines.profile_for(context.device)
    assert profile.target == context.device.target
    assert min(profile.parameters().values()) > 0
