"""Run mixture-of-experts models that do not fit in memory, bit for bit, on stock llama.cpp."""

import logging as _logging

from moecore.architectures.descriptor import Architecture, LayerContext, Role, full_attention
from moecore.architectures.hooks import hookimpl
from moecore.architectures.hyperparameters import Hyperparameters
from moecore.errors import (
    CapTooSmallError,
    DoesNotFitError,
    EngineError,
    InputError,
    ModelError,
    MoecoreError,
    ReadError,
    RegistryError,
)
from moecore.model.layout import Layer, Layout, Tensor
from moecore.model.opening import open_model as open
from moecore.streaming.generation import Generation, Statistics
from moecore.streaming.session import Session, stream
from moecore.streaming.verification import Verification, verify

__all__ = [
    "Architecture",
    "CapTooSmallError",
    "DoesNotFitError",
    "EngineError",
    "Generation",
    "Hyperparameters",
    "InputError",
    "Layer",
    "LayerContext",
    "Layout",
    "ModelError",
    "MoecoreError",
    "ReadError",
    "RegistryError",
    "Role",
    "Session",
    "Statistics",
    "Tensor",
    "Verification",
    "full_attention",
    "hookimpl",
    "open",
    "stream",
    "verify",
]

_logging.getLogger(__name__).addHandler(_logging.NullHandler())
