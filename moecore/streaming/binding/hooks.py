"""The two hooks through which stock llama.cpp streams: a buffer type and an evaluation callback."""

import ctypes
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_int32, c_void_p
from typing import Any

import llama_cpp

from moecore.errors import EngineError
from moecore.streaming.binding import ggml
from moecore.streaming.binding.abi import Abi
from moecore.streaming.policy import Routes
from moecore.streaming.windows import Stack

Require = Callable[[int, Routes], None]
_tensor_at = ggml.Tensor.from_address


class ExpertBuffer:
    """A buffer type that points expert tensors at their windows, and keeps the loader from reading them."""

    def __init__(self, abi: Abi, stacks: Sequence[Stack], space: tuple[int, int]) -> None:
        self.indexes: dict[int, int] = {}
        """From the address of each ggml tensor to the index of its stack."""
        self.failure: BaseException | None = None
        self._abi, self._stacks, self._space = abi, stacks, space
        self._name = ctypes.create_string_buffer(b"moecore")
        self._callbacks = (
            ggml.GetName(lambda _: ctypes.addressof(self._name)),
            ggml.AllocBufferN(self._allocate),
        )
        self._type = ggml.BufferType.from_buffer_copy(abi.library.ggml_backend_cpu_buffer_type().contents)
        self._type.get_name, self._type.alloc_buffer_n = (ctypes.cast(f, c_void_p) for f in self._callbacks)
        patterns = _patterns([stack.tensor.name for stack in stacks])
        # The list ends at an empty entry.
        self.overrides = (ggml.BufferTypeOverride * (len(patterns) + 1))(
            *(ggml.BufferTypeOverride(pattern.encode(), ctypes.pointer(self._type)) for pattern in patterns)
        )

    def finish_loading(self) -> None:
        for address, index in self.indexes.items():
            tensor, stack = _tensor_at(address), self._stacks[index]
            tensor.ne[2] = stack.tensor.expert_count
            tensor.nb[2] = stack.stride
            tensor.nb[3] = stack.stride * stack.tensor.expert_count

    def _allocate(self, _: int, tensors: Any, count: int) -> int | None:
        try:
            by_name = {stack.tensor.name: index for index, stack in enumerate(self._stacks)}
            self.indexes = {
                address: by_name[_tensor_at(address).name.decode()] for address in tensors[:count]
            }
            for address, index in self.indexes.items():
                _check_same_experts(_tensor_at(address), self._stacks[index])
            buffer: int = self._abi.library.ggml_backend_cpu_buffer_from_ptr(*self._space)
            for address, index in self.indexes.items():
                tensor = _tensor_at(address)
                tensor.buffer, tensor.data = buffer, self._stacks[index].address
                tensor.ne[2] = 0  # The loader reads as many bytes as the shape says.
        except BaseException as error:
            self.failure = error
            return None
        return buffer


def _patterns(names: list[str]) -> list[str]:
    """One pattern per kind of tensor, since llama.cpp compiles every pattern anew for every tensor."""
    layers = defaultdict(list)
    for name in names:
        _, layer, kind = name.split(".", 2)
        layers[kind].append(layer)
    return [rf"^blk\.({'|'.join(numbers)})\.{re.escape(kind)}$" for kind, numbers in layers.items()]


def _check_same_experts(tensor: ggml.Tensor, stack: Stack) -> None:
    found, expected = (tensor.ne[2], tensor.nb[2]), (stack.tensor.expert_count, stack.tensor.bytes_per_expert)
    if found != expected:
        raise EngineError(
            f"llama.cpp sees {stack.tensor.name!r} as {found[0]} experts of {found[1]} bytes (expected "
            f"{expected[0]} of {expected[1]}).\nThis architecture cannot be streamed yet."
        )


class GraphWatcher:
    """Pauses the graph before each expert multiplication, until its experts are in memory.

    llama.cpp asks about each node in order, and computes up to and including one that we answer True for.
    """

    def __init__(self, abi: Abi, buffer: ExpertBuffer) -> None:
        self.callback = llama_cpp.ggml_backend_sched_eval_callback(self._on_node)
        self._abort_callback = llama_cpp.ggml_abort_callback(lambda _: True)
        self._mul_mat_id = abi.mul_mat_id
        self._buffer = buffer
        self._audited_sizes: set[int] = set()
        self._auditing = False
        self._failure: BaseException | None = None
        self._context: Any = None
        self._require: Require | None = None

    @contextmanager
    def watching(self, context: Any, tokens: int, require: Require) -> Iterator[None]:
        """Encloses one llama_decode, and raises afterwards what the callback could not."""
        self._context, self._require = context, require
        self._auditing = tokens not in self._audited_sizes
        yield
        failure, self._failure, self._require = self._failure, None, None
        if failure:
            llama_cpp.llama_set_abort_callback(context, llama_cpp.ggml_abort_callback(), None)
            raise failure
        self._audited_sizes.add(tokens)

    def _on_node(self, address: int, asking: bool, _: object) -> bool:
        if not asking:
            return self._failure is None
        try:
            node = _tensor_at(address)
            if self._auditing:
                self._audit(node)
            if node.op == self._mul_mat_id:
                return self._prepare(node)
            # Expert ids are integers, so stopping at integer nodes has them computed before they are needed.
            return node.type == ggml.TYPE_I32
        except BaseException as error:
            self._failure = self._failure or error
            llama_cpp.llama_set_abort_callback(self._context, self._abort_callback, None)
            return True

    def _prepare(self, node: ggml.Tensor) -> bool:
        index = self._buffer.indexes.get(node.src[0])
        if index is None:
            return False
        if self._require and not self._failure:
            self._require(index, _read_routes(_tensor_at(node.src[2])))
        return True

    def _audit(self, node: ggml.Tensor) -> None:
        """Any other use of a streamed tensor would silently read zeros."""
        for position, source in enumerate(node.src):
            if source in self._buffer.indexes and (position or node.op != self._mul_mat_id):
                raise EngineError(
                    f"llama.cpp uses {_tensor_at(source).name.decode()!r} other than by expert, so it cannot "
                    "be streamed.\nThis architecture needs a plugin that does not call the tensor routed."
                )


def _read_routes(ids: ggml.Tensor) -> Routes:
    (used, tokens), (step, row_stride) = ids.ne[:2], ids.nb[:2]
    step //= ctypes.sizeof(c_int32)
    row_at = (c_int32 * (used * step)).from_address
    rows = [row_at(ids.data + token * row_stride)[::step] for token in range(tokens)]
    # An id of -1 marks an unused slot.
    return [[expert for expert in row if expert >= 0] if -1 in row else row for row in rows]
