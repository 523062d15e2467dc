"""Hybrids such as Qwen3.5: recurrent layers, with attention in every few."""

from moecore import Architecture, Hyperparameters, LayerContext, full_attention, hookimpl


@hookimpl
def describe_architecture() -> Architecture:
    return Architecture(
        shared=("ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp", "ffn_gate_inp_shexp"),
        layer_context=_layer_context,
    )


def _layer_context(model: Hyperparameters, layer: int) -> LayerContext:
    interval = model.integer("full_attention_interval", default=4) or 1
    if not model.integer("attention.recurrent_layers", layer, default=(layer + 1) % interval):
        return full_attention(model, layer)
    inner, state = model.integer("ssm.inner_size"), model.integer("ssm.state_size")
    channels = inner + 2 * model.integer("ssm.group_count") * state
    return LayerContext(state=(model.integer("ssm.conv_kernel") - 1) * channels + state * inner)
