"""What each lane keeps of a translated kernel, whose code all lanes share."""

import threading
from collections.abc import Hashable
from weakref import WeakKeyDictionary

from hpcsim.devices.device import Device
from hpcsim.errors import KernelError
from hpcsim.kernels.plan import Plan
from hpcsim.kernels.schedule import Schedule
from hpcsim.kernels.translation import Translation

MOST_PLANS = 64


class Lane:
    """The memory that a launch writes beside its arguments: its fault, and its partial results."""

    def __init__(self, translation: Translation, device: Device) -> None:
        self._messages = translation.program.faults
        self._fault = device.xp.zeros(1, "int64")
        self.fault_address = device.address(self._fault)
        self.plans: dict[Hashable, Plan] = {}
        """For launches over counts."""
        self.schedules: dict[Hashable, Schedule] = {}
        """Each serves all counts of about one size."""

    def expect_faults(self, device: Device) -> None:
        """After a launch: have a failed check raise before the host uses any result."""
        if self._messages:
            device.when_done(self._fault, self._raise_fault)

    def _raise_fault(self) -> None:
        number, self._fault[0] = int(self._fault[0]), 0
        raise KernelError(self._messages[number - 1])


class Lanes:
    """Those of one translation. A GPU's lane is a stream, and a CPU's is a thread."""

    def __init__(self, translation: Translation) -> None:
        self.translation = translation
        self._lanes: WeakKeyDictionary[object, Lane] = WeakKeyDictionary()

    def current(self, device: Device) -> Lane:
        owner = device if device.asynchronous else threading.current_thread()
        if (lane := self._lanes.get(owner)) is None:
            lane = self._lanes[owner] = Lane(self.translation, device)
        return lane
