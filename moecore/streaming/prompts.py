"""Turns a user's prompt into tokens that fit the context."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from moecore.errors import InputError
from moecore.streaming.settings import in_range

if TYPE_CHECKING:
    from moecore.streaming.runner import Runner

# Far above any tokenizer's average. Refusing here spares tokenising a text that cannot fit.
_MOST_CHARACTERS_PER_TOKEN = 64


def encode_prompt(runner: "Runner", prompt: str | Sequence[int], *, raw: bool) -> list[int]:
    vocabulary, context = runner.engine.vocabulary, runner.settings.context
    if not isinstance(prompt, str):
        tokens = [in_range("A prompt token", token, 0, vocabulary.size - 1) for token in prompt]
    elif len(prompt) > context * _MOST_CHARACTERS_PER_TOKEN:
        raise _too_long(f"{len(prompt):,} characters", context)
    else:
        tokens = vocabulary.tokenize(prompt if raw else _as_chat(runner, prompt)) if prompt else []
    if not tokens:
        raise InputError("The prompt is empty.\nGive some text to answer or continue.")
    if len(tokens) >= context:
        raise _too_long(f"{len(tokens):,} tokens", context)
    return tokens


def _as_chat(runner: "Runner", prompt: str) -> str:
    try:
        return runner.engine.vocabulary.as_chat(prompt)
    except Exception as error:  # A template is a program from the model's file, and can raise anything.
        raise InputError(
            f"The chat template in {runner.model.shards[0]} failed: {error}\n"
            "Use --raw to send the prompt as it is."
        ) from error


def _too_long(length: str, context: int) -> InputError:
    return InputError(
        f"The prompt has {length}, which leaves no room for an answer in a context of {context:,} tokens.\n"
        "Shorten it, or raise --ctx."
    )
