"""How far above its model's initial potential a node rests, once its constants are changed."""

from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.cells.cell import Cell
from hpcsim_cardiac.cells.runner import Pulses, SingleCells
from hpcsim_cardiac.tissue.problem import Problem
from hpcsim_cardiac.tissue.settings import TissueSettings
from hpcsim_cardiac.tissue.substrate import Substrate

# Many time constants of a resting membrane.
_SETTLING_MS = 50

# Of the amplitude. Less is a drift that any model has, and more is a cell that fires by itself.
_LEAST, _MOST = 0.01, 0.4

_CELLS_AT_ONCE = 1 << 16


def resting_constants(
    settings: TissueSettings, problem: Problem, substrate: Any, layout: Any
) -> tuple[list[float], Any]:
    """Collective. Each model's rise; and the constants with each node's own, or 0 if none vary."""
    context, constants = layout.context, None

    def find() -> list[float]:
        nonlocal constants
        by_model, by_node = _rises_mV(settings, problem, substrate)
        if problem.constants:
            constants = np.column_stack([substrate.constants, by_node])
        return by_model

    rises = context.once(find)
    return rises, layout.scatter(constants, context.dtype) if problem.constants else 0


def _rises_mV(
    settings: TissueSettings, problem: Problem, substrate: Substrate | None
) -> tuple[list[float], Any]:
    """On rank 0. One for each model; and one to add for each node, if the constants vary."""
    tables = settings.tissue, *settings.region.values()
    changed = any(each.parameters or each.scales for each in tables)
    needed = changed and settings.output.repolarisation_threshold_mV is None
    by_model, by_node = (
        [0.0] * len(problem.cells),
        np.zeros(problem.nodes * bool(problem.constants)),
    )
    for number, cell in enumerate(problem.cells if needed else ()):
        if cell.defaults and substrate:
            nodes = substrate.models == number
            own = substrate.constants[nodes, : len(cell.defaults)]
            sets, rows = np.unique(own, axis=0, return_inverse=True)
            parts = np.array_split(sets, len(sets) // _CELLS_AT_ONCE + 1)
            by_node[nodes] = np.concatenate([_settle(cell, each) for each in parts])[rows]
        else:
            by_model[number] = float(_settle(cell, np.empty((1, 0)))[0])
    return by_model, by_node


def _settle(cell: Cell, constants: Any) -> Any:
    cells = SingleCells(cell, hpcsim.host_context(), len(constants))
    cells.parameters[:] = constants.T
    trace = cells.run(cell.step_ms, 1, round(_SETTLING_MS / cell.step_ms), Pulses([0], 1, 0))
    rises, amplitude = trace[-1] - cell.rest_mV, cell.peak_mV - cell.rest_mV
    return np.where((rises > _LEAST * amplitude) & (rises < _MOST * amplitude), rises, 0)
