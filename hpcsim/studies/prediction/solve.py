"""A job's whole solve: which steps its `advance` repeats how often, and what they take."""

import math
from dataclasses import dataclass, replace

from hpcsim.devices.device import Device, Target
from hpcsim.errors import InputError
from hpcsim.jobs.loop import STRETCH_SECONDS
from hpcsim.jobs.simulation import Simulation
from hpcsim.performance.profile import Profile
from hpcsim.performance.repeat import Repeat
from hpcsim.performance.scaling import Coupling
from hpcsim.steps.entry import Shares
from hpcsim.steps.fusion import divide
from hpcsim.steps.outline import Outline
from hpcsim.studies.prediction.rehearsal import Rehearsal

NOT_RECORDED = (
    "its work is not in recorded steps, so the model cannot see it: time it with `hpcsim scale`. "
    "A job can be predicted if its Estimate has a shape and its Simulation lists `steps`. Vertex "
    "programs cannot be"
)


@dataclass(frozen=True)
class Stage:
    """One of a job's steps, over its whole solve."""

    outline: Outline
    repeat: Repeat
    repeats: float
    seconds: float


@dataclass(frozen=True)
class Forecast:
    stages: list[Stage]
    """The one that takes longest comes first."""
    steps: int

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.stages)

    @property
    def step_seconds(self) -> float:
        return self.seconds / max(1, self.steps)

    @property
    def communication_seconds(self) -> float:
        return sum(each.repeats * each.repeat.communication_seconds for each in self.stages)

    @property
    def joules(self) -> float | None:
        """Of one GPU."""
        if any(each.repeat.joules is None for each in self.stages):
            return None
        return sum(each.repeats * (each.repeat.joules or 0) for each in self.stages)


class Solve:
    """`device` is that whose tuned choices count. The simulation cannot be run afterwards."""

    def __init__(
        self,
        simulation: Simulation,
        steps: int,
        target: Target,
        device: Device | None,
        live: bool = False,
    ) -> None:
        if not simulation.steps:
            raise InputError(NOT_RECORDED)
        self._rehearsal = rehearsal = Rehearsal(simulation, max(1, steps), live)
        self._steps = steps
        # Steps that take turns spoil each other's ghosts.
        self.outlines = [
            Outline(step, target, device, disturbed=len(rehearsal.calls) > 1 and max(calls) <= 1)
            for step, calls in rehearsal.calls.items()
        ]
        self.outlines = [each for each in self.outlines if each.entries]
        if not self.outlines:
            raise InputError(NOT_RECORDED)

    @property
    def notes(self) -> list[str]:
        counted = self._rehearsal.steps
        if self._rehearsal.live:
            return [f"Its work follows its results, and was counted in a run of {counted:,} steps."]
        partial = counted < self._steps and len(self.outlines) > 1
        return [f"Its calls were counted over the first {counted:,} steps."] * partial

    def forecast(
        self, steps: int, profile: Profile, coupling: Coupling, shares: Shares | None = None
    ) -> Forecast:
        stages, scale = [], steps / self._rehearsal.steps
        for outline in self.outlines:
            repeat = plain = outline.repeat(profile, coupling, shares)
            if any(task.schedule.steps > 1 for task in repeat.tasks):
                plain = outline.repeat(profile, coupling, shares, fused=False)
            calls = self._rehearsal.calls[outline.step]
            repeats = sum(times * max(1, count) for count, times in calls.items())
            even = outline.round_of_passes(_fused(repeat))
            seconds = sum(n * _seconds(max(1, c), repeat, plain, even) for c, n in calls.items())
            # What most of its repeats are like.
            repeat = repeat if min(max(calls), _stretch(repeat)) > _fused(repeat) else plain
            if max(calls) < repeat.graph_repeats:
                repeat = replace(repeat, graph_repeats=0)
            stages.append(Stage(outline, repeat, scale * repeats, scale * seconds))
        return Forecast(sorted(stages, key=lambda each: -each.seconds), steps)


def _fused(repeat: Repeat) -> int:
    return max(task.schedule.steps for task in repeat.tasks)


def _stretch(repeat: Repeat) -> int:
    return max(1, int(STRETCH_SECONDS / (repeat.seconds or math.inf)))


def _seconds(count: int, repeat: Repeat, plain: Repeat, round_of_passes: int) -> float:
    """Of a call of `Step.repeat`, which the job's loop cuts into stretches."""
    fused, on_gpu = _fused(repeat), repeat.profile.target.kind == "gpu"

    def replayed(each: Repeat, passes: int) -> float:
        """Python launches what does not fill a CUDA graph."""
        left = passes % (each.graph_repeats or 1)
        return (passes - left) * each.seconds + left * replace(each, graph_repeats=0).seconds

    def whole(repeats: int) -> float:
        if fused == 1:
            return replayed(plain, repeats)
        passes, short, left = divide(repeats, fused, on_gpu, round_of_passes)
        # A shorter pass lies between one step and a whole pass.
        further = (fused * repeat.seconds - plain.seconds) / (fused - 1)
        shorter = plain.seconds + (short - 1) * further if short else 0
        return fused * replayed(repeat, passes) + shorter + replayed(plain, left)

    stretch = _stretch(repeat)
    return count // stretch * whole(stretch) + whole(count % stretch)
