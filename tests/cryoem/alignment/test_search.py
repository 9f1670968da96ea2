"""The search's posterior, against the likelihood of every pose and shift, in double precision."""

import dataclasses

import numpy as np
import pytest
from hpcsim_cryoem.alignment.candidates import Tried, choose
from hpcsim_cryoem.alignment.sampling import Sampling
from hpcsim_cryoem.alignment.search import Batch, Priors, Search
from hpcsim_cryoem.alignment.sharpness import sharpness_of
from hpcsim_cryoem.imaging.slices import Spectrum
from hpcsim_cryoem.jobs.settings import MOST_SIGNIFICANT
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from scipy.special import logsumexp

BOX, SHELL, OFFSET_SIGMA_PX = 16, 6, 1.5

CASES = {
    "global": (Sampling(3, 30, 1, 1, 0, None), [1]),
    "global, oversampled": (Sampling(3, 30, 1, 1, 1, None), [0.7, 0.3]),
    "local": (Sampling(3, 10, 1, 1, 0, 6), [0.2, 0, 0.8]),
    "local, twice oversampled": (Sampling(3, 10, 1, 1, 2, 3), [0.5, 0.5]),
    "local, oversampled": (Sampling(3, 8, 1, 1, 1, 8), [1]),
    "no shifts": (Sampling(3, 10, 0, 1, 1, 6), [1]),
    "no alignment": (Sampling(3), [0.2, 0.3, 0.5]),
    "2-D": (Sampling(2, 20, 2, 1, 1, None), [0.2, 0, 0.3, 0.5]),
    "2-D, twice oversampled": (Sampling(2, 30, 1, 1, 2, None), [0.5, 0.5]),
}


class Case:
    """Some particles with so much signal, as |CTF · slice|² / σ² summed over the terms."""

    def __init__(self, context, blobs, name, signal=12, count=5, any_scale=False, box=BOX):
        self.context, (self.sampling, shares) = context, CASES[name]
        self.priors = Priors(np.array(shares, float), OFFSET_SIGMA_PX, any_scale)
        self.box, self.shell = box, SHELL * box // BOX
        random, density = np.random.default_rng(1), blobs.density(box, 7 * BOX / box)
        maps = np.array([density, density.T, density[::-1], density[:, ::-1]][: len(shares)])
        poses = Rotation.random(count, 3)
        if self.sampling.dimensions == 2:
            maps, poses = maps.sum(1), Rotation.from_rotvec(random.random((count, 1)) * [0, 0, 6])
        self.spectrum = Spectrum(self.upload(maps), self.shell)
        self.levels = self.sampling.levels(np.eye(3)[None], self.shell, 1.1, random)
        self.matrices, self.origins = poses.as_matrix(), random.uniform(-1, 1, (count, 2))
        clean = self.slices(self.matrices, random.choice(len(shares), count, p=shares))
        self.k = self.spectrum.terms.frequencies[:, : clean.shape[1]].astype(float)
        self.ctf = random.uniform(-1, 1, clean.shape) * self.k.any(0)
        clean *= self.ctf
        self.sigma = random.uniform(0.7, 1.4, clean.shape[1]) * np.linalg.norm(clean[0])
        self.sigma /= signal**0.5
        self.images = clean + self.sigma * (random.normal(size=(*clean.shape, 2)) @ [1, 1j])

    def adapt(self, polishing=0):
        """Take the levels that suit the signal."""
        sampling = dataclasses.replace(self.sampling, polishing=polishing)
        powers = np.full(self.box, np.mean((self.ctf / self.sigma) ** 2))
        losses, random = sharpness_of(self.spectrum, powers).losses[0], np.random.default_rng(0)
        self.levels = sampling.levels(np.eye(3)[None], self.shell, 1.1, random, losses)

    def upload(self, values, kind="f4"):
        return self.context.xp.asarray(np.ascontiguousarray(values, kind))

    def slices(self, matrices, classes):
        found = self.spectrum.project(self.upload(matrices), self.upload(classes, "i4"))
        return self.context.to_host(found).astype(complex)

    def search(self, rows, lots, slice_bytes=1 << 30, most_kept=10_000):
        is_global = self.sampling.sigma_deg is None
        search = Search(self.spectrum, self.levels, is_global, self.priors, most_kept, slice_bytes)
        weighted = self.ctf / self.sigma**2
        reals = (weighted * self.ctf)[rows], self.matrices[rows], self.origins[rows], lots
        data = self.upload((weighted * self.images)[rows], "c8")
        return search.posterior(Batch(data, *map(self.upload, reals)))

    def by_brute_force(self, row):
        """All fine poses, as a class and a matrix in each row; and their logs, by shift too."""
        classes = np.flatnonzero(self.priors.class_shares)
        start = np.eye(3) if self.sampling.sigma_deg is None else self.matrices[row]
        matrices = np.array([start] * len(classes))
        priors = np.log(self.priors.class_shares[classes])
        for level in self.levels:
            matrices = (level.turns @ matrices[:, None]).reshape(-1, 3, 3)
            priors = np.add.outer(priors, level.log_priors).ravel()
            classes = np.repeat(classes, len(level.turns))
        shifts, image = self.levels[-1].shifts_px, self.images[row] / self.sigma
        seen = (image * np.exp(-2j * np.pi / self.box * shifts @ self.k)).view(float)
        expected = (self.slices(matrices, classes) * self.ctf[row] / self.sigma).view(float)
        if self.priors.any_scale:
            cosines = np.maximum(1 - cdist(expected, seen, "cosine"), 0)
            misfits = (1 - cosines**2) * (seen**2).sum(1)
        else:
            misfits = cdist(expected, seen, "sqeuclidean")
        logs = (np.linalg.norm(image) ** 2 - misfits) / 2 + priors[:, None]
        logs -= ((self.origins[row] + shifts) ** 2).sum(1) / (2 * OFFSET_SIGMA_PX**2)
        return np.column_stack([classes, matrices.reshape(-1, 9)]), logs

    def places(self, posterior, poses, which=slice(None)):
        """Where the posterior's poses lie among `poses`."""
        host, found = self.context.to_host, posterior.poses
        rows = np.column_stack([host(found.classes), host(found.matrices).reshape(-1, 9)])
        distances = cdist(rows[which], poses)
        assert distances.min(1).max() < 1e-5
        return distances.argmin(1)

    def check(self, **options):
        host, rows = self.context.to_host, np.arange(len(self.images))
        posterior = self.search(rows, (rows + 0.5) / len(rows), **options)
        for row in rows:
            poses, logs = self.by_brute_force(row)
            evidence = logsumexp(logs)
            exact = np.exp(logs - evidence)
            own = np.flatnonzero(host(posterior.poses.particles) == row)
            places, weights = self.places(posterior, poses, own), host(posterior.weights)[own]
            # A coarse level drops a little of the posterior.
            lost = (0.003, 0.02, 0.06)[self.sampling.oversampling]
            assert host(posterior.log_evidence)[row] == pytest.approx(evidence, abs=lost)
            assert weights.sum() == pytest.approx(1, abs=1e-5)
            shares = exact.sum(1)
            np.testing.assert_allclose(
                weights / weights.sum(1, keepdims=True),
                exact[places] / shares[places, None],
                atol=1e-4,
            )
            assert set(np.flatnonzero(shares > 0.07)) <= set(places)
            likely = shares[places] > 0.07
            np.testing.assert_allclose(weights.sum(1)[likely], shares[places][likely], rtol=0.09)
            best = shares.argmax()
            assert host(posterior.best)[row] == own[places == best]
            shift = self.levels[-1].shifts_px[exact[best].argmax()]
            np.testing.assert_allclose(host(posterior.best_shifts_px)[row], shift, atol=1e-6)
            probability = host(posterior.best_probability)[row]
            assert probability == pytest.approx(exact[best].max(), rel=2 * lost)


@pytest.mark.parametrize("signal", [12, 60])
@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_that_of_all_fine_poses(context, blobs, name, signal):
    Case(context, blobs, name, signal).check()


@pytest.mark.parametrize("name", ["global", "local", "2-D"])
def test_each_slice_may_take_its_best_grey_scale(context, blobs, name):
    Case(context, blobs, name, any_scale=True).check()


@pytest.mark.parametrize(
    ("name", "slice_bytes"),
    [
        ("global", 0),
        ("global", 100_000),
        ("global, oversampled", 1 << 30),
        ("local, twice oversampled", 0),
        ("2-D", 20_000),
    ],
)
def test_little_memory_changes_nothing(context, blobs, monkeypatch, name, slice_bytes):
    case = Case(context, blobs, name, 30)
    monkeypatch.setattr(context, "working_bytes", 9000)
    case.check(slice_bytes=slice_bytes)


@pytest.mark.parametrize(
    ("name", "signal"),
    [("global, oversampled", 1000), ("global, oversampled", 5000), ("local, oversampled", 5000)],
)
def test_screens_and_coarse_levels_lose_no_best_pose(context, blobs, name, signal):
    case, rows = Case(context, blobs, name, signal, count=12, box=32), np.arange(12)
    case.adapt()
    assert any(level.is_screen for level in case.levels)
    posterior = case.search(rows, np.zeros(12), most_kept=128)
    for row, best in enumerate(context.to_host(posterior.best)):
        poses, logs = case.by_brute_force(row)
        assert case.places(posterior, poses, [best]) == logsumexp(logs, 1).argmax()


def test_a_particle_keeps_no_more_coarse_poses_than_allowed(context, blobs):
    case = Case(context, blobs, "global, oversampled", signal=2)
    free, held = (case.search(np.arange(5), np.zeros(5), most_kept=most) for most in (10_000, 7))
    assert free.significant.min() > 100
    assert held.significant.tolist() == [7] * 5
    assert (held.log_evidence < free.log_evidence).all()


def test_by_default_a_flat_posterior_keeps_its_mass_in_batches_sized_for_sharp_ones(
    context, blobs, monkeypatch
):
    case = Case(context, blobs, "global, oversampled", signal=4)
    given = case.spectrum, case.levels, True, case.priors
    assert len({Search(*given, most, 0).particle_bytes for most in (128, MOST_SIGNIFICANT)}) == 1
    whole = case.search(np.arange(5), np.zeros(5), most_kept=MOST_SIGNIFICANT).significant
    assert whole.min() > 128
    monkeypatch.setattr(context, "working_bytes", 100_000)
    case.check(most_kept=MOST_SIGNIFICANT)
    parted = case.search(np.arange(5), np.zeros(5), most_kept=MOST_SIGNIFICANT).significant
    np.testing.assert_allclose(parted, whole, atol=1)


def test_rounding_never_chooses_a_column_that_has_no_pose(context):
    marginals = np.full((2, 60_000), -np.inf, np.float32)
    marginals[:, :50_000], marginals[:, 0] = [[-14 + 1 / 3], [-14 + 2 / 3]], 0
    tried = Tried(None, None, context.xp.asarray(marginals), None, None)
    assert choose(tried, 1, 128, 100_000, 0.0)[0].counts.max() <= 50_000


@pytest.mark.parametrize("name", ["global", "local"])
def test_few_poses_are_drawn_and_their_mean_weights_are_the_posterior(context, blobs, name):
    case, lots = Case(context, blobs, name, signal=8), (np.arange(1000) + 0.5) / 1000
    posterior, (poses, logs) = case.search(np.zeros(1000, int), lots), case.by_brute_force(0)
    shares = np.exp(logs - logsumexp(logs)).sum(1)
    assert np.bincount(context.to_host(posterior.poses.particles)).max() <= 18
    assert shares[shares < 0.02].sum() > 0.1
    weights = context.to_host(posterior.weights).sum(1) / 1000
    mean = np.bincount(case.places(posterior, poses), weights, len(poses))
    np.testing.assert_allclose(mean, shares, rtol=0.04, atol=1e-4)


def test_further_levels_come_nearer_to_a_strong_signals_pose_and_shift(context, blobs):
    case, host, errors = Case(context, blobs, "global", signal=1e5, count=40), context.to_host, []
    case.sampling = dataclasses.replace(case.sampling, oversampling=1)
    for polishing in (0, 2):
        case.adapt(polishing)
        posterior = case.search(np.arange(40), np.zeros(40), most_kept=128)
        turns = host(posterior.poses.matrices[posterior.best]) @ case.matrices.swapaxes(1, 2)
        missed = (
            Rotation.from_matrix(turns).magnitude(),
            np.hypot(*host(posterior.best_shifts_px).T),
        )
        errors.append(np.median(missed, 1))
    assert (errors[1] < errors[0] / 2).all()
