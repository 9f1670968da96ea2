"""Load a cell through the compile cache: importing Myokit takes longer than a small run."""

import dataclasses
import json
from importlib import metadata
from pathlib import Path

import hpcsim
from hpcsim_cardiac.cells.cell import Cell, CellSpec, Pacing
from hpcsim_cardiac.cells.equations import ModelError
from hpcsim_cardiac.cells.imports import read_whole
from hpcsim_cardiac.cells.library import CELLS, import_myokit


def load_cell(spec: CellSpec) -> Cell:
    """On one rank. The first load of a model solves a beat and compiles it, to choose its steps."""
    entry = CELLS.get(spec.source) if isinstance(spec.source, str) else None
    path = entry.path if entry else Path(spec.source)

    def built() -> bytes:
        import_myokit()
        from hpcsim_cardiac.cells.build import build

        return json.dumps(dataclasses.asdict(build(spec, entry))).encode()

    try:
        if not path.is_file():
            raise ModelError(f"it is neither a file nor a built-in cell ({', '.join(CELLS)})")
        code = (each.read_bytes() for each in sorted(Path(__file__).parent.glob("*.py")))
        asked = dataclasses.replace(spec, source=str(spec.source) if entry else path.name)
        key = [repr(asked), hpcsim.__version__, metadata.version("myokit")]
        key += [each.decode("latin-1") for each in (read_whole(path), *code)]
        stored = json.loads(hpcsim.cached("\n".join(key), built))
    except ModelError as error:
        raise hpcsim.InputError(f"{spec.source}: {error}") from None
    except OSError as error:
        raise hpcsim.InputError(f"{spec.source}: {error.strerror}") from None
    except RecursionError:
        raise hpcsim.InputError(f"{spec.source}: an equation is nested too deeply") from None
    stored |= {name: tuple(each) for name, each in stored.items() if isinstance(each, list)}
    return Cell(**stored | {"pacing": stored["pacing"] and Pacing(**stored["pacing"])})
