"""Bounds-checked reading of GGUF's value encodings. No read goes past the header's last byte."""

import os
import struct
from typing import Any, BinaryIO

from moecore.errors import ModelError
from moecore.model.header import SkippedArray
from moecore.units import MIB, format_size

MAX_HEADER_BYTES = 256 * MIB
MAX_STRING_BYTES = 64 * MIB
MAX_KEPT_ARRAY = 4096
FETCH_AGAIN = "The download was probably cut off; fetch this file again."

_STRING, _ARRAY = 8, 9
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_LENGTH = struct.Struct("<Q")


class Cursor:
    def __init__(self, file: BinaryIO, name: str, file_size: int) -> None:
        self._file = file
        self.name = name
        self.file_size = file_size

    @property
    def position(self) -> int:
        return self._file.tell()

    def damaged(self, problem: str) -> ModelError:
        return ModelError(f"{self.name} has a damaged header: {problem}.\nDownload the file again.")

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self._read(struct.calcsize(f"<{layout}")))

    def string(self) -> str:
        (length,) = self.unpack("Q")
        if length > MAX_STRING_BYTES:
            raise self.damaged(f"a string of {length} bytes (expected at most {MAX_STRING_BYTES})")
        return self._read(length).decode(errors="replace")

    def value(self, keep_arrays: bool) -> object:
        (kind,) = self.unpack("I")
        if kind == _STRING:
            return self.string()
        if kind != _ARRAY:
            return self.unpack(self._scalar(kind))[0]
        kind, length = self.unpack("IQ")
        if kind == _STRING:
            self._skip_strings(length)
        elif keep_arrays and length <= MAX_KEPT_ARRAY:
            return self.unpack(f"{length}{self._scalar(kind)}")
        else:
            self._skip(length * struct.calcsize(self._scalar(kind)))
        return SkippedArray(length)

    def _scalar(self, kind: int) -> str:
        if kind not in _SCALARS:
            raise self.damaged(f"a value of type {kind} (expected a number, a string or a flat array)")
        return _SCALARS[kind]

    def _skip_strings(self, count: int) -> None:
        # The lengths alone take 8 bytes a string, so a chunk of that size never reaches the weights.
        unpack_length = _LENGTH.unpack_from
        while count:
            self._require(count * 8)
            chunk = self._read(min(count * 8, MIB))
            at, last_start = 0, len(chunk) - 8
            while at <= last_start:
                at += 8 + unpack_length(chunk, at)[0]
                count -= 1
            self._skip(at - len(chunk))

    def _read(self, size: int) -> bytes:
        self._require(size)
        return self._file.read(size)

    def _skip(self, size: int) -> None:
        self._require(size)
        self._file.seek(size, os.SEEK_CUR)

    def _require(self, size: int) -> None:
        end = self.position + size
        if end > MAX_HEADER_BYTES:
            raise self.damaged(f"it runs to byte {end} (expected at most {format_size(MAX_HEADER_BYTES)})")
        if end > self.file_size:
            raise ModelError(
                f"{self.name} ends inside its header (found {self.file_size:,} bytes, "
                f"expected more than {end:,}).\n{FETCH_AGAIN}"
            )
