"""Tune a recorded step, or all the steps of a case."""

from collections.abc import Iterator
from contextlib import contextmanager

from hpcsim.errors import InputError
from hpcsim.jobs.case import Case, blaming
from hpcsim.jobs.loop import Loop
from hpcsim.jobs.reach import reachable
from hpcsim.jobs.resources import releasing
from hpcsim.jobs.sizing import size_up
from hpcsim.parallel.context import Context
from hpcsim.performance.search import SHARE
from hpcsim.performance.tuned import forget, key_of
from hpcsim.sparse.tuning import follow_matrices, matrices_of, tune_formats
from hpcsim.steps.bench import bench
from hpcsim.steps.step import Step
from hpcsim.steps.tuning import Choice, tune_schedules


def tune(step: Step, *, again: bool = False, share: float = SHARE) -> list[Choice]:
    """Collective. Find the quickest formats and schedules for a step, and use them from now on.

    It changes no data and no result. Later runs on such a machine find the choices by themselves.
    What was tuned before is timed only if `again`. `share` of each launch's schedules are timed.
    """
    return list(tuning(step, again, share))


def tuning(step: Step, again: bool, share: float) -> Iterator[Choice]:
    """Gives each choice as it is made."""
    if not isinstance(step, Step):
        raise InputError(f"tune takes a step that hpcsim.record has made, not {step!r:.60}")
    if not (isinstance(share, int | float) and 0 < share <= 1):
        raise InputError(f"the share of schedules to time is above 0 and at most 1, not {share!r}")
    try:
        if matrices_of(step):
            follow_matrices(step)
            with bench(step) as made:
                yield from tune_formats(made, step, again)
            del made  # Its copies may fill the memory.
            follow_matrices(step)
        if step.launches:
            with bench(step) as made:
                yield from tune_schedules(made, share, again)
    finally:
        for launch in step.launches:
            launch.forget_plans()
        follow_matrices(step)


def forget_choices(step: Step) -> int:
    """This rank's. Gives the number that there were."""
    keys = [matrix.key() for matrix in matrices_of(step)]
    most_steps = step.most_steps()
    for launch in step.launches:
        device = launch.context.device
        workload = launch.workload(device.target)
        keys += [key_of(workload, device, most) for most in (1, most_steps)]
    return sum(map(forget, keys))


@contextmanager
def steps_of(case: Case, context: Context) -> Iterator[list[Step]]:
    """Collective. Those that a run would repeat, set up as it would, but with no folder."""
    estimate = size_up(case, context).estimate
    with releasing():
        with blaming(case.origin):
            simulation = case.job.setup(case.settings, context)
        Loop(simulation, estimate, context)  # Its test for NaN is part of the kernels.
        found = (place.value for place in reachable(simulation.advance).values())
        steps = list(dict.fromkeys([*simulation.steps, *(s for s in found if isinstance(s, Step))]))
        if not steps:
            raise InputError(
                f"{case.job_label} repeats no recorded step, and only those can be tuned. Vertex "
                "programs and plain calls of kernels keep their default schedules"
            )
        # Steps that differ only in their numbers, or in how often they launch, share their choices.
        alike: dict[object, Step] = {}
        for step in steps:
            launches = frozenset((e.kernel, e.signature(), e.over) for e in step.launches)
            alike.setdefault((launches, step.most_steps()), step)
        yield list(alike.values())
