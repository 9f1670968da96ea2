"""The keys by which a case names a cell model and its constants."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

import hpcsim
from hpcsim_cardiac.cells.library import CELLS


def dotted(table: Any) -> Any:
    """TOML reads the key ikr.g as a table in a table."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = dotted(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{name}".rstrip("."): each for name, each in inner.items()}
    return flat


CellName = Annotated[Literal[*CELLS] | Path, Field(union_mode="left_to_right")]  # type: ignore[valid-type]
Constants = Annotated[dict[str, float | Path], BeforeValidator(dotted)]


class CellChoice(hpcsim.Settings):
    cell: CellName | None = None
    """A built-in model's name, or a .cellml or .mmt file."""
    cell_voltage: str | None = None
    """The model's variable that is the membrane potential, if it is not found."""
    cell_stimulus: str | None = None
    """The model's variable that is the stimulus current, if it is not found."""
    cell_time_unit: Literal["ms", "s"] | None = None
    """The model's unit of time, in place of what its file says."""
    cell_voltage_unit: Literal["mV", "V"] | None = None
    """The same for its potential."""
