"""Qwen3 MoE: routed experts under llama.cpp's standard names, and full attention in every layer."""

from moecore import Architecture, hookimpl


@hookimpl
def describe_architecture() -> Architecture:
    return Architecture()
