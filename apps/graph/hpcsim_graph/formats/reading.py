"""What a file cannot say about itself, and what the readers of all formats give."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self

import numpy as np
import pydantic
from numpy.typing import NDArray

import hpcsim
from hpcsim import in_threads
from hpcsim_graph.adjacency import Weights


def _yes_or_no(value: Any) -> Any:
    return {"yes": True, "no": False}.get(value, value) if isinstance(value, str) else value


class Reading(hpcsim.Settings):
    directed: bool = False
    """Whether an edge leads only from its first vertex to its second."""
    format: (
        Literal["mtx", "snap", "csv", "edges", "graphalytics", "vertex_edge", "adjacency"] | None
    ) = None
    """mtx (Matrix Market); edges or csv (an edge a line); snap (the same, split at blanks);
    graphalytics or vertex_edge (NAME.e with NAME.v); or adjacency (a vertex, then its
    neighbours). By default, what the file looks like."""
    header: Annotated[bool | None, pydantic.BeforeValidator(_yes_or_no)] = None
    """Whether an edge list's first line holds headings: true or false."""
    separator: Literal[",", ";", "|", "tab", "space"] | None = None
    """Between an edge list's fields: , ; | tab or space."""
    columns: str | None = None
    """An edge list's source, target and, if it is to have one, weight, by heading or from 1:
    "from,to,km" or "2,3"."""
    vertices: int | Path | None = None
    """For vertices with no edge: a file that names a vertex on each line, or their number."""
    vertices_header: Annotated[bool | None, pydantic.BeforeValidator(_yes_or_no)] = None
    """Whether the first line of the file of vertices holds headings: true or false."""
    marked: Literal["comments", "names"] | None = None
    """What lines start with # or % and then no blank: comments, or names (such as #tag)."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark of an edge list's weights: point or comma. The other marks thousands."""
    text_names: bool = False
    """Whether words among names that are mostly numbers are meant, and are no slips."""
    zeros: Literal["keep", "drop"] | None = None
    """Whether a matrix's stored zeros are edges. A sparse matrix keeps them by default."""

    @pydantic.model_validator(mode="after")
    def _some_vertices(self) -> Self:
        if isinstance(self.vertices, int) and self.vertices < 1:
            raise ValueError(f"--vertices is a file or a positive number, not {self.vertices}")
        return self


@dataclass(frozen=True)
class Edges:
    """As the file lists them, with ends that are places among the names."""

    names: NDArray[Any]
    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    weights: Weights
    no_lengths: str | None = None
    """Why shortest paths must be refused: the file seems to have weights, and none were read."""


class Reader(Protocol):
    """Making one looks only at the start of its file."""

    @property
    def kind(self) -> str:
        """In words."""

    @property
    def size(self) -> tuple[int | None, int]:
        """The vertices, if the file states them, and about how many edges it lists."""

    @property
    def no_lengths(self) -> str | None:
        """As in `Edges`."""

    def read(self) -> Edges: ...


def joined(parts: list[Any], dtype: Any = np.int32) -> Any:
    """Like `np.concatenate`, on all cores. Parts that are None give None."""
    if any(part is None for part in parts):
        return None
    ends = np.cumsum([0, *map(len, parts)])
    whole = np.empty(ends[-1], np.result_type(dtype, *{part.dtype for part in parts}))
    list(in_threads(lambda n: np.copyto(whole[ends[n] : ends[n + 1]], parts[n]), range(len(parts))))
    return whole
