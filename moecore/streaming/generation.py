"""One answer, produced as it is iterated."""

import codecs
import hashlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from attrs import evolve, frozen

from moecore import host
from moecore.errors import InputError
from moecore.streaming.settings import Sampling

if TYPE_CHECKING:
    from moecore.streaming.runner import Runner

StopReason = Literal["end", "max_tokens", "context"]


@frozen(kw_only=True)
class Statistics:
    prompt_token_count: int
    logits_sha256: str
    """Over the float32 logits of every generated token, in order."""
    lossless: bool
    prompt_tokens_per_second: float
    decode_tokens_per_second: float
    """From the second token on, since the prompt's pass yields the first."""
    load_seconds: float
    hit_rate: float
    """The share of the expert bytes that were in memory when wanted, while decoding."""
    bytes_read: int
    """Experts only, for the prompt and the answer."""
    evictions: int
    peak_rss: int


class Generation(Iterator[str]):
    """Yields the answer in pieces. `text`, `tokens` and `statistics` cover what has been produced so far."""

    def __init__(
        self, runner: "Runner", prompt: list[int], max_tokens: int | None, sampling: Sampling
    ) -> None:
        self.text = ""
        self.tokens: list[int] = []
        self.stop_reason: StopReason | None = None
        self._runner = runner
        self._prompt = prompt
        self._max_tokens = max_tokens
        self._digest = hashlib.sha256()
        self._prompt_seconds = self._decode_seconds = 0.0
        self._at_start = self._after_prompt = self._latest = evolve(runner.counters)
        # A character's bytes can be spread over several tokens.
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._conversation = runner.restart(sampling)

    def __next__(self) -> str:
        while self.stop_reason is None:
            token = self._step()
            self.stop_reason = self._reason_to_stop(token)
            data = b"" if self.stop_reason == "end" else self._runner.engine.vocabulary.piece(token)
            if piece := self._decoder.decode(data, final=self.stop_reason is not None):
                self.text += piece
                return piece
        raise StopIteration

    @property
    def statistics(self) -> Statistics:
        decoded = len(self.tokens) - 1
        since = self._after_prompt if decoded > 0 else self._at_start
        needed = self._latest.bytes_needed - since.bytes_needed
        return Statistics(
            prompt_token_count=len(self._prompt),
            logits_sha256=self._digest.hexdigest(),
            lossless=not self._runner.settings.fewer_experts,
            prompt_tokens_per_second=len(self._prompt) / self._prompt_seconds if self.tokens else 0.0,
            decode_tokens_per_second=decoded / self._decode_seconds if decoded > 0 else 0.0,
            load_seconds=self._runner.load_seconds,
            hit_rate=max(1 - (self._latest.bytes_missed - since.bytes_missed) / needed, 0.0)
            if needed
            else 1.0,
            bytes_read=self._latest.bytes_read - self._at_start.bytes_read,
            evictions=self._latest.evictions - self._at_start.evictions,
            peak_rss=host.peak_resident_bytes(),
        )

    def _step(self) -> int:
        if self._runner.conversation is not self._conversation:
            raise InputError(
                "This answer cannot go on: it failed, or its session was closed or began another."
            )
        started = time.perf_counter()
        logits, token = self._runner.step(self.tokens[-1:] or self._prompt)
        self._digest.update(logits)
        self._latest = evolve(self._runner.counters)
        if self.tokens:
            self._decode_seconds += time.perf_counter() - started
        else:
            self._prompt_seconds, self._after_prompt = time.perf_counter() - started, self._latest
        self.tokens.append(token)
        return token

    def _reason_to_stop(self, token: int) -> StopReason | None:
        if self._runner.engine.vocabulary.ends_text(token):
            return "end"
        if len(self.tokens) == self._max_tokens:
            return "max_tokens"
        return "context" if len(self._prompt) + len(self.tokens) >= self._runner.settings.context else None
