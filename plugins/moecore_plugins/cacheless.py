"""Diffusion and embedding models, which read their whole input at once and keep no context."""

from moecore import Architecture, LayerContext, hookimpl


@hookimpl
def describe_architecture() -> Architecture:
    return Architecture(layer_context=lambda model, layer: LayerContext())
