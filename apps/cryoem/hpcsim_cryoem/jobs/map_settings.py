"""The settings of the jobs that work on maps alone, with the defaults of RELION's GUI."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

import hpcsim
from hpcsim import Flag
from hpcsim_cryoem.formats.unset import UNSET
from hpcsim_cryoem.jobs.settings import FileName

_Pixel = Annotated[Annotated[float, Field(ge=0.01, le=1000)] | None, UNSET]
_Resolution = Annotated[float, Field(ge=-1, le=1e5)]


def _of_a_map(name: str) -> str:
    return name if name.endswith((".mrc", ".map")) else name + ".mrc"


class Mask(hpcsim.Settings):
    """Make a soft mask around a map's density."""

    map: Annotated[Path, Flag("i")]
    """An MRC file."""
    name: Annotated[FileName, AfterValidator(_of_a_map)] = "mask.mrc"
    """Of the mask's file."""
    pixel_size_A: Annotated[_Pixel, Flag("angpix")] = None
    """Default, or -1: that of the map's header."""
    low_pass_A: Annotated[_Resolution, Flag("lowpass")] = 15
    """The resolution to which the map is filtered first. 0 or -1 for none."""
    threshold: Annotated[float, Field(ge=-1e30, le=1e30), Flag("ini_threshold")] = 0.02
    """Voxels of the filtered map that reach this are inside."""
    extend_px: Annotated[float, Field(ge=-100, le=100), Flag("extend_inimask")] = 3
    """Voxels nearer than this to those are inside too. A negative distance shrinks the mask."""
    soft_edge_px: Annotated[float, Field(ge=0, le=100), Flag("width_soft_edge")] = 3
    """The width of the cosine edge that is added outside."""
    invert: bool = False
    """Write 1 minus the mask."""


class Postprocess(hpcsim.Settings):
    """Measure the resolution of two half maps within a mask, and sharpen their mean."""

    half_map: Annotated[Path, Flag("i")]
    """One unfiltered half map."""
    other_half_map: Annotated[Path | None, Flag("i2")] = None
    """Default: the same name with half2 for half1, or the reverse."""
    mask: Path | None = None
    """A soft mask around the molecule. Without one, the resolution is underestimated."""
    prefix: FileName = "postprocess"
    """The start of the names of its files."""
    project: Path | None = None
    """The folder from which the paths in the STAR file start. Default: they are absolute."""
    pixel_size_A: Annotated[_Pixel, Flag("angpix")] = None
    """The calibrated pixel size. Default, or -1: that of the half maps' headers."""
    auto_bfac: bool | None = None
    """Fit the B-factor to the Guinier plot. Default: yes, unless one is given."""
    fit_from_A: Annotated[float, Field(gt=0, le=1e5), Flag("autob_lowres")] = 10
    """The lowest resolution in the fit."""
    fit_to_A: Annotated[float, Field(ge=0, le=1e5), Flag("autob_highres")] = 0
    """The highest resolution in the fit, if that is short of the measured one. 0 for no limit."""
    b_factor_A2: Annotated[Annotated[float, Field(ge=-1e5, le=1e5)] | None, Flag("adhoc_bfac")] = (
        None
    )
    """A B-factor to apply in place of a fitted one. A negative one sharpens."""
    mtf: Path | None = None
    """A STAR file with the detector's MTF, by which the map is divided."""
    mtf_pixel_size_A: Annotated[_Pixel, Flag("mtf_angpix")] = None
    """The detector's pixel size. Default: the map's."""
    skip_fsc_weighting: bool = False
    """Do not weigh the shells by their FSC."""
    low_pass_A: Annotated[_Resolution, Flag("low_pass")] = 0
    """The resolution to which the result is filtered. 0 for none, -1 for the measured one."""
    randomize_at_fsc: Annotated[float, Field(gt=0, le=1)] = 0.8
    """Phases are made random from where the unmasked FSC falls under this."""
    force_mask: bool = False
    """Keep the corrected FSC even if the unmasked one reaches further."""
    seed: Annotated[int, Field(ge=0, lt=2**63), Flag("random_seed")] = 0
    """Of the random phases."""

    @model_validator(mode="after")
    def _one_b_factor(self) -> Self:
        if self.auto_bfac and self.b_factor_A2:
            raise ValueError("--auto_bfac fits the B-factor and --adhoc_bfac gives it: choose one")
        if self.fit_to_A >= self.fit_from_A:
            raise ValueError("--autob_highres must be fewer Å than --autob_lowres")
        return self

    @property
    def fits_b_factor(self) -> bool:
        return self.b_factor_A2 is None if self.auto_bfac is None else self.auto_bfac
