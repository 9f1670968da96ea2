"""One HTML page that needs no other file, no script and no network."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from hpcsim.storage.charts import Reals, line_chart, round_ticks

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
.picture { max-width: calc(var(--shape) * 420px); margin: 0 auto }
.picture img { aspect-ratio: var(--shape); object-fit: cover }
.picture img, .clock {
  animation: calc(var(--frames) * 0.1s) steps(var(--frames), jump-none) infinite }
.film img { animation-name: film }
.film .clock { height: 3px; margin-top: 3px; background: #586777; animation-name: clock }
@keyframes film { from { object-position: 0 0 } to { object-position: 0 100% } }
@keyframes clock { from { width: 0 } to { width: 100% } }
.scale { display: flex; justify-content: center; align-items: center; gap: 8px; margin-top: 8px;
  font-size: 13px }
.scale i { width: 50%; height: 10px }
.panels { display: grid; gap: 8px; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)) }
.panels text { font-size: 15px }
.panels figcaption { font-weight: 600 }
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
        self.section("", f"<dl>{''.join(items)}</dl>", wide=True)

    def table(self, title: str, columns: Mapping[str, Iterable[Any]]) -> None:
        rows = [_row("th", columns), *(_row("td", each) for each in zip(*columns.values()))]
        self.section(title, f"<table>{''.join(rows)}</table>", wide=True)

    def images(
        self,
        title: str,
        images: Iterable[npt.NDArray[np.uint8]],
        captions: Sequence[str],
        large: bool = False,
    ) -> None:
        """Grey levels, side by side. Row 0 is at the top."""
        pairs = zip(images, captions, strict=True)
        figures = "".join(_figure(image, text, 256 if large else 128) for image, text in pairs)
        self.section(
            title, f'<div class="{"slices" if large else "gallery"}">{figures}</div>', True
        )

    def picture(
        self,
        title: str,
        pixels: npt.NDArray[np.uint8],
        palette: npt.NDArray[np.uint8],
        caption: str,
        scale: tuple[float, float, npt.NDArray[np.uint8]],
    ) -> None:
        """(y, x) places in a palette of RGB rows, or (frames, y, x) for an animation.

        `scale` gives the values at the two ends of a colour bar, and the bar's colours.
        """
        from PIL import Image

        height, width = pixels.shape[-2:]
        frames, (low, high, colours) = pixels.size // (height * width), scale
        # The frames lie below each other, and the style sheet moves them past a window.
        image = Image.fromarray(pixels.reshape(-1, width))
        image.putpalette(palette.tobytes())
        ramp = ",".join(f"#{each.tobytes().hex()}" for each in colours)
        self.section(
            title,
            f'<figure class="picture{" film" * (frames > 1)}" '
            f'style="--shape:{width / height:.8f};--frames:{frames}">'
            f'<img alt="{escape(title)}" src="{_address(image)}"><div class="clock"></div>'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
            f'<div class="scale">{_text(low)}<i style="background:linear-gradient(90deg,{ramp})">'
            f"</i>{_text(high)}</div>",
        )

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
        self.section(title, line_chart(along, lines, (x_label, y_label), ticks))

    def panels(
        self,
        title: str,
        x: npt.ArrayLike,
        curves: Mapping[str, npt.ArrayLike],
        x_label: str,
        y_label: str,
    ) -> None:
        """As `curves`, with a small chart for each, all on one scale."""
        along, lines = np.asarray(x, float), _reals(curves)
        ticks = round_ticks(along), round_ticks(np.concatenate([[], *lines.values()]))
        figures = "".join(
            f"<figure><figcaption>{escape(name)}</figcaption>"
            f"{line_chart(along, {name: line}, (x_label, y_label), ticks)}</figure>"
            for name, line in lines.items()
        )
        self.section(title, f'<div class="panels">{figures}</div>', wide=True)

    def write(self, path: Path) -> None:
        title = escape(self._title)
        page = (
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{title}</title><style>{_STYLE}</style></head>\n"
            f"<body><h1>{title}</h1><main>\n{''.join(self._sections)}</main></body></html>\n"
        )
        path.write_text(page, "utf-8", errors="replace")  # A file's name may be any bytes.

    def section(self, title: str, content: str, wide: bool = False) -> None:
        """`content` is markup, such as `hpcsim.charts` makes. It alone is not escaped."""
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


def _address(image: Any) -> str:
    stream = io.BytesIO()
    image.save(stream, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


def _figure(levels: npt.NDArray[np.uint8], caption: str, most_px: int) -> str:
    from PIL import Image

    image = Image.fromarray(levels)
    text, address = _text(caption), _address(image.reduce(-(-max(image.size) // most_px)))
    return f'<figure><img alt="{text}" src="{address}"><figcaption>{text}</figcaption></figure>'
