"""Decides what to read and when, as the graph asks for one expert tensor after another."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise

from attrs import define, field

from moecore.streaming.cache import ExpertCache
from moecore.streaming.foresight import Floats, Foresight
from moecore.streaming.policy import Routes, Slice
from moecore.streaming.reads import Read, Reader

# A prompt computes for long enough to hide one tensor's reads, and more would only flush the cache.
_PROMPT_STACKS_AT_ONCE = 2
_MOST_EXPERTS = 0.75
_WARMING_READS = 32


@define
class Counters:
    bytes_needed: int = 0
    bytes_missed: int = 0
    """Needed and not cached, whether or not a guess fetched them early."""
    bytes_read: int = 0
    evictions: int = 0
    seconds_waiting: float = 0.0
    seconds_managing: float = 0.0


@define
class _Turn:
    """One layer's work for one batch: the same experts, wanted from each of its tensors in turn."""

    layer: int
    routes: Routes
    experts: list[int]
    ahead: list[int]
    """Stacks not yet asked for, in the order expected."""
    started: dict[int, list[Read]] = field(factory=dict)


@define
class _Guess:
    """The turn expected next."""

    layer: int
    ranking: list[int]
    experts: Sequence[int]
    ahead: list[int]
    """Stacks not yet fetched."""
    certain: bool = False
    fetched: set[Slice] = field(factory=set)


class ExpertStore:
    """Stacks are named by their index. Not thread-safe: only the engine's thread uses it."""

    def __init__(self, cache: ExpertCache, reader: Reader, foresight: Foresight) -> None:
        self.counters = Counters()
        self.cache = cache
        self._stacks = stacks = cache.stacks
        self._reader = reader
        self._foresight = foresight
        self.on_routes: Callable[[int, Routes], None] | None = None
        self._turn: _Turn | None = None
        self._guess: _Guess | None = None
        self._early: set[Slice] = set()
        """Fetched for this turn by a guess."""
        self._guessed_reads: dict[Slice, Read] = {}
        """Perhaps still in flight, so not to be evicted."""
        self._order: dict[int, list[int]] = defaultdict(list)
        for index, stack in enumerate(stacks):
            self._order[stack.layer].append(index)
        self._next_layer = dict(pairwise(sorted(self._order)))

    @contextmanager
    def batch(self, tokens: int) -> Iterator[None]:
        """Encloses one evaluation. After a failure the cache is empty, and fit for the next one."""
        self.cache.heat.advance(tokens)
        try:
            yield
            self._end_turn()
            self._finish_guessed()
        except BaseException:
            self._reader.abandon()
            self._guessed_reads.clear()
            self.cache.clear()
            raise
        finally:
            self._turn = self._guess = None
            self.counters.evictions = sum(slots.evictions for slots in self.cache.slots)

    def warm(self, uses: Mapping[tuple[int, int], float], seconds: float) -> None:
        """Fills free slots with the experts most used before, for at most about `seconds`."""
        known = {key: count for key, count in uses.items() if key[0] in self._order}
        self.cache.heat.recall(known)
        deadline, reads = time.monotonic() + seconds, []
        with self.batch(0):
            for layer, expert in sorted(known, key=known.__getitem__, reverse=True):
                for index in self._order[layer]:
                    stack = self._stacks[index]
                    if 0 <= expert < stack.tensor.expert_count and len(stack.slots.of) < stack.slots.count:
                        reads += self.cache.admit([(layer, expert, index)], ())
                if len(reads) >= _WARMING_READS:
                    self._read_now(reads)
                    if time.monotonic() > deadline:
                        break
            self._read_now(reads)

    def _read_now(self, reads: list[Read]) -> None:
        # Under one name, so that they go to the disk together.
        together = [read._replace(tensor="an expert") for read in reads]
        self._reader.start(together)
        self._reader.finish(together)
        reads.clear()

    def require(self, index: int, routes: Routes, hidden: Floats | None = None) -> dict[int, int]:
        """The slot of each routed expert of one stack, once all are in memory. They stay until the next call.

        Reads for the layer's other stacks start too, as far as they fit, and run during this one's compute.
        When the disk has nothing else to do, it reads what `hidden` suggests for the next layer.
        """
        started = time.perf_counter()
        turn = self._turn
        if turn is None or index not in turn.ahead or routes != turn.routes:
            turn = self._begin_turn(index, routes, hidden)
        if index != turn.ahead[0]:
            self._learn_order(turn, index)
        if turn.ahead[-1] not in turn.started or index not in turn.started:
            self._start_reads(turn)
        stack = self._stacks[index]
        self.counters.bytes_needed += len(turn.experts) * stack.bytes_per_expert
        waiting = time.perf_counter()
        self._reader.finish(turn.started.pop(index))
        waited = time.perf_counter() - waiting
        if self._reader.idle():
            self._finish_guessed()
            if self._guess and self._guess.ahead and turn.ahead[-1] in (index, *turn.started):
                self._read_ahead(turn, self._guess)
        del turn.ahead[0]
        self.counters.seconds_waiting += waited
        self.counters.seconds_managing += time.perf_counter() - started - waited
        return {expert: stack.slots.of[turn.layer, expert, index] for expert in turn.experts}

    def _begin_turn(self, index: int, routes: Routes, hidden: Floats | None) -> _Turn:
        self._end_turn()
        layer, count = self._stacks[index].layer, self._stacks[index].tensor.expert_count
        # Stacks with another number of experts answer to another router.
        alike = [i for i in self._order[layer] if self._stacks[i].tensor.expert_count == count]
        experts = sorted({expert for token in routes for expert in token})
        self.cache.heat.record(layer, routes)
        if self.on_routes:
            self.on_routes(layer, routes)
        self._early = self._guess.fetched if self._guess else set()
        if self._guess and self._guess.layer == layer:
            self._foresight.learn(self._guess.ranking, experts)
        self._turn = _Turn(layer, routes, experts, alike)
        self._guess = self._guess_after(self._turn, hidden)
        return self._turn

    def _guess_after(self, turn: _Turn, hidden: Floats | None) -> _Guess | None:
        layer = self._next_layer.get(turn.layer)
        if layer is None:
            return None
        stacks = self._order[layer]
        count = min(self._stacks[index].tensor.expert_count for index in stacks)
        if len(turn.routes) > 1:
            # The last layer routes only the tokens whose logits are wanted.
            wants_most = len(turn.experts) > _MOST_EXPERTS * count and layer in self._next_layer
            return _Guess(layer, [], range(count), stacks[:1]) if wants_most else None
        if hidden is None or not self.counters.evictions:
            return None
        ranking = self._foresight.rank(layer, hidden)
        experts = [expert for expert in self._foresight.trusted(ranking) if expert < count]
        return _Guess(layer, ranking, experts, stacks[:], self._foresight.certain)

    def _end_turn(self) -> None:
        if self._turn:
            self._finish_started(self._turn)

    def _finish_started(self, turn: _Turn) -> None:
        # A slice must not be evicted while its read is in flight.
        while turn.started:
            self._reader.finish(turn.started.popitem()[1])

    def _finish_guessed(self) -> None:
        while self._guessed_reads:
            self._reader.finish([self._guessed_reads.popitem()[1]])

    def _learn_order(self, turn: _Turn, index: int) -> None:
        """The graph's order is not the file's. After one pass, reads are issued in the graph's."""
        self._finish_started(turn)
        order = self._order[turn.layer]
        order.remove(index)
        order.insert(order.index(turn.ahead[0]), index)
        turn.ahead.sort(key=order.index)

    def _start_reads(self, turn: _Turn) -> None:
        fitting = turn.ahead[: _PROMPT_STACKS_AT_ONCE if len(turn.routes) > 1 else None]
        while len(fitting) > 1 and not self._fits(dict.fromkeys(fitting, len(turn.experts))):
            fitting.pop()
        pinned = _slices(turn.layer, turn.experts, fitting)
        if self._guessed_reads:
            if not self._fits(Counter(key[2] for key in pinned.union(self._guessed_reads))):
                self._finish_guessed()
            pinned.update(self._guessed_reads)
        for index in fitting:
            if index not in turn.started:
                keys = [(turn.layer, expert, index) for expert in turn.experts]
                reads = self._fetch(keys, pinned)
                missed = len(reads) + len(self._early.intersection(keys))
                self.counters.bytes_missed += missed * self._stacks[index].bytes_per_expert
                early = [self._guessed_reads.pop(key) for key in keys if key in self._guessed_reads]
                turn.started[index] = early + reads

    def _read_ahead(self, turn: _Turn, guess: _Guess) -> None:
        """A doubtful guess gets one tensor's reads at a time, so that it delays sure ones little."""
        pinned = _slices(turn.layer, turn.experts, turn.ahead) | guess.fetched
        while guess.ahead and (guess.certain or not self._guessed_reads):
            keys = [(guess.layer, expert, guess.ahead[0]) for expert in guess.experts]
            pinned.update(keys)
            if not self._fits(Counter(key[2] for key in pinned)):
                return
            held = self._stacks[guess.ahead.pop(0)].slots.of
            if missing := [key for key in keys if key not in held]:
                self._guessed_reads.update(zip(missing, self._fetch(missing, pinned), strict=True))
                guess.fetched.update(missing)

    def _fetch(self, keys: list[Slice], pinned: set[Slice]) -> list[Read]:
        """Start reading those of one stack's slices that are not held."""
        missing = [key for key in keys if key not in self._stacks[key[2]].slots.of]
        if not missing:
            return []
        reads = self.cache.admit(missing, pinned)
        self._reader.start(reads)
        self.counters.bytes_read += len(reads) * reads[0].size
        return reads

    def _fits(self, slices_by_stack: Mapping[int, int]) -> bool:
        room = [slots.count for slots in self.cache.slots]
        for index, count in slices_by_stack.items():
            room[self._stacks[index].bank] -= count
        return min(room) >= 0


def _slices(layer: int, experts: Sequence[int], stacks: Iterable[int]) -> set[Slice]:
    return {(layer, expert, index) for index in stacks for expert in experts}
