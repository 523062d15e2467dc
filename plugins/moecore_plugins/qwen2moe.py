"""Qwen1.5 and Qwen2 MoE: a shared expert beside the routed ones, weighted by a gate of its own."""

from moecore import Architecture, hookimpl


@hookimpl
def describe_architecture() -> Architecture:
    return Architecture(shared=("ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp", "ffn_gate_inp_shexp"))
