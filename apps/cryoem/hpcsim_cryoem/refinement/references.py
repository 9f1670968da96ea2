"""The maps that a 3-D job starts from."""

from pathlib import Path

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.jobs.settings import FromReference
from hpcsim_cryoem.maps.filters import low_pass
from hpcsim_cryoem.maps.inputs import load_reference
from hpcsim_cryoem.refinement.run import Run


def reference_paths(settings: FromReference) -> list[Path]:
    """One map, or one for each class if the reference is a STAR file that lists them."""
    path = settings.reference
    if path.suffix.lower() != ".star":
        return [path]
    tables = [table for table in read_star(path).values() if "rlnReferenceImage" in table]
    if not tables:
        raise hpcsim.InputError(f"{path} has no column rlnReferenceImage, to list the references")
    names = tables[0].text("rlnReferenceImage")
    if len(names) not in (1, settings.classes):
        raise hpcsim.InputError(
            f"{path} lists {len(names)} references, but there are {settings.classes} classes (--K)"
        )
    return [settings.project / name for name in names]


def load_references(settings: FromReference, box: int, pixel_A: float) -> Array:
    """On the host, with the largest value 1, since their grey scale is not used."""
    maps = np.stack([load_reference(path, box, pixel_A) for path in reference_paths(settings)])
    return maps / abs(maps).max((1, 2, 3), keepdims=True)


def starting_maps(run: Run, settings: FromReference) -> tuple[Array, int]:
    """Collective. The references, filtered and masked, on the device; and their last shell."""
    context, shell = run.context, run.shell_of(settings.initial_low_pass_A)

    def prepare() -> Array:
        maps = context.xp.asarray(load_references(settings, run.box, run.pixel_A))
        if settings.initial_low_pass_A:
            maps = low_pass(maps, shell, 3)
        return context.to_host(maps * run.mask)

    return context.xp.asarray(context.once(prepare)), max(2, round(shell))
