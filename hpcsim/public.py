"""The public names, which `hpcsim` hands out."""

from hpcsim.devices.cache import cached
from hpcsim.devices.device import Array
from hpcsim.devices.limits import check_host_memory, host_memory
from hpcsim.errors import Error, InputError, KernelError, NotFiniteError, SolveError, Stopped
from hpcsim.files import map_array, read_bytes, read_plain, read_promised, read_start
from hpcsim.grid.bisection import partition_mask
from hpcsim.grid.boundaries import Fixed, Periodic, ZeroFlux
from hpcsim.grid.coarsening import Coarsening
from hpcsim.grid.grid import Grid
from hpcsim.grid.masked import MaskedGrid
from hpcsim.grid.sampler import Sampler
from hpcsim.jobs.command import Command, Flag
from hpcsim.jobs.items import Item
from hpcsim.jobs.job import App, Estimate, Job
from hpcsim.jobs.output import Output
from hpcsim.jobs.resources import closing
from hpcsim.jobs.restart import remember
from hpcsim.jobs.saved import SavedFields
from hpcsim.jobs.settings import Settings
from hpcsim.jobs.simulation import Series, Simulation
from hpcsim.jobs.start import run
from hpcsim.kernels.intrinsics import atomic_add, atomic_min, index
from hpcsim.kernels.random_numbers import random_bits
from hpcsim.kernels.reading.source import function_from_source
from hpcsim.kernels.schedule import Schedule
from hpcsim.parallel import fft
from hpcsim.parallel.batches.feed import Feed, batches
from hpcsim.parallel.context import Context, default_context
from hpcsim.parallel.dense import matmul, top_k
from hpcsim.parallel.field import Field, swap
from hpcsim.parallel.index_layout import IndexLayout
from hpcsim.parallel.layout import Layout
from hpcsim.parallel.owned_sums import OwnedSums
from hpcsim.solvers.algebraic import algebraic_multigrid
from hpcsim.solvers.cg import ConjugateGradients, Convergence
from hpcsim.solvers.geometric import geometric_multigrid
from hpcsim.solvers.multigrid import Multigrid
from hpcsim.sparse.matrix import SparseMatrix
from hpcsim.sparse.network.components import label_components
from hpcsim.sparse.network.network import Network
from hpcsim.sparse.network.program import VertexProgram
from hpcsim.sparse.network.semiring import Semiring
from hpcsim.sparse.network.triangles import count_triangles
from hpcsim.sparse.partition import partition_rows
from hpcsim.sparse.rows import SparseKernel, sparse_rows
from hpcsim.steps.host import chunks, context_for, host_context, in_threads, run_on_host
from hpcsim.steps.kernel import Kernel, range_kernel, stencil
from hpcsim.steps.point_kernel import point_kernel
from hpcsim.steps.prediction import Prediction, predict
from hpcsim.steps.remap import Remap
from hpcsim.steps.selection import Selection
from hpcsim.steps.step import Step, every, record
from hpcsim.steps.values import Counter, Max, Min, Subset, Sum
from hpcsim.storage import charts
from hpcsim.storage.cells import Cells
from hpcsim.storage.drafts import replacing
from hpcsim.storage.report import Report
from hpcsim.storage.shared import replacing_together
from hpcsim.studies.tuning import tune
from hpcsim.version import VERSION as __version__

__all__ = [
    "App",
    "Array",
    "Cells",
    "Coarsening",
    "Command",
    "ConjugateGradients",
    "Context",
    "Convergence",
    "Counter",
    "Error",
    "Estimate",
    "Feed",
    "Field",
    "Fixed",
    "Flag",
    "Grid",
    "IndexLayout",
    "InputError",
    "Item",
    "Job",
    "Kernel",
    "KernelError",
    "Layout",
    "MaskedGrid",
    "Max",
    "Min",
    "Multigrid",
    "Network",
    "NotFiniteError",
    "Output",
    "OwnedSums",
    "Periodic",
    "Prediction",
    "Remap",
    "Report",
    "Sampler",
    "SavedFields",
    "Schedule",
    "Selection",
    "Semiring",
    "Series",
    "Settings",
    "Simulation",
    "SolveError",
    "SparseKernel",
    "SparseMatrix",
    "Step",
    "Stopped",
    "Subset",
    "Sum",
    "VertexProgram",
    "ZeroFlux",
    "__version__",
    "algebraic_multigrid",
    "atomic_add",
    "atomic_min",
    "batches",
    "cached",
    "charts",
    "check_host_memory",
    "chunks",
    "closing",
    "context_for",
    "count_triangles",
    "default_context",
    "every",
    "fft",
    "function_from_source",
    "geometric_multigrid",
    "host_context",
    "host_memory",
    "in_threads",
    "index",
    "label_components",
    "map_array",
    "matmul",
    "partition_mask",
    "partition_rows",
    "point_kernel",
    "predict",
    "random_bits",
    "range_kernel",
    "read_bytes",
    "read_plain",
    "read_promised",
    "read_start",
    "record",
    "remember",
    "replacing",
    "replacing_together",
    "run",
    "run_on_host",
    "sparse_rows",
    "stencil",
    "swap",
    "top_k",
    "tune",
]  # fmt: skip
