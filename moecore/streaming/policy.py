"""Which experts to keep: those with the highest use count, where a use fades with every token."""

import heapq
import math
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

HALF_LIFE_TOKENS = 12
PROMPT_WEIGHT = 0.25
# A slot of another phase costs a copy, so its holder goes first only if twice as cold.
_OTHER_PHASE_HANDICAP = 1.0

Routes = Sequence[Sequence[int]]
"""For each token of a batch, the experts that the router chose."""
Slice = tuple[int, int, int]
"""One expert's part of one tensor: (layer, expert, tensor)."""


class Heat:
    """A score is the log2 of a use count whose new uses weigh ever more, which ranks experts as decay
    would, without touching the idle ones."""

    def __init__(self) -> None:
        self.scores: dict[tuple[int, int], float] = defaultdict(lambda: -math.inf)
        """By layer and expert."""
        self._tokens = 0
        self._use_weight = 1.0

    def advance(self, tokens: int, *, in_prompt: bool = False) -> None:
        """Start a batch. Several tokens at once are a prompt, which says less about the answer's experts."""
        self._tokens += tokens
        self._use_weight = PROMPT_WEIGHT if in_prompt or tokens > 1 else 1.0

    def uses(self) -> dict[tuple[int, int], float]:
        now = self._tokens / HALF_LIFE_TOKENS
        return {key: count for key, score in self.scores.items() if (count := 2 ** (score - now))}

    def recall(self, uses: Mapping[tuple[int, int], float]) -> None:
        """Before the first batch."""
        self.scores.update((key, math.log2(count)) for key, count in uses.items())

    def record(self, layer: int, routes: Routes) -> None:
        uses: dict[int, float] = defaultdict(float)
        for age, experts in enumerate(reversed(routes)):
            weight = self._use_weight * 2 ** (-age / HALF_LIFE_TOKENS)
            for expert in experts:
                uses[expert] += weight
        now = self._tokens / HALF_LIFE_TOKENS
        for expert, count in uses.items():
            count += 2 ** (self.scores[layer, expert] - now)
            if count:
                self.scores[layer, expert] = now + math.log2(count)


class Slots:
    """Which slice has which slot of one bank. Bookkeeping only."""

    def __init__(self, heat: Heat, count: int, phases: int = 1) -> None:
        self.of: dict[Slice, int] = {}
        self.evictions = 0
        self._scores = heat.scores
        self._phases = phases
        self.resize(count)

    def resize(self, count: int) -> None:
        """Slices in the slots from `count` on are forgotten."""
        self.count = count
        self.of = {key: slot for key, slot in self.of.items() if slot < count}
        taken = set(self.of.values())
        self._free = [
            [slot for slot in reversed(range(phase, count, self._phases)) if slot not in taken]
            for phase in range(self._phases)
        ]
        # One entry for each held slice. An entry's score may be stale, but is never too high.
        self._heaps: list[list[tuple[float, Slice]]] = [[] for _ in range(self._phases)]
        self._file(list(self.of))

    def admit(self, keys: Sequence[Slice], pinned: Container[Slice]) -> None:
        """Give each of `keys` a slot. The caller sees to it that they and the pinned slices fit together."""
        set_aside = list(keys)
        for key in keys:
            phase = key[1] % self._phases
            if free := self._free[phase] or max(self._free, key=len):
                self.of[key] = free.pop()
                continue
            while (victim := self._pop_coldest(phase)) in pinned:
                set_aside.append(victim)
            self.of[key] = self.of.pop(victim)
            self.evictions += 1
        self._file(set_aside)

    def _file(self, keys: list[Slice]) -> None:
        for key in keys:
            heapq.heappush(self._heaps[self.of[key] % self._phases], (self._scores[key[:2]], key))

    def _pop_coldest(self, wanted: int) -> Slice:
        best, coldest = self._heaps[wanted], math.inf
        for phase, heap in enumerate(self._heaps):
            if heap:
                while (score := self._scores[heap[0][1][:2]]) != heap[0][0]:
                    heapq.heapreplace(heap, (score, heap[0][1]))
                score += _OTHER_PHASE_HANDICAP * (phase != wanted)
                if score < coldest or (score == coldest and phase == wanted):
                    best, coldest = heap, score
        return heapq.heappop(best)[1]
