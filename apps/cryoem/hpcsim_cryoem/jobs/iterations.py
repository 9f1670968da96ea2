"""What the jobs that sort particles into classes share."""

from typing import Any, Protocol

import hpcsim
from hpcsim_cryoem.alignment.sampling import Sampling
from hpcsim_cryoem.refinement.files import RunFiles
from hpcsim_cryoem.refinement.outcome import (
    results_of,
    show_classes,
    show_convergence,
    start_report,
)
from hpcsim_cryoem.refinement.run import Run


class Method(Protocol):
    run: Run
    sampling: Sampling

    def iterate(self, number: int) -> str: ...


def files_of_iteration(run: Run, output: hpcsim.Output, number: int) -> RunFiles:
    return RunFiles(run, output, f"{run.settings.prefix}_it{number:03}")


def classifying(method: Method, title: str, period: int = 1) -> hpcsim.Simulation:
    """It writes RELION's files every `period` iterations, and at the last."""
    run = method.run

    def record(output: hpcsim.Output, number: int) -> None:
        if number % period == 0 or number == run.settings.iterations:
            files = files_of_iteration(run, output, number)
            run.context.once(files.write_iteration, method.sampling)

    def write_report(output: hpcsim.Output) -> None:
        report = start_report(run, title)
        show_classes(run, report)
        show_convergence(run, report)
        report.write(output.path("report.html"))

    def results(output: hpcsim.Output) -> dict[str, Any]:
        run.context.once(write_report, output)
        return results_of(run)

    return hpcsim.Simulation.iterative(run.model.state, method.iterate, results, record=record)
