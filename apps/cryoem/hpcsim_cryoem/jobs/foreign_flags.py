"""The flags of RELION's programs that are no setting here: which are accepted, and which refused.

Names are without their dashes, and may hold the wildcard *.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import hpcsim
from hpcsim_cryoem.jobs.settings import AbInitio, Class2D, Class3D, Iterative, Refine

TUNING = (
    "j", "pool", "gpu", "cpu", "sycl", "free_gpu_memory", "preread_images", "no_parallel_disc_io",
    "dont_combine_weights_via_disc", "keep_free_scratch", "keep_scratch", "reuse_scratch",
    "onthefly_shifts", "verb",
)  # fmt: skip

_SHORTCUTS = ("skip_gridding", "dont_skip_gridding")
_CLASS_SHORTCUTS = ("fast_subsets", "allow_coarser_sampling")
_GRADIENT = ("grad", "grad_*", "mu", "class_inactivity_threshold")
_STOCHASTIC = ("sgd", "sgd_*", "stochastic_em")
_STOCHASTIC_PHASES = {"sgd_ini_iter": 50, "sgd_inbetween_iter": 200, "sgd_fin_iter": 50}
_OF_REFERENCE = ("firstiter_cc", "ctf_corrected_ref", "trust_ref_size")
_OF_REFINE = ("auto_refine", "split_random_halves")

# For each job of `relion_refine`, the flags that it ignores and those that it implies.
_ACCEPTED: dict[type[Iterative], tuple[tuple[str, ...], tuple[str, ...]]] = {
    Class2D: ((*_CLASS_SHORTCUTS, *_GRADIENT), ("grad", "fast_subsets")),
    Class3D: (_CLASS_SHORTCUTS, _OF_REFERENCE),
    Refine: (("auto_ignore_angles", "auto_resol_angles"), (*_OF_REFERENCE, *_OF_REFINE)),
    AbInitio: (("auto_sampling", *_GRADIENT, *_STOCHASTIC), ("denovo_3dref", "grad", "sgd")),
}

_LACKING = {
    "helical processing": ("helix", "helical_*", "ignore_helical_symmetry", "bimodal_psi"),
    "tomography": ("ios", "tomograms", "trajectories", "*subtomo*", "ctf3d_*", "offset_range_?"),
    "Blush regularisation": ("blush", "blush_*"),
    "multi-body refinement": ("multibody_*", "reconstruct_subtracted_bodies"),
    "symmetry relaxation": ("relax_sym",),
    "local symmetry": ("local_symmetry",),
    "a second mask": ("solvent_mask2", "lowpass_mask", "fourier_mask"),
    "a prior on one angle alone": ("sigma_rot", "sigma_tilt", "sigma_psi", "limit_tilt"),
    "a search of shifts alone": ("skip_rotate",),
    "external reconstruction": ("external_reconstruct",),
    "a self-organising map": ("som", "som_*"),
    "a fixed or scheduled prior": ("tau", "tau2_fudge_scheme", "fix_sigma_*"),
    "alignment by correlation alone": ("always_cc",),
    "phase flipping alone": ("only_flip_phases",),
    "a padded CTF": ("pad_ctf",),
    "a reference that is not CTF-corrected": ("ctf_uncorrected_ref",),
}
_REFUSED = {
    "continue": "to go on with a run, repeat its first command with --restart. A run of RELION's "
    "cannot be continued: give its _data.star as --i, and its map as --ref",
    "only_do_unfinished": "to go on with a run, repeat its first command with --restart",
    **{name: f"hpcsim lacks {what}" for what, names in _LACKING.items() for name in names},
}


@dataclass(frozen=True)
class Foreign:
    """What a job does with flags that are none of its settings."""

    ignored: Collection[str] = ()
    """They would change how RELION gets there, and the run says that they have no effect."""
    implied: Collection[str] = ()
    """They ask for what the job does anyway."""
    refused: Mapping[str, str] = field(default_factory=dict)
    """With the reason."""

    def take(self, command: hpcsim.Command) -> None:
        """Remove them from a command."""
        names = list(command.flags)
        implied = [name for name in names if _among(name, self.implied)]
        ignored = [n for n in names if n not in implied and _among(n, [*TUNING, *self.ignored])]
        for name in names:
            for pattern, reason in [*self.refused.items(), *_REFUSED.items()]:
                if name not in (*implied, *ignored) and fnmatchcase(name, pattern):
                    raise hpcsim.InputError(f"--{name} is not supported: {reason}")
        if ignored:
            command.remarks.append(f"These have no effect here: --{', --'.join(ignored)}.")
        if "gpu" in ignored and command.flags["gpu"]:
            command.remarks.append("CUDA_VISIBLE_DEVICES chooses the GPUs, not --gpu.")
        for name in (*implied, *ignored):
            del command.flags[name]


def _among(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name, each) for each in patterns)


def of_relion_refine(settings: type[Iterative]) -> Foreign:
    """One program of RELION's is four jobs here, so a flag may belong to another job."""
    refused = {
        **dict.fromkeys(_OF_REFINE, "it belongs to the job refine"),
        **dict.fromkeys(("denovo_3dref", *_STOCHASTIC), "it belongs to the job abinitio"),
        **dict.fromkeys(_GRADIENT, "only abinitio and class2d work in mini-batches"),
    }
    for kind, (ignored, implied) in _ACCEPTED.items():
        if issubclass(settings, kind):
            return Foreign((*_SHORTCUTS, *ignored), implied, refused)
    return Foreign(_SHORTCUTS, (), refused)


def translate(settings: type[Iterative], command: hpcsim.Command) -> None:
    """The flags of `relion_refine` that set a key in another way than by their value."""
    flags = command.flags
    for key in ("norm", "scale"):
        if f"no_{key}" in flags:
            del flags[f"no_{key}"]
            flags[key] = "false"
    if issubclass(settings, Class2D) and "grad" in flags:
        flags.pop("iter", None)
        command.remarks.append(
            "--grad: class2d plans its own mini-batches, in place of those that --iter counts. "
            "--iterations sets how many."
        )
    if issubclass(settings, AbInitio) and flags.keys() & _STOCHASTIC_PHASES.keys():
        counts = {name: flags.pop(name, str(n)) or "" for name, n in _STOCHASTIC_PHASES.items()}
        for name, text in counts.items():
            if not (text.isdecimal() and len(text) < 10):
                raise hpcsim.InputError(f"--{name} must be a whole number, not {text!r:.60}")
        flags.setdefault("iter", str(sum(map(int, counts.values()))))
