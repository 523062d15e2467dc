"""The choices behind a run, checked once."""

import math
from collections.abc import Callable

from attrs import field, frozen
from attrs.converters import optional

from moecore.errors import InputError
from moecore.host import usable_cores
from moecore.model.layout import Layout
from moecore.units import parse_size, parse_token_count

DEFAULT_CONTEXT = 4096
DEFAULT_BATCH = 512
MAX_CONTEXT = 1 << 24
MAX_BATCH = 1 << 14
MAX_THREADS = 512
_MAX_SEED = 2**32 - 2

Progress = Callable[[float], None]


@frozen
class Settings:
    """Everything that can change a logit's bits. None of it depends on the memory cap."""

    context: int
    batch: int
    threads: int

    @classmethod
    def choose(
        cls, model: Layout, context: int | str | None, batch: int | None, threads: int | None
    ) -> "Settings":
        if context is None:
            context = min(DEFAULT_CONTEXT, model.trained_context or DEFAULT_CONTEXT)
        context = in_range("The context", parse_token_count(context), 1, MAX_CONTEXT)
        batch = in_range("The batch size", DEFAULT_BATCH if batch is None else batch, 1, MAX_BATCH)
        threads = in_range("The thread count", usable_cores() if threads is None else threads, 1, MAX_THREADS)
        return cls(context, min(batch, context), threads)


@frozen
class Memory:
    """The user's limits in bytes: on the whole process, and on the expert cache alone."""

    ram: int | None = field(converter=optional(parse_size))
    cache: int | None = field(converter=optional(parse_size))


@frozen
class Sampling:
    temperature: float = 0.0
    seed: int | None = None

    def __attrs_post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise InputError(f"The temperature is {self.temperature} (expected 0 or more; 0 is greedy).")
        if self.seed is not None:
            in_range("The seed", self.seed, 0, _MAX_SEED)


def in_range(what: str, value: int, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{what} is {value!r} (expected a whole number from {least} to {most}).")
    return value
