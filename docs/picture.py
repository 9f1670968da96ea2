"""Draw the README's picture from three of the examples, which are run unless results/ has them."""

from pathlib import Path

import h5py
import numpy as np
from hpcsim_cryoem.formats.mrc import read_map, read_stack
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy import ndimage

import hpcsim


def results(example, changes=None):
    folder = Path("results", "picture", example)
    hpcsim.run(example, changes, output=folder, restart=True)
    return folder


def field(path, name):
    with h5py.File(path) as file:
        return file["VTKHDF/PointData"][name][()]


def surface(density, level, values, turn_deg, tilt_deg):
    """Look along y at a volume [z, y, x]. Gives each pixel's light, and the value that it sees."""
    side = 0.98 * max(density.shape)
    z, y, x = np.meshgrid(*[np.linspace(-side / 2, side / 2, 300, dtype="f4")] * 3, indexing="ij")
    turn, tilt = np.radians([turn_deg, tilt_deg], dtype="f4")
    y, z = np.cos(tilt) * y + np.sin(tilt) * z, np.cos(tilt) * z - np.sin(tilt) * y
    x, y = np.cos(turn) * x - np.sin(turn) * y, np.cos(turn) * y + np.sin(turn) * x
    places = np.array([each + n // 2 for each, n in zip((z, y, x), density.shape)])
    seen = ndimage.map_coordinates(density, places, order=1)
    first = (seen > level).argmax(1)[:, None]

    def at_surface(volume):
        return np.take_along_axis(volume, first, 1)[:, 0]

    up, away, right = map(at_surface, np.gradient(ndimage.gaussian_filter(seen, 2)))
    facing = (0.8 * away + 0.4 * right - 0.45 * up) / np.sqrt(up**2 + away**2 + right**2 + 1e-30)
    light = np.where(first[:, 0] > 0, 0.45 + 0.55 * facing.clip(0, 1), np.nan)
    return light, ndimage.map_coordinates(values, list(map(at_surface, places)), order=1)


def show(axes, title, colours, light=1.0):
    pixels = np.nan_to_num(colours[..., :3] * np.asarray(light)[..., None], nan=1)
    axes.imshow(pixels, origin="lower", interpolation="bilinear")
    axes.set_title(title, fontsize=10)
    axes.axis("off")


figure = Figure((10, 2.9), dpi=125, layout="constrained")
panels = figure.subplots(1, 4)

times = field(results("ventricles", {"time.end_ms": 120}) / "activation.vtkhdf", "activation_ms")
times = np.pad(times, 4, constant_values=np.nan)
outside = np.isnan(times)
nearest = ndimage.distance_transform_edt(outside, return_distances=False, return_indices=True)
muscle = ndimage.gaussian_filter(1.0 - outside, 1.3)
light, seen = surface(muscle, 0.5, ndimage.gaussian_filter(times[tuple(nearest)], 0.7), -40, 30)
bands = colormaps["turbo_r"]((seen // 10 + 0.5) / 10)
show(panels[0], "Activation, in bands of 10 ms", bands, light)

spiral = results("spiral", {"time.end_ms": 800, "output.potential_every_ms": 400})
potential = field(spiral / "potential.vtkhdf", "V_mV")[-1]
show(panels[1], "A spiral wave", colormaps["magma"]((potential + 80) / 100))

demo = results("cryoem-demo")
images = read_stack(demo / "particles.mrcs")[:4].reshape(2, 2, 64, 64)
tiles = np.block([[np.pad(each, 1, constant_values=9) for each in row] for row in images])
show(panels[2], "4 of 1,500 simulated particles", colormaps["gray"](tiles / 5 + 0.5))

density = read_map(demo / "run_class001.mrc").values
density = ndimage.gaussian_filter(ndimage.zoom(density[3:-3, 3:-3, 3:-3], 2), 0.8)
light, _ = surface(density, np.quantile(density, 0.977), density, 0, 0)
show(panels[3], "The map refined from them", np.full((*light.shape, 3), (0.55, 0.78, 1)), light)

figure.savefig(Path(__file__).with_suffix(".jpg"), pil_kwargs={"quality": 90, "subsampling": 0})
