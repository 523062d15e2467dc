"""gpt-oss: experts with biases, and sliding-window layers that alternate with full ones."""

from collections.abc import Mapping

from attrs import evolve

from moecore import Architecture, Hyperparameters, LayerContext, full_attention, hookimpl

_PATTERN = "attention.sliding_window_pattern"


@hookimpl
def declare_options() -> Mapping[str, object]:
    # The last layer of each period has full attention. A pattern in the file takes precedence.
    return {"window_period": 2}


@hookimpl
def describe_architecture(options: Mapping[str, int]) -> Architecture:
    def slides(model: Hyperparameters, layer: int) -> bool:
        if isinstance(model.get(_PATTERN), tuple):
            return bool(model.integer(_PATTERN, layer))
        period = model.integer(_PATTERN, default=options["window_period"])
        return period == 0 or layer % period < period - 1

    def layer_context(model: Hyperparameters, layer: int) -> LayerContext:
        window = model.integer("attention.sliding_window") if slides(model, layer) else None
        return evolve(full_attention(model, layer), window=window)

    return Architecture(layer_context=layer_context)
