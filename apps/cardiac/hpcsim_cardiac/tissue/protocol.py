"""Where a case's stimuli and probes fall on the nodes, and when its pulses come."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.tissue.box import Box
from hpcsim_cardiac.tissue.regions import named_pieces, places_of
from hpcsim_cardiac.tissue.settings import Stimulus, Tissue, TissueSettings
from hpcsim_cardiac.tissue.stimuli import NOWHERE, Nodes, Site, Train
from hpcsim_cardiac.tissue.substrate import Substrate


def site_in_box(key: str, stimulus: Stimulus, box: Box) -> Site:
    if stimulus.extracellular:
        return NOWHERE
    if sphere := stimulus.sphere_mm:
        return Nodes(*box.sphere(f"{key}.sphere_mm", sphere.centre, sphere.radius))
    assert stimulus.box_mm
    return box.covers(f"{key}.box_mm", stimulus.box_mm)


def site_in(key: str, stimulus: Stimulus, substrate: Substrate, settings: TissueSettings) -> Site:
    if stimulus.extracellular:
        return NOWHERE
    shape = substrate.shape
    if name := stimulus.region:
        pieces = named_pieces(key, name, settings, shape)
        # Beside a lesion, a node's volume is that of its elements that conduct.
        own = np.where(substrate.live, shape.shares(substrate.conducting), 1)
        shares = shape.shares(pieces & substrate.conducting) / own
    elif stimulus.vertices:
        shares = shape.vertices(stimulus.vertices)
    else:
        (place,) = places_of(key, stimulus.box_mm, stimulus.sphere_mm, shape)
        shares = shape.anatomy.node_shares(place)
    ids = np.flatnonzero((shares > 0) & substrate.live)
    if not ids.size:
        why = "all that it covers is out of the tissue" if name or shares.any() else shape.extent
        raise hpcsim.InputError(f"{key} covers no tissue: {why}")
    return Nodes(ids, shares[ids].astype(float))


def probe_in(key: str, point_mm: Sequence[float], substrate: Substrate) -> dict[Any, float]:
    """Nodes and weights, without the nodes that are no tissue unless all are."""
    shape = substrate.shape
    around = shape.anatomy.neighbours(shape.point(key, point_mm))
    if around is None:
        raise hpcsim.InputError(f"{key} = {point_mm} is outside the tissue: {shape.extent}")
    around = {node: w for node, w in around.items() if substrate.live[node]} or around
    return {node: weight / sum(around.values()) for node, weight in around.items()}


def trains_of(
    key: str, stimulus: Stimulus, site: int, tissue: Tissue, step_ms: float, steps: int
) -> Iterator[Train]:
    per_area = stimulus.current_uA_per_cm2
    if per_area is None:
        assert stimulus.current_uA_per_cm3 is not None
        per_area = stimulus.current_uA_per_cm3 / (10 * tissue.surface_to_volume_per_mm)
    if stimulus.period_ms and stimulus.period_ms < step_ms:
        raise hpcsim.InputError(f"{key}.period_ms is shorter than a step")

    def train(start_ms: float, period_ms: float, pulses: float) -> Train:
        start, duration, period = (
            min(ms / step_ms, steps + 1) for ms in (start_ms, stimulus.duration_ms, period_ms)
        )
        amplitude = per_area / tissue.capacitance_uF_per_cm2
        return Train(site, amplitude, start, duration, period, pulses)

    if stimulus.period_ms is None:
        yield train(stimulus.start_ms, math.inf, 1)
    else:
        yield train(stimulus.start_ms, stimulus.period_ms, stimulus.pulses or math.inf)
    last_ms = stimulus.start_ms + ((stimulus.pulses or 1) - 1) * (stimulus.period_ms or 0)
    for later_ms in itertools.accumulate(stimulus.then_after_ms):
        yield train(last_ms + later_ms, math.inf, 1)
