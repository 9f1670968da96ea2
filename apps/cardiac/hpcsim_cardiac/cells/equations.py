"""A cell model as differential equations in ms, mV and A/F, whatever file it came from."""

from dataclasses import dataclass
from typing import Any

from hpcsim_cardiac.cells.cell import Pacing
from hpcsim_cardiac.cells.terms import Term, given

V, STIMULUS = given("V"), given("stimulus")


class ModelError(Exception):
    """What is wrong with a model. The loader adds the name of its file."""


def state(index: int) -> Term:
    return given(f"states[{index}]")


def parameter(index: int) -> Term:
    return given(f"parameters[{index}]")


@dataclass(frozen=True)
class Equations:
    title: str
    names: tuple[str, ...]
    """Of the states other than the potential."""
    rates: tuple[Term, ...]
    """Of the potential, and then of the other states."""
    initial: tuple[float, ...]
    """In the order of `rates`."""
    defaults: tuple[float, ...]
    pacing: Pacing | None

    @property
    def unknowns(self) -> list[Term]:
        return [V, *map(state, range(len(self.names)))]

    def inputs(self, values: Any) -> dict[Term, Any]:
        """For `evaluate`: the unknowns at `values`, the default parameters, and no stimulus."""
        parameters = {parameter(i): value for i, value in enumerate(self.defaults)}
        return dict(zip(self.unknowns, values)) | parameters | {STIMULUS: 0.0}
