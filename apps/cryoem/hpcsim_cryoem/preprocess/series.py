"""How a job goes over movies or micrographs, each of which has files of its own."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

import hpcsim
from hpcsim import Flag
from hpcsim_cryoem.formats.micrographs import MICROGRAPH, Micrographs, name_from, read_micrographs
from hpcsim_cryoem.formats.unset import UNSET


class SeriesInput(hpcsim.Settings):
    """What such a job needs to find them. It adds the key for its `--i`."""

    label: ClassVar[str] = MICROGRAPH

    project: Path = Path()
    """The folder from which the paths in STAR files start. "." is the working folder, or a case
    file's own."""
    pixel_size_A: Annotated[
        Annotated[float, Field(ge=0.01, le=1000)] | None, UNSET, Flag("angpix")
    ] = None
    """For input that gives none, as the next three."""
    voltage_kV: Annotated[Annotated[float, Field(ge=1, le=3000)] | None, UNSET, Flag("voltage")] = (
        None
    )
    """Of the microscope."""
    cs_mm: Annotated[Annotated[float, Field(ge=0, le=100)] | None, Flag("cs")] = None
    """The spherical aberration."""
    amplitude_contrast: Annotated[float, Field(ge=0, le=1)] | None = None
    """As a fraction."""

    def listed(self, path: Path, needed: Sequence[str] = (), label: str = "") -> Micrographs:
        """As `read_micrographs`, with these settings."""
        given = {
            "angpix": self.pixel_size_A,
            "voltage": self.voltage_kV,
            "cs": self.cs_mm,
            "amplitude_contrast": self.amplitude_contrast,
        }
        return read_micrographs(path, self.project, label or self.label, given, needed)


def over_series(
    series: Micrographs,
    endings: Sequence[str],
    read: Callable[[int], Any],
    work: Callable[[int, Any, list[Path]], Any],
    results: Callable[[hpcsim.Output, list[int], list[Any]], Mapping[str, Any]],
    *,
    lane_bytes: float,
    ahead: int = 1,
    most_lanes: int | None = None,
    stamp: Callable[[int], str] = lambda row: "",
) -> hpcsim.Simulation:
    """As `hpcsim.Simulation.over_items`, with a file for each stem and each of `endings`.

    `results` gets the rows that were not skipped, and their records. `lane_bytes` is the memory
    that the work on one takes. The job's `Estimate.steps` must be `len(series)`. `stamp` is
    as in `hpcsim.Item`.
    """
    items = [
        hpcsim.Item(name, [stem + ending for ending in endings], path, stamp(row))
        for row, (name, stem, path) in enumerate(zip(series.names, series.stems, series.paths))
    ]
    lanes = int(0.8 * hpcsim.default_context().free_bytes() / max(lane_bytes, 1)) - ahead
    return hpcsim.Simulation.over_items(
        items,
        read,
        work,
        lambda output, records: results(output, list(records), list(records.values())),
        lanes=max(1, min(lanes, most_lanes or lanes)),
        ahead=ahead,
    )


def written(series: Micrographs, rows: Sequence[int], folder: Path, ending: str) -> list[str]:
    """The names, for a STAR file, of the files that those rows have in an output folder."""
    return [name_from(series.project, folder / (series.stems[row] + ending)) for row in rows]
