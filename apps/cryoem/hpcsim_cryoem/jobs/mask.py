"""The job `mask`, which stands in for `relion_mask_create`."""

from typing import Any

import hpcsim
from hpcsim_cryoem.formats.mrc import write_map
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.map_settings import Mask
from hpcsim_cryoem.maps.filters import low_pass, nearest_shell
from hpcsim_cryoem.maps.inputs import pixel_size, read_density
from hpcsim_cryoem.maps.masks import grown, softened
from hpcsim_cryoem.reports.report import Report


def estimate(settings: Mask) -> hpcsim.Estimate:
    found = read_density(settings.map)
    box, pixel_A = len(found.values), pixel_size(settings.map, found, settings.pixel_size_A)
    return hpcsim.Estimate(
        size=f"a map of {box}³ voxels of {pixel_A:g} Å",
        other_reals={"the map, its transform and the mask": 6 * box**3},
    )


class _Masking:
    """Rank 0 does the work."""

    def __init__(self, settings: Mask, context: hpcsim.Context) -> None:
        self.settings, self.context = settings, context

    def select(self) -> None:
        """Part of the set-up, so that a wrong threshold leaves no failed run behind."""
        settings, found = self.settings, read_density(self.settings.map)
        self.pixel_A = pixel_size(settings.map, found, settings.pixel_size_A)
        self.density, what = self.context.xp.asarray(found.values), "the map"
        if settings.low_pass_A > 0:
            shell = nearest_shell(settings.low_pass_A, len(self.density), self.pixel_A)
            self.density = low_pass(self.density, shell)
            what = f"filtered to {settings.low_pass_A:g} Å, the map"
        self.range = float(self.density.min()), float(self.density.max())
        self.inside = self.density >= settings.threshold
        self._need_a_boundary(f"the threshold {settings.threshold:g}", what)
        self.inside = grown(self.inside, settings.extend_px)
        self._need_a_boundary(
            f"the threshold {settings.threshold:g}, extended by {settings.extend_px:g} pixels,",
            what,
        )

    def _need_a_boundary(self, cause: str, what: str) -> None:
        if self.inside.all() or not self.inside.any():
            raise hpcsim.InputError(
                f"{self.settings.map}: {cause} leaves "
                f"{'everything' if self.inside.any() else 'nothing'} in the mask: {what} spans "
                f"{self.range[0]:.4g} to {self.range[1]:.4g} (set --ini_threshold)"
            )

    def soften(self) -> None:
        mask = softened(self.inside, self.settings.soft_edge_px)
        self.mask = self.context.to_host(1 - mask if self.settings.invert else mask)

    def write(self, output: hpcsim.Output) -> dict[str, Any]:
        settings, share = self.settings, float(self.mask.mean(dtype=float))
        write_map(output.path(settings.name), self.mask, self.pixel_A)
        density, report = self.context.to_host(self.density), Report("Mask")
        report.facts(
            {
                "Share of the box": f"{share:.1%}",
                "Threshold": settings.threshold,
                "Range of the map": f"{self.range[0]:.4g} to {self.range[1]:.4g}",
                "Low-pass (Å)": settings.low_pass_A if settings.low_pass_A > 0 else None,
                "Extension (pixels)": settings.extend_px,
                "Soft edge (pixels)": settings.soft_edge_px,
                "Map": settings.map,
            }
        )
        report.slices("Mask", self.mask, self.pixel_A)
        report.slices("The map, as it was thresholded", density, self.pixel_A)
        report.slices("What the mask removes", density * (1 - self.mask), self.pixel_A)
        report.write(output.path("report.html"))
        return {"box": len(density), "pixel_size_A": self.pixel_A, "share_of_box": share}


def setup(settings: Mask, context: hpcsim.Context) -> hpcsim.Simulation:
    work = _Masking(settings, context)
    context.once(work.select)
    return hpcsim.Simulation.once(
        lambda: context.once(work.soften), lambda output: context.once(work.write, output)
    )


job = relion_job(
    Mask,
    estimate,
    setup,
    files=("{name}", "report.html"),
    name_key="name",
    refused={
        "z_percentage": "hpcsim lacks helical processing",
        "denovo": "hpcsim makes masks from maps alone",
        **dict.fromkeys(("and", "or", "and_not", "or_not"), "hpcsim makes a mask from one map"),
    },
    extendable=(),
)
