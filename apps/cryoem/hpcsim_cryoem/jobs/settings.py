"""The settings that jobs share, with RELION's flags and the defaults of RELION 5's GUI.

A step is the one that the GUI writes on the command line: that of the coarse search, which is twice
the one that it shows.
"""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

import hpcsim
from hpcsim import Flag
from hpcsim_cryoem.formats.unset import UNSET, unset_is

MOST_SIGNIFICANT = 2000
_FewSignificant = Annotated[int, Field(ge=1, le=100_000), unset_is(128), Flag("maxsig")]


def _file_name(name: str) -> str:
    if not 0 < len(name.encode(errors="replace")) <= 200 or not name.isprintable():
        raise ValueError(f"a name has 1 to 200 bytes of printable text, unlike {name!r:.60}")
    if "/" in name or name in (".", ".."):
        raise ValueError(f"{name!r} must be a name with no folder: --output gives the folder")
    return name


def _only_one(classes: int) -> int:
    if classes != 1:
        raise ValueError(f"refine makes one map, not {classes}: class3d sorts into several")
    return classes


FileName = Annotated[str, AfterValidator(_file_name)]
"""The name, or the start of the names, of files in the output folder."""

_Length = Annotated[float, Field(gt=0, le=1e5)]
_Iterations = Annotated[int, Field(ge=1, le=9999), Flag("iter")]
_Classes = Annotated[int, Field(ge=1, le=999), Flag("K")]
_Fudge = Annotated[float, Field(gt=0, le=1e4)]
_Pad = Annotated[int, Field(ge=1, le=2)]
_Range = Annotated[float, Field(ge=0, le=100), Flag("offset_range")]
_Order = Annotated[int, Field(ge=0, le=8)]


class ParticleInput(hpcsim.Settings):
    """What a job that reads particles needs to find them."""

    particles: Annotated[Path, Flag("i")]
    """A STAR file of RELION 3.0 to 5, or a .cs file of cryoSPARC."""
    project: Path = Path()
    """The folder from which the paths of images start. "." is the working folder, or a case
    file's own."""
    scratch_dir: Path | None = None
    """A folder on a local disk, to which the images are copied for the length of the run."""
    memory_GB: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """The most that a rank uses to keep images in memory. Default: what is free."""
    pixel_size_A: Annotated[Annotated[float, Field(gt=0, le=1000)] | None, Flag("angpix")] = None
    """For a file that gives none."""
    dont_check_norm: bool = False
    """Take images whose background is far from 0, or a few of which outweigh the rest."""


class Iterative(ParticleInput):
    """What the jobs of `relion_refine` share."""

    prefix: FileName = "run"
    """The start of the names of its files."""
    iterations: _Iterations = 25
    """Passes over the particles. The restart of a stopped run may raise it."""
    classes: _Classes = 1
    """The number of classes."""
    tau2_fudge: _Fudge = 4.0
    """The regularisation T. More gives the data more weight, and noisier maps."""
    particle_diameter_A: Annotated[_Length, Flag("particle_diameter")] = 200.0
    """Of the circle that masks the images, and the sphere that masks the references."""
    ctf: bool = True
    """Correct for the CTF."""
    ctf_intact_first_peak: bool = False
    """Leave the amplitudes as they are up to the CTF's first peak."""
    ctf_phase_flipped: bool = False
    """The images have had their phases flipped."""
    zero_mask: bool = True
    """Flatten the images outside the particle's diameter, for the alignment."""
    flatten_solvent: bool = True
    """Mask the references in each iteration."""
    norm: bool = True
    """Fit a normalisation for each particle."""
    scale: bool = True
    """Fit an intensity scale for each group of particles."""
    pad: _Pad = 2
    """The oversampling of the references' transforms: 1 or 2. 1 takes an eighth of the memory."""
    oversampling: Annotated[int, Field(ge=0, le=2)] = 1
    """How often the fine search halves the steps of the coarse one: 0 to 2."""
    offset_range_px: _Range = 5.0
    """How far from its last origin a particle is looked for."""
    offset_step_px: Annotated[float, Field(ge=0.05, le=100), Flag("offset_step")] = 2.0
    """Between the shifts of the coarse search."""
    max_significant: Annotated[
        int, Field(ge=1, le=100_000), unset_is(MOST_SIGNIFICANT), Flag("maxsig")
    ] = MOST_SIGNIFICANT
    """The most coarse poses that a particle keeps for the fine search. -1 is the default."""
    strict_highres_exp_A: Annotated[_Length | None, UNSET, Flag("strict_highres_exp")] = None
    """The finest resolution that the alignment may use. Default: no limit."""
    seed: Annotated[int, Field(ge=0, lt=2**63), unset_is(0), Flag("random_seed")] = 0
    """Of all that is drawn at random."""
    solvent_mask: Path | None = None
    """A mask for the references, in place of the sphere."""


class Class2D(Iterative):
    """Sort particles into classes of like views, and average each."""

    classes: _Classes = 50
    tau2_fudge: _Fudge = 2.0
    # Its coarse grid is dense enough to rank the fine poses, so more would only cost time.
    max_significant: _FewSignificant = 128
    psi_step_deg: Annotated[float, Field(ge=0.1, le=360), Flag("psi_step")] = 12.0
    """Between the in-plane angles of the coarse search."""
    skip_align: bool = False
    """Keep the input's poses, and only classify."""
    center_classes: bool = True
    """Move each class to its centre of mass, in each iteration."""
    mini_batches: bool = True
    """In a large set, take only some particles in each iteration but the last two."""


class Iterative3D(Iterative):
    """What the jobs that make maps share."""

    symmetry: Annotated[str, Flag("sym")] = "C1"
    """The point group: Cn, Dn, T, O or I."""
    healpix_order: _Order = 2
    """Of the coarse search's directions: 2 is 15 degrees, and each order more halves that."""


class FromReference(Iterative3D):
    """What the jobs that start from a map share."""

    reference: Annotated[Path, Flag("ref")]
    """The map to start from. Its grey scale does not matter."""
    initial_low_pass_A: Annotated[float, Field(ge=0, le=1e5), unset_is(0), Flag("ini_high")] = 60.0
    """The resolution to which the reference is filtered. 0 for none."""
    sigma_angle_deg: Annotated[
        Annotated[float, Field(gt=0, le=180)] | None, UNSET, Flag("sigma_ang")
    ] = None
    """Search within about 3 times this of a particle's last pose, at first the input's, in steps
    no wider than this. Default: search all."""


class Class3D(FromReference):
    """Sort particles into classes of like structure, and make a map of each."""

    skip_align: bool = False
    """Keep the input's poses, and only classify."""


class Refine(FromReference):
    """Refine one map from two independent half sets, until it gets no better."""

    iterations: Annotated[_Iterations, Flag("auto_iter_max")] = 100
    """The most iterations. It stops by itself when it has converged."""
    classes: Annotated[int, AfterValidator(_only_one), Flag("K")] = 1
    """Always 1."""
    tau2_fudge: _Fudge = 1.0
    auto_local_healpix_order: _Order = 4
    """The order from which searches are local."""
    low_resol_join_halves_A: Annotated[
        float, Field(ge=0, le=1e5), unset_is(0), Flag("low_resol_join_halves")
    ] = 40.0
    """The half sets share the frequencies below this resolution. 0 for none."""
    solvent_correct_fsc: bool = False
    """Use the FSC within the solvent mask, corrected by phase randomisation."""


class AbInitio(Iterative3D):
    """Make a first map, with no reference."""

    iterations: _Iterations = 200
    """Mini-batches of particles."""
    pad: _Pad = 1
    # Its posteriors are flat for long. More poses would take thrice the time, for no better map.
    max_significant: _FewSignificant = 128
    healpix_order: _Order = 1
    offset_range_px: _Range = 6.0
