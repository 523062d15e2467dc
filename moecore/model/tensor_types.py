"""Block sizes of ggml's tensor types."""

from attrs import frozen


@frozen
class TensorType:
    name: str
    block_length: int
    block_bytes: int


# Where ggml.c has moved on from the `gguf` package.
_AHEAD_OF_GGUF = {
    9: TensorType("Q8_1", 32, 36),
    42: TensorType("Q2_0", 64, 18),
    43: TensorType("F8_E4M3", 1, 1),
}


def known_types() -> dict[int, TensorType]:
    from gguf import GGML_QUANT_SIZES  # Brings in numpy, which `import moecore` should not wait for.

    types = {int(kind): TensorType(kind.name, *sizes) for kind, sizes in GGML_QUANT_SIZES.items()}
    return types | _AHEAD_OF_GGUF
