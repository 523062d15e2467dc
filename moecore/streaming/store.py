"""The expert cache: joins the policy to pages and reads, one tensor of the graph at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import FileIO

from attrs import define, field

from moecore.streaming.pages import Pages, Window
from moecore.streaming.policy import FrequencyPolicy, Routes, Slice
from moecore.streaming.reads import Read, Reader
from moecore.streaming.windows import Stack

# The disk starts on the first experts of a large batch while the others are still getting their pages.
_READS_PER_START = 8


@define
class Counters:
    bytes_needed: int = 0
    bytes_read: int = 0
    evictions: int = 0


@define
class _Turn:
    """One layer's work for one batch: the same experts, wanted from each of its tensors in turn."""

    layer: int
    routes: Routes
    experts: list[int]
    ahead: list[int]
    """Stacks not yet asked for, in the order expected."""
    started: dict[int, list[Read]] = field(factory=dict)


class ExpertStore:
    """Stacks are named by their index. Not thread-safe: only the engine's thread uses it."""

    def __init__(
        self, stacks: Sequence[Stack], files: Sequence[FileIO], capacity: int, pages: Pages, reader: Reader
    ) -> None:
        self.counters = Counters()
        self._stacks = stacks
        self._files = files
        self._policy = FrequencyPolicy(capacity)
        self._pages = pages
        self._reader = reader
        self._turn: _Turn | None = None
        self._order: dict[int | None, list[int]] = defaultdict(list)
        for index, stack in enumerate(stacks):
            self._order[stack.tensor.layer].append(index)

    @contextmanager
    def batch(self, tokens: int) -> Iterator[None]:
        """Encloses one evaluation. After a failure the cache is empty, and fit for the next one."""
        self._policy.advance(tokens)
        try:
            yield
            self._end_turn()
        except BaseException:
            self._reader.abandon()
            self._turn = None
            self._policy.clear()
            self._pages.release_all()
            raise

    def require(self, index: int, routes: Routes) -> None:
        """Return once the routed experts of one stack are in memory, where they stay until the next call.

        Reads for the layer's other stacks start too, as far as they fit, and run during this one's compute.
        """
        turn = self._turn
        if turn is None or index not in turn.ahead or routes != turn.routes:
            turn = self._begin_turn(index, routes)
        if index != turn.ahead[0]:
            self._learn_order(turn, index)
        if turn.ahead[-1] not in turn.started or index not in turn.started:
            self._start_reads(turn)
        del turn.ahead[0]
        self.counters.bytes_needed += len(turn.experts) * self._stacks[index].tensor.bytes_per_expert
        self._reader.finish(turn.started.pop(index))

    def _begin_turn(self, index: int, routes: Routes) -> _Turn:
        self._end_turn()
        tensor = self._stacks[index].tensor
        assert tensor.layer is not None
        # Stacks with another number of experts answer to another router.
        alike = [
            i for i in self._order[tensor.layer] if self._stacks[i].tensor.expert_count == tensor.expert_count
        ]
        experts = sorted({expert for token in routes for expert in token})
        self._policy.record(tensor.layer, routes)
        self._turn = _Turn(tensor.layer, routes, experts, alike)
        return self._turn

    def _end_turn(self) -> None:
        if self._turn:
            self._finish_started(self._turn)
        self._turn = None

    def _finish_started(self, turn: _Turn) -> None:
        # A slice must not be evicted while its read is in flight.
        while turn.started:
            self._reader.finish(turn.started.popitem()[1])

    def _learn_order(self, turn: _Turn, index: int) -> None:
        """The graph's order is not the file's. After one pass, reads are issued in the graph's."""
        self._finish_started(turn)
        order = self._order[turn.layer]
        order.remove(index)
        order.insert(order.index(turn.ahead[0]), index)
        turn.ahead.sort(key=order.index)

    def _start_reads(self, turn: _Turn) -> None:
        room = self._policy.capacity
        fitting: list[int] = []
        for index in turn.ahead:
            room -= len(turn.experts) * self._stacks[index].window_size
            if room < 0 and fitting:
                break
            fitting.append(index)
        pinned = {(turn.layer, expert, index) for index in fitting for expert in turn.experts}
        for index in fitting:
            if index not in turn.started:
                turn.started[index] = self._fetch(turn, index, pinned)

    def _fetch(self, turn: _Turn, index: int, pinned: set[Slice]) -> list[Read]:
        missing = [key for expert in turn.experts if (key := (turn.layer, expert, index)) not in self._policy]
        if not missing:
            return []
        stack = self._stacks[index]
        reads: list[Read] = []
        started = 0
        for key, evicted in zip(missing, self._policy.admit(missing, stack.window_size, pinned), strict=True):
            self._pages.back(self._window(key), map(self._window, evicted))
            self.counters.evictions += len(evicted)
            reads.append(Read.of(self._files[stack.tensor.shard], stack, key[1]))
            if len(reads) in (started + _READS_PER_START, len(missing)):
                self._reader.start(reads[started:])
                started = len(reads)
        self.counters.bytes_read += len(missing) * stack.tensor.bytes_per_expert
        return reads

    def _window(self, key: Slice) -> Window:
        stack = self._stacks[key[2]]
        return stack.window(key[1]), stack.window_size
