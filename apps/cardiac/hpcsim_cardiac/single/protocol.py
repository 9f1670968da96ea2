"""From the settings to the cell, its members and its pulses, in whole steps."""

from dataclasses import dataclass, replace
from typing import Any

import hpcsim
from hpcsim_cardiac.cells.cell import Cell, CellSpec, Pacing
from hpcsim_cardiac.cells.load import load_cell
from hpcsim_cardiac.cells.pacing import pulse_of
from hpcsim_cardiac.single.population import factors_of
from hpcsim_cardiac.single.settings import CellSettings

_BEAT_MS, _WAIT_MS = 1000, 2500
_MOST_TRACES = 20
_MOST_POINTS = 2 * 10**7
_STEADY_BEATS = 3000


@dataclass(frozen=True)
class Protocol:
    cell: Cell
    varying: tuple[str, ...]
    factors: Any
    """(varying, members)."""
    step_ms: float
    pulse: Pacing | None
    """None if the cell is left to beat by itself."""
    lead: int
    """Steps before the first pulse."""
    cycle: int
    beats: int
    tolerance: float | None
    """With one, a member stops once it is steady."""
    every: int
    """Steps between the samples of a trace."""
    s2: tuple[int, ...]
    after_s2: int
    """Steps for which the second beat is followed."""
    cycles: tuple[int, ...]
    beats_a_cycle: int

    @property
    def members(self) -> int:
        return int(self.factors.shape[1])

    @property
    def traced(self) -> int:
        return min(self.members, _MOST_TRACES)

    @property
    def samples(self) -> int:
        return (self.lead + self.cycle) // self.every + 1

    @property
    def stages(self) -> int:
        """Each beat, and one stage for all of S1-S2."""
        return self.beats + bool(self.s2) + len(self.cycles) * self.beats_a_cycle


def plan(settings: CellSettings) -> Protocol:
    """On one rank."""
    varying, factors = factors_of(settings.population)
    pacing, restitution = settings.pacing, settings.restitution
    points = factors.shape[1] * (len(restitution.s2_ms) + len(restitution.cycles_ms))
    if points > _MOST_POINTS:
        raise hpcsim.InputError(
            f"the members' restitution curves have {points:,} points in all, and the limit is "
            f"{_MOST_POINTS:,}"
        )
    names = settings.cell_voltage, settings.cell_stimulus
    units = settings.cell_time_unit, settings.cell_voltage_unit
    constants = settings.parameters, settings.scales, varying
    cell = load_cell(CellSpec(settings.cell, *constants, *names, *units))
    step_ms = settings.step_ms or cell.step_ms
    if step_ms > cell.longest_step_ms:
        raise hpcsim.InputError(
            f"step_ms is {step_ms:g}, but {cell.title} is stable only up to "
            f"{cell.longest_step_ms:g} ms"
        )
    beats = pacing.beats or (_STEADY_BEATS if pacing.steady else 1)
    paced = beats > 1 or pacing.cycle_ms or restitution.s2_ms or restitution.cycles_ms
    changes = settings.stimulus.model_dump(exclude_none=True)
    pulse = replace(pulse_of(cell), **changes) if cell.pacing or paced or changes else None
    cycle_ms: float = _WAIT_MS
    if pulse:
        cycle_ms = pacing.cycle_ms or (pulse.period_ms if paced else None) or _BEAT_MS
        intervals = {
            "pacing.cycle_ms": [cycle_ms],
            "restitution.s2_ms": restitution.s2_ms,
            "restitution.cycles_ms": restitution.cycles_ms,
        }
        for key, times in intervals.items():
            if times and min(times) <= max(pulse.duration_ms, step_ms):
                raise hpcsim.InputError(
                    f"{key} has {min(times):g} ms, which must be longer than the pulse of "
                    f"{pulse.duration_ms:g} ms and than a step"
                )

    def steps(ms: float) -> int:
        return round(ms / step_ms)

    return Protocol(
        cell=cell,
        varying=varying,
        factors=factors,
        step_ms=step_ms,
        pulse=pulse,
        lead=steps(pulse.start_ms) if pulse else 0,
        cycle=steps(cycle_ms),
        beats=beats,
        tolerance=pacing.tolerance if pacing.steady else None,
        every=max(1, steps(settings.trace_every_ms)),
        s2=tuple(map(steps, restitution.s2_ms)),
        after_s2=steps(max(cycle_ms, _BEAT_MS)),
        cycles=tuple(map(steps, restitution.cycles_ms)),
        beats_a_cycle=restitution.beats,
    )
