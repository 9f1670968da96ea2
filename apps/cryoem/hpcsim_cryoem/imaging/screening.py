"""Find the mistakes in a set of particles that would spoil a map without causing any error."""

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.particles import Particles
from hpcsim_cryoem.formats.stacks import Stacks
from hpcsim_cryoem.imaging.poses import Reals

_MOST_MEAN = 2
"""In standard deviations. A projection with no noise and no CTF stays well below it."""

# Images with so many times the median's power are refused if they hold this share of their group's.
_OUTLIER, _MOST_SHARE = 25, 0.25

# So many images are sampled, and their centres must be dark by so many standard errors.
_SAMPLE, _SURELY_DARK = 100, 5

_NORMALISE = "relion_preprocess --operate_on STACK --norm --bg_radius R"
_OR_GO_ON = "--dont_check_norm takes them as they are"


@hpcsim.range_kernel
def _sum_columns(at: tuple[int, int], sums: hpcsim.Array, images: hpcsim.Array) -> None:
    """About each image's first pixel, so that a large mean does not swamp the deviation."""
    row, x = at
    total, squares = 0.0, 0.0
    for y in range(images.shape[1]):
        value = images[row, y, x] - images[row, 0, 0]
        total += value
        squares += value * value
    for number, each in enumerate((total + images.shape[1] * images[row, 0, 0], total, squares)):
        sums[number, row, x] = each / images.shape[1]


def grey_values(images: hpcsim.Array) -> tuple[Reals, Reals]:
    """On the host: each device image's mean and standard deviation."""
    context = hpcsim.default_context()
    sums = context.xp.empty((3, *images.shape[:2]), np.float32)
    _sum_columns(images.shape[:2], sums, images)
    means, offsets, squares = context.to_host(sums).mean(-1, dtype=float)
    return means, np.sqrt(np.maximum(squares - offsets**2, 0))


def check_grey_values(particles: Particles, means: Reals, deviations: Reals) -> None:
    """From each image's mean and standard deviation. Their common scale does not matter."""
    for group in np.unique(particles.group):
        rows = np.flatnonzero((particles.group == group) & (deviations > 0))
        if not len(rows):
            continue
        offsets = np.abs(means[rows]) / deviations[rows]
        if np.median(offsets) > _MOST_MEAN:
            row = int(rows[np.argmax(offsets > _MOST_MEAN)])
            raise hpcsim.InputError(
                f"{particles.where(row)}: the image has a mean of {means[row]:.4g} and a standard "
                f"deviation of {deviations[row]:.4g}, and most of its optics group's are alike, "
                f"but the background must be near 0. Normalise them ({_NORMALISE}); {_OR_GO_ON}"
            )
        powers = means[rows] ** 2 + deviations[rows] ** 2
        powers /= np.median(powers)
        outliers = powers > _OUTLIER
        if (share := powers[outliers].sum() / powers.sum()) > _MOST_SHARE:
            raise hpcsim.InputError(
                f"{particles.where(int(rows[powers.argmax()]))}: the image has "
                f"{powers.max():,.0f} times the median power of its optics group. Such images "
                f"({outliers.sum():,} of {len(rows):,}) hold {share:.0%} of the group's power, and "
                f"would swamp the rest. Remove them or their hot pixels ({_NORMALISE} "
                f"--white_dust 5 --black_dust 5); {_OR_GO_ON}"
            )


def require_views(particles: Particles) -> None:
    """A 2-D classification writes all three angles, so their columns prove nothing."""
    angles = particles.angles_deg
    if angles is not None and not angles[:, :2].any():
        raise hpcsim.InputError(
            f"{particles.path}: rlnAngleRot and rlnAngleTilt are 0 in every row, as after a 2-D "
            "classification, and this job needs 3-D poses: find them first, by a global search "
            "of refine or class3d"
        )


def dark_particles(particles: Particles, stacks: Stacks, diameter_A: float) -> list[str]:
    """A warning, if a sample of the first optics group is darker in the middle than around it."""
    optics = particles.optics[particles.group[0]]
    rows = np.flatnonzero(particles.group == particles.group[0])
    rows = rows[:: -(-len(rows) // _SAMPLE)]
    places = (np.arange(optics.box) - optics.box // 2) * optics.pixel_A
    # The diameter is a generous one, and the CTF puts a dark fringe around the particle.
    middle = np.hypot(places, places[:, None]) < diameter_A / 3
    if len(rows) < 10 or middle.all() or not middle.any():
        return []
    image, contrasts = np.empty((1, optics.box, optics.box), np.float32), np.empty(len(rows))
    for place, row in enumerate(rows):
        stacks.read([row], image)
        contrasts[place] = image[0, middle].mean() - image[0, ~middle].mean()
    if contrasts.mean() >= -_SURELY_DARK * contrasts.std() / np.sqrt(len(rows)):
        return []
    return [
        (
            f"The images of {particles.path} are darker in the middle than around it, but protein "
            "must be white: were they extracted without inverting the contrast?"
        )
    ]


def shared_images(particles: Particles, half: hpcsim.Array) -> list[str]:
    """A warning, if an image is in both half sets. Copies within one half do no harm."""
    names = particles.images
    keys = names.stack.astype(np.int64) << 32 | names.number
    shared = np.isin(keys, keys[half == 1]) & (half == 2)
    if not shared.any():
        return []
    return [
        (
            f"{particles.where(int(shared.argmax()))}: the image is in both half sets "
            f"({len(np.unique(keys[shared])):,} in all), so the FSC will overstate the resolution: "
            "remove the copies, or give them the same rlnRandomSubset"
        )
    ]
