"""Profiles of machines that have not been calibrated, scaled from a measured one by their sizes."""

import dataclasses
from typing import Any

from hpcsim.devices.device import Target
from hpcsim.devices.hardware import Cache, GpuFacts
from hpcsim.performance.profile import CpuProfile, GpuProfile, Profile

# What the H100's driver says of it.
_H100_CLOCK_HZ, _H100_DRAM_BYTES_PER_S, _H100_FP32_PER_FP64 = 1.98e9, 3352.32e9, 2

# Their multiprocessors have 64 single-precision lanes, and all others' 128.
_HALF_AS_WIDE = ("60", "70", "72", "75", "80")

# Bandwidth that cores share grows about as this power of their number.
_SHARED_GROWTH = 0.75

_EVERYTHING = ("processor", "network")


def estimated_gpu(h100: Profile, name: str, facts: GpuFacts, dram_bytes_per_s: float) -> Profile:
    """Rates follow the multiprocessors and their clock, and DRAM's follow its nominal bandwidth."""
    gpu = h100.processor
    assert isinstance(gpu, GpuProfile)
    if (name, facts.multiprocessors) == (h100.name, gpu.multiprocessors):
        return h100
    clock = facts.top_clock_hz / _H100_CLOCK_HZ
    cores = clock * facts.multiprocessors / gpu.multiprocessors
    dram = dram_bytes_per_s / _H100_DRAM_BYTES_PER_S
    known = {f"processor.{key}": value for key, value in dataclasses.asdict(facts).items()}
    values: dict[str, Any] = {}
    for key, value in h100.parameters().items():
        if key in known:
            values[key] = known[key]
        elif key.startswith("processor.") and key.endswith("_per_s"):
            values[key] = value * (dram if ".dram." in key else cores)
    lanes = 0.5 if facts.capability in _HALF_AS_WIDE else 1
    values["processor.rates.fp32_per_s"] *= lanes
    values["processor.rates.fp64_per_s"] *= lanes * _H100_FP32_PER_FP64 / facts.fp32_per_fp64
    beside_shared = gpu.l1.size_bytes - gpu.shared_bytes_per_multiprocessor
    return h100.with_values(
        values
        | {
            "name": name,
            "assumed": _EVERYTHING,
            "processor.capability": facts.capability,
            "processor.clock_hz": gpu.clock_hz * clock,
            "processor.l1.size_bytes": facts.shared_bytes_per_multiprocessor + beside_shared,
            "processor.l2.size_bytes": facts.l2_bytes,
            "processor.dram.size_bytes": facts.dram_bytes,
        }
    )


def estimated_cpu(xeon: Profile, name: str, caches: dict[int, Cache], target: Target) -> Profile:
    """One core's bandwidths stay as they are, and its arithmetic follows the vectors' width."""
    width = target.vector_bytes / xeon.target.vector_bytes
    values: dict[str, Any] = {
        key: value * width
        for key, value in xeon.parameters().items()
        if ".rates." in key or key.endswith("fp32_per_s")
    }
    # Without a third level, the second is the last.
    for level in (1, 2, 3):
        if cache := caches.get(level) or caches.get(min(level, 2)):
            values[f"processor.l{level}.size_bytes"] = cache.size_bytes
            values[f"processor.l{level}.shared_by_cores"] = cache.shared_by_cores
    return xeon.with_values(
        values
        | {
            "name": name,
            "assumed": _EVERYTHING,
            "processor.vector_bytes": target.vector_bytes,
            "processor.avx512": target.avx512,
        }
    )


def with_threads(profile: Profile, threads: int) -> Profile:
    """For ranks of so many threads. A host of fewer measured cores is extended to hold them."""
    cpu = profile.processor
    if not isinstance(cpu, CpuProfile):
        return profile
    values: dict[str, Any] = {"processor.threads": threads}
    if threads > cpu.cores:
        values |= {"processor.cores": threads, "assumed": (*profile.assumed, "processor.cores")}
        growths = {"l1": 1.0, "l2": 1.0, "l3": _SHARED_GROWTH, "dram": _SHARED_GROWTH}
        for level, growth in growths.items():
            for kind in ("read_bytes_per_s", "copy_bytes_per_s"):
                rate = getattr(getattr(cpu, level), kind)
                values[f"processor.{level}.{kind}"] = rate * (threads / cpu.cores) ** growth
    return profile.with_values(values)
