"""Streamed logits against stock llama.cpp's, bit for bit."""

import ctypes
from contextlib import contextmanager

import pytest

import moecore

CHECK = "streaming"
# Longer than the batch and a sliding window, and ending on a part batch.
PROMPT = list(range(5, 60))
RUN = {"batch": 24, "context": 256}
TOKENS = 12


@pytest.fixture
def verify(sample, engine):
    if not sample.model.expert_count:
        pytest.skip("this model of it has no experts")

    def run(**options):
        return moecore.verify(sample.model, PROMPT, max_tokens=TOKENS, **RUN | options)

    return run


@contextmanager
def blaming(sample):
    try:
        yield
    except moecore.MoecoreError as error:
        pytest.fail(f"{sample.blame} {error}", pytrace=False)


def test_identical_with_the_smallest_cache_and_a_roomy_one(sample, verify):
    def with_smallest_cache(**options):
        with pytest.raises(moecore.CapTooSmallError) as refusal:
            verify(cache=1, **options)
        return verify(cache=refusal.value.least, **options)

    with blaming(sample):
        smallest, roomy = with_smallest_cache(), verify()
        if not smallest.evictions:
            # Some tiny models always pick the same experts. One token at a time needs a smaller cache still.
            smallest = with_smallest_cache(batch=1)
    assert smallest.evictions > 0
    for result in (smallest, roomy):
        assert result.identical, f"{sample.blame} the logits differ from token {result.first_difference} on"
        assert result.tokens_compared == TOKENS


def test_the_logits_depend_on_the_experts(sample, verify, monkeypatch):
    """Without this, a graph that ignored its experts, or gave only NaN, would pass the test above."""
    monkeypatch.setattr(
        "moecore.streaming.reads.Read.settle", lambda read: ctypes.memset(read.target, 0, read.size)
    )
    with blaming(sample):
        assert not verify().identical, f"{sample.blame} zeroed experts change no logit"
