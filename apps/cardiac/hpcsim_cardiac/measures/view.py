"""The nodes that stand for a tissue in pictures: a grid's middle plane, or else its surface."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.tissue.box import Box
from hpcsim_cardiac.tissue.problem import Problem

_MOST_ACROSS = 400
_DELAY_MS = 4.0


@dataclass(frozen=True)
class View:
    """On rank 0."""

    ids: Any
    """Its nodes' numbers in the tissue."""
    points_mm: Any
    faces: Any
    """(m, 3) places in `ids`."""
    live: Any
    plane: tuple[int, ...] = ()
    """For a grid, the nodes along y and x, or along x alone."""


def section(box: Box) -> tuple[Any, ...]:
    """The index of the middle plane, thinned to what a picture can show."""
    shape = box.nodes[::-1]
    strides = (slice(None, None, -(-nodes // _MOST_ACROSS)) for nodes in shape[-2:])
    return *(planes // 2 for planes in shape[:-2]), *strides


def most_view_nodes(problem: Problem) -> int:
    if problem.box:
        return math.prod(min(nodes, _MOST_ACROSS) for nodes in problem.box.nodes[:2])
    # About what a heart has on its surface.
    return min(problem.nodes, int(30 * problem.nodes ** (2 / 3)))


def view_of(problem: Problem, substrate: Any) -> View:
    if not (box := problem.box):
        anatomy, shown = substrate.shape.anatomy, np.zeros(problem.nodes, bool)
        faces = anatomy.faces()
        shown[faces if len(faces) else substrate.live] = True
        ids = np.flatnonzero(shown)
        return View(ids, anatomy.points_mm[ids], (shown.cumsum() - 1)[faces], substrate.live[ids])
    shape = box.nodes[::-1]
    indices = np.meshgrid(*(np.arange(n)[i] for n, i in zip(shape, section(box))), indexing="ij")
    plane = indices[0].shape[-2:]
    points = np.zeros((math.prod(plane), 3))
    for axis, (index, h) in enumerate(zip(indices[::-1], box.spacing_mm)):
        points[:, axis] = index.ravel() * h
    own = np.arange(len(points)).reshape(-1, plane[-1])
    a, b, c, d = own[:-1, :-1], own[:-1, 1:], own[1:, 1:], own[1:, :-1]
    faces = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    ids = np.ravel_multi_index(tuple(indices), shape).ravel()
    return View(ids, points, faces, np.ones(len(ids), bool), plane)


def sampled(problem: Problem, ids: Any) -> Any:
    """Nodes as a `Sampler` takes them."""
    return np.stack(np.unravel_index(ids, problem.box.nodes[::-1]), 1) if problem.box else ids


class Frames:
    """Collective throughout. The potential at some nodes in each frame, and shortly before it.

    They are too rare for the recorded step, whose CUDA graph would have to span their period.
    """

    def __init__(self, V: hpcsim.Field, nodes: Any, problem: Problem, frames: int) -> None:
        period = -(-problem.steps // frames)
        # The last frame is at the end. A restart with a later end adds frames.
        self._first, self._period = hpcsim.remember(
            "frames", lambda: [(problem.steps - 1) % period + 1, period]
        )
        self._delay = min(self._period, math.ceil(_DELAY_MS / problem.step_ms))
        self._frame = hpcsim.Counter(context=V.context)
        # The potential before a frame may fall due in a run that ends before the frame itself.
        room = self._taken(problem.steps) + 1
        self._samplers = [hpcsim.Sampler(V, nodes, room, self._frame) for _ in range(2)]
        for sampler in self._samplers:
            sampler.take()

    def _taken(self, step: int) -> int:
        return (step - self._first) // self._period + 1

    def due(self, step: int) -> int:
        """The next step after this one at which `take` has work."""
        ahead = (self._first - lead - step - 1 for lead in (0, self._delay))
        return step + 1 + min(each % self._period for each in ahead)

    def take(self, step: int) -> None:
        for sampler, lead in zip(self._samplers, (0, self._delay)):
            frame, rest = divmod(step + lead - self._first, self._period)
            if not rest and frame >= 0:
                self._frame.advance(frame - self._frame.value)
                sampler.take()

    def read(self, step: int) -> tuple[Any, Any, Any] | None:
        """On rank 0: the frames' steps, and the potentials at and before them by frame and node."""
        now, before = (sampler.gather() for sampler in self._samplers)
        if now is None or before is None:
            return None
        count = self._taken(step)
        return self._first + self._period * np.arange(count), now.T[:count], before.T[:count]
