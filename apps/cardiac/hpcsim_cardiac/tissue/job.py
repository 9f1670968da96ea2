"""Put the job `cardiac.tissue` together."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.upstroke import default_threshold_mV
from hpcsim_cardiac.measures.beats import Levels, levels_of, quiet_test, raised
from hpcsim_cardiac.measures.export import SERIES
from hpcsim_cardiac.measures.measuring import Measures, Run, measured_files
from hpcsim_cardiac.measures.plan import Plan
from hpcsim_cardiac.measures.rhythm import pulses_end
from hpcsim_cardiac.tissue.bidomain.coupling import with_remainder
from hpcsim_cardiac.tissue.bidomain.stepper import Bidomain
from hpcsim_cardiac.tissue.box import Box
from hpcsim_cardiac.tissue.domain import open_domain
from hpcsim_cardiac.tissue.monodomain import NO_TISSUE, Arguments, Numbers, node_update
from hpcsim_cardiac.tissue.problem import Problem, pose, system_of
from hpcsim_cardiac.tissue.rates.stepper import REALS, MultiRate
from hpcsim_cardiac.tissue.resting import resting_constants
from hpcsim_cardiac.tissue.settings import TissueSettings
from hpcsim_cardiac.tissue.shape import files_beside
from hpcsim_cardiac.tissue.states import (
    check_states,
    starting_fields,
    state_name,
    state_writers,
)
from hpcsim_cardiac.tissue.stimuli import Stimuli

_QUIET_EVERY_MS = 10
_COARSEST_MM = 10

# Purkinje fibres reach about 4.
_FASTEST_M_PER_S = 5

# In reals a node, for a mesh's matrix or the links of voxels, with their tables of places.
_COUPLING_REALS = {"grid": 0, "voxels": 16, "mesh": 40}


def threshold_mV(settings: TissueSettings, problem: Problem) -> float:
    threshold = settings.output.activation_threshold_mV
    if threshold is None:
        threshold = min(default_threshold_mV(cell) for cell in problem.cells)
    for cell in problem.cells:
        if threshold <= cell.rest_mV:
            raise hpcsim.InputError(
                f"output.activation_threshold_mV is {threshold:g}, but the cell {cell.title} rests "
                f"at {cell.rest_mV:g} mV, and so would never rise through it"
            )
    return threshold


def _levels(settings: TissueSettings, problem: Problem, threshold: float) -> list[Levels]:
    given = settings.output.repolarisation_threshold_mV
    return [levels_of(cell, threshold, given) for cell in problem.cells]


def _doubts(settings: TissueSettings, problem: Problem, spacing_mm: float) -> Iterator[str]:
    """What can run, but is seldom meant."""
    if spacing_mm > _COARSEST_MM:
        yield (
            f"the nodes are {spacing_mm:.3g} mm apart, too far for a wave to travel: "
            "is the geometry's unit right?"
        )
    regions = {f"region.{name}": each for name, each in settings.region.items()}
    for key, table in {"tissue": settings.tissue, **regions}.items():
        if (given := table.velocity_m_per_s) and max(given.along_axes) > _FASTEST_M_PER_S:
            yield (
                f"{key}.velocity_m_per_s is {max(given.along_axes):g}, faster than any wave in a "
                "heart: is it in m/s?"
            )
    for name, stimulus in settings.stimulus.items():
        if stimulus.start_ms >= settings.time.end_ms:
            yield f"stimulus.{name} starts at {stimulus.start_ms:g} ms, when the run is over"
    if settings.has_shocks and problem.correction.is_strong:
        yield (
            f"at {spacing_mm:.3g} mm, grid correction weakens the response to an extracellular "
            "stimulus, by about 10% to 40%: use a finer grid, or tissue.grid_correction = false"
        )


def estimate(settings: TissueSettings) -> hpcsim.Estimate:
    problem, substrate = pose(settings)
    _levels(settings, problem, threshold_mV(settings, problem))
    check_states(settings, problem)
    box, plan = problem.box, Plan.of(settings, problem)
    if box:
        spacing_mm = max(box.spacing_mm)
        spacings = " x ".join(f"{h:.6g}" for h in box.spacing_mm)
        nodes = f"{' x '.join(map(str, box.nodes))}, {spacings} mm apart"
    else:
        assert substrate
        spacing_mm = substrate.shape.anatomy.spacing_mm
        nodes = (
            f"{problem.nodes:,} of {'a mesh' if problem.elements == 'mesh' else 'voxels'}, "
            f"{spacing_mm:.3g} mm apart; {substrate.shape.extent}"
        )
    # Two potentials and the stimulus, beside what the cell has.
    reals = (
        3 + plan.reals_per_node + max(len(cell.names) for cell in problem.cells) + problem.constants
    )
    if system := system_of(settings):
        reals += -(-system.reals // problem.nodes)
        nodes += f"; {len(system.grounded):,} extracellular"
    return hpcsim.Estimate(
        shape=box.nodes[::-1] if box else (problem.nodes,),
        reals_per_point=reals + _COUPLING_REALS[problem.elements] + REALS * bool(problem.rates),
        steps=problem.steps,
        thinnest_block=2 if box else 1,
        other_reals=plan.other_reals(settings, problem),
        notes={
            "nodes": nodes,
            "cells": ", ".join(cell.title for cell in problem.cells),
            "step": f"{problem.step_ms:g} ms; stable up to {problem.stable_step_ms:g} ms",
            **({"long steps": problem.rates.describe(problem.step_ms)} if problem.rates else {}),
            **problem.correction.notes(),
        },
        warnings=[*_doubts(settings, problem, spacing_mm), *problem.correction.warnings()],
    )


def setup(settings: TissueSettings, context: hpcsim.Context) -> hpcsim.Simulation:
    # One rank reads the files. Myokit, too, writes its own settings when it is first imported.
    own = context.once(lambda: pose(settings)[0].correction.timed)
    kept = hpcsim.remember("cables", lambda: own)
    timed = None if kept == own else kept
    problem = context.once(lambda: pose(settings, timed)[0])
    substrate: Any = None if context.rank else pose(settings, timed)[1]
    threshold = hpcsim.remember("threshold_mV", lambda: threshold_mV(settings, problem))
    domain = open_domain(problem, substrate, context)
    layout = domain.layout
    cell_fields = starting_fields(settings, problem, substrate, layout)
    V, states = cell_fields.values()
    spare = layout.field()
    models: Any = 0
    if problem.mixed:
        by_node = substrate and np.where(substrate.live, substrate.models, NO_TISSUE)
        models = layout.scatter(by_node, "i1")
    rises, constants = resting_constants(settings, problem, substrate, layout)
    clock = hpcsim.Counter(context=context)
    stimuli = Stimuli(problem.trains, problem.sites, layout)
    remembered = hpcsim.remember(
        "levels_mV", lambda: list(map(raised, _levels(settings, problem, threshold), rises))
    )
    levels = tuple(Levels(*each) for each in remembered)
    run = Run(settings, problem, substrate, domain, clock, threshold, levels)
    measures = Measures(run, V, states)
    kinds = problem.cells, problem.mixed, bool(problem.constants)
    update = node_update(*kinds, measures.plan.beats, context.dtype, problem.correction.widening)
    equations, numbers = settings.tissue.equations, Numbers(problem.step_ms, threshold, levels)
    remainder = [layout.field()] if equations == "bidomain" else []
    monodomain = domain.monodomain(with_remainder(update) if remainder else update)
    bidomain = None
    if equations != "monodomain":
        system = None if context.rank else system_of(settings, timed)
        bidomain = Bidomain(run, system, measures.plan.electrode_steps, V, *remainder)
    current, frames = (stimuli.current, stimuli.on), measures.frames
    beats = measures.beats.latest, measures.beats.kept
    given = Arguments(spare, V, states, models, constants, *current, *beats, numbers, clock)

    @functools.partial(hpcsim.record, frozen=bool(remainder))
    def step() -> None:
        monodomain(*given, *remainder)
        hpcsim.swap(V, spare)
        clock.advance()
        measures.sample()

    def plain(stop: int) -> None:
        while clock.value < stop:
            step.repeat(int(min(stimuli.switch(clock.value), stop)) - clock.value)

    rates = problem.rates and MultiRate(run, update, monodomain, given, stimuli, measures, plain)

    def advance(steps: int) -> None:
        end = clock.value + steps
        while clock.value < end:
            stop = min(frames.due(clock.value), end) if frames else end
            take = rates.advance if rates else plain
            bidomain.advance(stop, take) if bidomain else take(stop)
            if frames:
                frames.take(clock.value)

    is_quiet = quiet_test(V, models, constants, levels)
    stored_ms = max(settings.output.states_at_ms, default=0)
    busy = max(1, pulses_end(problem.trains), round(stored_ms / problem.step_ms))

    def finished() -> bool:
        return clock.value >= busy and is_quiet()

    def results(output: hpcsim.Output) -> dict[str, Any]:
        measured, box = measures.results(output, scratch=spare), problem.box
        solves = bidomain.results(output) if bidomain else {}
        if context.rank:
            return {}
        return {
            **measured,
            "nodes": problem.nodes,
            **({"shape": box.nodes} if box else {}),
            "spacing_mm": box.spacing_mm if box else substrate.shape.anatomy.spacing_mm,
            "steps": clock.value,
            "step_ms": problem.step_ms,
            "correction": problem.correction.results(),
            **({"rates": rates.results()} if rates else {}),
            **solves,
        }

    period = problem.frame_steps
    shown = {"V_mV": V} | (bidomain.recording.fields if bidomain else {})
    series = [hpcsim.Series(SERIES, shown, period, cells=domain.cells)] if period else []
    state = cell_fields | stimuli.state | (bidomain.state if bidomain else {})
    measures.sample()
    return hpcsim.Simulation(
        state=state | ({"course": rates.course} if rates else {}),
        clock=clock,
        advance=advance,
        worst_case=(lambda steps: plain(clock.value + steps)) if rates else None,
        results=results,
        steps=[step, *(rates.steps if rates else ())],
        finished=finished if settings.time.stop_when_quiet else None,
        finished_every=math.ceil(round(_QUIET_EVERY_MS / problem.step_ms, 6)),
        time_step=problem.step_ms,
        time_unit="ms",
        length_unit="mm",
        component_names=_state_names(problem),
        series=series + (bidomain.recording.series if bidomain else []),
        writes=state_writers(settings, problem, cell_fields),
    )


def _state_names(problem: Problem) -> Mapping[str, list[str]]:
    """Where there are several models, a component is another state in each."""
    count, cells = max(len(cell.names) for cell in problem.cells), problem.cells
    names = (dict.fromkeys(c.names[n] for c in cells if n < len(c.names)) for n in range(count))
    return {"states": [" or ".join(each) for each in names]}


def grow(settings: TissueSettings, factor: int) -> dict[str, Any]:
    """More nodes. A box keeps its spacing: each prime factor stretches the axis with the fewest."""
    geometry = settings.geometry
    if not geometry.spacing_mm:
        raise hpcsim.InputError("a mesh cannot grow by any factor: scale it strongly instead")
    if not geometry.size_mm:
        return {"geometry.spacing_mm": geometry.spacing_mm / factor ** (1 / 3)}
    box = Box.of(geometry)
    nodes = list(box.nodes)
    while factor > 1:
        prime = next(p for p in range(2, factor + 1) if factor % p == 0)
        nodes[nodes.index(min(nodes))] *= prime
        factor //= prime
    return {"geometry.size_mm": [(n - 1) * h for n, h in zip(nodes, box.spacing_mm)]}


tissue = hpcsim.Job(
    TissueSettings,
    estimate,
    setup,
    files=lambda given: [*measured_files(given), *map(state_name, given.output.states_at_ms)],
    grow=grow,
    extendable=["time.end_ms"],
    reads=lambda given: files_beside(given.geometry),
)
