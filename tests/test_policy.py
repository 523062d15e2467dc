import random
from functools import lru_cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moecore.streaming.policy import Heat, Slots

LAYERS, EXPERTS, USED = 12, 64, 4


def skewed_trace(tokens=400):
    """Each layer has favourites, as real routers do."""
    generator = random.Random(0)
    weights = [1 / (rank + 1) for rank in range(EXPERTS)]
    return [
        [set(generator.choices(range(EXPERTS), weights, k=USED)) for _ in range(LAYERS)]
        for _ in range(tokens)
    ]


def use(heat, slots, layer, experts):
    heat.record(layer, [experts])
    keys = [(layer, expert, 0) for expert in experts]
    missing = [key for key in keys if key not in slots.of]
    slots.admit(missing, set(keys))
    return missing


def misses(trace, room):
    heat, count = Heat(), 0
    slots = Slots(heat, room)
    for token in trace:
        heat.advance(1)
        count += sum(len(use(heat, slots, layer, experts)) for layer, experts in enumerate(token))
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
    heat = Heat()
    slots = Slots(heat, 3)
    for experts in [[0], [1]] * 20_000 + [[2], [3], [4]] * 30:
        heat.advance(1)
        use(heat, slots, 0, experts)
    assert sorted(expert for _, expert, _ in slots.of) == [2, 3, 4]


VISITS = st.lists(st.tuples(st.integers(0, 2), st.sets(st.integers(0, 7), max_size=3), st.integers(3, 20)))


@given(st.sampled_from([1, 2, 4]), VISITS)
def test_each_slot_has_one_holder_and_what_is_wanted_stays(phases, visits):
    heat = Heat()
    slots = Slots(heat, 5, phases)
    for layer, experts, count in visits:
        if count % 4 == 0:
            slots.resize(count)
        heat.advance(1)
        before = dict(slots.of)
        use(heat, slots, layer, experts)
        assert all((layer, expert, 0) in slots.of for expert in experts)
        assert all(slots.of.get(key, slot) == slot for key, slot in before.items())
        assert len(set(slots.of.values())) == len(slots.of)
        assert set(slots.of.values()) <= set(range(slots.count))


def test_most_experts_get_a_slot_of_their_phase():
    heat = Heat()
    slots, in_phase = Slots(heat, 100, phases=4), []
    for token in skewed_trace():
        heat.advance(1)
        for layer, experts in enumerate(token):
            in_phase += [slots.of[key] % 4 == key[1] % 4 for key in use(heat, slots, layer, experts)]
    assert sum(in_phase) > 0.7 * len(in_phase)
