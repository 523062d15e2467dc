"""Puts memory behind the windows of cached experts, and takes it from evicted ones."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from moecore.streaming.binding import libc
from moecore.units import GIB, MIB, round_up

Window = tuple[int, int]
"""(address, size)"""

_HUGE_PAGE = 2 * MIB
_ARENA_BYTES = GIB
_MAPPINGS_LEFT_TO_OTHERS = 8192


class Pages(Protocol):
    """A window without memory reads as zeros, so an aborted graph cannot crash on it."""

    def back(self, window: Window, evicted: Iterable[Window]) -> None: ...
    def release_all(self) -> None: ...


def choose_pages(space: Window, most_windows: int) -> Pages:
    if libc.can_move_pages() and _mapping_limit() >= 2 * most_windows + _MAPPINGS_LEFT_TO_OTHERS:
        return RecycledPages(space)
    return FreshPages(space)


def _mapping_limit() -> int:
    try:
        return int(Path("/proc/sys/vm/max_map_count").read_text())
    except OSError:
        return 65530


class RecycledPages:
    """Moves an evicted expert's pages to the new one, which saves faulting and zeroing them.

    New memory is cut from huge pages, into which direct reads run about twice as fast. Each backed window
    is a mapping, and so is the gap after it.
    """

    def __init__(self, space: Window) -> None:
        self._space = space
        self._arena: Window | None = None
        self._next = 0

    def back(self, window: Window, evicted: Iterable[Window]) -> None:
        address, size = window
        backed = False
        for old_address, old_size in evicted:
            if old_size == size and not backed:
                libc.move_pages(old_address, address, size)
                backed = True
            else:
                # Splits the huge pages that it shares with neighbours; Linux would keep them whole.
                libc.advise(old_address, old_size, libc.MADV_COLD)
            # Rejoins the empty space around it, or mappings would pile up.
            libc.map_zeros(old_size, writable=False, at=old_address)
        if not backed:
            libc.move_pages(self._cut(size), address, size)

    def release_all(self) -> None:
        libc.map_zeros(self._space[1], writable=False, at=self._space[0])
        self._drop_arena()

    def _cut(self, size: int) -> int:
        if self._arena is None or self._next + size > sum(self._arena):
            self._drop_arena()
            arena_size = max(_ARENA_BYTES, size) + _HUGE_PAGE
            self._arena = (libc.map_zeros(arena_size, writable=True), arena_size)
            libc.advise(*self._arena, libc.MADV_HUGEPAGE)
            self._next = round_up(self._arena[0], _HUGE_PAGE)
        start, self._next = self._next, self._next + size
        # Faulted here, where huge pages line up, and not in the window, where they do not.
        libc.advise(start, size, libc.MADV_POPULATE_WRITE)
        return start

    def _drop_arena(self) -> None:
        if self._arena:
            libc.unmap(*self._arena)
        self._arena = None


class FreshPages:
    """Frees an evicted expert's pages and lets the read fault new ones. Slower, but needs no mremap and
    only one mapping."""

    def __init__(self, space: Window) -> None:
        self._space = space
        self.release_all()

    def back(self, window: Window, evicted: Iterable[Window]) -> None:
        for old in evicted:
            self._release(*old)

    def release_all(self) -> None:
        self._release(*self._space)

    @staticmethod
    def _release(address: int, size: int) -> None:
        libc.map_zeros(size, writable=True, at=address)
        # A huge page would back the neighbouring windows too, and break the cap.
        libc.advise(address, size, libc.MADV_NOHUGEPAGE)
