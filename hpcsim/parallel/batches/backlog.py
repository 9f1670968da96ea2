"""What one rank has still to do in a run, shared by its readers, its lanes and its main thread."""

import threading
from collections import deque
from collections.abc import Callable, Sequence

from hpcsim.devices.device import Array
from hpcsim.parallel.batches.cache import Cache


class Backlog:
    """Batches go by their places in `numbers`, and start in the order in which they were added.

    A failure cancels only the later places. The earliest failure is therefore always found,
    however the batches fall on ranks and lanes.
    """

    def __init__(self, numbers: Sequence[int], cache: Cache, lanes: int, ahead: int) -> None:
        self._numbers, self._cache, self._lanes, self._ahead = numbers, cache, lanes, ahead
        self._changed = threading.Condition()
        self._unstarted: deque[int] = deque()
        self._unread: deque[int] = deque()
        self._ready: dict[int, Array] = {}
        self._reading = self._working = 0
        self._end, self._closed = len(numbers), False
        self.failure: tuple[int, BaseException] | None = None
        """This rank's earliest, with its place."""

    def add(self, places: Sequence[int]) -> None:
        with self._changed:
            places = [place for place in places if place < self._end]
            self._cache.expect([self._numbers[place] for place in places])
            self._unstarted += places
            self._unread += (p for p in places if self._numbers[p] not in self._cache.arrays)
            self._changed.notify_all()

    @property
    def idle_lanes(self) -> int:
        """Less than 0 by the number of batches that have no lane yet."""
        with self._changed:
            return self._lanes - self._working - len(self._unstarted)

    @property
    def is_empty(self) -> bool:
        with self._changed:
            return not (self._unstarted or self._working or self._reading)

    def give_away(self, most: int) -> list[int]:
        """The last of the batches that have no lane yet."""
        with self._changed:
            places = [self._unstarted.pop() for _ in range(min(most, -self.idle_lanes))]
            for place in places:
                self._ready.pop(place, None)
                if self._unread and self._unread[-1] == place:
                    self._unread.pop()
            return places[::-1]

    def cancel_from(self, place: int) -> None:
        with self._changed:
            self._end = end = min(self._end, place)
            self._unstarted = deque(p for p in self._unstarted if p < end)
            self._unread = deque(p for p in self._unread if p < end)
            self._ready = {p: array for p, array in self._ready.items() if p < end}
            self._changed.notify_all()

    def close(self) -> None:
        """Readers and lanes return once they have finished the batch in hand."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def wait(self, seconds: float) -> None:
        """Returns early if a batch starts or ends."""
        with self._changed:
            self._changed.wait(seconds)

    def wait_until_empty(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.is_empty)

    def read_next(self, load: Callable[[int], Array]) -> bool:
        """A reader's turn. False once the run is over."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._can_read())
            if self._closed:
                return False
            place = self._unread.popleft()
            self._reading += 1
        array = self._attempt(place, load)
        with self._changed:
            self._reading -= 1
            if array is not None:
                self._cache.offer(self._numbers[place], array)
                if place in self._unstarted:
                    self._ready[place] = array
            del array  # Before another reader takes its room.
            self._changed.notify_all()
        return True

    def work_next(self, work: Callable[[int, Array], None]) -> bool:
        """A lane's turn. False once the run is over."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._can_start())
            if self._closed:
                return False
            place = self._unstarted.popleft()
            array = self._ready.pop(place, self._cache.arrays.get(self._numbers[place]))
            self._working += 1
            self._changed.notify_all()
        self._attempt(place, work, array)
        with self._changed:
            self._working -= 1
            self._changed.notify_all()
        return True

    def _can_read(self) -> bool:
        return bool(self._unread) and self._reading + len(self._ready) < self._ahead

    def _can_start(self) -> bool:
        if not self._unstarted:
            return False
        return self._unstarted[0] in self._ready or (
            self._numbers[self._unstarted[0]] in self._cache.arrays
        )

    def _attempt(self, place: int, function: Callable[..., Array], *arguments: Array) -> Array:
        try:
            return function(self._numbers[place], *arguments)
        except BaseException as error:
            with self._changed:
                if not self.failure or place < self.failure[0]:
                    self.failure = place, error
                self.cancel_from(place)
            return None
