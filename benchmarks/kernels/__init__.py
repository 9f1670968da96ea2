"""The kernels against which the model is checked. Each function records a step of one of them.

No constant or rule of the model may be chosen by looking at the errors of `HELD_OUT`.
"""

from kernels import analysis, hearts, physics, ranges, sparse, stencils
from kernels.held_out import ranges as other_ranges
from kernels.held_out import sparse as other_sparse
from kernels.held_out import stencils as other_stencils

SIZES = "tiny", "cached", "between", "large", "odd"
"""On an H100: bound by the launch; within L2; about twice L2; far past it; with odd rows."""

_LINES = 20_000, 1 << 20, 6_000_000, 1 << 25, 12_345_677
_HEAVY_LINES = 20_000, 1 << 18, 1 << 21, 1 << 23, 3_333_331

_FOR_BOTH = {
    "diffusion": (stencils.diffusion, (32, 128, 224, 512, 301)),
    "diffusion_double": (stencils.diffusion_double, (24, 96, 160, 320, 251)),
    "diffusion_watched": (stencils.diffusion_watched, (32, 128, 224, 512, 301)),
    "box_27": (stencils.box_27, (32, 128, 192, 384, 255)),
    "laplace_2d": (stencils.laplace_2d, (128, 1536, 3072, 8192, 5001)),
    "blur_2d": (stencils.blur_2d, (128, 1024, 2560, 6144, 4099)),
    "wave": (stencils.wave, (32, 96, 192, 384, 243)),
    "d3q19": (stencils.d3q19, (16, 48, 80, 160, 123)),
    "weno": (stencils.weno, (32, 128, 192, 256, 201)),
    "residual": (stencils.residual, (32, 128, 192, 384, 301)),
    "shallow_water": (stencils.shallow_water, (96, 768, 1792, 4096, 2501)),
    "masked": (stencils.masked, (40, 128, 200, 320, None)),
    "ten_tusscher": (hearts.slab, (20, 56, 96, 192, 131)),
    "ten_tusscher_double": (hearts.slab_double, (20, 48, 76, 128, 101)),
    "triad": (ranges.triad, _LINES),
    "dot": (ranges.dot, _LINES),
    "gather": (ranges.gather, (20_000, 1 << 20, 1 << 22, 1 << 24, 9_999_991)),
    "histogram": (ranges.histogram, _HEAVY_LINES),
    "transpose": (ranges.transpose, (128, 1024, 2560, 4096, 3001)),
    "escape": (ranges.escape, (128, 512, 1024, 2048, 1501)),
    "particles": (ranges.particles, _HEAVY_LINES),
    "bodies": (ranges.bodies, (2000, 1 << 15, 1 << 17, 1 << 20, 333_331)),
    "lookup": (ranges.lookup, _LINES),
    "assemble": (ranges.assemble, _HEAVY_LINES),
    "phases": (ranges.phases, _HEAVY_LINES),
    "descend_double": (ranges.descend_double, _HEAVY_LINES),
    "swirl": (ranges.swirl, (128, 1024, 2560, 4096, 3001)),
    "elements_csr": (sparse.elements_csr, (16, 50, 76, 110, None)),
    "elements_sell": (sparse.elements_sell, (16, 50, 76, 110, None)),
    "power_law_csr": (sparse.power_law_csr, (10, 14, 17, None, None)),
    "power_law_sell": (sparse.power_law_sell, (10, 14, 17, None, None)),
    "power_law_hyb": (sparse.power_law_hyb, (12, 16, 18, 20, None)),
}

# The model of a CPU is not fitted to these.
_FOR_GPUS = {
    "conductivity": (stencils.conductivity, (32, 112, 192, 384, 277)),
    "gray_scott": (stencils.gray_scott, (128, 1024, 2048, 6144, 3333)),
    "d2q9": (stencils.d2q9, (96, 512, 1024, 2560, 1801)),
    "fourth_order_double": (stencils.fourth_order_double, (24, 96, 160, 288, 211)),
    "maxwell": (stencils.maxwell, (24, 80, 144, 256, 199)),
    "voxel_heart": (hearts.voxels, (3.0, 1.1, 0.7, 0.5, None)),
    "mesh_heart": (hearts.tetrahedra, (3.0, 1.4, 0.9, 0.65, None)),
    "deposit": (ranges.deposit, _HEAVY_LINES),
    "options": (ranges.options, _LINES),
    "interpolate": (ranges.interpolate, _HEAVY_LINES),
    "jacobi_double": (sparse.jacobi_double, (16, 44, 68, 100, None)),
    "shortest_paths": (sparse.shortest_paths, (4000, 100_000, 500_000, 1_500_000, None)),
    "solitons_double": (physics.solitons_double, (None, 1 << 19, 6_000_000, 1 << 25, None)),
    "erosion": (physics.erosion, (None, 2048, None, 12288, 7001)),
    "red_black": (physics.red_black, (None, 112, 200, 384, None)),
    "gradient": (physics.gradient, (None, 96, 176, 320, 251)),
    "eikonal": (physics.eikonal, (128, 1024, 2816, 6144, None)),
    "level_set": (physics.level_set, (None, 1280, None, 6144, 4001)),
    "elastic": (physics.elastic, (None, 768, 1792, 4096, None)),
    "euler_double": (physics.euler_double, (96, 512, None, 2560, None)),
    "flame": (physics.flame, (None, 112, 200, 384, None)),
    "minmod": (physics.minmod, (128, 1536, None, 8192, 5001)),
    "moments": (physics.moments, (None, 128, 288, 448, None)),
    "porous": (physics.porous, (None, 1024, 2816, 4096, None)),
    "settling_double": (physics.settling_double, (None, 1024, 2304, 5120, None)),
    "clamp": (analysis.clamp, (None, 1 << 21, 20_000_000, 1 << 26, None)),
    "nearest": (analysis.nearest, (20_000, 1 << 19, None, 1 << 23, None)),
    "convolution": (analysis.convolution, (None, 1 << 20, None, 1 << 24, None)),
    "row_norms": (analysis.row_norms, (None, 1 << 18, 1 << 21, 1 << 23, None)),
    "elimination_double": (analysis.elimination_double, (None, 1024, 3072, 6144, 4099)),
    "enlarge": (analysis.enlarge, (None, 1536, None, 8192, None)),
    "scatter": (analysis.scatter, (None, 1 << 20, 1 << 22, 1 << 24, None)),
    "darts": (analysis.darts, (20_000, 1 << 19, None, 1 << 23, None)),
    "correlation": (analysis.correlation, (None, 256, 2048, 8192, None)),
    "rings": (analysis.rings, (None, 512, None, 2048, None)),
    "tally": (analysis.tally, (20_000, 1 << 18, None, 1 << 22, None)),
    "wide_tally": (analysis.wide_tally, (None, 1 << 19, None, 1 << 23, None)),
    "column_sums": (analysis.column_sums, (None, 768, 2560, 5120, 3333)),
    "sorted_charges": (analysis.sorted_charges, (None, 1 << 20, None, 1 << 24, None)),
    "patch_sums": (analysis.patch_sums, (None, 1024, None, 4096, 2501)),
    "roots": (analysis.roots, (None, 1 << 20, None, 1 << 24, None)),
    "flights": (analysis.flights, (20_000, 1 << 19, None, 1 << 23, None)),
    "pendulums_double": (analysis.pendulums_double, (None, 1 << 19, None, 1 << 23, None)),
    "triangles": (analysis.triangles, (None, 1 << 19, 1 << 22, 1 << 24, None)),
    "bearings": (analysis.bearings, (None, 1 << 20, None, 1 << 24, None)),
    "decays": (analysis.decays, (None, 1 << 20, 12_000_000, 1 << 25, None)),
    "defect": (sparse.defect, (None, 44, 76, 110, None)),
    "oscillators": (sparse.oscillators, (None, 100_000, 500_000, None, None)),
}

FITTED = _FOR_BOTH | _FOR_GPUS

HELD_OUT = {
    "burgers": (other_stencils.burgers, (None, 1 << 20, None, 1 << 26, 12_345_677)),
    "life": (other_stencils.life, (128, 1024, None, 6144, None)),
    "sobel": (other_stencils.sobel, (None, 1536, 3072, 8192, None)),
    "allen_cahn": (other_stencils.allen_cahn, (None, 128, None, 448, 299)),
    "swift_hohenberg": (other_stencils.swift_hohenberg, (160, 1280, None, 6144, None)),
    "divergence": (other_stencils.divergence, (None, 96, 176, 320, None)),
    "poisson_19_double": (other_stencils.poisson_19_double, (None, 80, None, 288, 203)),
    "upwind": (other_stencils.upwind, (32, 96, None, 320, None)),
    "perona_malik": (other_stencils.perona_malik, (None, 1024, 3200, 6400, None)),
    "steepest": (other_stencils.steepest, (None, 2048, None, 8192, 6001)),
    "fitzhugh_nagumo": (other_stencils.fitzhugh_nagumo, (None, 1024, 2560, 4096, None)),
    "adam": (other_ranges.adam, (None, 1 << 20, 6_000_000, 1 << 25, None)),
    "shifts": (other_ranges.shifts, (16, 512, None, 8192, None)),
    "low_rank": (other_ranges.low_rank, (None, 1024, None, 6144, 4001)),
    "binning": (other_ranges.binning, (None, 768, 2048, 4096, None)),
    "lennard_jones": (other_ranges.lennard_jones, (10_000, 1 << 17, None, 1 << 22, None)),
    "bisection": (other_ranges.bisection, (None, 1 << 20, None, 1 << 24, 9_999_991)),
    "kepler": (other_ranges.kepler, (20_000, 1 << 19, None, 1 << 24, None)),
    "projection": (other_ranges.projection, (None, 1024, None, 6144, 3001)),
    "page_rank": (other_sparse.page_rank, (12, 16, None, 19, None)),
    "curvature_double": (other_sparse.curvature_double, (None, 512, 1100, 1800, None)),
    "hexahedra": (other_sparse.hexahedra, (None, 40, 80, 110, None)),
}

UNSEEN = {"gpu": HELD_OUT, "cpu": HELD_OUT | _FOR_GPUS}
"""By the model of each kind of device."""

CASES = {
    (name, size): (record, number)
    for name, (record, numbers) in (FITTED | HELD_OUT).items()
    for size, number in zip(SIZES, numbers)
    if number
}
"""By kernel and size: the function, and the number to call it with."""
