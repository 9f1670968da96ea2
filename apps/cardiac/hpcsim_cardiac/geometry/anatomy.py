"""What a simulation asks of a geometry, whether that is a mesh or voxels.

A *piece* is an element or a voxel. Arrays are the host's, lengths are mm and times ms.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

if TYPE_CHECKING:
    from hpcsim_cardiac.geometry.places import Place

Values = NDArray[Any]


class Diffusion(Protocol):
    """The operator div(D grad V), with no flux through the tissue's surface."""

    @property
    def largest_rate_per_ms(self) -> float:
        """An upper bound on its spectral radius: forward Euler is stable up to 2 / this."""

    @property
    def masses(self) -> Values:
        """(nodes,) mm³. The operator conserves the sum of masses times values."""

    def apply(self, values: Values) -> Values:
        """(nodes,) rates of change."""


class Anatomy(Protocol):
    @property
    def source(self) -> str:
        """What messages call it."""

    @property
    def points_mm(self) -> Values:
        """(nodes, 3)."""

    @property
    def tags(self) -> Values:
        """(pieces,) int32."""

    @property
    def fibres(self) -> Values | None:
        """(pieces, 3) float32 unit vectors. Without one, every direction conducts as a fibre."""

    @property
    def sheets(self) -> Values | None:
        """(pieces, 3) float32 unit vectors, at right angles to the fibres."""

    @property
    def spacing_mm(self) -> float:
        """The typical edge."""

    @property
    def node_data(self) -> Mapping[str, Values]:
        """The file's point arrays, by name."""

    def centres_mm(self) -> Values:
        """(pieces, 3)."""

    def node_volumes(self) -> Values:
        """(nodes,) mm³."""

    def node_labels(self, labels: Values) -> Values:
        """From an integer for each piece, the one that has the most volume at each node."""

    def node_shares(self, place: "Place") -> Values:
        """The share of each node's volume that lies in the place."""

    def neighbours(self, point_mm: Sequence[float]) -> dict[int, float] | None:
        """Nodes and weights that interpolate at a point.

        A point a little outside the tissue takes the nearest node. One far outside gives None.
        """

    def gradient(self, values: Values) -> Values:
        """(nodes, 3) per mm. It is NaN where a neighbour's value is."""

    def edges(self) -> Values:
        """(m, 2) nodes."""

    def faces(self) -> Values:
        """(m, 3) nodes: the triangles of the surface."""

    def diffusion(self, diffusivities: Values) -> Diffusion:
        """From (pieces, 3) mm²/ms along fibre, sheet and normal. Zeros make an insulator.

        Or from (pieces, 6) tensors: xx, yy, zz, xy, xz and yz.
        """
