"""Put the job `cardiac.tissue` together."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.upstroke import default_threshold_mV
from hpcsim_cardiac.measures.activation import ActivationMap
from hpcsim_cardiac.measures.picture import draw
from hpcsim_cardiac.measures.probes import Probes
from hpcsim_cardiac.tissue.box import Box
from hpcsim_cardiac.tissue.domain import Domain, open_domain
from hpcsim_cardiac.tissue.monodomain import NEVER, NO_TISSUE, Numbers, node_update
from hpcsim_cardiac.tissue.problem import Problem, pose
from hpcsim_cardiac.tissue.settings import TissueSettings
from hpcsim_cardiac.tissue.shape import files_beside
from hpcsim_cardiac.tissue.states import check_states, first_states, state_name, state_writers
from hpcsim_cardiac.tissue.stimuli import Stimuli

MAP, TRACES, PICTURE = "activation.vtkhdf", "traces.csv", "activation.png"
SERIES = "potential.vtkhdf"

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


def estimate(settings: TissueSettings) -> hpcsim.Estimate:
    problem, substrate = pose(settings)
    threshold_mV(settings, problem)
    check_states(settings, problem)
    box, probed = problem.box, sum(map(len, problem.probes.values()))
    if box:
        spacings = " x ".join(f"{h:.6g}" for h in box.spacing_mm)
        nodes = f"{' x '.join(map(str, box.nodes))}, {spacings} mm apart"
    else:
        assert substrate
        nodes = (
            f"{problem.nodes:,} of {'a mesh' if problem.elements == 'mesh' else 'voxels'}, "
            f"{substrate.shape.anatomy.spacing_mm:.3g} mm apart; {substrate.shape.extent}"
        )
    # Two potentials, two activation times and the stimulus, beside what the cell has.
    reals = 5 + max(len(cell.names) for cell in problem.cells) + problem.constants
    return hpcsim.Estimate(
        shape=box.nodes[::-1] if box else (problem.nodes,),
        reals_per_point=reals + _COUPLING_REALS[problem.elements],
        steps=problem.steps,
        thinnest_block=2 if box else 1,
        other_reals={
            "the probes' traces (see output.trace_every_ms)": 6 * probed * problem.samples
        },
        notes={
            "nodes": nodes,
            "cells": ", ".join(cell.title for cell in problem.cells),
            "step": f"{problem.step_ms:g} ms; stable up to {problem.stable_step_ms:g} ms",
        },
    )


def _starting(settings: TissueSettings, domain: Domain, table: Any, rows: Any) -> dict[str, Any]:
    """Collective. The fields of the potential and of the states. The rest is from `first_states`."""
    layout, parts = domain.layout, {"V": table[:, 0], "states": table[:, 1:]}
    fields = {
        name: layout.field(
            part[0] if rows is None else lambda ids, part=part: part[rows[ids]],
            dtype=layout.context.dtype,
            components=part.shape[1] if part.ndim > 1 else None,
        )
        for name, part in parts.items()
    }
    if settings.initial.state:
        saved = hpcsim.SavedFields(settings.initial.state)
        for name, field in fields.items():
            saved.read(name, field)
    return fields


def setup(settings: TissueSettings, context: hpcsim.Context) -> hpcsim.Simulation:
    # One rank reads the files. Myokit, too, writes its own settings when it is first imported.
    problem = context.once(lambda: pose(settings)[0])
    substrate: Any = None if context.rank else pose(settings)[1]
    threshold = hpcsim.remember("threshold_mV", lambda: threshold_mV(settings, problem))
    domain = open_domain(problem, substrate, context)
    layout = domain.layout
    start = context.once(first_states, settings, problem, substrate, context.dtype)
    cell_fields = _starting(settings, domain, *start)
    V, states = cell_fields.values()
    spare, first, last = layout.field(), layout.field(NEVER), layout.field(NEVER)
    models: Any = 0
    if problem.mixed:
        models = domain.field_of(
            lambda: np.where(substrate.live, substrate.models, NO_TISSUE), "i1"
        )
    constants: Any = 0
    if problem.constants:
        constants = domain.field_of(lambda: substrate.constants, context.dtype)
    clock = hpcsim.Counter(context=context)
    stimuli = Stimuli(problem.trains, problem.sites, layout)
    probes = Probes(problem, V, states, first, last, clock)
    update = node_update(problem.cells, problem.mixed, bool(problem.constants), context.dtype)
    monodomain, numbers = domain.monodomain(update), Numbers(problem.step_ms, threshold)
    current = stimuli.current, stimuli.on

    @hpcsim.record
    def step() -> None:
        monodomain(spare, V, states, models, constants, *current, first, last, numbers, clock)
        hpcsim.swap(V, spare)
        clock.advance()
        probes.sample()

    def advance(steps: int) -> None:
        end = clock.value + steps
        while clock.value < end:
            step.repeat(int(min(stimuli.switch(clock.value), end)) - clock.value)

    def results(output: hpcsim.Output) -> dict[str, Any]:
        activation = ActivationMap(first, scratch=spare)
        output.write_fields(MAP, {"activation_ms": activation.times_ms}, cells=domain.cells)
        box = problem.box
        section, readings = box and activation.section(), probes.read(threshold)
        if readings is None:
            return {}
        traces = {f"V_{name}_mV": trace for name, trace in readings.traces_mV.items()}
        output.write_table(TRACES, {"time_ms": readings.times_ms, **traces})
        if box and section:
            draw(output, PICTURE, box.size_mm, section, readings)
        return {
            "activation_ms": {
                name: next(iter(ms), None) for name, ms in readings.activations_ms.items()
            },
            "activations_ms": readings.activations_ms,
            "activation_threshold_mV": threshold,
            "activated_fraction": activation.activated / problem.live_nodes,
            "last_activation_ms": activation.latest_ms,
            "nodes": problem.nodes,
            **({"shape": box.nodes} if box else {}),
            "spacing_mm": box.spacing_mm if box else substrate.shape.anatomy.spacing_mm,
            "steps": problem.steps,
            "step_ms": problem.step_ms,
            "final_states": readings.final_states,
        }

    fields = {**cell_fields, "first_activation_ms": first, "last_activation_ms": last}
    period = problem.frame_steps
    probes.sample()
    return hpcsim.Simulation(
        state=fields | stimuli.state,
        clock=clock,
        advance=advance,
        results=results,
        steps=[step],
        time_step=problem.step_ms,
        time_unit="ms",
        length_unit="mm",
        component_names=_state_names(problem),
        series=[hpcsim.Series(SERIES, {"V_mV": V}, period, cells=domain.cells)] if period else [],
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
    files=lambda given: [MAP, TRACES, PICTURE, SERIES, *map(state_name, given.output.states_at_ms)],
    grow=grow,
    extendable=["time.end_ms"],
    reads=lambda given: files_beside(given.geometry),
)
