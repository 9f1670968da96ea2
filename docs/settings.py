"""Print the reference of every job's settings. `make docs` keeps it in settings.md."""

import inspect
from pathlib import Path

from hpcsim.jobs.discovery import find_job, load_app
from hpcsim.jobs.schema import fields_of, flags_of, settings_of

APPS = "cardiac", "cryoem", "graph"

INTRODUCTION = """\
# Settings

Every key of every job, as `hpcsim APP JOB --help` prints them. `make docs` writes this page.

A key stands in a case file, after `--set`, or as the flag `--KEY`. A dot separates a table from its
key, and `NAME` stands for a name of your choice.
"""


def cell(text):
    return text.replace("|", "\\|").replace("*", "\\*").replace("<", "&lt;")


def section(name):
    job, _ = find_job(name, Path())
    others = {key: flags_of(field) for key, field, _ in fields_of(job.settings)}
    yield f"\n## {name}\n\n{inspect.getdoc(job.settings)}\n\n| Key | Meaning |\n| --- | --- |"
    for key, text in settings_of(job.settings):
        flags = (f"`--{flag}`" for flag in others[key] if flag != key)
        yield f"| {', '.join([f'`{key}`', *flags])} | {cell(text)} |"
    for flags, text in job.flags_help.items():
        yield f"| `{flags}` | {cell(text)} |"


def page():
    names = {app: [f"{app}.{job}" for job in load_app(app).jobs] for app in APPS}
    lines = [INTRODUCTION]
    for jobs in names.values():
        lines.append("- " + ", ".join(f"[{name}](#{name.replace('.', '')})" for name in jobs))
    lines += [line for jobs in names.values() for name in jobs for line in section(name)]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
