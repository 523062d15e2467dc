"""Streamed logits against stock llama.cpp's, bit for bit."""

import shutil

import pytest

import moecore

# Longer than the batch and the sliding window, and ending on a part batch.
PROMPT = "the quick brown fox jumps over the lazy dog, twice over"
RUN = {"batch": 24, "context": 256}
TOKENS = 24


def least_cache(model):
    with pytest.raises(moecore.CapTooSmallError) as refusal:
        moecore.stream(model, cache=1, **RUN)
    return refusal.value.least


def logits_hash(model, **options):
    with moecore.stream(model, **RUN, **options) as session:
        answer = session.generate(PROMPT, max_tokens=TOKENS)
        list(answer)
    return answer.statistics.logits_sha256


@pytest.mark.parametrize("multiple", [1, 2])
def test_identical_with_evictions(sample, multiple):
    cache = multiple * least_cache(sample.model)
    result = moecore.verify(sample.model, PROMPT, max_tokens=TOKENS, cache=cache, **RUN)
    assert result.evictions > 0
    assert (result.identical, result.tokens_compared) == (True, TOKENS), result


def test_identical_when_everything_fits(sample):
    result = moecore.verify(sample.model, PROMPT, max_tokens=TOKENS, **RUN)
    assert result.evictions == 0
    assert 0 < result.bytes_read <= sample.model.expert_bytes
    assert result.identical, result


def test_logits_depend_on_each_streamed_tensor(sample, tmp_path):
    """Without this, a graph that ignored its experts would pass the tests above."""
    original = logits_hash(sample.model)
    streamed = [part.name for part in sample.plan.parts if part.role == "expert" and "blk.1." in part.name]
    for tensor in (tensor for tensor in sample.model.tensors if tensor.name in streamed):
        copy = shutil.copytree(sample.model.shards[0].parent, tmp_path / tensor.name)
        with (copy / sample.model.shards[tensor.shard].name).open("r+b") as file:
            file.seek(tensor.offset)
            file.write(bytes(tensor.size))
        assert logits_hash(copy) != original, tensor.name
