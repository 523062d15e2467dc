"""The evaluation callback through which stock llama.cpp streams."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_int32
from typing import Any

import llama_cpp

from moecore.errors import EngineError
from moecore.streaming.binding import ggml
from moecore.streaming.binding.abi import Abi
from moecore.streaming.binding.buffers import ExpertBuffer
from moecore.streaming.policy import Routes

Require = Callable[[int, Routes], None]
_tensor_at = ggml.Tensor.from_address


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
