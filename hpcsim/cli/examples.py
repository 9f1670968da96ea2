"""The command `examples`."""

import click

from hpcsim.errors import InputError
from hpcsim.jobs.discovery import example_files, suggestion
from hpcsim.parallel.world import launched


@click.command()
@click.argument("name", required=False)
def examples(name: str | None) -> None:
    """List the examples, or print NAME to start from."""
    files = {file.removesuffix(".toml"): path for file, path in example_files().items()}
    if name is None:
        titles = {
            key: path.read_text("utf-8").partition("\n")[0].strip('#" ')
            for key, path in files.items()
        }
        text = "".join(
            f"{key:{max(map(len, files))}}  {title}\n" for key, title in sorted(titles.items())
        )
    elif (key := name.removesuffix(".toml")) in files:
        text = files[key].read_text("utf-8")
    else:
        raise InputError(f"no example is named {name}: {suggestion(name, files)}")
    if launched()[2] == 0:
        print(text, end="")
