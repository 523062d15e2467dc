import gguf
import pytest
from attrs import frozen
from gguf import GGMLQuantizationType as Type

import moecore
from moecore.architectures.registry import load_registry
from moecore_conformance.blueprints import Blueprint, blueprint
from moecore_conformance.builder import build

VARIANTS = {
    "q8_0": {},
    # Five types against two or three tensors a layer, so sizes differ within and between layers.
    "mixed-split": {
        "expert_types": (Type.MXFP4, Type.F16, Type.Q4_0, Type.Q8_0, Type.Q5_1),
        "tensors_per_shard": 20,
    },
}


@frozen
class Sample:
    plan: Blueprint
    model: moecore.Layout
    stored: dict[str, gguf.ReaderTensor]
    """The tensors as the `gguf` package reads them."""


@pytest.fixture(scope="session", params=sorted(load_registry()))
def architecture(request):
    return request.param


@pytest.fixture(scope="session", params=VARIANTS)
def sample(request, architecture, tmp_path_factory):
    plan, folder = blueprint(architecture), tmp_path_factory.mktemp("sample")
    model = moecore.open(build(folder / "model.gguf", plan, **VARIANTS[request.param]))
    stored = {tensor.name: tensor for path in folder.iterdir() for tensor in gguf.GGUFReader(path).tensors}
    return Sample(plan, model, stored)
