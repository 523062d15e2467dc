"""Address-space calls. Python's mmap module cannot place or move a mapping."""

import ctypes
import mmap
import os
import sys
from ctypes import c_char, c_int, c_long, c_size_t, c_void_p

_LINUX = sys.platform in ("linux", "android")
_MAP_FIXED = 0x10
_MAP_NORESERVE = 0x4000 if _LINUX else 0
_MAP_FAILED = c_void_p(-1).value
_MREMAP_MAYMOVE_FIXED_DONTUNMAP = 1 | 2 | 4

MADV_HUGEPAGE = 14
MADV_NOHUGEPAGE = 15
MADV_COLD = 20
MADV_POPULATE_WRITE = 23

library = ctypes.CDLL(None, use_errno=True)
library.mmap.restype = c_void_p
library.mmap.argtypes = [c_void_p, c_size_t, c_int, c_int, c_int, c_long]
library.munmap.argtypes = [c_void_p, c_size_t]
library.madvise.argtypes = [c_void_p, c_size_t, c_int]
if _LINUX:
    library.mremap.restype = c_void_p
    library.mremap.argtypes = [c_void_p, c_size_t, c_size_t, c_int, c_void_p]


def last_error() -> OSError:
    code = ctypes.get_errno()
    return OSError(code, os.strerror(code))


def map_zeros(size: int, *, writable: bool, at: int | None = None) -> int:
    """Map untouched memory, which costs nothing until written. With `at`, it replaces what is there."""
    protection = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE | (_MAP_FIXED if at else 0)
    address: int = library.mmap(at, size, protection, flags, -1, 0)
    if address == _MAP_FAILED:
        raise last_error()
    return address


def unmap(address: int, size: int) -> None:
    library.munmap(address, size)


def move_pages(source: int, target: int, size: int) -> None:
    """Hand the pages at `source` to `target`. The source stays mapped, so no other thread can claim it."""
    if library.mremap(source, size, size, _MREMAP_MAYMOVE_FIXED_DONTUNMAP, target) == _MAP_FAILED:
        raise last_error()


def can_move_pages() -> bool:
    """True from Linux 5.7 on."""
    if not _LINUX:
        return False
    probe = map_zeros(2 * mmap.PAGESIZE, writable=True)
    try:
        move_pages(probe, probe + mmap.PAGESIZE, mmap.PAGESIZE)
    except OSError:
        return False
    finally:
        unmap(probe, 2 * mmap.PAGESIZE)
    return True


def advise(address: int, size: int, advice: int) -> bool:
    """A hint to Linux, and whether it was taken. A kernel that does not know it is merely slower."""
    return _LINUX and library.madvise(address, size, advice) == 0


def view(address: int, size: int) -> memoryview:
    return memoryview((c_char * sys.maxsize).from_address(address)).cast("B")[:size]
