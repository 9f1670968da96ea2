"""Arrays as grey levels and colours."""

import numpy as np
import numpy.typing as npt

_RAMP = [(240, 244, 250), (150, 200, 225), (45, 125, 185), (20, 45, 110)]


def grey_levels(values: npt.ArrayLike) -> npt.NDArray[np.uint8]:
    """From black at the least value to white at the greatest. What is not finite counts as 0."""
    array = np.asarray(values, np.float32)
    finite = np.where(np.isfinite(array), array, 0)
    return np.rint((finite - finite.min()) / (np.ptp(finite) or 1) * 255).astype(np.uint8)


def blues(shares: npt.ArrayLike) -> list[str]:
    """CSS colours, from pale at 0 to dark at 1."""
    stops = np.linspace(0, 1, len(_RAMP))
    channels = [np.interp(np.asarray(shares, float), stops, each) for each in zip(*_RAMP)]
    return [f"#{r:02x}{g:02x}{b:02x}" for r, g, b in np.array(channels, int).T.tolist()]
