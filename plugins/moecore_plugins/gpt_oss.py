"""gpt-oss: experts with biases, and sliding-window layers that alternate with full ones."""

from functools import partial

from moecore import Architecture, hookimpl
from moecore_plugins import sliding


@hookimpl
def describe_architecture() -> Architecture:
    return Architecture(
        layer_context=partial(sliding.attention, options=sliding.OPTIONS | {"window_period": 2})
    )
