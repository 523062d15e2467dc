"""Linux's native asynchronous reads (io_submit), which proceed without a thread of ours."""

import ctypes
import errno
import platform
import struct
import sys
import time
from collections.abc import Iterator, Sequence
from ctypes import byref, c_long, c_ulong, c_void_p

from moecore.streaming.binding import libc

DEPTH = 512
_POLL_SECONDS = 0.003
# io_setup, io_destroy, io_submit, io_getevents
_SYSCALLS = {"x86_64": (206, 207, 209, 208), "aarch64": (0, 1, 2, 4)}
# struct iocb and struct io_event of linux/aio_abi.h. Opcode 0 is a read.
_REQUEST = struct.Struct("<Q12xIQQq16x")
_EVENT = struct.Struct("<Q8xq8x")


class AioQueue:
    """Raises OSError where the system has no such queue, or refuses one."""

    def __init__(self) -> None:
        numbers = _SYSCALLS.get(platform.machine())
        if sys.platform != "linux" or numbers is None or ctypes.sizeof(c_void_p) != 8:
            raise OSError(errno.ENOSYS, "no asynchronous reads on this platform")
        setup, self._destroy, self._submit, self._get_events = numbers
        self._syscall = libc.library["syscall"]
        self._syscall.restype = c_long
        self._syscall.argtypes = [c_long, *[c_void_p] * 5]
        context = c_ulong()
        if self._syscall(setup, DEPTH, byref(context), 0, 0, 0) < 0:
            raise libc.last_error()
        self._context = context.value
        self._requests = ctypes.create_string_buffer(DEPTH * _REQUEST.size)
        first = ctypes.addressof(self._requests)
        self._pointers = (c_void_p * DEPTH)(*range(first, first + len(self._requests), _REQUEST.size))
        self._events = ctypes.create_string_buffer(DEPTH * _EVENT.size)

    def submit(self, reads: Sequence[tuple[int, int, int, int]]) -> int:
        """Start (descriptor, address, length, offset) reads, and return how many the kernel took."""
        for slot, (descriptor, address, length, offset) in enumerate(reads):
            _REQUEST.pack_into(
                self._requests, slot * _REQUEST.size, address, descriptor, address, length, offset
            )
        taken: int = self._syscall(self._submit, self._context, len(reads), self._pointers, 0, 0)
        return max(taken, 0)

    def collect(self, least: int) -> Iterator[tuple[int, int]]:
        """Wait for `least` reads, 0 or 1. Gives each finished read's address, and byte count or -errno."""
        # Waking a sleeping core takes as long as a small read does, so short waits are spent polling.
        deadline = time.perf_counter() + _POLL_SECONDS
        while (count := self._events_now(0 if time.perf_counter() < deadline else least)) < least:
            pass
        return _EVENT.iter_unpack(ctypes.string_at(self._events, count * _EVENT.size))

    def _events_now(self, least: int) -> int:
        count: int = self._syscall(self._get_events, self._context, least, DEPTH, self._events, 0)
        if count < 0 and ctypes.get_errno() != errno.EINTR:
            raise libc.last_error()
        return max(count, 0)

    def close(self) -> None:
        """Blocks until reads in flight have ended."""
        self._syscall(self._destroy, self._context, 0, 0, 0, 0)
