"""What each layer keeps per token, against what llama.cpp allocates."""

import logging
import re

import moecore

CONTEXT, BATCH = 4096, 64
CACHE_LINE = re.compile(r"llama_kv_cache: size = +([\d.]+) MiB \( *(\d+) cells, +(\d+) layers")


def test_caches_match_llama_cpp(sample, caplog):
    with caplog.at_level(logging.DEBUG, "moecore.llama"):
        moecore.stream(sample.model, resident=True, context=CONTEXT, batch=BATCH).close()
    allocated = {int(cells): (int(layers), size) for size, cells, layers in CACHE_LINE.findall(caplog.text)}

    described = {}
    for layer in sample.model.layers:
        kept = layer.context
        # A sliding window keeps the window and one batch, rounded up to 256 cells, of float16.
        cells = -(-(kept.window + BATCH) // 256) * 256 if kept.window else CONTEXT
        if kept.key_width:
            described.setdefault(cells, []).append(2 * cells * (kept.key_width + kept.value_width))
    described = {cells: (len(sizes), f"{sum(sizes) / 2**20:.2f}") for cells, sizes in described.items()}
    assert described == allocated, f"plugin {sample.model.plugin}: cells -> (layers, MiB)"
