"""One HTML page that needs no other file, no script and no network."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from hpcsim_cryoem.imaging.poses import Reals, matrices_of
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.maps.spectra import GOLD_STANDARD
from hpcsim_cryoem.reports.charts import direction_chart, line_chart, round_ticks
from hpcsim_cryoem.reports.pictures import grey_levels, png_address

_STYLE = """
body { margin: 0 auto; padding: 28px 20px; max-width: 1160px; background: #f3f5f8; color: #1c2733;
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0 0 18px; font-size: 26px }
h2 { margin: 0 0 12px; font-size: 16px }
main { display: grid; gap: 16px;
  grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)) }
section { padding: 16px 20px; background: #fff; border: 1px solid #dde3ea; border-radius: 8px;
  break-inside: avoid; overflow-x: auto }
.wide { grid-column: 1 / -1 }
dl { display: flex; flex-wrap: wrap; gap: 12px 36px; margin: 0 }
dt, figcaption, .legend, th { color: #586777; font-size: 13px }
dd { margin: 0; font-weight: 600 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: 4px 14px; border-bottom: 1px solid #e6eaef; text-align: right }
.gallery { display: grid; gap: 8px; grid-template-columns: repeat(auto-fill, minmax(104px, 1fr)) }
.slices { display: grid; gap: 8px; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
figure { margin: 0; text-align: center }
img { display: block; width: 100%; border-radius: 4px }
svg { display: block; width: 100% }
text { font-size: 12px; fill: #44525f }
.grid { stroke: #e3e8ee }
.level { stroke: #44525f; stroke-dasharray: 5 4 }
.graticule { fill: none; stroke: #6b7a89; stroke-width: .6 }
.line { fill: none; stroke-width: 2; stroke-linejoin: round }
.dots { stroke-width: 6; stroke-linecap: round }
.legend { display: flex; flex-wrap: wrap; justify-content: center; gap: 2px 18px; margin: 4px 0 0;
  padding: 0; list-style: none }
.legend i { display: inline-block; width: 16px; height: 3px; margin: 0 6px 3px 0 }
"""


class Report:
    """Sections come in the order of the calls. Arrays are on the host, and all text is escaped."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._sections: list[str] = []

    def facts(self, facts: Mapping[str, object]) -> None:
        items = (f"<div><dt>{_text(k)}</dt><dd>{_text(v)}</dd></div>" for k, v in facts.items())
        self._add("", f"<dl>{''.join(items)}</dl>", wide=True)

    def table(self, title: str, columns: Mapping[str, Iterable[Any]]) -> None:
        rows = [_row("th", columns), *(_row("td", each) for each in zip(*columns.values()))]
        self._add(title, f"<table>{''.join(rows)}</table>", wide=True)

    def gallery(self, title: str, images: npt.ArrayLike, captions: Sequence[str]) -> None:
        """Images (count, y, x), each on its own grey scale."""
        pairs = zip(np.asarray(images), captions, strict=True)
        figures = "".join(_figure(grey_levels(image), text, 128) for image, text in pairs)
        self._add(title, f'<div class="gallery">{figures}</div>', wide=True)

    def slices(self, title: str, values: npt.ArrayLike, pixel_A: float) -> None:
        """A map's three central sections on one grey scale, and its sum along each axis."""
        volume = np.asarray(values)
        cuts = grey_levels([volume.take(len(volume) // 2, axis) for axis in range(3)])
        sums = grey_levels([volume.sum(axis) for axis in range(3)])
        captions = [f"{name} = 0" for name in "zyx"] + [f"sum along {name}" for name in "zyx"]
        figures = "".join(_figure(*pair, 256) for pair in zip([*cuts, *sums], captions))
        heading = f"{title} ({len(volume) * pixel_A:.0f} Å across)"
        self._add(heading, f'<div class="slices">{figures}</div>', wide=True)

    def curves(
        self,
        title: str,
        x: npt.ArrayLike,
        curves: Mapping[str, npt.ArrayLike],
        x_label: str,
        y_label: str,
    ) -> None:
        """Points that are not finite are left out."""
        along, lines = np.asarray(x, float), _reals(curves)
        ticks = round_ticks(along), round_ticks(np.concatenate([[], *lines.values()]))
        self._add(title, line_chart(along, lines, (x_label, y_label), ticks))

    def fsc(
        self, title: str, curves: Mapping[str, npt.ArrayLike], box: int, pixel_A: float
    ) -> None:
        """Curves from shell 0 on, against frequency, with the resolution on the axis."""
        lines, marks = _reals(curves), np.linspace(0, box // 2, 7).tolist()
        x_ticks = {shell: f"{box * pixel_A / shell:.3g}" if shell else "∞" for shell in marks}
        y_ticks = round_ticks(np.concatenate([[-0.01, 1], *lines.values()]))
        shells, labels = np.arange(box // 2 + 1, dtype=float), ("Resolution (Å)", "FSC")
        self._add(title, line_chart(shells, lines, labels, (x_ticks, y_ticks), GOLD_STANDARD))

    def directions(self, title: str, angles_deg: npt.ArrayLike, symmetry: str = "C1") -> None:
        """How many rows of (rot, tilt, psi) look along each direction, or along a copy of it."""
        views = matrices_of(np.reshape(angles_deg, (-1, 3)))[:, 2]
        self._add(title, direction_chart(views, point_group(symmetry)))

    def write(self, path: Path) -> None:
        title = escape(self._title)
        page = (
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{title}</title><style>{_STYLE}</style></head>\n"
            f"<body><h1>{title}</h1><main>\n{''.join(self._sections)}</main></body></html>\n"
        )
        path.write_text(page, "utf-8", errors="replace")  # A file's name may be any bytes.

    def _add(self, title: str, content: str, wide: bool = False) -> None:
        heading = f"<h2>{escape(title)}</h2>" * bool(title)
        kind = ' class="wide"' * wide
        self._sections.append(f"<section{kind}>{heading}{content}</section>\n")


def _reals(curves: Mapping[str, npt.ArrayLike]) -> dict[str, Reals]:
    return {name: np.asarray(each, float) for name, each in curves.items()}


def _text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return "none" if value is None else escape(str(value))


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{_text(each)}</{tag}>' for each in cells)}</tr>"


def _figure(levels: npt.NDArray[np.uint8], caption: str, most_px: int) -> str:
    text, address = _text(caption), png_address(levels, most_px)
    return f'<figure><img alt="{text}" src="{address}"><figcaption>{text}</figcaption></figure>'
