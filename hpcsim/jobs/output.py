"""How a job writes its files."""

import csv
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from hpcsim.devices.device import HostArray
from hpcsim.errors import Error
from hpcsim.jobs.data_sets import data_set_of
from hpcsim.jobs.progress import some_of, warn
from hpcsim.parallel.context import Context
from hpcsim.parallel.field import Field
from hpcsim.parallel.redistribute import Spread
from hpcsim.storage.cells import Cells
from hpcsim.storage.checkpoint import write_checkpoint
from hpcsim.storage.folder import CHECKPOINT, SUMMARY, RunFolder, is_file_name
from hpcsim.storage.vtkhdf import write_data_set

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def text_cell(text: str) -> str:
    """For CSV. A spreadsheet would run text that starts like a formula."""
    return "'" * text.lstrip(" \n").startswith(tuple("=+-@\t\r")) + text


class Output:
    """`write_fields` is collective. Tables and figures are written from rank 0's values."""

    def __init__(self, path: Path, folder: RunFolder | None, context: Context) -> None:
        self._path, self._folder, self._context = path, folder, context
        self.put_off: list[Callable[[Mapping[str, HostArray]], object]] = []

    def later(self, write: Callable[[Mapping[str, HostArray]], object]) -> None:
        """Collective, in an iterative job's `record`. While the next iteration runs, rank 0 calls
        `write(state)` with a copy of the state on the host, and then makes that the checkpoint."""
        self.put_off.append(write)

    def path(self, name: str) -> Path:
        """Where to write a file, which rank 0 records as the run's."""
        if not is_file_name(name) or name == CHECKPOINT:
            raise Error(
                f"a result needs a name with no folder, other than {SUMMARY} and {CHECKPOINT}, "
                f"not {name}"
            )
        if self._folder:
            self._folder.claim(name)
        return self._path / name

    def warn(self, line: str, names: Sequence[str] = ()) -> None:
        """Of what only the results show. Rank 0 prints it with the first few `names` of what it
        concerns, and the summary's `warnings` keep it with all of them."""
        if self._folder:
            warn(": ".join(filter(None, [line, some_of(names)])))
            whole = ": ".join(filter(None, [line, ", ".join(names)]))
            self._folder.update(warnings=[*self._folder.summary.get("warnings", ()), whole])

    def write_fields(
        self, name: str, fields: Mapping[str, Field], cells: Cells | None = None
    ) -> None:
        """Fields of one layout, as VTKHDF. `name` should end in .vtkhdf.

        Those of an index layout need `cells` on rank 0.
        """
        data = data_set_of(name, fields, cells, self._context)()
        write_data_set(self.path(name), data, self._context)

    def save_fields(self, name: str, fields: Mapping[str, Field], notes: Mapping[str, Any]) -> None:
        """Collective. For `SavedFields` to read on any ranks. JSON must hold rank 0's `notes`."""
        arrays = {key: Spread.of(field, field.local) for key, field in fields.items()}
        write_checkpoint(self.path(name), {"saved": notes}, arrays, self._context)

    def write_table(self, name: str, columns: Mapping[str, npt.ArrayLike]) -> None:
        """Columns of numbers as CSV, with the fewest digits that keep their bits."""
        if self._context.rank:
            return
        arrays = [np.asarray(each) for each in columns.values()]
        if len({each.shape for each in arrays}) > 1 or any(each.ndim != 1 for each in arrays):
            shapes = ", ".join(f"{key} {each.shape}" for key, each in zip(columns, arrays))
            raise Error(f"{name}: columns must be 1-D and of one length, not {shapes}")
        with self.path(name).open("w", newline="", encoding="utf-8") as file:
            table = csv.writer(file)
            table.writerow(map(text_cell, columns))
            table.writerows(zip(*(map(str, each) for each in arrays)))

    @contextmanager
    def figure(
        self, name: str, inches: tuple[float, float] = (8, 5), layout: Any = "constrained"
    ) -> Iterator["Figure"]:
        """A Matplotlib figure, saved when the block ends. Its text is never read as TeX."""
        import matplotlib
        from matplotlib.figure import Figure

        with (
            matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = Figure(figsize=inches, dpi=110, layout=layout)
            yield figure
            if self._context.rank == 0:
                figure.savefig(self.path(name))
