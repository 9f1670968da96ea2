"""The cells' states at the start of a run, and those that it stores for other runs."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.pacing import paced_state
from hpcsim_cardiac.tissue.problem import Problem
from hpcsim_cardiac.tissue.settings import TissueSettings
from hpcsim_cardiac.tissue.substrate import Substrate

FORMAT = 1

# Each set of constants is paced by itself.
_MOST_PACED = 256


def state_name(time_ms: float) -> str:
    return f"state_{time_ms:.10g}ms.h5"


def check_states(settings: TissueSettings, problem: Problem) -> None:
    for time_ms in settings.output.states_at_ms:
        if round(time_ms / problem.step_ms) > problem.steps:
            raise hpcsim.InputError(f"output.states_at_ms has {time_ms:g}, past time.end_ms")
    if not (path := settings.initial.state):
        return
    stored, own = hpcsim.SavedFields(path).notes, _notes(problem)
    if stored.get("cardiac_state_format") != FORMAT:
        raise hpcsim.InputError(f"{path} is no tissue state of format {FORMAT}")
    if stored["cells"] != own["cells"]:
        raise hpcsim.InputError(
            f"{path} holds the states of other cell models: {', '.join(stored['titles'])} there, "
            f"and {', '.join(own['titles'])} here"
        )
    if (stored["nodes"], stored["fingerprint"]) != (own["nodes"], own["fingerprint"]):
        hint = ". A box with regions is made of voxels: give both geometry.elements = 'voxels'"
        raise hpcsim.InputError(
            f"{path} is of another tissue: its {stored['nodes']:,} nodes ({stored['elements']}) "
            f"differ in place or in cell model from these {own['nodes']:,} ({own['elements']})"
            + (hint if {stored["elements"], own["elements"]} == {"grid", "voxels"} else "")
        )


def _notes(problem: Problem) -> dict[str, Any]:
    return {
        "cardiac_state_format": FORMAT,
        "cells": [list(cell.names) for cell in problem.cells],
        "origins": [list(cell.origins) for cell in problem.cells],
        "titles": [cell.title for cell in problem.cells],
        **{key: getattr(problem, key) for key in ("nodes", "elements", "fingerprint")},
    }


def starting_fields(
    settings: TissueSettings, problem: Problem, substrate: Substrate | None, layout: Any
) -> dict[str, hpcsim.Field]:
    """Collective. The potential and the states. `substrate` is rank 0's."""
    context, by_node = layout.context, None

    def find() -> Any:
        nonlocal by_node
        table, by_node = _first_states(settings, problem, substrate, context.dtype)
        return table.astype(context.dtype)

    table = context.once(find)
    V, states = (
        layout.field(float(table[0, 0])),
        layout.field(table[0, 1:], components=table.shape[1] - 1),
    )
    fields, rows = {"V": V, "states": states}, 0
    if len(table) > 1:
        rows = layout.scatter(by_node).local
        with V.edit() as first, states.edit() as rest:
            for view, column in zip((first, *rest.T), context.xp.asarray(table).T):
                view[...] = column[rows]
    if settings.initial.state:
        _load(settings.initial.state, problem, fields, rows)
    return fields


def _load(path: Path, problem: Problem, fields: Mapping[str, hpcsim.Field], models: Any) -> None:
    """`models` has those of this rank's nodes, or one for all."""
    saved, states = hpcsim.SavedFields(path), fields["states"]
    for name, field in fields.items():
        saved.read(name, field)
    # Other constants may make other states stiff, and those are measured from another origin.
    shifts = np.zeros((len(problem.cells), max(len(cell.names) for cell in problem.cells)))
    for row, origins, cell in zip(shifts, saved.notes["origins"], problem.cells):
        row[: len(origins)] = np.subtract(origins, cell.origins)
    if shifts.any():
        with states.edit() as view:
            view += states.context.xp.asarray(shifts.astype(view.dtype))[models]


def state_writers(
    settings: TissueSettings, problem: Problem, fields: Mapping[str, hpcsim.Field]
) -> dict[int, Callable[[hpcsim.Output], None]]:
    """By step."""
    times: dict[int, list[float]] = {}
    for time_ms in settings.output.states_at_ms:
        times.setdefault(round(time_ms / problem.step_ms), []).append(time_ms)

    def write(step: int, output: hpcsim.Output) -> None:
        notes = _notes(problem) | {"time_ms": step * problem.step_ms}
        for time_ms in times[step]:
            output.save_fields(state_name(time_ms), fields, notes)

    return {step: functools.partial(write, step) for step in times}


def _first_states(
    settings: TissueSettings, problem: Problem, substrate: Substrate | None, dtype: Any
) -> tuple[Any, Any]:
    """On rank 0: a table of potential and states, and each node's row in it."""
    cells, initial = problem.cells, settings.initial
    kinds, rows = np.arange(len(cells))[:, None], substrate.models if substrate else None
    if initial.paced_beats and substrate and substrate.constants is not None:
        by_node = np.column_stack([substrate.models, substrate.constants])
        kinds, rows = np.unique(by_node, axis=0, return_inverse=True)
        if len(kinds) > _MOST_PACED:
            raise hpcsim.InputError(
                f"initial.paced_beats paces each set of constants, and the nodes have "
                f"{len(kinds):,} sets, past the limit of {_MOST_PACED}: pace the tissue itself, "
                "and store its state"
            )
    table = np.zeros((len(kinds), 1 + max(len(cell.names) for cell in cells)))
    for row, (number, *constants) in zip(table, kinds):
        cell = cells[int(number)]
        V, states = cell.rest_mV, cell.initial
        if initial.paced_beats:
            own = tuple(constants[: len(cell.defaults)])
            V, states = paced_state(
                cell, initial.paced_cycle_ms, initial.paced_beats, problem.step_ms, own, dtype
            )
        row[: 1 + len(states)] = V, *states
    return table, rows
