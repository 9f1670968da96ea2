"""Correct a case's diffusion, on a plain grid or in an anatomy."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hpcsim_cardiac.cells.cell import Cell
from hpcsim_cardiac.tissue.box import Box
from hpcsim_cardiac.tissue.correction.box_links import BoxScheme
from hpcsim_cardiac.tissue.correction.cables import Cables
from hpcsim_cardiac.tissue.correction.dispersion import Dispersion
from hpcsim_cardiac.tissue.correction.fitting import Scheme, Size, fit, forecast
from hpcsim_cardiac.tissue.correction.materials import Material, Materials
from hpcsim_cardiac.tissue.correction.outcome import Correction
from hpcsim_cardiac.tissue.links import LinkRates
from hpcsim_cardiac.tissue.shape import Shape

# Of a cell's own step. A shorter one would only make the cables take longer.
_SHORTEST = 1 / 16


@dataclass(frozen=True)
class Fitter:
    cables: Cables
    step_for: Callable[[float, Sequence[Cell]], float]
    """The run's step in ms, given the largest rate of its diffusion and its cells."""
    widens: bool = True

    def in_box(self, box: Box, material: Material) -> tuple[Correction, LinkRates | None]:
        scheme, materials = BoxScheme(box.spacing_mm, material), Materials((material,), [0])
        size = Size(max(box.spacing_mm), max(box.size_mm), math.prod(box.nodes), len(box.nodes))
        correction, dispersions = self._fit(materials, scheme, size)
        return correction, scheme.rates(dispersions[0]) if dispersions else None

    def in_anatomy(self, shape: Shape, materials: Materials) -> tuple[Correction, Any]:
        """And each piece's tensor, or None if nothing is corrected."""
        # They bring in SciPy, which a plain box starts sooner without.
        from hpcsim_cardiac.tissue.correction.mesh_tensors import MeshScheme
        from hpcsim_cardiac.tissue.correction.voxel_tensors import VoxelScheme

        anatomy: Any = shape.anatomy
        if anatomy.sheets is None and shape.axes == 3 and not (shape.mesh and 3 in anatomy.cells):
            materials = materials.without_sheets()
        scheme = MeshScheme(anatomy, materials) if shape.mesh else VoxelScheme(anatomy, materials)
        extent_mm = max(float(np.ptp(each)) for each in anatomy.points_mm.T)
        size = Size(anatomy.spacing_mm, extent_mm, len(anatomy.tags), shape.axes)
        correction, dispersions = self._fit(materials, scheme, size)
        return correction, scheme.tensors(dispersions) if dispersions else None

    def _fit(
        self, materials: Materials, scheme: Scheme, size: Size
    ) -> tuple[Correction, list[Dispersion]]:
        # Only a fine grid shortens the step, and there the correction hardly adds to this rate.
        most = max(sum(each.diffusivities[: size.axes]) for each in materials.each)
        rate = 4 * most / size.spacing_mm / size.spacing_mm
        cells = [each.cell for each in materials.each]
        step_ms = max(self.step_for(rate, cells), _SHORTEST * min(cell.step_ms for cell in cells))
        given = materials, scheme, size, self.cables, step_ms, self.widens
        correction, dispersions = fit(*given)
        return replace(correction, unapplied=forecast(*given)), dispersions
