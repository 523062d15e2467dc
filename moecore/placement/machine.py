"""The machine that a model is placed on, and its cards as llama.cpp names them."""

import re
from collections.abc import Iterable, Mapping

from attrs import field, frozen
from attrs.converters import optional

from moecore.errors import InputError
from moecore.flags.settings import MAX_DEVICES, Settings
from moecore.units import GIB, MIB, parse_size

Size = int | str
BACKENDS = ("CUDA", "ROCm", "Vulkan", "SYCL", "MTL", "MUSA")
_ENDPOINT = re.compile(r"[\w.-]+:(\d{1,5})", re.ASCII)


def _sizes(sizes: Size | Iterable[Size]) -> tuple[int, ...]:
    return tuple(map(parse_size, [sizes] if isinstance(sizes, int | str) else sizes))


def _workers(workers: Mapping[str, Size] | Iterable[tuple[str, Size]]) -> tuple[tuple[str, int], ...]:
    for endpoint in (sizes := dict(workers)):
        match = _ENDPOINT.fullmatch(endpoint)
        if not match or not 0 < int(match[1]) < 1 << 16 or endpoint.startswith("-"):
            raise InputError(
                f"{endpoint!r} is not a worker's address (expected one like 192.168.1.20:50052)."
            )
    return tuple((endpoint, parse_size(size)) for endpoint, size in sizes.items())


def _backend(name: str) -> str:
    known = {backend.lower(): backend for backend in BACKENDS} | {"metal": "MTL", "hip": "ROCm"}
    if name.lower() not in known:
        raise InputError(f"{name!r} is not a backend (expected cuda, rocm, vulkan, sycl, metal or musa).")
    return known[name.lower()]


def _installed_ram() -> int:
    from moecore import host

    return host.total_bytes()


@frozen(kw_only=True)
class Machine:
    """Sizes are bytes, or text such as "24GiB"."""

    gpus: tuple[int, ...] = field(default=(), converter=_sizes)
    """Each local card's free memory. With `unified`, the most that the GPU may take of the pool."""
    ram: int = field(factory=_installed_ram, converter=parse_size)
    """All of it. The default is this machine's."""
    unified: bool = False
    """The GPU and the CPU share `ram`, as on Apple silicon and Strix Halo."""
    workers: tuple[tuple[str, int], ...] = field(default=(), converter=_workers)
    """llama.cpp RPC workers: the free memory of each `host:port`."""
    backend: str | None = field(default=None, converter=optional(_backend))
    """Gives the cards their names in flags. The default is CUDA."""
    margin: int = field(default=1024 * MIB, converter=parse_size)
    """Left free on each card, for the driver and the desktop."""
    reserve: int | None = field(default=None, converter=optional(parse_size))
    """RAM left to the system. The default is an eighth, from 2 to 8 GiB, and at most a quarter."""

    def __attrs_post_init__(self) -> None:
        count = len(self.gpus) + len(self.workers)
        if count > MAX_DEVICES:
            raise InputError(f"The machine has {count} cards (llama.cpp takes at most {MAX_DEVICES}).")
        if self.unified and len(self.gpus) > 1:
            raise InputError("Unified memory has one GPU.\nGive its limit once with --gpu, or not at all.")
        if min(self.ram, *self.gpus, *(size for _, size in self.workers), self.ram) <= 0:
            raise InputError("A card or the RAM has a size of 0.\nFor no GPU, leave --gpu out.")

    @property
    def system_ram(self) -> int:
        usual = min(max(self.ram // 8, 2 * GIB), 8 * GIB, self.ram // 4)
        return usual if self.reserve is None else self.reserve


@frozen
class Card:
    name: str
    """As -dev takes it."""
    buffer: str
    """As -ot takes it."""
    capacity: int
    local: bool


def cards_of(machine: Machine, settings: Settings) -> list[Card]:
    """In llama.cpp's order: workers first."""
    sizes = dict(machine.workers)
    for endpoint in settings.rpc:
        if endpoint not in sizes:
            raise InputError(
                f"The command uses the worker {endpoint}, whose memory is not known.\n"
                f"Describe it to moecore, before the command: --rpc {endpoint}=24G"
            )
    # A buffer's number counts within its server, and a device's over all of them.
    cards = [
        Card(f"RPC{i}", f"RPC0[{at}]", sizes[at], False) for i, at in enumerate(dict.fromkeys(settings.rpc))
    ]
    gpus = machine.gpus or ((machine.ram,) if machine.unified else ())
    if settings.visible_gpus is not None:
        gpus = tuple(gpus[index] for index in settings.visible_gpus if index < len(gpus))
    prefix = machine.backend or _backend_named_in(settings) or ("GPU" if machine.unified else "CUDA")
    return cards + [Card(f"{prefix}{i}", f"{prefix}{i}", size, True) for i, size in enumerate(gpus)]


def _backend_named_in(settings: Settings) -> str | None:
    names = [*(settings.devices or ()), *(rule.buffer for rule in settings.overrides)]
    return next((backend for name in names for backend in BACKENDS if name.startswith(backend)), None)
