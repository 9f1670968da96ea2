"""Measure a GPU: its memory levels, arithmetic, launches, link to the host and power."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from hpcsim.devices.gpu_probes import ITEMS, OPERATIONS, SOURCES, THREADS, TILE_BYTES
from hpcsim.devices.hardware import gpu_facts
from hpcsim.errors import Error
from hpcsim.parallel.context import Context
from hpcsim.studies.calibration.bench import Bench, Measured, repeating
from hpcsim.studies.calibration.power import Load, measure_power

# Shares of the L2 cache's size: one that stays in any GPU's, and the least that is nearly all lost.
_WITHIN_L2, _PAST_L2 = 0.25, 4

# A launch moves about this much, so that its start and its tail do not count.
_LAUNCH_BYTES = 8 << 30

# The special functions that a multiprocessor makes in a cycle, on every GPU since Volta.
_SPECIAL_UNITS = 16

_NO_SUM = 1 << 40
_LINE_BYTES = 128
_GRAPH_LAUNCHES = 100

# A launch can take 0.2 µs longer in one capture of a graph than in another, as if by chance.
_CAPTURES = 8


def measure_gpu(context: Context, trials: int) -> Measured:
    """`context` is of one rank."""
    facts = gpu_facts(context.device.identity)
    least = _PAST_L2 * facts.l2_bytes
    size = min(max(2 << 30, least), context.device.free_bytes() // 2)
    if size < least:
        raise Error(f"calibrating needs {2 * least >> 20} MiB of free memory on the GPU")
    wave = facts.multiprocessors * (facts.threads_per_multiprocessor // THREADS)
    probes = _Probes(Bench(context, SOURCES, size, trials), facts.l2_bytes, wave)
    measured = probes.bandwidths() | probes.arithmetic(facts.multiprocessors)
    measured |= measure_power(context.device, probes.loads(facts.multiprocessors))
    # These spoil the random data that the others move.
    measured |= probes.atomics() | probes.latencies() | probes.launches()
    return {f"processor.{key}": value for key, value in measured.items()} | probes.host_link()


@dataclass(frozen=True)
class _Probes:
    bench: Bench
    l2_bytes: int
    wave: int
    """The blocks that run at once."""

    def _rate(self, load: Load) -> float:
        return load.amount / self.bench.seconds_each(repeating(load.launch))

    def _sweep(self, kind: str, size_bytes: float) -> Load:
        tile_bytes = TILE_BYTES * (2 if kind == "copy" else 1)
        tiles = int(size_bytes // tile_bytes)
        blocks = tiles * max(1, _LAUNCH_BYTES // (tiles * tile_bytes))
        launch = self.bench.launcher(kind, blocks, THREADS, tiles, step=_NO_SUM)
        return Load(launch, blocks * tile_bytes)

    def _resident(self, probe: str, amount: int, rounds: int, count: int = 0) -> Load:
        """A few waves of blocks, whose threads each move or do `amount` in a round."""
        blocks = 4 * self.wave
        launch = self.bench.launcher(probe, blocks, THREADS, count, rounds, _NO_SUM)
        return Load(launch, blocks * THREADS * rounds * amount)

    def _l1(self, probe: str) -> Load:
        return self._resident(probe, 16 * ITEMS, rounds=1024, count=2)

    def _arithmetic(self, probe: str) -> Load:
        return self._resident(probe, OPERATIONS, rounds=256)

    def bandwidths(self) -> Measured:
        measured: Measured = {}
        for kind in ("write", "read", "copy"):
            key = f"{kind}_bytes_per_s"
            measured[f"dram.{key}"] = self._rate(self._sweep(kind, self.bench.data.size))
            within = self._rate(self._sweep(kind, _WITHIN_L2 * self.l2_bytes))
            measured[f"l1.{key}"] = measured[f"l2.{key}"] = within  # Stores pass through L1.
        return measured | {
            "l1.read_bytes_per_s": self._rate(self._l1("l1_read")),
            "shared_bytes_per_s": self._rate(self._l1("shared_read")),
        }

    def arithmetic(self, multiprocessors: int) -> Measured:
        kinds = ("fp64", "integer", "special", "fp32")
        measured = {f"rates.{kind}_per_s": self._rate(self._arithmetic(kind)) for kind in kinds}
        units = _SPECIAL_UNITS * multiprocessors
        return measured | {"clock_hz": measured["rates.special_per_s"] / units}

    def loads(self, multiprocessors: int) -> dict[str, Load]:
        return {
            "busy": Load(self.bench.launcher("shared_chase", multiprocessors, 1, 0, 1 << 18, 1), 1),
            "l1": self._l1("l1_read"),
            "l2": self._sweep("copy", _WITHIN_L2 * self.l2_bytes),
            "dram": self._sweep("copy", self.bench.data.size),
            "fp32": self._arithmetic("fp32"),
            "fp64": self._arithmetic("fp64"),
        }

    def atomics(self) -> Measured:
        words = 1 << int(math.log2(_WITHIN_L2 * self.l2_bytes / 4))

        def rate(count: int, step: int, rounds: int) -> float:
            launch = self.bench.launcher("atomic", self.wave, THREADS, count, rounds, step)
            return self._rate(Load(launch, self.wave * THREADS * rounds))

        return {
            "rates.atomic_per_s": rate(words, 1, 2048),
            "rates.scattered_atomic_per_s": rate(words, 2654435761, 256),
            "rates.contended_atomic_per_s": rate(1, 1, 4),
        }

    def latencies(self) -> Measured:
        bench, flush = self.bench, self._sweep("read", self.bench.data.size).launch
        links = min(1 << 15, self.l2_bytes // (8 * _LINE_BYTES))
        return {
            "shared_latency_s": bench.seconds_each(
                lambda n: bench.launcher("shared_chase", 1, 1, rounds=n, step=1)()
            ),
            "l1.latency_s": bench.latency("l1_chase", 64, _LINE_BYTES),
            "l2.latency_s": bench.latency("chase", links, _LINE_BYTES),
            "dram.latency_s": bench.cold_latency(links, 2 * _LINE_BYTES, flush),
        }

    def launches(self) -> Measured:
        bench, blocks = self.bench, 1 << 21
        empty = repeating(bench.launcher("empty", 1, 32))
        capture = bench.context.device.capture
        graphs = (capture(lambda: empty(_GRAPH_LAUNCHES)) for _ in range(_CAPTURES))
        in_graphs = [1 / self._rate(Load(graph, _GRAPH_LAUNCHES)) for graph in graphs]
        return {
            "blocks_per_s": self._rate(Load(bench.launcher("empty", blocks, 32), blocks)),
            "launch_s": bench.seconds_each(empty),
            "graph_launch_s": sum(in_graphs) / _CAPTURES,
        }

    def host_link(self) -> Measured:
        device = self.bench.context.device

        def there_and_back(size_bytes: int) -> Callable[[], None]:
            array = self.bench.data[:size_bytes]
            staging = device.staging(array)

            def copy() -> None:
                for stage in (device.stage_out, device.stage_in):
                    stage(array, staging)
                    device.synchronize()

            return copy

        size = min(64 << 20, self.bench.data.size)
        return {
            "network.host_device.latency_s": 1 / self._rate(Load(there_and_back(8), 2)),
            "network.host_device.bytes_per_s": self._rate(Load(there_and_back(size), 2 * size)),
        }
