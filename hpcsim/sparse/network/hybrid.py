"""The CPU's share of a dense program, on a network that its GPU holds only in part."""

import time
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.sparse.network.driver import Driver, Multiply
from hpcsim.sparse.network.edges import Rows
from hpcsim.sparse.network.messages import pull
from hpcsim.sparse.network.rules import CPU_TUNING, ROUND, varied
from hpcsim.steps.host import host_context

# The share of a round that the CPU should spend waiting, so that the GPU seldom does.
_SLACK = 0.1


@dataclass
class _Host:
    """What a network keeps of it."""

    starts: HostArray
    share: float = 0.15
    """Of the entries in the host's memory. It follows the two speeds."""


def with_host(driver: Driver, along_edges: Container[str]) -> Multiply | None:
    """A round's product in which the CPU pulls the first rows, and the GPU the rest.

    None if the CPU has no part, as when the arguments used `along_edges` lie on the GPU.
    """
    network, device = driver.network, driver.context.device
    rows = network.inner.pull
    numbers = {name: v for name, v in driver.run.named._asdict().items() if name in along_edges}
    plain = all(isinstance(value, int | float | tuple) for value in numbers.values())
    if not (driver.rules.dense and rows.split and plain) or network.outer:
        return None
    if "host" not in network.kept:
        network.kept["host"] = _Host(driver.context.to_host(rows.starts))
    host: _Host = network.kept["host"]
    outbox, total = (each[: network.owned] for each in (driver.run.outbox, driver.run.total))
    sent, found = device.staging(outbox), device.staging(total)
    rules = varied(driver.rules, tuning=CPU_TUNING)
    helper = Driver(network, rules, host_context(), found, numbers, driver.real)
    far = Rows(host.starts, rows.far_ends, rows.far_weights)

    def multiply(*_: int) -> None:
        entries = host.starts.dtype.type(host.share * len(far.ends))
        count = int(np.searchsorted(host.starts, entries, side="right")) - 1
        device.stage_out(outbox, sent)
        device.synchronize()
        began = time.perf_counter()
        driver.start(pull, rows, count)
        found[:count], helper.now[ROUND] = rules.identity, driver.now[ROUND]
        helper.run = helper.run._replace(owned=count, outbox=sent)
        helper.run.marks[:count] = 0
        helper.launch(pull, far, 0)
        if rules.compensates:
            found[:count] += np.nan_to_num(helper.run.marks[:count])
        busy = time.perf_counter() - began
        device.stage_in(total[:count], found)
        driver.finish()
        spare = (1 - _SLACK) * (time.perf_counter() - began) / busy
        host.share = min(1, max(0.01, host.share * min(spare, 1.5)))

    return multiply
