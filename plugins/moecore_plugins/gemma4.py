"""Gemma 4: fused gate and up experts, a plain feed-forward as the shared expert, two kinds of attention."""

from moecore import Architecture, Hyperparameters, LayerContext, full_attention, hookimpl


@hookimpl
def describe_architecture() -> Architecture:
    return Architecture(shared=("ffn_gate", "ffn_up", "ffn_down"), layer_context=_layer_context)


def _layer_context(model: Hyperparameters, layer: int) -> LayerContext:
    # The last layers may read an earlier layer's cache, and then keep nothing of their own.
    if layer >= model.integer("block_count") - model.integer("attention.shared_kv_layers", default=0):
        return LayerContext()
    if not model.integer("attention.sliding_window_pattern", layer):
        return full_attention(model, layer)
    heads = model.integer("attention.head_count", layer)
    kv_heads = model.integer("attention.head_count_kv", layer, default=heads)
    return LayerContext(
        heads=kv_heads or 1,
        key_width=kv_heads * model.integer("attention.key_length_swa"),
        value_width=kv_heads * model.integer("attention.value_length_swa"),
        window=model.integer("attention.sliding_window"),
    )
