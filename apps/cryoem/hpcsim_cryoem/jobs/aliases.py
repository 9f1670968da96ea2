"""Further names of flags, since RELION's programs for micrographs each spell them their own way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import hpcsim


def with_aliases(
    job: hpcsim.Job,
    aliases: Mapping[str, str],
    off_if_absent: Sequence[str] = (),
    prepare: Callable[[hpcsim.Command], None] = lambda command: None,
) -> hpcsim.Job:
    """`aliases` gives the flag that each stands for. The GUI says no to the switches in
    `off_if_absent` by leaving them out. `prepare` may change the command first."""

    @contextmanager
    def command(given: hpcsim.Command) -> Iterator[None]:
        flags = given.flags
        for alias in [name for name in aliases if name in flags]:
            if aliases[alias] in flags:
                raise hpcsim.InputError(f"--{alias} is --{aliases[alias]}: give one of them")
            flags[aliases[alias]] = flags.pop(alias)
        for name in off_if_absent if "pipeline_control" in flags else ():
            flags.setdefault(name, "false")
        prepare(given)
        with job.command(given):
            yield

    names = {f"--{alias}": f"The same as --{name}." for alias, name in aliases.items()}
    return replace(job, command=command, flags_help={**names, **job.flags_help})
