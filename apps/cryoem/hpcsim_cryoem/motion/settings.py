"""The keys of the job `motion`, and what can be checked before any movie is aligned."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

import hpcsim
from hpcsim import Flag
from hpcsim_cryoem.formats.micrographs import MOVIE, Micrographs
from hpcsim_cryoem.formats.movies import Movie, open_movie, read_image, refuse_foreign
from hpcsim_cryoem.formats.mrc import Singles
from hpcsim_cryoem.formats.optics import Optics
from hpcsim_cryoem.formats.unset import unset_is
from hpcsim_cryoem.motion.camera import clear_match, oriented, size_of
from hpcsim_cryoem.motion.correction import Treatment, binned_shape
from hpcsim_cryoem.preprocess.series import SeriesInput

_NONE_BELOW_1 = unset_is(None, 0)
_Patches = Annotated[int, Field(ge=1, le=30)]
_LEAST_FRAMES, _LEAST_SIDE = 3, 64
_TRIED = 8
"""Readable movies, of which one must have the size of the gain reference."""


class MotionSettings(SeriesInput):
    """Align the frames of movies, weight them by their dose, and add them up."""

    label: ClassVar[str] = MOVIE

    movies: Annotated[Path, Flag("i")]
    """A STAR file, or a pattern such as "Movies/*.tif". Movies are MRC or TIFF."""
    gain_reference: Annotated[Path | None, Flag("gainref")] = None
    """An MRC or TIFF image by which frames are multiplied. Its zeros are dead pixels."""
    gain_rotation: Annotated[int, Field(ge=0, le=3), Flag("gain_rot")] = 0
    """Quarter turns of the gain reference, clockwise as relion_display shows it."""
    gain_flip: Annotated[int, Field(ge=0, le=2)] = 0
    """After the turns: 1 for upside down, 2 for left to right."""
    defect_file: Path | None = None
    """An image that is not 0 at bad pixels, or a .txt file with a box on each line: x y w h."""
    skip_defect: bool = False
    """Do not look for hot pixels."""
    dose_per_frame_e_per_A2: Annotated[
        Annotated[float, Field(ge=0, le=100)] | None, Flag("dose_per_frame")
    ] = None
    """Giving it turns on dose weighting."""
    dose_weighting: bool | None = None
    """Default: if the dose is given."""
    pre_exposure_e_per_A2: Annotated[float, Field(ge=0, le=1000), Flag("preexposure")] = 0
    """The dose before the first frame."""
    first_frame: Annotated[int, Field(ge=1), Flag("first_frame_sum")] = 1
    """Earlier frames are left out."""
    last_frame: Annotated[
        Annotated[int, Field(ge=1)] | None, _NONE_BELOW_1, Flag("last_frame_sum")
    ] = None
    """Default: the movie's last."""
    patches_x: Annotated[_Patches, Flag("patch_x")] = 5
    """With fewer than 3 along x or y, only whole frames are aligned."""
    patches_y: Annotated[_Patches, Flag("patch_y")] = 5
    """As patches_x."""
    bin_factor: Annotated[float, Field(ge=1, le=32)] = 1
    """The micrographs' pixel over the movies', by cutting the transform. It need not be whole."""
    save_noDW: bool = False
    """Also write each sum without weights, as NAME_noDW.mrc."""
    spectrum_frames: Annotated[
        Annotated[int, Field(ge=1)] | None, _NONE_BELOW_1, Flag("grouping_for_ps")
    ] = None
    """Also write NAME_PS.mrc for CTF estimation: the amplitudes of sums of so many frames."""
    spectrum_size_px: Annotated[int, Field(ge=32, le=4096, multiple_of=2), Flag("ps_size")] = 512
    """Of that spectrum."""
    early_dose_e_per_A2: Annotated[float, Field(ge=0), Flag("dose_motionstats_cutoff")] = 4
    """Drift up to this dose counts as early."""
    float16: bool = False
    """Write micrographs in half precision, which RELION reads from version 4 on."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.dose_weighting and not self.dose_per_frame_e_per_A2:
            raise ValueError("dose weighting needs the dose: give --dose_per_frame")
        if self.last_frame and self.last_frame - self.first_frame + 1 < _LEAST_FRAMES:
            raise ValueError(
                f"frames {self.first_frame} to {self.last_frame} are fewer than {_LEAST_FRAMES}"
            )
        return self

    @property
    def weighted(self) -> bool:
        return bool(self.dose_per_frame_e_per_A2) and self.dose_weighting is not False

    @property
    def turns_gain(self) -> bool:
        return bool(self.gain_reference and (self.gain_rotation or self.gain_flip))

    def series(self) -> Micrographs:
        refuse_foreign(self.movies)  # Before any other flag is asked for.
        found = self.listed(self.movies, ["rlnVoltage"])
        for path in found.paths:
            refuse_foreign(path)
        return found

    def treatment(self, optics: Optics) -> Treatment:
        return Treatment(
            optics.pixel_A,
            optics.voltage_kV,
            self.dose_per_frame_e_per_A2 or 0,
            self.weighted,
            (self.patches_y, self.patches_x),
            self.bin_factor,
            not self.skip_defect,
            self.save_noDW and self.weighted,
            self.spectrum_frames or 0,
            self.spectrum_size_px,
        )

    def used(self, movie: Movie) -> tuple[int, int, int]:
        """The shape of the frames that count. A movie that cannot be aligned is refused."""
        count, height, width = movie.shape
        used = min(self.last_frame or count, count) - self.first_frame + 1
        if used < _LEAST_FRAMES:
            raise hpcsim.InputError(
                f"{movie.path} has {count} frame{'s' * (count > 1)}, and at least "
                f"{_LEAST_FRAMES} from frame {self.first_frame} on are needed"
            )
        if min(height, width) < _LEAST_SIDE:
            raise hpcsim.InputError(
                f"{movie.path} has frames of {size_of(movie.shape)}, below {_LEAST_SIDE} a side"
            )
        sides = np.array(binned_shape(movie.shape, self.bin_factor)) * self.bin_factor
        if abs(sides - (height, width)).max() > 0.05:
            raise hpcsim.InputError(
                f"{movie.path} has frames of {size_of(movie.shape)}, which bin_factor "
                f"{self.bin_factor:g} does not divide into whole pixels"
            )
        return used, height, width

    def sample(self, series: Micrographs) -> Movie:
        """The first movie that can be aligned, and that has the size of the gain reference."""
        wanted, others, fault = None, [], None
        if self.gain_reference:
            wanted = open_movie(self.gain_reference).shape[1:][:: (-1) ** self.gain_rotation]
        for path in series.paths:
            try:
                self.used(movie := open_movie(path))
            except hpcsim.InputError as error:
                fault = fault or error
                continue
            if wanted in (None, movie.shape[1:]):
                return movie
            others.append(movie)
            if len(others) == _TRIED:
                break
        if not (others and wanted):
            raise hpcsim.InputError(f"none of the movies can be used. The first: {fault}")
        across = wanted[::-1] == others[0].shape[1:]
        raise hpcsim.InputError(
            f"the gain reference {self.gain_reference} is {size_of(wanted)}"
            f"{' once it is turned' * (self.gain_rotation % 2)}, and {others[0].path} has frames "
            f"of {size_of(others[0].shape)}: "
            + ("turn it a quarter further with --gain_rot" if across else "is it another camera's?")
        )

    def gain(self, sample: Movie) -> Singles | None:
        """Turned and flipped. It is refused if the sample shows that it would do harm."""
        if not self.gain_reference:
            return None
        gain, way = read_image(self.gain_reference), (self.gain_rotation, self.gain_flip)
        match = None
        with suppress(hpcsim.InputError):  # That movie is skipped in its turn.
            counts = np.empty((min(sample.shape[0], 4), *sample.shape[1:]), sample.dtype)
            match = clear_match(gain, sample.read(counts), *way)
        if not match:
            return oriented(gain, *way)
        better, undoes = match
        flags = f" with --gain_rot {better[0]} --gain_flip {better[1]}" * (better != way)
        raise hpcsim.InputError(
            f"the gain reference {self.gain_reference} lies the wrong way: it undoes the "
            f"pattern of {sample.path}{flags}"
            if undoes
            else f"the gain reference {self.gain_reference} would double the pattern of "
            f"{sample.path}, since frames are multiplied by it: give its reciprocal{flags}, or "
            "none if the movies are corrected already"
        )
