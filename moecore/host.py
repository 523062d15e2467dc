"""Readings of this machine and this process."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# For cgroup v2 and v1: the folder under /sys/fs/cgroup, the limit, the usage, and its reclaimable parts.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", r"^(?:in)?active_file (\d+)"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", r"^total_(?:in)?active_file (\d+)"),
}


def usable_cores() -> int:
    """Physical cores, as hyperthreads only slow llama.cpp down."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def peak_resident_bytes() -> int:
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's getrusage would also count the parent's peak from before exec.
    return int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0]) * 1024


def total_bytes() -> int:
    return psutil.virtual_memory().total


def available_bytes() -> int:
    """Memory that this process can still take without swapping, within its container's limit."""
    return min([psutil.virtual_memory().available, *container_headroom(Path("/"))])


def container_headroom(root: Path) -> Iterator[int]:
    """What is left under each memory limit, from this process's control group upwards."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controller, group in (line.split(":", 2) for line in memberships):
        if controller not in _CGROUP_FILES:
            continue
        limit, usage, reclaimable = _CGROUP_FILES[controller]
        for level in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            folder = root / "sys/fs/cgroup" / controller / level
            # A level without a limit has no such file, or one that says "max".
            with suppress(OSError, ValueError):
                cached = re.findall(reclaimable, (folder / "memory.stat").read_text(), re.MULTILINE)
                used = int((folder / usage).read_text()) - sum(map(int, cached))
                yield max(int((folder / limit).read_text()) - used, 0)
