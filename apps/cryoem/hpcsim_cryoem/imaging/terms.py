"""The Fourier terms of an image that carry its information, from the lowest frequency up."""

import functools

import numpy as np
import numpy.typing as npt


class Terms:
    """Half of the plane, without the Nyquist row and column of an even box.

    A term's value is the plain sum of image · exp(-2πi (x kx + y ky) / box), with x and y counted
    from pixel box // 2. Its shell is its radius, rounded. Terms come shell by shell, so a limit on
    the resolution keeps the first `count(shell)` of them.
    """

    def __init__(self, box: int) -> None:
        self.box, self.last_shell, reach = box, box // 2, (box - 1) // 2
        ky, kx = (each.ravel() for each in np.mgrid[-reach : reach + 1, : reach + 1])
        shell = np.rint(np.hypot(kx, ky)).astype(np.int32)
        kept = np.flatnonzero((shell <= self.last_shell) & ((kx > 0) | (ky >= 0)))
        order = kept[np.lexsort((np.arctan2(ky, kx)[kept], shell[kept]))]
        self.shell: npt.NDArray[np.int32] = shell[order]
        self.frequencies = np.array([kx[order], ky[order]], np.float32)
        """kx and ky, in waves a box."""

    def __len__(self) -> int:
        return len(self.shell)

    def count(self, shell: int) -> int:
        return int(np.searchsorted(self.shell, shell, "right"))


terms_of = functools.cache(Terms)
