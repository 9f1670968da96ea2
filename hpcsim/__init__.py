"""hpcsim: write a simulation kernel once; run it on GPUs, CPU threads and MPI ranks.

Its names are those of `hpcsim.public`. Each loads when it is first used, so that the command can
listen for signals before the slow imports, and a job waits only for what it needs. Loading them
starts neither MPI nor CUDA.
"""

import ast
import functools
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hpcsim.public import *  # noqa: F403
    from hpcsim.public import __version__ as __version__
else:

    @functools.cache
    def _origins():
        """Each public name's module and its name there, read from imports that are not run."""
        lines = ast.parse(Path(__file__).with_name("public.py").read_bytes()).body
        imports = (line for line in lines if isinstance(line, ast.ImportFrom))
        return {n.asname or n.name: (line.module, n.name) for line in imports for n in line.names}

    def __getattr__(name):
        if name == "__all__":
            return list(_origins())
        if name not in _origins():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module, own = _origins()[name]
        # As `from module import own`, which may name a submodule.
        globals()[name] = getattr(__import__(module, fromlist=[own]), own)
        return globals()[name]

    def __dir__():
        return [*globals(), *_origins()]
