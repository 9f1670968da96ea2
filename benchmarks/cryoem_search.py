"""Time the search for poses alone, in µs a particle: `python cryoem_search.py DEVICE [SCENE]...`.

A scene is one iteration of a job on the particles of `cryoem.py`, against the true maps. Its
particles are in the device's memory, and one stream or thread searches them.
"""

import argparse
import functools
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from hpcsim_cryoem.alignment.sampling import Sampling, step_of
from hpcsim_cryoem.alignment.scores import Batch, pieces, upload
from hpcsim_cryoem.alignment.search import Priors, Search
from hpcsim_cryoem.alignment.sharpness import sharpness_of
from hpcsim_cryoem.formats.mrc import read_map
from hpcsim_cryoem.imaging.optics import ctf_coefficients
from hpcsim_cryoem.imaging.poses import matrices_of, random_poses, turns
from hpcsim_cryoem.imaging.slices import Spectrum
from hpcsim_cryoem.imaging.spectra import GroupOptics
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.jobs.settings import MOST_SIGNIFICANT
from hpcsim_cryoem.simulation.particles import Recipe, SimulatedSet
from hpcsim_cryoem.simulation.phantom import phantom_points
from hpcsim_cryoem.simulation.points import blur_points, draw_points

import hpcsim

WIDTH_A, DIAMETER_A = 325, 290


@dataclass(frozen=True)
class Scene:
    box: int
    shell: int
    order: int
    """Of HEALPix. From 4 on, the search is local."""
    offsets_px: tuple[float, float] = (5, 2)
    classes: int = 1
    symmetry: str = "C1"
    snr: float = 1 / 20

    @property
    def sampling(self):
        step = step_of(self.order)
        sigma, polishing = step if self.order >= 4 else None, 2 * (self.classes > 1)
        return Sampling(3, step, *self.offsets_px, 1, sigma, polishing)


SCENES = {
    "256-order2": Scene(256, 60, 2),
    "256-order3": Scene(256, 80, 3, (1.2, 0.5)),
    "256-order4": Scene(256, 95, 4, (0.8, 0.3)),
    "256-order5": Scene(256, 105, 5, (0.45, 0.3)),
    "256-order6": Scene(256, 110, 6, (0.45, 0.3)),
    "256-order7": Scene(256, 110, 7, (0.45, 0.3)),
    "128-order2": Scene(128, 40, 2),
    "128-order5": Scene(128, 62, 5, (0.6, 0.4)),
    "128-K8": Scene(128, 40, 2, classes=8),
    "128-D2": Scene(128, 50, 3, (1.5, 0.7), symmetry="D2"),
    "128-I": Scene(128, 50, 3, (1.5, 0.7), symmetry="I"),
    "128-noisy-order2": Scene(128, 30, 2, snr=1 / 200),
    "128-noisy-K8": Scene(128, 30, 2, classes=8, snr=1 / 200),
    "128-noisy-order4": Scene(128, 45, 4, (3, 1.5), snr=1 / 200),
}


@functools.cache
def maps_of(path, box, classes, symmetry):
    """Each further class lacks the points beyond 60 Å in a direction of its own."""
    points = draw_points(read_map(path).values, 5, 150_000, 0) if path else phantom_points(250)
    group = point_group(symmetry)
    points = (points[:: len(group)] @ group.swapaxes(1, 2)).reshape(-1, 3)
    cuts = random_poses(np.random.default_rng(0), classes - 1)[:, 0]
    states = [points, *(points[points @ cut <= 60] for cut in cuts)]
    return np.stack([blur_points(each, box, WIDTH_A / box, 100) for each in states])


def prepare(scene, count, path):
    """The first arguments of `Search`, and particles whose poses err by half a step."""
    xp, random, box = hpcsim.default_context().xp, np.random.default_rng(0), scene.box
    maps, pixel_A = maps_of(path, box, scene.classes, scene.symmetry), WIDTH_A / box
    made = SimulatedSet(maps, pixel_A, Recipe(count=count, snr=scene.snr))
    spectrum, truth = Spectrum(upload(made.gain * maps), scene.shell), made.truth
    terms = spectrum.terms
    origins = truth.origins_px + random.normal(0, scene.offsets_px[1] / 4, (count, 2))
    errors = turns(random.normal(0, step_of(scene.order) / 4, (count, 3)))
    spectra = GroupOptics(made.optics, [made.optics], terms, pixel_A, xp).spectra(
        made.images(slice(0, count)),
        upload(ctf_coefficients(truth.ctf, 300)),
        *(origins, 1, DIAMETER_A / pixel_A / 2, terms.count(scene.shell)),
    )
    weighted = spectra.ctf / (abs(spectra.masked[:, -200:]) ** 2).mean() * 2
    weighted[:, 0] = 0
    own = errors @ matrices_of(truth.angles_deg), origins, random.random(count)
    batch = Batch(weighted * spectra.masked, weighted * spectra.ctf, *map(upload, own))
    shells = terms.shell[: weighted.shape[1]]
    means = hpcsim.default_context().to_host(batch.power.mean(0))
    losses = sharpness_of(spectrum, np.bincount(shells, means) / np.bincount(shells)).losses.mean(0)
    group, sampling = point_group(scene.symmetry), scene.sampling
    levels = sampling.levels(group, scene.shell, WIDTH_A / DIAMETER_A, random, losses)
    priors = Priors(np.full(scene.classes, 1 / scene.classes), 2)
    return (spectrum, levels, sampling.sigma_deg is None, priors), batch


def microseconds(search, batch):
    """The lesser of two runs. The first compiles."""
    context, times = hpcsim.default_context(), []
    for _ in range(2):
        start = time.perf_counter()
        for part in pieces(len(batch.data), search.particle_bytes):
            context.to_host(search.posterior(batch[part]).best)
        times.append(time.perf_counter() - start)
    return 1e6 * min(times) / len(batch.data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument("scenes", nargs="*", help=f"of {', '.join(SCENES)}")
    parser.add_argument("--map", type=Path, help="to draw the points from, at 5 Å a voxel")
    parser.add_argument("--count", type=int, default=1024)
    options = parser.parse_intermixed_args()
    with hpcsim.Context(options.device).as_default():
        for name in options.scenes or SCENES:
            given, batch = prepare(SCENES[name], options.count, options.map)
            each = microseconds(Search(*given, MOST_SIGNIFICANT, 1 << 31), batch)
            print(f"{name}: {each:.1f} µs", flush=True)


if __name__ == "__main__":
    main()
