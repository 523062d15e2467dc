"""Compares a streamed run with a resident one, on every logit of every token."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial

from attrs import frozen

from moecore.errors import InputError
from moecore.model.layout import Layout
from moecore.model.opening import StrPath, as_layout
from moecore.streaming.prompts import encode_prompt
from moecore.streaming.session import load
from moecore.streaming.settings import MAX_CONTEXT, Memory, Sampling, Settings, in_range

DEFAULT_PROMPT = "Explain in a few sentences why the sky is blue."
DEFAULT_TOKENS = 64


@frozen(kw_only=True)
class Verification:
    identical: bool
    tokens_compared: int
    first_difference: int | None
    """The first generated token, counted from 0, of which any logit differs in any bit."""
    logits_per_token: int
    bytes_read: int
    evictions: int


def verify(
    model: Layout | StrPath,
    prompt: str | Sequence[int] = DEFAULT_PROMPT,
    *,
    max_tokens: int = DEFAULT_TOKENS,
    raw: bool = False,
    ram: int | str | None = None,
    cache: int | str | None = None,
    context: int | str | None = None,
    batch: int | None = None,
    threads: int | None = None,
    on_progress: Callable[[str, float], None] | None = None,
) -> Verification:
    """Generate `max_tokens` greedily while streaming, then feed the same tokens to stock llama.cpp.

    An end-of-text token does not stop it. `ram` and `cache` bind the streamed side only.
    `on_progress` gets the stage's name and the share of it that is done.
    """
    layout = as_layout(model)
    settings = Settings.choose(layout, context, batch, threads)
    in_range("The number of tokens", max_tokens, 1, MAX_CONTEXT)
    report = on_progress or (lambda stage, fraction: None)

    # The two sides are never loaded together, and the logits wait on disk, outside the cap.
    with tempfile.TemporaryFile() as streamed_logits:
        with closing(
            load(layout, settings, Memory(ram, cache), partial(report, "Loading, streamed"))
        ) as runner:
            inputs = [encode_prompt(runner, prompt, raw=raw)]
            if len(inputs[0]) + max_tokens > settings.context:
                raise InputError(
                    f"{len(inputs[0]):,} prompt tokens and {max_tokens:,} more do not fit in a context of "
                    f"{settings.context:,}.\nCompare fewer tokens, or raise --ctx."
                )
            runner.restart(Sampling())
            for position in range(max_tokens):
                logits, token = runner.step(inputs[position])
                streamed_logits.write(logits)
                inputs.append([token])
                report("Generating, streamed", (position + 1) / max_tokens)
            counters = runner.counters

        streamed_logits.seek(0)
        differing = []
        with closing(load(layout, settings, None, partial(report, "Loading, resident"))) as runner:
            runner.restart(Sampling())
            for position in range(max_tokens):
                logits, _ = runner.step(inputs[position])
                if logits != streamed_logits.read(len(logits)):
                    differing.append(position)
                report("Comparing, resident", (position + 1) / max_tokens)

    return Verification(
        identical=not differing,
        tokens_compared=max_tokens,
        first_difference=min(differing, default=None),
        logits_per_token=runner.engine.vocabulary.size,
        bytes_read=counters.bytes_read,
        evictions=counters.evictions,
    )
