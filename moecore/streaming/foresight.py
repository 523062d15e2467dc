"""Guesses a layer's experts one layer early. A wrong guess costs a read, and never a bit of the output.

The hidden state changes little from one layer to the next, so a layer's router picks much the same experts
from the state before.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_LEAST_PRECISION = 0.5
_CERTAIN = 0.97
_SMOOTHING = 1 / 64


@frozen
class Router:
    weights: Floats
    bias: Floats | None = None


class Foresight:
    """Each place in the ranking is acted on only while its guesses come true, so a model whose routing
    works otherwise soon gets no guesses at all."""

    def __init__(self, routers: Mapping[int, Router], experts_per_token: int) -> None:
        self._routers = routers
        self._precision = [_LEAST_PRECISION] * experts_per_token

    @property
    def certain(self) -> bool:
        return min(self._precision) >= _CERTAIN

    def rank(self, layer: int, hidden: Floats) -> list[int]:
        """The likeliest experts of `layer`, best first."""
        router = self._routers.get(layer)
        if router is None or router.weights.shape[1] != len(hidden):
            return []
        # Not `@`, whose BLAS threads would fight llama.cpp's for the cores.
        scores = np.einsum("ij,j->i", router.weights, hidden)
        if router.bias is not None:
            scores += router.bias
        ranking: list[int] = scores.argsort()[: -len(self._precision) - 1 : -1].tolist()
        return ranking

    def trusted(self, ranking: Sequence[int]) -> list[int]:
        return [
            e for e, precision in zip(ranking, self._precision, strict=False) if precision > _LEAST_PRECISION
        ]

    def learn(self, ranking: Sequence[int], chosen: Collection[int]) -> None:
        for place, expert in enumerate(ranking):
            self._precision[place] += ((expert in chosen) - self._precision[place]) * _SMOOTHING
