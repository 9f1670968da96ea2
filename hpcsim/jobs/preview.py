"""Draw the middle section of a job's first field, for a look at a run that is going on."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.grid.grid import Grid
from hpcsim.jobs.progress import warn
from hpcsim.jobs.simulation import Simulation
from hpcsim.parallel.field import Field
from hpcsim.storage.drafts import draft_of
from hpcsim.storage.folder import PREVIEW, RunFolder

_PIXELS = 720
_MARGIN = 24

# From dark blue through green to yellow, rising in lightness.
_COLOURS = np.array([(40, 20, 90), (50, 100, 145), (35, 160, 135), (130, 210, 80), (250, 230, 40)])


def refresh_preview(simulation: Simulation, steps: int, folder: RunFolder | None) -> None:
    """Collective. A job with no field on a grid has no preview."""
    for name, field in simulation.fields.items():
        if isinstance(field.layout, Grid):
            section, lengths = _section(field, field.layout)
            if folder and section is not None:
                _publish(folder, section, lengths, _title(simulation, name, steps))
            return


def _section(field: Field, grid: Grid) -> tuple[HostArray | None, dict[str, float]]:
    """On rank 0, its first component across the two longest sides, indexed upwards and across."""
    points = dict(zip(grid.axes, grid.shape))
    shown = sorted(sorted(points, key=lambda axis: (-points[axis], axis))[:2])
    section = field.gather(
        tuple(
            slice(None, None, -(-n // _PIXELS)) if axis in shown else n // 2
            for axis, n in points.items()
        )
    )
    if section is not None:
        section = (section[..., 0] if field.components else section).astype(float)
        section = section.T if [axis for axis in points if axis in shown] == shown else section
    spacings = dict(zip(grid.axes, grid.spacing))
    return section, {axis: points[axis] * spacings[axis] for axis in shown}


def _title(simulation: Simulation, name: str, steps: int) -> str:
    if simulation.fields[name].components:
        name = simulation.component_names.get(name, [f"{name}[0]"])[0]
    done = simulation.clock.value
    when = f"t = {done * simulation.time_step:.6g} {simulation.time_unit}".strip()
    # Pillow's own font has few other letters.
    return f"{name} at {when} (step {done:,} of {steps:,})".encode("ascii", "replace").decode()


def _publish(
    folder: RunFolder, section: HostArray, lengths: Mapping[str, float], title: str
) -> None:
    draft = draft_of(path := folder.path / PREVIEW)
    try:
        folder.claim(PREVIEW)
        _draw(draft, section, lengths, title)
        draft.replace(path)
    except OSError as error:
        warn(f"{path} could not be written: {error.strerror}")
        with suppress(OSError):
            draft.unlink()


def _draw(path: Path, section: HostArray, lengths: Mapping[str, float], title: str) -> None:
    """With Pillow, in milliseconds. Importing Matplotlib would hold all ranks up for a second."""
    from PIL import Image, ImageDraw

    finite = section[np.isfinite(section)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    levels = np.clip(np.nan_to_num((section - low) / (high - low or 1)), 0, 1)
    (across, width), (up, height) = [*lengths.items(), ("", 0)][:2]
    aspect = np.clip(abs(height / width), 0.1, 10) if up else 0.4
    size = round(_PIXELS / max(1, aspect)), round(_PIXELS * min(1, aspect))
    picture = Image.new("RGB", (_PIXELS + 2 * _MARGIN, size[1] + 3 * _MARGIN), "white")
    pen, top, bottom = ImageDraw.Draw(picture), _MARGIN, _MARGIN + size[1]
    if up:
        colours = Image.fromarray(_coloured(levels[::-1]))
        picture.paste(colours.resize(size, Image.Resampling.NEAREST), (_MARGIN, top))
    else:
        places = np.linspace(_MARGIN, _MARGIN + size[0], levels.size)
        pen.line(np.column_stack([places, bottom - levels * size[1]]).ravel().tolist(), "navy", 2)
    pen.rectangle((_MARGIN, top, _MARGIN + size[0], bottom), outline="grey")
    pen.text((_MARGIN, 6), title, "black")
    if up:
        bar = _coloured(np.tile(np.linspace(0, 1, 200), (12, 1)))
        picture.paste(Image.fromarray(bar), (_MARGIN, bottom + 8))
    axes = f"{across} across" + f", {up} up" * bool(up)
    pen.text((_MARGIN, bottom + 24), f"from {low:.4g} to {high:.4g}; {axes}", "black")
    picture.save(path, "PNG", compress_level=1)


def _coloured(levels: HostArray) -> HostArray:
    stops = np.linspace(0, 1, len(_COLOURS))
    return np.stack([np.interp(levels, stops, each) for each in _COLOURS.T], -1).astype(np.uint8)
