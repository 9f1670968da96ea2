"""Make a job that also takes the command line of the RELION program that it stands in for."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import hpcsim
from hpcsim_cryoem.formats.optics import mtf_files
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.jobs.foreign_flags import TUNING, Foreign, of_relion_refine, translate
from hpcsim_cryoem.jobs.pipeline import pipeline_control
from hpcsim_cryoem.jobs.settings import Iterative, ParticleInput

_WHERE_AND_HOW_FAST = ("project", "scratch_dir", "memory_GB")
_OF_AN_ITERATION = ("_it*_data.star", "_it*_model.star", "_it*_class???.mrc", "_it*_classes.mrcs")

# The GUI says "no" to these by leaving them out: each one's key, its flag, and the value for "no".
_NO_IF_ABSENT = [
    *((key, key, "false") for key in ("ctf", "zero_mask", "flatten_solvent", "center_classes")),
    ("initial_low_pass_A", "ini_high", "0"),
]


def relion_job(
    settings: type[hpcsim.Settings],
    estimate: Callable[[Any], hpcsim.Estimate],
    setup: Callable[[Any, hpcsim.Context], hpcsim.Simulation],
    files: Sequence[str] | Callable[[Any], Sequence[str]] = (),
    *,
    name_key: str = "prefix",
    ignored: Collection[str] = (),
    implied: Collection[str] = (),
    refused: Mapping[str, str] | None = None,
    reads: Callable[[Any], Iterable[Path]] = lambda settings: (),
    extendable: Sequence[str] = ("iterations",),
    grow: Callable[[Any, int], Mapping[str, Any]] | None = None,
) -> hpcsim.Job:
    """`--o FOLDER/NAME` sets the output folder and the key `name_key`. With no such key, all of it
    is the folder.

    `files` is a function of the settings, or names that may hold keys, as "{prefix}_data.star"
    does. `reads` gives the inputs that are no setting, nor named in `particles`. `ignored`,
    `implied` and `refused` are as in `Foreign`, beside the flags that all jobs treat alike.
    """
    iterative = settings if issubclass(settings, Iterative) else None
    shared = of_relion_refine(iterative) if iterative else Foreign()
    foreign = Foreign(
        (*shared.ignored, *ignored),
        (*shared.implied, *implied),
        {**shared.refused, **(refused or {})},
    )
    named = name_key in settings.model_fields

    def names(given: Any) -> list[str]:
        own = files(given) if callable(files) else [name.format_map(vars(given)) for name in files]
        return [*own, *(given.prefix + each for each in _OF_AN_ITERATION if iterative)]

    def estimate_and_warn(given: Any) -> hpcsim.Estimate:
        # First, so that the particles which the set-up needs are the last that were read.
        warnings = _left_out(given)
        own = estimate(given)
        return replace(own, warnings=[*own.warnings, *warnings])

    @contextmanager
    def command(given: hpcsim.Command) -> Iterator[None]:
        pasted = "pipeline_control" in given.flags
        with pipeline_control(given):
            _take_output(given, name_key if named else None)
            if iterative:
                translate(iterative, given)
            if pasted and issubclass(settings, ParticleInput):
                _turn_off_absent(settings, given)
            foreign.take(given)
            yield

    accepted = ", --".join(dict.fromkeys([*TUNING, *foreign.ignored, *foreign.implied]))
    return hpcsim.Job(
        settings,
        estimate_and_warn,
        setup,
        files=names,
        grow=grow,
        extendable=extendable,
        changeable=_WHERE_AND_HOW_FAST,
        reads=lambda given: [*reads(given), *_named_by_particles(given)],
        command=command,
        precisions=["single"],
        flags_help={
            "--o FOLDER" + "/NAME" * named: "Sets --output" + f" and --{name_key}" * named + ".",
            "--pipeline_control FOLDER": "Write RELION's exit markers there, and obey its abort. "
            "It marks a command as the GUI's, in which a switch that is left out is off.",
            "RELION's other flags": f"These are accepted, and change nothing: --{accepted}.",
        },
    )


def _left_out(settings: hpcsim.Settings) -> list[str]:
    if not isinstance(settings, ParticleInput) or settings.particles.suffix.lower() != ".cs":
        return []
    path = settings.particles
    fields = read_particles(path, settings.project, settings.pixel_size_A, imaging=False).left_out
    warning = (
        f"{path} has aberrations that are neither applied nor written to STAR files "
        f"({', '.join(fields)}), which may limit the resolution: fit them again with "
        "relion_ctf_refine"
    )
    return [warning] if fields else []


def _named_by_particles(settings: hpcsim.Settings) -> list[Path]:
    if not isinstance(settings, ParticleInput):
        return []
    project = settings.project
    particles = read_particles(settings.particles, project, settings.pixel_size_A, imaging=False)
    stacks = (project / name for name in particles.images.stacks)
    return [*stacks, *filter(None, mtf_files(particles.optics_table, project))]


def _take_output(command: hpcsim.Command, name_key: str | None) -> None:
    if "o" not in command.flags:
        return
    if not (text := command.flags.pop("o")):
        raise hpcsim.InputError("--o is empty: is a shell variable unset?")
    if command.output is not None:
        raise hpcsim.InputError("--o and --output both give the output folder: choose one")
    folder, name = os.path.split(text)
    if name_key is None or name in ("", ".", ".."):
        command.output = text
    else:
        command.output, command.flags[name_key] = folder or ".", name


def _turn_off_absent(settings: type[hpcsim.Settings], command: hpcsim.Command) -> None:
    for key, flag, no in _NO_IF_ABSENT:
        if key in settings.model_fields and not command.flags.keys() & {key, flag}:
            command.flags[flag] = no
            command.remarks.append(f"--{flag} is off, as in RELION: the GUI's command lacks it.")
