"""Arrays as PNG images that a page holds in its own text."""

import base64
import io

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


def png_address(levels: npt.NDArray[np.uint8], most_px: int) -> str:
    """A data URL. Row 0 is at the top, as in RELION's display."""
    from PIL import Image

    image, stream = Image.fromarray(levels), io.BytesIO()
    image.reduce(-(-max(image.size) // most_px)).save(stream, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()
