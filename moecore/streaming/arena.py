"""New memory for the expert cache, cut from huge pages, into which direct reads run about twice as fast."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from moecore.streaming.binding import libc
from moecore.units import GIB, MIB, round_up

_HUGE_PAGE = 2 * MIB
_LEAST_MAPPING = GIB
_FAULT_STEP = 4 * _HUGE_PAGE


class Arena:
    def __init__(self) -> None:
        self._mapping: tuple[int, int] | None = None
        self._next = self._faulted = 0

    @property
    def spare(self) -> int:
        """Bytes that are in memory, and not yet cut."""
        return max(self._faulted - self._next, 0)

    @contextmanager
    def faulting_ahead(self, most: int) -> Iterator[None]:
        """Faults up to `most` bytes while the block runs. Loading leaves a core idle; decoding does not."""
        self._map(most)
        done = threading.Event()

        def fault() -> None:
            while self.spare + _FAULT_STEP <= most and not done.is_set():
                if not libc.advise(self._faulted, _FAULT_STEP, libc.MADV_POPULATE_WRITE):
                    return
                self._faulted += _FAULT_STEP

        thread = threading.Thread(target=fault, name="moecore-fault")
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def cut(self, size: int) -> int:
        if self._mapping is None or self._next + size > sum(self._mapping):
            self._map(size)
        start, self._next = self._next, self._next + size
        # Faulted here, where huge pages line up, and not in the window, where they do not.
        libc.advise(start, size, libc.MADV_POPULATE_WRITE)
        return start

    def release(self) -> None:
        if self._mapping:
            libc.unmap(*self._mapping)
        self._mapping, self._next, self._faulted = None, 0, 0

    def _map(self, least: int) -> None:
        self.release()
        size = round_up(max(_LEAST_MAPPING, least), _HUGE_PAGE) + _HUGE_PAGE
        self._mapping = (libc.map_zeros(size, writable=True), size)
        libc.advise(*self._mapping, libc.MADV_HUGEPAGE)
        self._next = self._faulted = round_up(self._mapping[0], _HUGE_PAGE)
