import random
from functools import lru_cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moecore.streaming.policy import FrequencyPolicy

LAYERS, EXPERTS, USED = 12, 64, 4


def skewed_trace(tokens=400):
    """Each layer has favourites, as real routers do."""
    generator = random.Random(0)
    weights = [1 / (rank + 1) for rank in range(EXPERTS)]
    return [
        [set(generator.choices(range(EXPERTS), weights, k=USED)) for _ in range(LAYERS)]
        for _ in range(tokens)
    ]


def use(policy, layer, experts, size=1):
    policy.record(layer, [experts])
    keys = [(layer, expert, 0) for expert in experts]
    missing = [key for key in keys if key not in policy]
    return missing, [key for evicted in policy.admit(missing, size, set(keys)) for key in evicted]


def misses(trace, room):
    policy, count = FrequencyPolicy(room), 0
    for token in trace:
        policy.advance(1)
        count += sum(len(use(policy, layer, experts)[0]) for layer, experts in enumerate(token))
    return count


@pytest.mark.parametrize("share", [0.02, 0.04, 0.08, 0.16, 0.25])
def test_beats_lru(share):
    trace, room = skewed_trace(), int(share * LAYERS * EXPERTS)
    lru = lru_cache(room)(lambda layer, expert: None)
    for token in trace:
        for layer, experts in enumerate(token):
            for expert in experts:
                lru(layer, expert)
    assert misses(trace, room) < 0.95 * lru.cache_info().misses


def test_old_favourites_give_way_even_after_a_long_run():
    policy = FrequencyPolicy(3)
    for experts in [[0], [1]] * 20_000 + [[2], [3], [4]] * 30:
        policy.advance(1)
        use(policy, 0, experts)
    assert [expert for expert in range(5) if (0, expert, 0) in policy] == [2, 3, 4]


@given(st.integers(9, 40), st.lists(st.tuples(st.integers(0, 2), st.sets(st.integers(0, 7), max_size=3))))
def test_never_overfull_and_never_evicts_what_is_wanted(capacity, visits):
    policy, held = FrequencyPolicy(capacity), set()
    for layer, experts in visits:
        policy.advance(1)
        admitted, evicted = use(policy, layer, experts, size=layer + 1)
        assert set(evicted) <= held
        held = held - set(evicted) | set(admitted)
        assert all((layer, expert, 0) in held and (layer, expert, 0) in policy for expert in experts)
        assert sum(key[0] + 1 for key in held) == policy.used <= capacity
