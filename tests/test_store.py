"""The cache's mechanism, without llama.cpp: real pages, real reads."""

import errno
import os
import random
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import gguf
import pytest
from gguf import GGMLQuantizationType as Type
from hypothesis import given, settings
from hypothesis import strategies as st

import moecore
from moecore.streaming import pages, reads, windows
from moecore.streaming.arena import Arena
from moecore.streaming.binding import aio, libc
from moecore.streaming.store import ExpertStore
from moecore_conformance.blueprints import blueprint
from moecore_conformance.builder import build

READERS = {"kernel": lambda: reads.KernelReader(aio.AioQueue()), "threads": reads.ThreadReader}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    path = tmp_path_factory.mktemp("mixed") / "m.gguf"
    return moecore.open(
        build(path, blueprint("qwen3moe"), expert_types=[Type.Q8_0, Type.MXFP4, Type.F16, Type.Q4_0])
    )


def recycled_pages(space):
    return pages.RecycledPages(space, Arena())


@contextmanager
def open_store(model, multiple, page_kind=recycled_pages, reader=READERS["kernel"]):
    tensors = windows.streamed_tensors(model)
    capacity = int(multiple * max(t.expert_count * windows.window_size(t) for t in tensors))
    size = windows.address_space(tensors)
    space = (libc.map_zeros(size, writable=False), size)
    with ExitStack() as resources:
        resources.callback(libc.unmap, *space)
        files = [resources.enter_context(reads.open_for_direct_reads(path)) for path in model.shards]
        memory = page_kind(space)
        resources.callback(memory.release_all)
        stacks = windows.place(tensors, space[0])
        store = ExpertStore(stacks, files, capacity, memory, resources.enter_context(closing(reader())))
        yield store, stacks, space, capacity


def in_memory(stack, expert):
    return bytes(libc.view(stack.address + expert * stack.stride, stack.tensor.bytes_per_expert))


def usage(space):
    """The mappings within `space`, and their resident bytes, as the kernel counts them."""
    mappings = resident = 0
    for line in Path("/proc/self/smaps").read_text().splitlines():
        first, *rest = line.split()
        if not first.endswith(":"):
            start, end = (int(bound, 16) for bound in first.split("-"))
            inside = start < sum(space) and end > space[0]
            mappings += inside
        elif inside and first == "Rss:":
            resident += int(rest[0]) * 1024
    return mappings, resident


ROUTES = st.lists(st.lists(st.integers(0, 15), max_size=3), max_size=12)
TURNS = st.tuples(st.integers(0, 3), st.lists(st.integers(0, 2), min_size=1, max_size=4), ROUTES)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("page_kind", [recycled_pages, pages.FreshPages])
@settings(max_examples=25)
@given(multiple=st.floats(1, 4), turns=st.lists(TURNS, max_size=25))
def test_required_experts_are_in_place_whatever_came_before(mixed, page_kind, reader, multiple, turns):
    expected = {tensor.name: tensor.data for tensor in gguf.GGUFReader(mixed.shards[0]).tensors}
    with open_store(mixed, multiple, page_kind, READERS[reader]) as (store, stacks, _, _), store.batch(1):
        for layer, order, routes in turns:
            for index in (3 * layer + place for place in order):
                store.require(index, routes)
                for expert in {expert for token in routes for expert in token}:
                    assert (
                        in_memory(stacks[index], expert)
                        == expected[stacks[index].tensor.name][expert].tobytes()
                    )


def churn(store, tokens):
    generator = random.Random(0)
    for _ in range(tokens):
        with store.batch(1):
            for layer in range(4):
                routes = [generator.sample(range(16), 3)]
                for place in range(3):
                    store.require(3 * layer + place, routes)


def test_memory_and_mappings_stay_bounded(mixed):
    with open_store(mixed, 1) as (store, stacks, space, capacity):
        churn(store, 300)
        mappings, resident = usage(space)
        assert store.counters.evictions > 5000
    assert capacity // 2 < resident <= capacity
    assert mappings <= 2 * (capacity // min(stack.window_size for stack in stacks)) + 1


def test_pages_are_recycled_and_not_faulted_anew(tiny):
    import resource

    def faults(page_kind):
        with open_store(moecore.open(tiny), 2, page_kind) as (store, *_):
            churn(store, 5)
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            churn(store, 100)
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    assert faults(recycled_pages) < faults(pages.FreshPages) / 20


def test_reads_for_the_whole_layer_start_before_the_first_wait(tiny):
    events = []

    class Recording(reads.ThreadReader):
        def start(self, batch):
            events.append(("start", batch[0].tensor.split(".")[2]))
            super().start(batch)

        def finish(self, batch):
            events.extend(("finish", read.tensor.split(".")[2]) for read in batch)
            super().finish(batch)

    with open_store(moecore.open(tiny), 2, reader=Recording) as (store, *_):
        for expert in (0, 1):
            events.clear()
            with store.batch(1):
                for index in (1, 2, 0):  # The graph's order; the file has ffn_down first.
                    store.require(index, [[expert]])
    order = ["ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"]
    assert events == [(action, name) for action in ("start", "finish") for name in order]


def test_files_are_opened_for_direct_reads_only(tiny):
    import fcntl

    with reads.open_for_direct_reads(tiny) as file:
        assert fcntl.fcntl(file, fcntl.F_GETFL) & (os.O_DIRECT | os.O_ACCMODE) == os.O_DIRECT | os.O_RDONLY


def test_refused_direct_reads_fall_back_with_a_warning(tiny, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "open", refuse)
    with reads.open_for_direct_reads(tiny) as file:
        assert file.read(4) == b"GGUF"
    assert "refuses direct reads" in caplog.text


def test_a_cache_with_too_many_mappings_takes_fresh_pages():
    space = (libc.map_zeros(4096, writable=False), 4096)
    limit = int(Path("/proc/sys/vm/max_map_count").read_text())
    assert isinstance(pages.choose_pages(space, 100, Arena()), pages.RecycledPages)
    assert isinstance(pages.choose_pages(space, limit // 2, Arena()), pages.FreshPages)
    libc.unmap(*space)
