"""Set a case up on this machine's CPU as it would be on another, without its memory."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass

import numpy as np

from hpcsim.devices import limits
from hpcsim.devices.device import Device
from hpcsim.devices.stand_in import StandIn
from hpcsim.errors import InputError, KernelError
from hpcsim.jobs.case import Case, blaming
from hpcsim.jobs.loop import watch
from hpcsim.jobs.resources import releasing
from hpcsim.jobs.restart import remembering
from hpcsim.jobs.simulation import Simulation
from hpcsim.jobs.sizing import Size, format_bytes, measure
from hpcsim.parallel.field import Field
from hpcsim.parallel.layout import Layout
from hpcsim.performance.profile import Profile
from hpcsim.steps.host import host_context
from hpcsim.studies.prediction.rehearsal import FollowsResults
from hpcsim.studies.prediction.solve import NOT_RECORDED, Solve

# A smaller case is set up whole, so that the model sees the values in its fields.
_WHOLE_BYTES = 100 << 20


@dataclass(frozen=True)
class Model:
    size: Size
    """On one rank."""
    simulation: Simulation
    solve: Solve

    @property
    def layouts(self) -> list[Layout]:
        """Those that the steps use, the largest first."""
        launches = [each for outline in self.solve.outlines for each in outline.step.launches]
        used = (value for each in launches for value in (each.over, *each.values))
        layouts = (value.layout if isinstance(value, Field) else value for value in used)
        found = dict.fromkeys(each for each in layouts if isinstance(each, Layout))
        return sorted(found, key=lambda each: -each.box.points)


@contextmanager
def modelled(
    case: Case, precision: str, profile: Profile, device: Device | None = None
) -> Iterator[Model]:
    """Not collective. `device` is the profile's, if it is at hand, for its tuned choices."""
    size = measure(case, 1, precision)

    def set_up(hollow: bool, live: bool) -> Model:
        context = host_context(precision).lane()
        context.device = StandIn(context.threads, profile.target.kind, hollow)
        with context.as_default(), remembering({}):
            simulation = case.job.setup(case.settings, context)
            watch(simulation)
            solve = Solve(simulation, size.estimate.steps, profile.target, device, live)
        return Model(size, simulation, solve)

    with releasing():
        # What a set-up prints must not end up in a job script.
        with redirect_stdout(sys.stderr), blaming(case.origin):
            model = _model(set_up, size)
        yield model


def _model(set_up: Callable[[bool, bool], Model], size: Size) -> Model:
    fits, needed = size.needed_bytes < limits.free_memory(), format_bytes(size.needed_bytes)
    if not size.estimate.shape:
        raise InputError(NOT_RECORDED)
    if len(size.estimate.shape) == 1 and not fits:
        raise InputError(
            f"a mesh or a mask is predicted from its own pattern, for which this one needs "
            f"{needed}: use a machine with that much memory"
        )
    if size.rank_bytes <= _WHOLE_BYTES:
        with suppress(FollowsResults):
            return set_up(False, False)
        return set_up(False, True)
    try:
        with np.errstate(all="ignore"):
            return set_up(True, False)
    except Exception as error:  # It may need what its kernels compute, and none of them has run.
        if isinstance(error, KernelError | FollowsResults) or str(error) == NOT_RECORDED:
            raise
        if not fits:
            raise InputError(
                f"its {needed} do not fit this machine, and without the values of its fields, "
                f"its set-up failed: {error}"
            ) from None
    return set_up(False, False)
