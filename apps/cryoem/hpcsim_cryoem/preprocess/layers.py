"""The likeliest heights of particles that lie in a layer of ice in each micrograph.

One image tells its defocus only roughly. So the layers' thickness and the scatter of their middles
are fitted to all particles, and then serve as each one's prior (empirical Bayes).
"""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.mrc import Singles
from hpcsim_cryoem.imaging.poses import Reals

_WIDTHS = np.geomspace(0.5, 32, 13)
"""Standard deviations that are tried, in steps of the offsets."""
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Heights:
    offsets_A: Reals
    within_A: float
    """The standard deviation within a micrograph."""
    between_A: float
    """That of the micrographs' middles about 0."""


def likeliest_heights(scores: Singles, owner: npt.NDArray[np.int32], offsets_A: Reals) -> Heights:
    """From each particle's micrograph, and its log-likelihoods at evenly spaced offsets."""
    steps, step_A = np.arange(len(offsets_A)), float(offsets_A[1] - offsets_A[0])
    priors = -(((steps - steps[:, None]) / _WIDTHS[:, None, None]) ** 2) / 2
    priors -= np.log(np.exp(priors).sum(1, keepdims=True))
    kernels, central = np.exp(priors), priors[:, :, len(steps) // 2]
    by_middle = np.zeros((len(_WIDTHS), owner.max() + 1, len(steps)))
    for rows in hpcsim.chunks(len(scores), _CHUNK):
        part, own = scores[rows].astype(float), owner[rows]
        order = np.argsort(own, kind="stable")
        micrographs, firsts = np.unique(own[order], return_index=True)
        odds = np.exp(part - part.max(1, keepdims=True))[order]
        for total, kernel in zip(by_middle, kernels):
            # The floor keeps a few particles with wrong poses from widening every layer.
            total[micrographs] += np.add.reduceat(np.log(odds @ kernel + 1e-5), firsts)
    evidence = [[_log_sum(total + prior).sum() for prior in central] for total in by_middle]
    within, between = np.unravel_index(np.argmax(evidence), np.shape(evidence))
    middles = _peaks(by_middle[within] + central[between])[owner]
    places = np.empty(len(scores))
    for rows in hpcsim.chunks(len(scores), _CHUNK):
        places[rows] = _peaks(
            scores[rows] - ((steps - middles[rows, None]) / _WIDTHS[within]) ** 2 / 2
        )
    widths_A = (_WIDTHS[[within, between]] * step_A).tolist()
    return Heights(offsets_A[0] + places * step_A, *widths_A)


def _log_sum(logarithms: Reals) -> Reals:
    top = logarithms.max(1)
    return np.asarray(top + np.log(np.exp(logarithms - top[:, None]).sum(1)))


def _peaks(curves: Reals) -> Reals:
    """Where each row is highest, by a parabola between its columns."""
    best = curves.argmax(1).clip(1, curves.shape[1] - 2)
    before, here, after = np.take_along_axis(curves, best[:, None] + [-1, 0, 1], 1).T
    bend = np.maximum(2 * here - before - after, 1e-9)
    return np.asarray(best + np.clip((after - before) / (2 * bend), -1, 1))
