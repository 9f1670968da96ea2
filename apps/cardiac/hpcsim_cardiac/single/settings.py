"""The keys of a `cardiac.cell` case."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

import hpcsim
from hpcsim_cardiac.cells.settings import CellChoice, CellName, dotted

MOST_MEMBERS = 10**6

Numbers = Annotated[dict[str, float], BeforeValidator(dotted)]
Range = Annotated[list[NonNegativeFloat], Field(min_length=2, max_length=2)]
Interval = Annotated[float, Field(gt=0, le=60_000)]
Intervals = Annotated[list[Interval], Field(max_length=1000)]
Beats = Annotated[int, Field(ge=1, le=100_000)]


class Stimulus(hpcsim.Settings):
    start_ms: Annotated[float, Field(ge=0, le=60_000)] | None = None
    """Of the first pulse. This and the next two are by default the file's own."""
    duration_ms: PositiveFloat | None = None
    """Of each pulse."""
    amplitude_A_per_F: float | None = None
    """A positive current depolarises."""


class Pacing(hpcsim.Settings):
    cycle_ms: Interval | None = None
    """From one pulse's start to the next. By default the file's own, or else 1000."""
    beats: Beats | None = None
    """By default 1. With steady, the most, and by default 3000."""
    steady: bool = False
    """Stop once the cell's states repeat."""
    tolerance: PositiveFloat = 1e-4
    """The share of itself by which a steady state may change in 12 beats."""


class Restitution(hpcsim.Settings):
    s2_ms: Intervals = Field(default_factory=list)
    """S1-S2: each time from the paced state, one more pulse and then a second so much later."""
    cycles_ms: Intervals = Field(default_factory=list)
    """Dynamic: from the paced state, pace at each of these in turn."""
    beats: Annotated[Beats, Field(ge=2)] = 50
    """At each of cycles_ms."""


class Population(hpcsim.Settings):
    members: Annotated[int, Field(ge=1, le=MOST_MEMBERS)] | None = None
    """How many to draw."""
    scales: Annotated[dict[str, Range], BeforeValidator(dotted)] = Field(default_factory=dict)
    """A constant, and the lowest and highest factor, between which each member's is uniform."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Of that draw."""
    file: Path | None = None
    """In place of the draw: CSV with a header of constants, and a member's factors a row."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.members) != bool(self.scales) or (self.file and self.members):
            raise ValueError("give either file, or both members and scales")
        for name, (lowest, highest) in self.scales.items():
            if lowest > highest:
                raise ValueError(f"the range of {name} must give its lowest factor first")
        return self


class CellSettings(CellChoice):
    """Pace a single cell or a population of models, and measure action potentials."""

    cell: CellName = "ten_tusscher_2006_epi"
    """A built-in model's name, or a .cellml or .mmt file."""
    parameters: Numbers = Field(default_factory=dict)
    """A constant of the model, and its value in the model's unit."""
    scales: Numbers = Field(default_factory=dict)
    """A constant of the model, and a factor for it."""
    step_ms: Annotated[float, Field(ge=1e-4)] | None = None
    """By default the cell model's own."""
    trace_every_ms: Annotated[float, Field(gt=0, le=5)] = 0.1
    """Between the rows of traces.csv, to the nearest step. At most 5."""
    stimulus: Stimulus = Field(default_factory=Stimulus)
    pacing: Pacing = Field(default_factory=Pacing)
    restitution: Restitution = Field(default_factory=Restitution)
    population: Population = Field(default_factory=Population)
