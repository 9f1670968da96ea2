"""The classes of an iteration, from the _model.star beside its particles."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.mrc import Singles, read_stack
from hpcsim_cryoem.formats.particles import image_names
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.formats.table import Reals, Table

_ENDING = re.compile(r"_(?:data|optimiser|(?:half[12]_)?model)\.star$")


def files_of_iteration(path: Path) -> tuple[Path, Path | None]:
    """Its particles and its model, if it has one, from the name of any of its STAR files."""
    if (stem := _ENDING.sub("", path.name)) == path.name:
        return path, None
    models = (path.with_name(f"{stem}_{half}model.star") for half in ("", "half1_"))
    return path.with_name(f"{stem}_data.star"), next(filter(Path.is_file, models), None)


@dataclass(frozen=True)
class Classes:
    table: Table
    """A row for each."""
    project: Path

    @property
    def resolutions_A(self) -> Reals:
        """Infinite where there is no estimate, as for an empty class."""
        values = self.table.numbers("rlnEstimatedResolution", 0, finite=False)
        return np.where(values > 0, values, np.inf)

    @property
    def are_averages(self) -> bool:
        """Whether they are images in a stack, and not maps."""
        return bool(image_names(self.table, "rlnReferenceImage").number.all())

    def pictures(self) -> Singles | None:
        """Each average, or each map's sum along z. None if their files are gone."""
        names, stacks = image_names(self.table, "rlnReferenceImage"), []
        for name in names.stacks:
            # A run's folder is often moved, or looked at from outside its project.
            places = self.table.path.parent / Path(name).name, self.project / name
            if not (path := next(filter(Path.is_file, places), None)):
                return None
            values = read_stack(path)
            stacks.append(values if self.are_averages else values.sum(0, keepdims=True))
        counts = np.array(list(map(len, stacks)))[names.stack]
        self.table.refuse(names.number > counts, "rlnReferenceImage", "past the end of its stack")
        other = np.array([each.shape[1:] != stacks[0].shape[1:] for each in stacks])[names.stack]
        self.table.refuse(other, "rlnReferenceImage", "whose box is not the first class's")
        return np.array([stacks[k][max(n, 1) - 1] for k, n in zip(names.stack, names.number)])


def read_classes(path: Path, project: Path) -> Classes:
    if not (table := read_star(path).get("model_classes")):
        raise hpcsim.InputError(f"{path} has no table data_model_classes")
    table.require("rlnReferenceImage")
    return Classes(table, project)
