"""The potential that counts as activation, from a single cell's own rest and peak."""

from hpcsim_cardiac.cells.cell import Cell


def default_threshold_mV(cell: Cell) -> float:
    """Halfway up the upstroke: a coupled cell peaks lower, but passes this.

    To the nearest mV, or to a hundredth where the potential has no unit and spans about 1.
    """
    digits = 0 if cell.peak_mV - cell.rest_mV > 20 else 2
    return round((cell.rest_mV + cell.peak_mV) / 2, digits)
