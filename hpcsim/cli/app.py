"""The commands `APP JOB`, whose flags and help come from each job's settings."""

import inspect
from pathlib import Path
from typing import Any

import click

from hpcsim.cli.flags import pair_up, read_flags
from hpcsim.cli.options import RUNNING
from hpcsim.cli.run import start
from hpcsim.jobs import signals
from hpcsim.jobs.command import Command
from hpcsim.jobs.discovery import find_job, load_app
from hpcsim.jobs.schema import fields_of, flags_of, settings_of
from hpcsim.parallel.world import launched


class JobCommand(click.Command):
    """Flags hold names that the user chooses, so they are read after click has taken its own."""

    def __init__(self, job_name: str) -> None:
        self.job_name = job_name
        self.job = find_job(job_name, Path())[0]
        super().__init__(
            job_name.partition(".")[2],
            {"ignore_unknown_options": True},
            callback=self._start,
            params=[click.Argument(["flags"], nargs=-1, metavar="[--KEY VALUE]..."), *RUNNING],
            help=inspect.getdoc(self.job.settings),
        )

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        others = {key: flags_of(field) for key, field, _ in fields_of(self.job.settings)}
        with formatter.section("Settings, with TOML values; a case file has the same keys"):
            formatter.write_dl(
                (", ".join(f"--{name}" for name in dict.fromkeys([key, *others[key]])), text)
                for key, text in settings_of(self.job.settings)
            )
        if self.job.flags_help:
            with formatter.section("Other flags"):
                formatter.write_dl(self.job.flags_help.items())

    def _start(
        self,
        flags: tuple[str, ...],
        changes: list[tuple[str, Any]],
        output: str | None,
        **options: Any,
    ) -> None:
        command = Command(pair_up(flags), output, launched()[2])
        with self.job.command(command):
            signals.watch(command.stop_file)
            changes = [*read_flags(self.job.settings, command.flags), *changes]
            case = {"job": self.job_name}
            start(case, changes, command.output, remarks=command.remarks, **options)


class AppCommands(click.Group):
    """Loads the app only when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(load_app(str(self.name)).jobs)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        return JobCommand(f"{self.name}.{cmd_name}")

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.help = load_app(str(self.name)).description
        super().format_help_text(ctx, formatter)
