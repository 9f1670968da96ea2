"""The commands `APP JOB`, whose flags and help come from each job's settings."""

import inspect
from pathlib import Path
from typing import Any

import click

from hpcsim.cli.options import RUNNING
from hpcsim.cli.run import start
from hpcsim.errors import InputError
from hpcsim.jobs.case import parse_value, split_change
from hpcsim.jobs.discovery import find_job, load_app
from hpcsim.jobs.schema import settings_of


class JobCommand(click.Command):
    """Flags hold names that the user chooses, so they are read after click has taken its own."""

    def __init__(self, job_name: str) -> None:
        self.job_name = job_name
        self.settings = find_job(job_name, Path())[0].settings
        super().__init__(
            job_name.partition(".")[2],
            {"ignore_unknown_options": True},
            callback=self._start,
            params=[click.Argument(["flags"], nargs=-1, metavar="[--KEY VALUE]..."), *RUNNING],
            help=inspect.getdoc(self.settings),
        )

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Settings, with TOML values; a case file has the same keys"):
            formatter.write_dl([(f"--{key}", text) for key, text in settings_of(self.settings)])

    def _start(
        self, flags: tuple[str, ...], changes: list[tuple[str, Any]], **options: Any
    ) -> None:
        given, words = [], list(flags)
        while words:
            word = words.pop(0)
            key, value = split_change(word.removeprefix("--"))
            if not word.startswith("--"):
                raise InputError(f"{word}: settings are given as --KEY VALUE (see --help)")
            if value is None:
                if not words or words[0].startswith("--"):
                    raise InputError(f"{word} needs a value (see --help)")
                value = words.pop(0)
            given.append((key, parse_value(value)))
        start({"job": self.job_name}, [*given, *changes], **options)


class AppCommands(click.Group):
    """Loads the app only when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(load_app(str(self.name)).jobs)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        return JobCommand(f"{self.name}.{cmd_name}")

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.help = load_app(str(self.name)).description
        super().format_help_text(ctx, formatter)


def app_command(name: str) -> click.Command:
    return AppCommands(name, help=f"Run a job of the app {name} by flags.")
