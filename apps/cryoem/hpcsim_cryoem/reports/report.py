"""A report with the sections that images, maps and poses need."""

from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.imaging.poses import matrices_of
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.maps.spectra import GOLD_STANDARD
from hpcsim_cryoem.reports.charts import direction_chart
from hpcsim_cryoem.reports.pictures import grey_levels


class Report(hpcsim.Report):
    def gallery(self, title: str, images: npt.ArrayLike, captions: Sequence[str]) -> None:
        """Images (count, y, x), each on its own grey scale."""
        self.images(title, map(grey_levels, np.asarray(images)), captions)

    def slices(self, title: str, values: npt.ArrayLike, pixel_A: float) -> None:
        """A map's three central sections on one grey scale, and its sum along each axis."""
        volume = np.asarray(values)
        cuts = grey_levels([volume.take(len(volume) // 2, axis) for axis in range(3)])
        sums = grey_levels([volume.sum(axis) for axis in range(3)])
        captions = [f"{name} = 0" for name in "zyx"] + [f"sum along {name}" for name in "zyx"]
        heading = f"{title} ({len(volume) * pixel_A:.0f} Å across)"
        self.images(heading, [*cuts, *sums], captions, large=True)

    def fsc(
        self, title: str, curves: Mapping[str, npt.ArrayLike], box: int, pixel_A: float
    ) -> None:
        """Curves from shell 0 on, against frequency, with the resolution on the axis."""
        lines = {name: np.asarray(each, float) for name, each in curves.items()}
        marks = np.linspace(0, box // 2, 7).tolist()
        x_ticks = {shell: f"{box * pixel_A / shell:.3g}" if shell else "∞" for shell in marks}
        y_ticks = hpcsim.charts.round_ticks(np.concatenate([[-0.01, 1], *lines.values()]))
        shells, labels = np.arange(box // 2 + 1, dtype=float), ("Resolution (Å)", "FSC")
        chart = hpcsim.charts.line_chart(shells, lines, labels, (x_ticks, y_ticks), GOLD_STANDARD)
        self.section(title, chart)

    def directions(self, title: str, angles_deg: npt.ArrayLike, symmetry: str = "C1") -> None:
        """How many rows of (rot, tilt, psi) look along each direction, or along a copy of it."""
        views = matrices_of(np.reshape(angles_deg, (-1, 3)))[:, 2]
        self.section(title, direction_chart(views, point_group(symmetry)))
