"""Gives every expert a window of address space, at which llama.cpp expects its bytes."""

import mmap
from collections.abc import Iterable

from attrs import frozen

from moecore.architectures.descriptor import Role
from moecore.model.layout import Layout, Tensor
from moecore.units import round_up

PAGE = mmap.PAGESIZE


def streamed_tensors(model: Layout) -> list[Tensor]:
    return [tensor for tensor in model.tensors if tensor.role is Role.EXPERT]


def window_size(tensor: Tensor) -> int:
    """The memory that one cached expert of `tensor` takes: whole pages, wherever in a page it starts."""
    return round_up(tensor.bytes_per_expert, PAGE) + PAGE


@frozen
class Stack:
    """One expert tensor in memory. Each expert's address equals its file offset modulo the page size,
    so a direct read of whole pages puts it in place with no copy."""

    tensor: Tensor
    address: int
    stride: int
    window_size: int

    def window(self, expert: int) -> int:
        return (self.address + expert * self.stride) & -PAGE


def address_space(tensors: Iterable[Tensor]) -> int:
    return sum(_span(tensor) for tensor in tensors)


def place(tensors: Iterable[Tensor], start: int) -> list[Stack]:
    stacks = []
    for tensor in tensors:
        stacks.append(Stack(tensor, start + tensor.offset % PAGE, _stride(tensor), window_size(tensor)))
        start += _span(tensor)
    return stacks


def _stride(tensor: Tensor) -> int:
    # Whole extra pages keep the alignment, and two of them keep neighbouring windows apart.
    return tensor.bytes_per_expert + 2 * PAGE


def _span(tensor: Tensor) -> int:
    return round_up(tensor.expert_count * _stride(tensor), PAGE) + PAGE
