"""A set of particles, as batches of Fourier terms on one grid."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.particles import Particles
from hpcsim_cryoem.formats.stacks import Stacks
from hpcsim_cryoem.imaging.optics import ctf_coefficients
from hpcsim_cryoem.imaging.screening import check_grey_values, grey_values
from hpcsim_cryoem.imaging.spectra import GroupOptics, Spectra
from hpcsim_cryoem.imaging.terms import terms_of
from hpcsim_cryoem.jobs.settings import ParticleInput

Rows = npt.NDArray[np.int64]
Work = Callable[[int, int, hpcsim.Array], object]

MOST_ROWS, _MOST_BYTES = 4096, 1 << 29
"""Of a batch. A GPU works off a much smaller one faster than Python can launch its kernels."""

_BATCHES_A_RANK = 4
"""So that ranks have some to take from each other."""

_ARRAYS_A_LANE = 10
"""Of a batch's size: the images, those read ahead, their transforms and the spectra."""

_USABLE = 0.8
"""Of the free memory. Allocators and FFT plans take some that is not counted."""


class Images:
    """Making one is collective.

    The common grid is the first optics group's. A batch holds one optics group and one of `parts`
    (a label a particle), in the file's order or drawn by the seed `shuffle`. `portions` are parts
    of which each rank is to hold a share. The caller needs `lane_bytes` for each lane,
    `summed_bytes` for each copy of what the lanes add to, and `reserved_bytes` besides. With
    `own_terms`, a batch's spectra are not at `terms` but at its `frequencies`, which spares the
    interpolation.
    """

    def __init__(
        self,
        particles: Particles,
        settings: ParticleInput,
        context: hpcsim.Context,
        *,
        ctf: bool = True,
        phase_flipped: bool = False,
        intact_first_peak: bool = False,
        own_terms: bool = False,
        parts: npt.ArrayLike | None = None,
        portions: hpcsim.Array | None = None,
        shuffle: int | None = None,
        batch_rows: int | None = None,
        lane_bytes: int = 0,
        summed_bytes: int = 0,
        reserved_bytes: int = 0,
    ) -> None:
        if ctf:
            require_ctf(particles)
        self._context, self._unchecked = context, not settings.dont_check_norm
        self.particles, groups = particles, particles.optics
        self.box, self.pixel_A = groups[0].box, groups[0].pixel_A
        self.terms = terms_of(self.box)
        self._groups = {
            index: GroupOptics(
                groups[index],
                groups,
                self.terms,
                self.pixel_A,
                context.xp,
                phase_flipped=phase_flipped,
                intact_first_peak=intact_first_peak,
                own_terms=own_terms,
            )
            for index in np.unique(particles.group).tolist()
        }
        largest = max(each.bytes_a_particle for each in self._groups.values())
        at_once = len(particles) if portions is None else int(np.bincount(portions).max())
        most = batch_rows or _evenly(at_once, rows_in_a_batch(largest, context), context)
        self.rows = split_into_batches(particles.group, parts, most, shuffle, portions)
        """Each batch's particles."""
        self._coefficients = self._ctf_tables(context) if ctf else None
        lane_bytes += _ARRAYS_A_LANE * largest * max(map(len, self.rows))
        with ExitStack() as undo:
            stacks = Stacks(particles, settings.project)
            context.once(stacks.check)
            undo.enter_context(stacks.staged(settings.scratch_dir, context))
            room = _USABLE * context.free_bytes() - reserved_bytes
            self.feed = self._open_feed(stacks, settings, context, (lane_bytes, summed_bytes), room)
            undo.callback(self.feed.close)
            self._opened = undo.pop_all()

    def _ctf_tables(self, context: hpcsim.Context) -> list[hpcsim.Array]:
        particles = self.particles
        assert particles.ctf is not None
        voltages = np.array([each.voltage_kV for each in particles.optics])[particles.group]
        table = ctf_coefficients(particles.ctf, voltages)[np.concatenate(self.rows)]
        ends = np.cumsum([len(rows) for rows in self.rows[:-1]]).tolist()
        return context.xp.split(context.xp.asarray(table, np.float32), ends)

    def _open_feed(
        self,
        stacks: Stacks,
        settings: ParticleInput,
        context: hpcsim.Context,
        needs: tuple[int, int],
        room: float,
    ) -> hpcsim.Feed:
        rows, particles = self.rows, self.particles
        boxes = [particles.optics[particles.group[each[0]]].box for each in rows]
        shapes = [(len(each), box, box) for each, box in zip(rows, boxes)]
        room = min(context.allgather(room))
        counts = range(1, min(context.device.most_lanes, len(rows)) + 1)
        left = {n: room - n * needs[0] - context.copies_for(n) * needs[1] for n in counts}
        lanes = max((n for n in counts if left[n] >= 0), default=1)
        spare = max(left[lanes], 0)
        return hpcsim.batches(
            shapes,
            lambda n, out: stacks.read(rows[n], out),
            cache_bytes=spare
            if settings.memory_GB is None
            else min(1e9 * settings.memory_GB, spare),
            lanes=lanes,
            context=context,
        )

    def spectra(
        self,
        n: int,
        raw: hpcsim.Array,
        origins_px: npt.ArrayLike,
        *,
        mask_radius_px: float | None = None,
        factors: npt.ArrayLike | None = None,
        shell: int | None = None,
    ) -> Spectra:
        """Of batch `n`, whose images `raw` come from `feed`, with the terms up to `shell`.

        `origins_px` (rows, 2) are taken out, and `factors` (rows,) multiply the images. Both are on
        the host. Lengths are in pixels of the common grid.
        """
        group = self._group_of(n)
        return group.spectra(
            raw,
            None if self._coefficients is None else self._coefficients[n],
            origins_px,
            1 if factors is None else factors,
            mask_radius_px,
            group.count(self.terms.last_shell if shell is None else shell),
        )

    def frequencies(self, n: int) -> hpcsim.Array:
        """On the device: kx and ky of the terms of batch `n`, in waves a common box."""
        return self._group_of(n).frequencies

    def sizes(self, n: int) -> hpcsim.Array:
        """On the host, by shell: how many of its terms the images of batch `n` reach."""
        return self._group_of(n).sizes

    def _group_of(self, n: int) -> GroupOptics:
        return self._groups[self.particles.group[self.rows[n][0]]]

    def run(self, work: Work, batches: Sequence[int] | None = None) -> None:
        """Collective, as `feed.run`. The first pass over all batches checks their grey values."""
        if batches is not None or not self._unchecked:
            self.feed.run(work, batches)
            return
        moments = np.zeros((2, len(self.particles)))

        def measure(lane: int, n: int, raw: hpcsim.Array) -> None:
            moments[:, self.rows[n]] = grey_values(raw)
            work(lane, n, raw)

        self.feed.run(measure)
        self._context.sum(moments)
        check_grey_values(self.particles, *moments)
        self._unchecked = False

    def close(self) -> None:
        """End the feed's threads, and free its cache and the copy in `scratch_dir`."""
        self._opened.close()


def require_ctf(particles: Particles) -> None:
    if particles.ctf is None:
        raise hpcsim.InputError(
            f"{particles.path}: the CTF cannot be corrected without the column rlnDefocusU: "
            "estimate the defocus, or set ctf to false"
        )


def rows_in_a_batch(bytes_a_particle: int, context: hpcsim.Context) -> int:
    return min(max(min(context.working_bytes, _MOST_BYTES) // bytes_a_particle, 1), MOST_ROWS)


def _evenly(count: int, most_rows: int, context: hpcsim.Context) -> int:
    """The rows of batches that give all ranks and their lanes the same work, and are not tiny."""
    share, lanes = -(-count // context.size), min(context.allgather(context.device.most_lanes))
    needed = -(-share // most_rows)
    wanted = lanes * -(-max(needed, _BATCHES_A_RANK * (context.size > 1)) // lanes)
    return min(most_rows, share // max(needed, min(wanted, 8 * share // most_rows)) + 2)


def split_into_batches(
    group: npt.ArrayLike,
    parts: npt.ArrayLike | None,
    most_rows: int,
    shuffle: int | None,
    portions: hpcsim.Array | None = None,
) -> list[Rows]:
    """Batches of nearly equal size for each group, part and portion. Within one, rows ascend."""
    kinds = (0 if each is None else each for each in (group, parts, portions))
    labels = np.stack(np.broadcast_arrays(*kinds))
    random = np.random.default_rng(shuffle)
    order = np.arange(labels.shape[1]) if shuffle is None else random.permutation(labels.shape[1])
    order = order[np.lexsort(labels[:, order])]
    starts = 1 + np.flatnonzero(np.diff(labels[:, order]).any(0))
    batches = [
        np.sort(rows)
        for alike in np.split(order, starts)
        for rows in np.array_split(alike, -(-len(alike) // most_rows))
    ]
    if portions is not None:  # In turn, since a rank starts on a run of batches.
        which = portions[[rows[0] for rows in batches]]
        places = (np.arange(len(which)) - np.searchsorted(which, which) + 0.5) / np.bincount(which)[
            which
        ]
        batches = [batches[n] for n in np.argsort(places, kind="stable")]
    return batches if shuffle is None else [batches[n] for n in random.permutation(len(batches))]
