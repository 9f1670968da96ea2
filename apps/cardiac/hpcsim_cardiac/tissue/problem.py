"""A case as numbers at nodes, with every check that comes before the run."""

import dataclasses
import functools
import json
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import hpcsim
from hpcsim_cardiac.cells.cell import Cell
from hpcsim_cardiac.tissue.box import Box, snapped
from hpcsim_cardiac.tissue.correction.cables import Cables
from hpcsim_cardiac.tissue.correction.fitter import Fitter
from hpcsim_cardiac.tissue.correction.fitting import TooCoarse
from hpcsim_cardiac.tissue.correction.materials import material_of
from hpcsim_cardiac.tissue.correction.outcome import Correction
from hpcsim_cardiac.tissue.correction.refining import finer
from hpcsim_cardiac.tissue.links import LinkRates, along_axes, largest_rate_per_ms
from hpcsim_cardiac.tissue.protocol import probe_in, site_in, site_in_box, trains_of
from hpcsim_cardiac.tissue.rates.premature import FORESIGHT_MS
from hpcsim_cardiac.tissue.rates.schedule import Rates
from hpcsim_cardiac.tissue.regions import Kind
from hpcsim_cardiac.tissue.settings import TissueSettings
from hpcsim_cardiac.tissue.shape import shape_of, stamp
from hpcsim_cardiac.tissue.stimuli import Site, Train
from hpcsim_cardiac.tissue.substrate import Substrate, build_substrate, cell_of

if TYPE_CHECKING:
    from hpcsim_cardiac.tissue.bidomain.system import System

_MOST_STEPS = 1e15

# An interval between a bidomain's solves cannot be taken back, so it is shorter than an upstroke.
LONGEST_INTERVAL_MS = 0.5


@dataclass(frozen=True)
class Tissue:
    """What all ranks know of the nodes. `box` and its coupling are for a plain grid."""

    elements: Literal["grid", "voxels", "mesh"]
    nodes: int
    live_nodes: int
    cells: tuple[Cell, ...]
    largest_rate_per_ms: float
    sites: tuple[Site, ...]
    probes: Mapping[str, Mapping[Any, float]]
    probed_models: Mapping[Any, int]
    fingerprint: int
    """Of the nodes' places and models."""
    correction: Correction
    box: Box | None = None
    coupling_per_ms: tuple[float, ...] = ()
    """D / h² along x, y and z."""
    links_per_ms: LinkRates | None = None
    """Those of the steps, with any correction."""

    @property
    def mixed(self) -> bool:
        return len(self.cells) > 1 or self.live_nodes < self.nodes

    @property
    def constants(self) -> int:
        return max(len(cell.defaults) for cell in self.cells)


@dataclass(frozen=True, kw_only=True)
class Problem(Tissue):
    step_ms: float
    stable_step_ms: float
    steps: int
    horizon: int
    """The trains are true up to this step. No later pulse bears on the run's own steps."""
    trains: tuple[Train, ...]
    sample_steps: int
    frame_steps: int | None
    rates: Rates | None
    """None for fixed steps. Else `step_ms` is the short one."""

    @property
    def samples(self) -> int:
        return self.steps // self.sample_steps + 1


def pose(settings: TissueSettings, timed: Any = None) -> tuple[Problem, Substrate | None]:
    """On one rank. The latest case is kept, since the estimate and the set-up both ask.

    `timed` are the correction's cables from an earlier run, in place of this host's.
    """
    return _pose(stamp(settings), json.dumps(timed or {}))[:2]


def system_of(settings: TissueSettings, timed: Any = None) -> "System | None":
    """On one rank. The extracellular equation, unless the case is a monodomain."""
    return _pose(stamp(settings), json.dumps(timed or {}))[2]


@functools.lru_cache(maxsize=1)
def _pose(stamped: Any, timed: str) -> tuple[Problem, Substrate | None, "System | None"]:
    step_for = functools.partial(_safe_step_ms, stamped.settings.time.step_ms)
    # The stronger coupling of a widened front would smear a shock's virtual electrodes.
    fitter = Fitter(Cables(json.loads(timed)), step_for, widens=not stamped.settings.has_shocks)
    settings, tissue, substrate = _laid(stamped.settings, fitter)
    if settings.tissue.equations == "monodomain":
        return _timed(settings, tissue), substrate, None
    # It brings in SciPy, which a plain box starts sooner without.
    from hpcsim_cardiac.tissue.bidomain.system import System

    system = System.of(settings, substrate)
    rate = tissue.largest_rate_per_ms + tissue.correction.widening * system.added_rate_per_ms
    problem = _timed(settings, dataclasses.replace(tissue, largest_rate_per_ms=rate))
    system.check_currents(list(settings.stimulus), problem.trains, problem.step_ms, problem.steps)
    return problem, substrate, system


def _laid(
    settings: TissueSettings, fitter: Fitter, refined: str = ""
) -> tuple[TissueSettings, Tissue, Substrate | None]:
    """The settings come back with a finer geometry, if the correction needs one."""
    try:
        if is_plain_box(settings):
            tissue, substrate = _in_box(settings, fitter), None
        else:
            substrate = build_substrate(settings, shape_of(settings.geometry), fitter)
            tissue = _in_substrate(settings, substrate)
    except TooCoarse as reason:
        settings, refined = finer(settings, reason)
    else:
        correction = dataclasses.replace(tissue.correction, refined=refined)
        return settings, dataclasses.replace(tissue, correction=correction), substrate
    return _laid(settings, fitter, refined)


def is_plain_box(settings: TissueSettings) -> bool:
    """Whether the tissue is the same all over a box, with its fibres along x."""
    geometry, tissue = settings.geometry, settings.tissue
    return bool(geometry.size_mm) and not (
        geometry.elements
        or geometry.fibre_direction
        or geometry.fibre_rule
        or settings.region
        or tissue.has_values_by_node
        or any(each.region or each.vertices for each in settings.sites)
    )


def _in_box(settings: TissueSettings, fitter: Fitter) -> Tissue:
    box, kind = Box.of(settings.geometry), Kind.of(settings.tissue)
    if not (kind.conductivity_S_per_m or kind.velocity_m_per_s):
        raise hpcsim.InputError(
            "tissue: give either conductivity_S_per_m, or both intracellular_S_per_m and "
            "extracellular_S_per_m, or velocity_m_per_s"
        )
    cell, axes = cell_of([kind])[0], len(box.nodes)
    material = material_of(kind, cell, (), settings.tissue, axes, axes, fitter.cables)
    coupling = tuple(d / h / h for d, h in zip(material.diffusivities, box.spacing_mm))
    correction, links = fitter.in_box(box, material)
    links = links or along_axes(coupling)
    probes = {
        name: box.neighbours(f"output.probes_mm.{name}", at)
        for name, at in settings.output.probes_mm.items()
    }
    return Tissue(
        elements="grid",
        nodes=math.prod(box.nodes),
        live_nodes=math.prod(box.nodes),
        cells=(cell,),
        largest_rate_per_ms=largest_rate_per_ms(links),
        sites=tuple(site_in_box(f"stimulus.{k}", v, box) for k, v in settings.stimulus.items()),
        probes=probes,
        probed_models={node: 0 for around in probes.values() for node in around},
        fingerprint=zlib.crc32(repr(box).encode()),
        box=box,
        coupling_per_ms=coupling,
        links_per_ms=links,
        correction=correction,
    )


def _in_substrate(settings: TissueSettings, substrate: Substrate) -> Tissue:
    probes = {
        name: probe_in(f"output.probes_mm.{name}", at, substrate)
        for name, at in settings.output.probes_mm.items()
    }
    places = substrate.shape.anatomy.points_mm.astype("<f4", order="C")
    return Tissue(
        elements="mesh" if settings.geometry.is_mesh else "voxels",
        nodes=len(substrate.live),
        live_nodes=int(substrate.live.sum()),
        cells=substrate.cells,
        largest_rate_per_ms=substrate.diffusion.largest_rate_per_ms,
        sites=tuple(
            site_in(f"stimulus.{name}", each, substrate, settings)
            for name, each in settings.stimulus.items()
        ),
        probes=probes,
        probed_models={n: int(substrate.models[n]) for around in probes.values() for n in around},
        fingerprint=zlib.crc32(substrate.models.astype("i1").data, zlib.crc32(places.tobytes())),
        correction=substrate.correction,
    )


def _timed(settings: TissueSettings, tissue: Tissue) -> Problem:
    time, output = settings.time, settings.output
    stable, reason = _stable_step_ms(tissue.largest_rate_per_ms, tissue.cells)
    if time.end_ms > _MOST_STEPS * min(stable, time.step_ms or stable):
        raise hpcsim.InputError(
            f"time.end_ms = {time.end_ms:g} takes too many steps: are the units right?"
        )
    step = time.step_ms or _safe_step_ms(None, tissue.largest_rate_per_ms, tissue.cells)
    if step > stable:
        raise hpcsim.InputError(
            f"time.step_ms = {step:g} is unstable {reason}: "
            f"the largest stable step is {stable:g} ms"
        )
    steps = max(1, math.ceil(snapped(time.end_ms / step)))

    fixed = time.step_ms or not time.tolerance or settings.tissue.equations == "bidomain"
    rates = None if fixed else Rates.of(time.tolerance, step, tissue.largest_rate_per_ms)
    horizon = steps + (max(rates.reach, math.ceil(FORESIGHT_MS / step)) if rates else 0)
    if settings.tissue.equations == "bidomain":
        # The way to an edge is cut in equal intervals, which shortens them from this far off.
        horizon += math.ceil(min(LONGEST_INTERVAL_MS / step, math.sqrt(_MOST_STEPS))) ** 2

    def in_steps(ms: float) -> int:
        return max(1, round(min(ms / step, _MOST_STEPS)))

    return Problem(
        **{each.name: getattr(tissue, each.name) for each in dataclasses.fields(tissue)},
        step_ms=step,
        stable_step_ms=stable,
        steps=steps,
        horizon=horizon,
        trains=tuple(
            train
            for site, (name, each) in enumerate(settings.stimulus.items())
            for train in trains_of(f"stimulus.{name}", each, site, settings.tissue, step, horizon)
        ),
        rates=rates,
        sample_steps=in_steps(output.trace_every_ms),
        frame_steps=in_steps(output.potential_every_ms) if output.potential_every_ms else None,
    )


def _safe_step_ms(given: float | None, rate_per_ms: float, cells: Sequence[Cell]) -> float:
    """The given step as far as it is stable, or the cells' own, halved until it is."""
    stable, usual = _stable_step_ms(rate_per_ms, cells)[0], min(cell.step_ms for cell in cells)
    return (
        min(given, stable) if given else usual / 2 ** max(0, math.ceil(math.log2(usual / stable)))
    )


def _stable_step_ms(rate_per_ms: float, cells: Sequence[Cell]) -> tuple[float, str]:
    """Forward Euler needs dt λ <= 2."""
    limit = 2 / (rate_per_ms + max(cell.conductance_per_ms for cell in cells))
    strictest = min(cells, key=lambda cell: cell.longest_step_ms)
    if limit >= strictest.longest_step_ms:
        return strictest.longest_step_ms, f"for the cell {strictest.title}"
    if not limit >= 1e-30:
        raise hpcsim.InputError(
            "tissue: no step is stable at this conductivity and spacing: are the units right?"
        )
    # Rounded down, so that the figure in a message can be used as it stands.
    digits = 2 - math.floor(math.log10(limit))
    return math.floor(limit * 10**digits) / 10**digits, "at this spacing and conductivity"
