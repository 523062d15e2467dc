"""The disk's bandwidth for direct reads, measured without any of moecore's code."""

import mmap
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_BLOCK = 4 << 20
_BLOCKS_PER_TRIAL = 512
_THREAD_COUNTS = (1, 2, 4)


def direct_bandwidth(path: Path) -> float:
    """Bytes a second for random 4 MiB reads into huge pages, at the best thread count."""
    return max(_trial(path, threads) for threads in _THREAD_COUNTS)


def _trial(path: Path, threads: int) -> float:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
    blocks = path.stat().st_size // _BLOCK
    buffers = [_huge_buffer() for _ in range(threads)]

    def read(buffer: mmap.mmap) -> int:
        offsets = (random.randrange(blocks) * _BLOCK for _ in range(_BLOCKS_PER_TRIAL // threads))
        return sum(os.preadv(descriptor, [buffer], offset) for offset in offsets)

    try:
        with ThreadPoolExecutor(threads) as pool:
            started = time.perf_counter()
            return sum(pool.map(read, buffers)) / (time.perf_counter() - started)
    finally:
        os.close(descriptor)


def _huge_buffer() -> mmap.mmap:
    buffer = mmap.mmap(-1, _BLOCK, flags=mmap.MAP_PRIVATE)
    buffer.madvise(mmap.MADV_HUGEPAGE)
    buffer.write(bytes(_BLOCK))
    return buffer
