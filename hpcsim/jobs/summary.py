"""What a run says of itself, in `summary.json` and on the screen."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hpcsim.errors import Error
from hpcsim.jobs.case import Case
from hpcsim.jobs.inputs import input_digests
from hpcsim.jobs.job import Estimate
from hpcsim.jobs.progress import say, some_of
from hpcsim.parallel.context import Context
from hpcsim.steps.values import Counter, Reduction
from hpcsim.storage.folder import RunFolder
from hpcsim.version import VERSION


class Stopwatch:
    """Shares a run's time among its phases. `earlier` is what it took to reach its checkpoint."""

    def __init__(self, started: float, earlier: Mapping[str, float]) -> None:
        self._seconds = {key: earlier.get(key, 0.0) for key in ("setup", "solve", "output")}
        self._phase, self._since = "setup", started

    def enter(self, phase: str) -> None:
        now = time.perf_counter()
        self._seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now

    def read(self) -> dict[str, float]:
        self.enter(self._phase)
        return {**self._seconds, "total": sum(self._seconds.values())}


def identity_of(case: Case, precision: str) -> dict[str, Any]:
    """The entries of a summary that say which run it is."""
    return {
        "job": case.job_name,
        "precision": precision,
        "settings": plain(case.settings.model_dump(mode="json")),
        "inputs": input_digests(case.settings),
    }


def machine_of(context: Context) -> dict[str, Any]:
    """The entries of a summary that say what it ran on."""
    return {
        "version": VERSION,
        "ranks": context.size,
        "threads": context.threads,
        "device": context.device.target.kind,
        "device_name": context.device.name,
    }


def opening_summary(case: Case, estimate: Estimate, context: Context) -> dict[str, Any]:
    """Collective."""
    return {
        "job": case.job_name,
        "status": "running",
        "step": 0,
        "steps": estimate.steps,
        **machine_of(context),
        **context.once(identity_of, case, context.precision),
        **({"warnings": list(estimate.warnings)} if estimate.warnings else {}),
        "seconds": {},
        "gpu_energy_joules": None,
        "results": {},
    }


def failure(error: BaseException) -> dict[str, str]:
    if isinstance(error, KeyboardInterrupt):
        return {"status": "interrupted"}
    return {"status": "failed", "error": str(error) if isinstance(error, Error) else repr(error)}


@contextmanager
def noting_failure(folder: RunFolder) -> Iterator[None]:
    """If what runs within fails, the folder's summary says why."""
    try:
        yield
    except BaseException as error:
        if folder.summary.get("status") == "running":
            with suppress(OSError):
                folder.update(**failure(error))
        raise


def plain(value: Any) -> Any:
    """As JSON can hold it: NumPy's values as Python's, and what is not finite as null."""
    if isinstance(value, Reduction | Counter):
        value = value.value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)


def print_results(summary: dict[str, Any], path: Path) -> None:
    def shown(value: Any) -> str:
        return (
            f"{value:.5g}" if isinstance(value, float) else "none" if value is None else str(value)
        )

    for key, value in summary["results"].items():
        if not isinstance(value, dict | list):
            say(f"{key}: {shown(value)}")
        elif (
            isinstance(value, dict)
            and 0 < len(value) <= 20
            and not any(isinstance(v, dict | list) for v in value.values())
        ):
            say(f"{key}: " + ", ".join(f"{name} {shown(item)}" for name, item in value.items()))
    if summary["ranks"] > 1 and (balance := summary["parallel"])["transport"]:
        say(
            f"A rank computed for {balance['compute_seconds']:.3g} s and waited for others for "
            f"{balance['exposed_communication_seconds']:.3g} s. The busiest had "
            f"{balance['imbalance']:.0%} more work than the mean."
        )
    seconds, rate = summary["seconds"], summary.get("updates_per_second")
    joules = (summary["gpu_energy_joules"] or {}).get("solve")
    say(
        f"Solved in {seconds['solve']:.3g} s"
        + ("" if rate is None else f" ({rate / 1e6:,.0f} M updates/s)")
        + (f" with {joules:,.0f} J of GPU energy" if joules else "")
        + f", {seconds['total']:.3g} s in all. Results are in {path}"
        + skipped_remark(summary)
    )


def skipped_remark(summary: Mapping[str, Any], stage: str = "") -> str:
    """For the end of a line. Empty if the run skipped no item."""
    if not (names := list(summary.get("skipped", ()))):
        return ""
    count = f"{len(names):,} of {summary['steps']:,}" + f" in {stage}" * bool(stage)
    return f". Skipped {count} (summary.json says why): {some_of(names)}"
