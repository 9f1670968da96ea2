"""A tissue's nodes, shared among the ranks: a plain grid, a mesh's rows or a voxel heart."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import hpcsim
from hpcsim_cardiac.tissue.monodomain import grid_kernel, mesh_kernel, voxel_kernel
from hpcsim_cardiac.tissue.problem import Problem
from hpcsim_cardiac.tissue.rates.balance import box_parts, pieces
from hpcsim_cardiac.tissue.substrate import Substrate


@dataclass(frozen=True)
class Domain:
    layout: Any
    monodomain: Callable[[Callable[..., None]], Callable[..., None]]
    """From a node's update, what launches the step. That takes the update's shared arguments."""
    cells: hpcsim.Cells | None = None
    """A mesh's elements, for the output."""


def open_domain(problem: Problem, substrate: Substrate | None, context: hpcsim.Context) -> Domain:
    """Collective. `substrate` is rank 0's."""
    if box := problem.box:
        assert problem.links_per_ms
        offsets, coupling = zip(*problem.links_per_ms.items())
        return Domain(
            box.grid(context, box_parts(problem, context.size)),
            lambda update: functools.partial(grid_kernel(update, offsets), coupling),
        )
    anatomy: Any = substrate and substrate.shape.anatomy
    diffusion: Any = substrate and substrate.diffusion
    if problem.elements == "voxels":
        spacing, origin, scale = context.once(
            lambda: (anatomy.spacing_mm, anatomy.origin_mm[::-1], diffusion.scale)
        )
        grid = hpcsim.MaskedGrid(
            anatomy and anatomy.mask,
            spacing=spacing,
            origin=origin,
            axes="zyx",
            work=substrate.work if substrate else None,
            pieces=pieces(problem, context),
            context=context,
        )
        links = grid.scatter(diffusion and diffusion.links)
        return Domain(grid, lambda update: functools.partial(voxel_kernel(update), links, scale))
    matrix = hpcsim.SparseMatrix(
        diffusion and diffusion.matrix,
        coordinates=anatomy and anatomy.points_mm,
        work=substrate.work if substrate else None,
        pieces=pieces(problem, context),
        context=context,
    )
    return Domain(
        matrix.layout,
        lambda update: functools.partial(mesh_kernel(update), matrix),
        anatomy and hpcsim.Cells(anatomy.points_mm, anatomy.cells),
    )
