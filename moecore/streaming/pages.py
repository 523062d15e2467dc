"""Puts memory behind the windows of cached experts, and takes it from evicted ones."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from moecore.streaming.arena import Arena
from moecore.streaming.binding import libc

Window = tuple[int, int]
"""(address, size)"""

_MAPPINGS_LEFT_TO_OTHERS = 8192


class Pages(Protocol):
    """A window without memory reads as zeros, so an aborted graph cannot crash on it."""

    def back(self, window: Window, evicted: Iterable[Window]) -> None: ...
    def release_all(self) -> None: ...


def choose_pages(space: Window, most_windows: int, arena: Arena) -> Pages:
    if libc.can_move_pages() and _mapping_limit() >= 2 * most_windows + _MAPPINGS_LEFT_TO_OTHERS:
        return RecycledPages(space, arena)
    arena.release()
    return FreshPages(space)


def _mapping_limit() -> int:
    try:
        return int(Path("/proc/sys/vm/max_map_count").read_text())
    except OSError:
        return 65530


class RecycledPages:
    """Moves an evicted expert's pages to the new one, which saves faulting and zeroing them.

    Each backed window is a mapping, and so is the gap after it.
    """

    def __init__(self, space: Window, arena: Arena) -> None:
        self._space = space
        self._arena = arena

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
            libc.move_pages(self._arena.cut(size), address, size)

    def release_all(self) -> None:
        libc.map_zeros(self._space[1], writable=False, at=self._space[0])
        self._arena.release()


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
