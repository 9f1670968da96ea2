"""A job over items, which squares the numbers in files."""

import os
from pathlib import Path

import hpcsim
from hpcsim.jobs import signals


class Squares(hpcsim.Settings):
    folder: Path
    remark: str = ""


def _inputs(settings):
    return sorted(settings.folder.glob("*.txt"))


def setup(settings, context):
    inputs = _inputs(settings)

    def read(n):
        text = inputs[n].read_text()
        if text == "stop":
            signals.request()
        if text == "kill":
            os._exit(9)
        if text == "bad":
            raise hpcsim.InputError(f"{inputs[n].name} is bad")
        return 0 if text == "stop" else int(text)

    def work(n, number, paths):
        with (settings.folder / "log").open("a") as log:
            print(n, file=log)
        paths[0].write_text(str(number**2))
        return {"square": number**2}

    def results(output, records):
        return {"places": list(records), "sum": sum(each["square"] for each in records.values())}

    items = [hpcsim.Item(path.name, [f"deep/er/{path.name}"], path) for path in inputs]
    return hpcsim.Simulation.over_items(items, read, work, results, lanes=2)


job = hpcsim.Job(
    Squares, lambda settings: hpcsim.Estimate(steps=len(_inputs(settings))), setup, reads=_inputs
)
