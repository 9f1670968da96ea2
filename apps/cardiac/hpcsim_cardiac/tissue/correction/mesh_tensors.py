"""Fit a mesh's tensors: first round each node, whose links a wave meets together.

An element then takes the mean of its corners' fits. These are relative to a first guess for each
element, from its own size and material, so that a border between regions stays sharp.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import hpcsim
from hpcsim_cardiac.geometry.mesh import Mesh
from hpcsim_cardiac.geometry.simplices import (
    EDGES,
    dot,
    hat_gradients,
    incidence,
    minus,
    scaled,
    vector,
)
from hpcsim_cardiac.geometry.stiffness import directions_of, flux
from hpcsim_cardiac.tissue.correction import tensors as fit
from hpcsim_cardiac.tissue.correction.dispersion import Dispersion, Links
from hpcsim_cardiac.tissue.correction.materials import Materials

_EDGES = EDGES[2], EDGES[3], EDGES[4]


@dataclass(frozen=True)
class MeshScheme:
    mesh: Mesh
    materials: Materials
    exact_along_axes: ClassVar = False
    reluctance: ClassVar = 1.0
    lasting: ClassVar = 0.5

    def sample(self, number: int, dispersion: Dispersion) -> list[Links]:
        return [
            self._sample(corners, seeds, number, dispersion)
            for corners, span in self.mesh.spans.items()
            if len(seeds := self.materials.sample(number, span, self.mesh.volumes_mm3))
        ]

    def tensors(self, dispersions: Sequence[Dispersion]) -> Any:
        mesh, materials = self.mesh, self.materials
        found, none = np.empty((len(mesh.tags), 6), np.float32), np.empty((0, 6, 5))
        for corners, span in mesh.spans.items():
            tissue = self._tissue(
                corners, span, materials.numbers[span], materials.table, dispersions
            )
            _fit(
                mesh.points_mm, mesh.cells[corners], mesh.around[corners], tissue, found[span], none
            )
        return found

    def _sample(self, corners: int, seeds: Any, number: int, dispersion: Dispersion) -> Links:
        """A place is the elements round a seed's corners. The next layer bears on its fit."""
        mesh, first = self.mesh, self.mesh.spans[corners].start
        cells, around = mesh.cells[corners], mesh.around[corners]

        def round_about(nodes: Any) -> Any:
            near = around[nodes].indices
            return near[self.materials.numbers[first + near] == number]

        places = [round_about(cells[seed]) for seed in seeds]
        inner = np.unique(np.concatenate(places))
        chosen = np.unique(round_about(np.unique(cells[inner])))
        nodes, own = np.unique(cells[chosen], return_inverse=True)
        own = own.reshape(-1, corners).astype(cells.dtype)
        rates, numbers = self.materials.table[number : number + 1], np.zeros(len(own), np.int32)
        tissue = self._tissue(corners, first + chosen, numbers, rates, [dispersion])
        links, scratch = np.empty((len(own), 6, 5)), np.empty((len(own), 6), np.float32)
        _fit(mesh.points_mm[nodes], own, incidence(own, len(nodes)), tissue, scratch, links)

        links = links[np.searchsorted(chosen, inner), : len(EDGES[corners])]
        spokes = mesh.points_mm[cells[inner, 1:]] - mesh.points_mm[cells[inner, :1]]
        normals = 0 if corners == 4 else np.eye(3) - np.linalg.pinv(spokes) @ spokes
        links[..., :3] @= fit.frames(mesh, first + inner, normals).swapaxes(1, 2)
        padded = np.zeros((len(places), max(map(len, places)), *links.shape[1:]))
        for row, place in zip(padded, places):
            row[: len(place)] = links[np.searchsorted(inner, place)]
            row[..., 3:] *= mesh.depth(corners) / mesh.volumes_mm3[first + place].sum()
        links = padded.reshape(len(places), -1, 5)
        turning = float(np.median([self._turning(first + place) for place in places]))
        return Links(links[..., : corners - 1], links[..., 3], links[..., 4], turning)

    def _turning(self, place: Any) -> float:
        """Along any line, two elements of a place are about an edge apart."""
        if self.mesh.fibres is None:
            return 0
        fibres = self.mesh.fibres[place].astype(float)
        return (
            math.sqrt(max(0, 1 - ((fibres @ fibres.T) ** 2).mean())) if fibres.any(1).all() else 0
        )

    def _tissue(
        self, corners: int, pieces: Any, numbers: Any, rates: Any, dispersions: Any
    ) -> tuple[Any, ...]:
        tables = fit.moment_tables(dispersions, corners - 1)
        return numbers, rates, *directions_of(self.mesh, pieces), tables


def _fit(points: Any, cells: Any, around: Any, tissue: Any, found: Any, links: Any) -> None:
    """Fills `found` with the tensors, and `links` with each edge's span and its two rates."""
    nodes, corners = len(points), cells.shape[1]
    fits, given = np.empty((nodes, 6), np.float32), (points, cells, *tissue)
    hpcsim.run_on_host(_fitting(corners), nodes, around.indptr, around.indices, fits, *given)
    hpcsim.run_on_host(_applying(corners), len(cells), fits, found, links, *given)


def _element(
    i: int, corners: int, points: Any, cells: Any, material: int, diffusivities: Any, fibres: Any,
    sheets: Any, tables: Any,
) -> Any:  # fmt: skip
    """Its corners and size; in axes where D is 1, its gradients and corners; and a first guess."""
    rates, fibre, sheet = fit.axes_of(diffusivities, material, fibres, sheets, i, corners)
    places = tuple(vector(points, cells[i, k]) for k in range(corners))
    size, gradients = hat_gradients(places)
    roots, dimensions = tuple(math.sqrt(each) for each in rates), len(places) - 1
    inverses, edges = tuple(1 / each for each in roots), _EDGES[len(places) - 2]

    slopes = tuple(_times(roots, each, gradients, fibre, sheet) for each in gradients)
    ends = tuple(_times(inverses, minus(p, places[0]), gradients, fibre, sheet) for p in places)
    square = sum(dot(minus(ends[a], ends[b]), minus(ends[a], ends[b])) for a, b in edges)
    A, B = fit.moments(tables, material, square / len(edges))
    return places, size, slopes, ends, 1 / (dimensions * (dimensions * A + B))


def _times(rates: Any, within: Any, gradients: Any, fibre: Any, sheet: Any) -> Any:
    """The tensor with these rates, times a vector within the element."""
    return flux((within,) + gradients[1:], rates, fibre, sheet)  # noqa: RUF005 (kernels have no *)


@functools.cache
def _fitting(corners: int) -> hpcsim.Kernel:
    edges = EDGES[corners]

    def fit_nodes(
        node: int, starts: Any, elements: Any, fits: Any, points: Any, cells: Any, numbers: Any,
        diffusivities: Any, fibres: Any, sheets: Any, tables: Any,
    ) -> None:  # fmt: skip
        equations = fit.NOTHING
        for at in range(starts[node], starts[node + 1]):
            i = elements[at]
            material = numbers[i]
            if sum(vector(diffusivities, material)) > 0:
                tissue = material, diffusivities, fibres, sheets, tables
                _, size, slopes, ends, guess = _element(i, corners, points, cells, *tissue)
                plane: Any = fit.IDENTITY
                if corners < 4:
                    plane = fit.outer(slopes[1], ends[1])
                    plane = fit.added(plane, corners - 2, fit.outer(slopes[-1], ends[-1]))
                equations = fit.with_target(equations, size / (corners - 1), plane)
                for a, b in edges:
                    rate = fit.outer(scaled(-size * guess, slopes[a]), slopes[b])
                    span = minus(ends[a], ends[b])
                    equations = fit.with_link(equations, rate, span, plane, tables, material)
        for k, each in enumerate(fit.solved(equations)):
            fits[node, k] = each

    return hpcsim.range_kernel(fit_nodes)


@functools.cache
def _applying(corners: int) -> hpcsim.Kernel:
    edges = EDGES[corners]

    def fit_elements(
        i: int, fits: Any, found: Any, links: Any, points: Any, cells: Any, numbers: Any,
        diffusivities: Any, fibres: Any, sheets: Any, tables: Any,
    ) -> None:  # fmt: skip
        material, tensor = numbers[i], fit.times(0.0, fit.IDENTITY)
        if sum(vector(diffusivities, material)) > 0:
            tissue = material, diffusivities, fibres, sheets, tables
            places, size, slopes, ends, guess = _element(i, corners, points, cells, *tissue)
            X = tuple(sum(fits[cells[i, k], n] for k in range(corners)) for n in range(6))
            X = fit.times(guess / corners, X)
            spokes = tuple(minus(place, places[0]) for place in places)
            # The rows of √D, within the element.
            root = tuple(
                tuple(sum(p[j] * g[k] for p, g in zip(spokes[1:], slopes[1:])) for k in range(3))
                for j in range(3)
            )
            tensor = fit.between(root, X)
            if len(links) > 0:
                for k, (a, b) in enumerate(edges):
                    rate = fit.outer(scaled(-size, slopes[a]), slopes[b])
                    links[i, k, 0], links[i, k, 1], links[i, k, 2] = minus(ends[a], ends[b])
                    links[i, k, 3] = fit.inner(rate, fit.IDENTITY)
                    links[i, k, 4] = fit.inner(rate, X)
        for k, each in enumerate(tensor):
            found[i, k] = each

    return hpcsim.range_kernel(fit_elements)
