"""One side of the streaming benchmark. Each has a process, so that its peak memory is its own."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve, frozen

import moecore
from moecore.streaming.session import Session
from moecore.streaming.settings import Settings
from moecore.streaming.trace import Visit

STREAMED, RESIDENT, REPACKED, MMAP = "streamed", "resident", "repacked", "cold mmap"
_CONTEXT = 1024


@frozen
class Job:
    model: Path
    prompt: str | Sequence[int]
    tokens: int
    long_prompt: Sequence[int]
    ram: str | None
    cache: int | None


@frozen
class Result:
    statistics: moecore.Statistics
    tokens: list[int]
    cache: int
    trace: list[Visit]
    figures: dict[str, float]


def measure(side: str, job: Job) -> Result:
    model = moecore.open(job.model)
    if side == MMAP:
        _forget(model)
    started = time.perf_counter()
    with _load(side, model, job) as session:
        trace = session._record_routes()
        answer = session.generate(job.prompt, max_tokens=job.tokens)
        next(answer)
        first_token, before = time.perf_counter() - started, evolve(session._runner.counters)
        list(answer)
        statistics, after, trace = answer.statistics, evolve(session._runner.counters), list(trace)
        per_token = 1000 / (len(answer.tokens) - 1)
        waiting = (after.seconds_waiting - before.seconds_waiting) * per_token
        managing = (after.seconds_managing - before.seconds_managing) * per_token
        figures = {
            "first token, s": first_token,
            "decode, tok/s": statistics.decode_tokens_per_second,
            "  computing, ms": 1000 / statistics.decode_tokens_per_second - waiting - managing,
            "  waiting, ms": waiting,
            "  managing, ms": managing,
            "experts read, GB": statistics.bytes_read / 1e9,
            "hit rate": statistics.hit_rate,
        }
        if job.long_prompt:
            list(answer_to_long := session.generate(job.long_prompt, max_tokens=1))
            figures["prompt, tok/s"] = answer_to_long.statistics.prompt_tokens_per_second
        figures["peak RSS, GiB"] = answer.statistics.peak_rss / 2**30
    if side == MMAP:
        _forget(model)
    return Result(statistics, answer.tokens, session.cache, trace, figures)


def _load(side: str, model: moecore.Layout, job: Job) -> Session:
    if side in (STREAMED, RESIDENT):
        return moecore.stream(
            model, ram=job.ram, cache=job.cache, context=_CONTEXT, resident=side == RESIDENT
        )
    from moecore.streaming.binding.engine import Loading
    from moecore.streaming.runner import Runner

    # Repacking would copy a mapped model into memory that it may not have.
    runner = Runner(model, evolve(Settings.choose(model, _CONTEXT, None, None), repack=side == REPACKED))
    runner.thread.call(lambda: runner.engine.load(Loading.MMAP if side == MMAP else Loading.DIRECT))
    return Session(runner)


def _forget(model: moecore.Layout) -> None:
    for path in model.shards:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
