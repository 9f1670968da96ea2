"""The sections of a report on many micrographs."""

from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.imaging.poses import Reals

_GREYS = 255
_PALETTE = np.array([*[[level] * 3 for level in range(_GREYS)], [0, 230, 90]], np.uint8)


def spread_over(values: npt.ArrayLike, most: int = 6) -> list[int]:
    """The places of the least, the greatest and some between, in that order."""
    order = np.argsort(values, kind="stable")
    ranks = np.linspace(0, len(order) - 1, min(most, len(order))).round().astype(int)
    return list(map(int, order[ranks]))


def by_micrograph(
    report: hpcsim.Report, rows: Sequence[int], charts: Mapping[str, Mapping[str, npt.ArrayLike]]
) -> None:
    """A chart for each title, against the row in the input."""
    for title, curves in charts.items():
        report.curves(title, np.add(rows, 1), curves, "Micrograph", title)


def list_skipped(report: hpcsim.Report, names: Sequence[str], rows: Sequence[int]) -> None:
    """`rows` were done."""
    if left := sorted(set(range(len(names))) - set(rows)):
        report.table("Skipped: summary.json says why", {"File": [names[row] for row in left]})


def grey_picture(
    report: hpcsim.Report,
    title: str,
    values: npt.NDArray[np.float32],
    limit: float,
    caption: str,
    circles: Reals | None = None,
    radius: float = 0,
) -> None:
    """From black at -`limit` to white at `limit`, with circles about rows of (x, y)."""
    pixels = np.rint((np.clip(values / limit, -1, 1) + 1) / 2 * (_GREYS - 1)).astype(np.uint8)
    if circles is not None:
        turn = np.exp(2j * np.pi * np.linspace(0, 1, int(16 * radius) + 8))
        points = (circles @ [1, 1j])[:, None] + np.outer([radius, radius + 0.8], turn).ravel()
        x, y = np.rint([points.real, points.imag]).astype(int)
        inside = (x >= 0) & (y >= 0) & (x < pixels.shape[1]) & (y < pixels.shape[0])
        pixels[y[inside], x[inside]] = _GREYS
    report.picture(title, pixels, _PALETTE, caption, (-limit, limit, _PALETTE[[0, _GREYS - 1]]))
