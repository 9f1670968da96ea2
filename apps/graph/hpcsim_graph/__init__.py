"""Graph analytics as sparse-matrix operations."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import hpcsim

if TYPE_CHECKING:
    from hpcsim_graph.network import Network, load

__all__ = ["Network", "app", "load"]

_ANALYSES = ("bfs", "sssp", "pagerank", "components", "triangles", "kcore")

app = hpcsim.App(
    description="Graph analytics: searches, ranks, components, triangles and cores.",
    jobs={
        **{name: f"hpcsim_graph.jobs.analyses:{name}" for name in _ANALYSES},
        "rmat": "hpcsim_graph.jobs.generate:job",
    },
    examples=Path(__file__).parent / "examples",
)


def __getattr__(name: str) -> Any:
    """Listing the apps does not wait for Arrow."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hpcsim_graph import network

    return getattr(network, name)
