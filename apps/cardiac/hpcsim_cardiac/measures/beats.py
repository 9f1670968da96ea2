"""Note each node's activations and repolarisations, in the step in which they happen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import hpcsim
from hpcsim_cardiac.cells.cell import Cell

NEVER = -1.0
"""The time of what has not happened."""

LATEST = COUNT, ACTIVATED, BEFORE, REPOLARISED, APD = range(5)
"""The components of `Beats.latest`. COUNT is the beats so far, or -1 minus that while no other can
begin. BEFORE is the activation before the latest, and APD is of the latest beat that ended."""

# Sums of multiples of this are exact, and so the same on any ranks.
_TICK_MS = 2.0**-10


class Levels(NamedTuple):
    """Of one cell model."""

    rearm_mV: float
    """A node must fall through this between two beats, so that a dome after a notch is none."""
    repolarised_mV: float


def levels_of(cell: Cell, threshold_mV: float, repolarised_mV: float | None) -> Levels:
    if repolarised_mV is None:
        repolarised_mV = cell.rest_mV + min(
            0.1 * (cell.peak_mV - cell.rest_mV), (threshold_mV - cell.rest_mV) / 2
        )
    elif not cell.rest_mV < repolarised_mV <= threshold_mV:
        raise hpcsim.InputError(
            f"output.repolarisation_threshold_mV is {repolarised_mV:g}, but must lie between the "
            f"{cell.rest_mV:g} mV at which {cell.title} rests and the {threshold_mV:g} mV of "
            "activation"
        )
    return Levels((cell.rest_mV + threshold_mV) / 2, repolarised_mV)


def raised(levels: Any, rise_mV: float) -> tuple[float, float]:
    """In a kernel or on the host: the levels of a node that rests so much higher."""
    return levels[0] + 0.5 * rise_mV, levels[1] + 0.9 * rise_mV


def crossing_notes(beats: int) -> Callable[..., None]:
    """For a kernel. It touches memory only at a crossing. `kept` has two times for each beat."""

    def note(
        at: Any,
        V: float,
        V_next: float,
        threshold: float,
        levels: Any,
        latest: Any,
        kept: Any,
        clock: int,
        dt: float,
    ) -> None:
        rearm, repolarised = levels
        if V < threshold <= V_next:
            count = latest[at][COUNT]
            if count >= 0:
                time = (clock + (threshold - V) / (V_next - V)) * dt
                latest[at][COUNT] = -2 - count
                latest[at][BEFORE] = latest[at][ACTIVATED]
                latest[at][ACTIVATED] = time
                for beat in range(beats):
                    if count == beat:
                        kept[at][2 * beat] = time
        if V_next < rearm <= V:
            latest[at][COUNT] = beats_in(latest[at][COUNT])
        if V_next < repolarised <= V:
            start = latest[at][ACTIVATED]
            if start > latest[at][REPOLARISED]:
                time = (clock + (repolarised - V) / (V_next - V)) * dt
                latest[at][REPOLARISED] = time
                latest[at][APD] = time - start
                count = beats_in(latest[at][COUNT])
                for beat in range(beats):
                    if count == beat + 1:
                        kept[at][2 * beat + 1] = time

    return note


def beats_in(count: Any) -> Any:
    """From the component COUNT, in a kernel or on the host."""
    return abs(count + 0.5) - 0.5


@hpcsim.point_kernel
def _arm(at: Any, latest: Any, V: Any, threshold: float) -> None:
    latest[at][COUNT] = 0 if V[at] < threshold else -1


@hpcsim.point_kernel
def _survey(
    at: Any,
    first: Any,
    latest: Any,
    kept: Any,
    activated: hpcsim.Sum,
    firsts: hpcsim.Sum,
    cycling: hpcsim.Sum,
    cycles: hpcsim.Sum,
    ended: hpcsim.Sum,
    apds: hpcsim.Sum,
    earliest: hpcsim.Min,
    last_first: hpcsim.Max,
    last: hpcsim.Max,
    last_before: hpcsim.Max,
    beats: hpcsim.Max,
) -> None:
    count, time, before, _, apd = latest[at]
    first[at] = kept[at][0] if time >= 0 else math.nan
    activated.add(time >= 0)
    firsts.add(round(kept[at][0] / _TICK_MS) if time >= 0 else 0)
    cycling.add(before >= 0)
    cycles.add(round((time - before) / _TICK_MS) if before >= 0 else 0)
    ended.add(apd >= 0)
    apds.add(round(apd / _TICK_MS) if apd >= 0 else 0)
    earliest.add(kept[at][0] if time >= 0 else math.inf)
    last_first.add(kept[at][0])
    last.add(time)
    last_before.add(before)
    beats.add(beats_in(count))


@dataclass(frozen=True)
class Survey:
    """Over all nodes. A time is NEVER if there is none, and an interval is None."""

    activated: int
    earliest_ms: float
    mean_first_ms: float
    last_first_ms: float
    """The latest of the first activations."""
    last_ms: float
    last_before_ms: float
    """The latest activation that another has followed at its node."""
    beats: int
    cycle_ms: float | None
    apd_ms: float | None


class Beats:
    """Collective. The fields that `crossing_notes` writes, for a run that starts from `V`."""

    def __init__(self, V: hpcsim.Field, threshold_mV: float, beats: int) -> None:
        layout: Any = V.layout
        self.latest = layout.field(NEVER, components=len(LATEST))
        self.kept = layout.field(NEVER, components=2 * beats)
        _arm(self.latest, V, threshold_mV)

    def survey(self, first: hpcsim.Field) -> Survey:
        """Collective. It also fills `first` with the first activations, or NaN."""
        kinds = [*[hpcsim.Sum] * 6, hpcsim.Min, *[hpcsim.Max] * 4]
        totals = [kind(first.context) for kind in kinds]
        _survey(first, self.latest, self.kept, *totals)
        values = [total.value for total in totals]
        activated, firsts, cycling, cycles, ended, apds = values[:6]
        earliest, last_first, last, last_before, beats = values[6:]
        return Survey(
            int(activated),
            earliest if activated else NEVER,
            firsts * _TICK_MS / activated if activated else NEVER,
            last_first,
            last,
            last_before,
            int(beats),
            cycles * _TICK_MS / cycling if cycling else None,
            apds * _TICK_MS / ended if ended else None,
        )


def quiet_test(
    V: hpcsim.Field, models: Any, constants: Any, levels: Sequence[Levels]
) -> Callable[[], bool]:
    """Collective, as is what it gives: whether all nodes have repolarised."""
    mixed, excited = isinstance(models, hpcsim.Field), hpcsim.Sum(V.context)
    varied, by_model = isinstance(constants, hpcsim.Field), tuple(levels)

    @hpcsim.point_kernel
    def count(at: Any, V: Any, models: Any, constants: Any, excited: hpcsim.Sum) -> None:
        for number, own in enumerate(by_model):
            low = min(raised(own, constants[at][-1] if varied else 0))
            excited.add((not mixed or models[at] == number) and V[at] >= low)

    def is_quiet() -> bool:
        count(V, models, constants, excited)
        return not excited.value

    return is_quiet
