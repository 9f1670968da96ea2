"""The keys of a `cardiac.tissue` case."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

import hpcsim
from hpcsim_cardiac.cells.settings import CellChoice, CellName, Constants
from hpcsim_cardiac.tissue.bidomain.settings import Extracellular
from hpcsim_cardiac.tissue.geometry_settings import Geometry, Position

MOST_STATES = 100


Place = Annotated[list[Annotated[float, Field(ge=-1e9, le=1e9)]], Field(min_length=3, max_length=3)]
Corners = Annotated[list[Position], Field(min_length=2, max_length=2)]


class Conductivity(hpcsim.Settings):
    fibre: NonNegativeFloat
    """Along the fibres: in a box, by default along x."""
    sheet: NonNegativeFloat | None = None
    """Across them, within the sheets: in a box, along y. A cable needs none."""
    normal: NonNegativeFloat | None = None
    """Across the sheets. By default, as within them."""

    @model_validator(mode="before")
    @classmethod
    def _isotropic(cls, given: Any) -> Any:
        return dict.fromkeys(cls.model_fields, given) if type(given) in (int, float) else given

    @property
    def along_axes(self) -> tuple[float, ...]:
        if self.sheet is None:
            return (self.fibre,)
        return self.fibre, self.sheet, self.sheet if self.normal is None else self.normal


class Velocity(Conductivity):
    """Of plane waves that travel along these axes."""


def in_series(inner: tuple[float, ...], outer: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(i * e / (i + e) if i + e else 0.0 for i, e in zip(inner, outer))


class Properties(CellChoice):
    """What the tissue has, and a region may change."""

    parameters: Constants = Field(default_factory=dict)
    """A constant of the model, and its value in the model's unit, or a file with one a node."""
    scales: Constants = Field(default_factory=dict)
    """A constant of the model, and a factor for it, or a file with one a node."""
    conductivity_S_per_m: Conductivity | None = None
    """Of the monodomain: a table, or one number for all directions."""
    intracellular_S_per_m: Conductivity | None = None
    """With the next, in place of conductivity_S_per_m, which is then half their harmonic mean."""
    extracellular_S_per_m: Conductivity | None = None
    """With the last."""
    velocity_m_per_s: Velocity | None = None
    """In place of conductivities: of plane waves in rested tissue. The grid is fitted to it."""

    @model_validator(mode="after")
    def _one_conductivity(self) -> Self:
        pair = self.intracellular_S_per_m, self.extracellular_S_per_m
        if any(pair) and (self.conductivity_S_per_m or not all(pair)):
            raise ValueError(
                "give either conductivity_S_per_m, or both intracellular_S_per_m and "
                "extracellular_S_per_m"
            )
        if self.velocity_m_per_s and self.monodomain_S_per_m:
            raise ValueError("give either conductivities or velocity_m_per_s")
        return self

    @property
    def has_values_by_node(self) -> bool:
        return any(isinstance(x, Path) for x in (*self.parameters.values(), *self.scales.values()))

    @property
    def cell_hints(self) -> tuple[str | None, ...]:
        return self.cell_voltage, self.cell_stimulus, self.cell_time_unit, self.cell_voltage_unit

    @property
    def monodomain_S_per_m(self) -> tuple[float, ...] | None:
        if (inner := self.intracellular_S_per_m) and (outer := self.extracellular_S_per_m):
            return in_series(inner.along_axes, outer.along_axes)
        return self.conductivity_S_per_m.along_axes if self.conductivity_S_per_m else None


class Tissue(Properties):
    cell: CellName = "ten_tusscher_2006_epi"
    """A built-in model's name, or a .cellml or .mmt file."""
    equations: Literal["monodomain", "bidomain", "pseudo-bidomain"] = "monodomain"
    """The last is the monodomain, with the extracellular potential found at output times."""
    surface_to_volume_per_mm: PositiveFloat = 140
    """Membrane area in a volume of tissue."""
    capacitance_uF_per_cm2: PositiveFloat = 1
    """Of the membrane."""
    grid_correction: bool | None = None
    """Cancel the spacing's error in velocity. On by default, but a mesh from a file must say."""


class Sphere(hpcsim.Settings):
    centre: Position
    radius: PositiveFloat


class Region(Properties):
    tags: list[int] | None = None
    """Its elements or voxels have one of these tags. With other bounds, they must meet them all."""
    box_mm: Corners | None = None
    """Their centres lie between two opposite corners."""
    sphere_mm: Sphere | None = None
    """Their centres lie in a sphere."""
    elements: Path | None = None
    """A file lists them, counted from 0."""
    fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    """Each is taken with this chance, as for fibrosis."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Of that draw."""
    conducting: bool | None = None
    """False takes the region out of the tissue, as a scar or an ablation line."""
    bath_S_per_m: PositiveFloat | None = None
    """Makes the region a bath of this conductivity, with no tissue."""
    sealed: bool | None = None
    """Whether a mesh's lesion also closes where its banks share a node. By default lines do."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not (self.tags or self.box_mm or self.sphere_mm or self.elements or self.fraction):
            raise ValueError("say where it is, by tags, box_mm, sphere_mm, elements or fraction")
        conducts = self.monodomain_S_per_m or self.velocity_m_per_s
        if self.bath_S_per_m and (self.conducting is not None or conducts):
            raise ValueError("a bath takes no other conductivity, and no conducting")
        if self.sealed is not None and self.conducting is not False:
            raise ValueError("sealed goes with conducting = false")
        return self

    @property
    def changes_anything(self) -> bool:
        keys = "bath_S_per_m", *Properties.model_fields
        return self.conducting is not None or any(getattr(self, key) for key in keys)


class Site(hpcsim.Settings):
    box_mm: Corners | None = None
    """Two opposite corners. A node on the box's edge gets its share of a stimulus."""
    sphere_mm: Sphere | None = None
    """In place of the box."""
    region: str | None = None
    """In place of the box: a region's name."""
    vertices: Path | None = None
    """In place of the box: openCARP's .vtx file, or a list of nodes counted from 0."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if sum(map(bool, (self.box_mm, self.sphere_mm, self.region, self.vertices))) != 1:
            raise ValueError("give one of box_mm, sphere_mm, region and vertices")
        return self


class Stimulus(Site):
    extracellular: bool = False
    """For the bidomain: the current enters the extracellular space, so a negative one excites."""
    start_ms: NonNegativeFloat = 0
    """Of the first pulse."""
    duration_ms: PositiveFloat
    """Of each pulse."""
    current_uA_per_cm3: float | None = None
    """Per volume of tissue. A positive current depolarises."""
    current_uA_per_cm2: float | None = None
    """Per area of membrane, in place of the last."""
    period_ms: PositiveFloat | None = None
    """From one pulse's start to the next. Without it there is one pulse."""
    pulses: PositiveInt | None = None
    """How many, with period_ms. By default they go on to the end."""
    then_after_ms: Annotated[list[PositiveFloat], Field(max_length=1000)] = Field(
        default_factory=list
    )
    """Further pulses, each so long after the start of the one before: S2, S3 and so on."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.current_uA_per_cm3 is None) == (self.current_uA_per_cm2 is None):
            raise ValueError("give either current_uA_per_cm3 or current_uA_per_cm2")
        if self.period_ms is None and (self.pulses or 1) > 1:
            raise ValueError("several pulses need a period_ms")
        if self.period_ms is not None and self.period_ms < self.duration_ms:
            raise ValueError("period_ms is shorter than duration_ms")
        if self.then_after_ms and self.period_ms and not self.pulses:
            raise ValueError("then_after_ms follows a train's last pulse, so it needs pulses")
        if min(self.then_after_ms, default=self.duration_ms) < self.duration_ms:
            raise ValueError("then_after_ms has an interval that is shorter than duration_ms")
        return self


class Initial(hpcsim.Settings):
    state: Path | None = None
    """A file of another run's output.states_at_ms, on the same nodes with the same cell models."""
    paced_beats: Annotated[int, Field(ge=0, le=10_000)] = 0
    """In place of that: start each cell as a single one is after so many beats."""
    paced_cycle_ms: Annotated[float, Field(ge=10, le=1e5)] = 1000
    """Of those beats."""

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if self.state and self.paced_beats:
            raise ValueError("give either state or paced_beats")
        return self


class Time(hpcsim.Settings):
    end_ms: PositiveFloat
    """The run ends with the first step that reaches it."""
    step_ms: PositiveFloat | None = None
    """A fixed step for all nodes. By default each takes short or long ones, as it needs."""
    tolerance: Annotated[float, Field(ge=0, le=0.004)] = 0.002
    """Without step_ms: a long step's largest error in the potential, over the cell's amplitude.
    With 0, all steps are short."""
    stop_when_quiet: bool = False
    """End sooner, once the last pulse and the last stored state are past and all nodes rest."""


class Output(hpcsim.Settings):
    activation_threshold_mV: float | None = None
    """A node activates as it rises through this. By default, halfway up the cell's upstroke."""
    repolarisation_threshold_mV: float | None = None
    """A beat ends as it falls through this. By default, 90% of the way from peak to rest."""
    beats: Annotated[int, Field(ge=1, le=64)] | None = None
    """So many of each node's first beats get maps. By default 8, or 1 past 8 million nodes."""
    all_maps: bool | None = None
    """False maps the first activation alone, the default on a grid past 8 million nodes."""
    electrodes_mm: Annotated[dict[str, Place], Field(max_length=64)] = Field(default_factory=dict)
    """A point in the bath, by x, y and z, at which to record a unipolar electrogram."""
    electrodes_every_ms: PositiveFloat = 1
    """Between their samples, to the nearest multiple of trace_every_ms if it is longer."""
    ecg: bool | None = None
    """The 12 leads. By default, for the generated heart or electrodes RA, LA, LL and V1 to V6."""
    bath_S_per_m: Annotated[float, Field(ge=1e-6)] = 0.2
    """The conductivity round the tissue, for electrograms and the ECG."""
    frames: Annotated[int, Field(ge=0, le=10_000)] = 25
    """At most so many, evenly spaced, for the animation and for finding phase singularities."""
    report: bool = True
    """Write report.html."""
    opencarp: bool = False
    """Also write the maps as .dat, the potential's series as IGB, and the nodes as a mesh."""
    trace_every_ms: Annotated[float, Field(gt=0, le=5)] = 0.1
    """Between the rows of traces.csv, to the nearest step. At most 5."""
    potential_every_ms: PositiveFloat | None = None
    """Between the frames of potential.vtkhdf, to the nearest step. By default there are none."""
    probes_mm: dict[str, Position] = Field(default_factory=dict)
    """A point at which to record the potential and the activations."""
    states_at_ms: Annotated[list[NonNegativeFloat], Field(max_length=MOST_STATES)] = Field(
        default_factory=list
    )
    """Times at which the whole tissue is stored, as state_TIMEms.h5, for initial.state."""


class TissueSettings(hpcsim.Settings):
    """Simulate the monodomain or bidomain in cardiac tissue: a box, a mesh or a voxel heart."""

    geometry: Geometry
    tissue: Tissue = Field(default_factory=Tissue)
    region: Annotated[dict[str, Region], Field(max_length=1000)] = Field(default_factory=dict)
    stimulus: dict[str, Stimulus] = Field(default_factory=dict)
    ground: dict[str, Site] = Field(default_factory=dict)
    extracellular: Extracellular = Field(default_factory=Extracellular)
    initial: Initial = Field(default_factory=Initial)
    time: Time
    output: Output = Field(default_factory=Output)

    @model_validator(mode="after")
    def _says_whether_tuned(self) -> Self:
        given = any(each.monodomain_S_per_m for each in (self.tissue, *self.region.values()))
        from_file = self.geometry.mesh and self.geometry.is_mesh
        if from_file and given and self.tissue.grid_correction is None:
            raise ValueError(
                "conductivities on a mesh from a file need tissue.grid_correction: true if they "
                "are the tissue's own, or false if they are already tuned to this mesh"
            )
        return self

    @model_validator(mode="after")
    def _fits_the_equations(self) -> Self:
        equations, output = self.tissue.equations, self.output
        for name, stimulus in self.stimulus.items():
            if stimulus.extracellular and equations != "bidomain":
                raise ValueError(
                    f'stimulus.{name} is extracellular, which needs tissue.equations = "bidomain"'
                )
        recorded = output.potential_every_ms or output.probes_mm or self.extracellular.probes_mm
        if equations == "pseudo-bidomain" and not recorded:
            raise ValueError(
                "the pseudo-bidomain has nothing to record: give output.potential_every_ms, "
                "output.probes_mm or extracellular.probes_mm"
            )
        return self

    @property
    def has_shocks(self) -> bool:
        return any(each.extracellular for each in self.stimulus.values())

    @property
    def sites(self) -> list[Site]:
        return [*self.stimulus.values(), *self.ground.values()]
