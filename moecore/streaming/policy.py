"""Which experts to keep: those with the highest use count, where a use fades with every token."""

import heapq
import math
from collections import defaultdict
from collections.abc import Container, Sequence

HALF_LIFE_TOKENS = 12
PROMPT_WEIGHT = 0.25
# Only a slice of the same size can hand over its pages, so another size goes first only if twice as cold.
_OTHER_SIZE_HANDICAP = 1.0

Routes = Sequence[Sequence[int]]
"""For each token of a batch, the experts that the router chose."""
Slice = tuple[int, int, int]
"""One expert's part of one tensor: (layer, expert, tensor)."""


class FrequencyPolicy:
    """Bookkeeping only. A score is the log2 of a use count whose new uses weigh ever more, which ranks
    experts as decay would, without touching the idle ones."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.used = 0
        self._tokens = 0
        self._use_weight = 1.0
        self._scores: dict[tuple[int, int], float] = defaultdict(lambda: -math.inf)
        self._held: set[Slice] = set()
        # One entry for each held slice, by size. An entry's score may be stale, but is never too high.
        self._heaps: dict[int, list[tuple[float, Slice]]] = defaultdict(list)

    def __contains__(self, key: Slice) -> bool:
        return key in self._held

    def advance(self, tokens: int) -> None:
        """Start a batch. Several tokens at once are a prompt, which says less about the answer's experts."""
        self._tokens += tokens
        self._use_weight = PROMPT_WEIGHT if tokens > 1 else 1.0

    def record(self, layer: int, routes: Routes) -> None:
        uses: dict[int, float] = defaultdict(float)
        for age, experts in enumerate(reversed(routes)):
            weight = self._use_weight * 2 ** (-age / HALF_LIFE_TOKENS)
            for expert in experts:
                uses[expert] += weight
        now = self._tokens / HALF_LIFE_TOKENS
        for expert, count in uses.items():
            count += 2 ** (self._scores[layer, expert] - now)
            if count:
                self._scores[layer, expert] = now + math.log2(count)

    def admit(self, keys: Sequence[Slice], size: int, pinned: Container[Slice]) -> list[list[Slice]]:
        """Hold `keys`, each of `size` bytes, and return for each the slices that made room for it.

        The caller sees to it that `keys` and the pinned slices fit together.
        """
        set_aside = [(size, key) for key in keys]
        victims = []
        for _ in keys:
            self.used += size
            evicted = []
            while self.used > self.capacity:
                victim_size, victim = self._pop_coldest(size)
                if victim in pinned:
                    set_aside.append((victim_size, victim))
                else:
                    self._held.remove(victim)
                    self.used -= victim_size
                    evicted.append(victim)
            victims.append(evicted)
        self._held.update(keys)
        for key_size, key in set_aside:
            heapq.heappush(self._heaps[key_size], (self._scores[key[:2]], key))
        return victims

    def clear(self) -> None:
        self.used = 0
        self._held.clear()
        self._heaps.clear()

    def _pop_coldest(self, wanted_size: int) -> tuple[int, Slice]:
        _, size = min(
            (self._coldest_score(heap) + (size != wanted_size) * _OTHER_SIZE_HANDICAP, size)
            for size, heap in self._heaps.items()
            if heap
        )
        return size, heapq.heappop(self._heaps[size])[1]

    def _coldest_score(self, heap: list[tuple[float, Slice]]) -> float:
        while True:
            stored, key = heap[0]
            current = self._scores[key[:2]]
            if current == stored:
                return current
            heapq.heapreplace(heap, (current, key))
