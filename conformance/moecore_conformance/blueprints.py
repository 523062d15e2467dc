"""The tensors and keys that llama.cpp expects of each architecture, written apart from the plugins."""

from collections.abc import Callable
from typing import Any

import gguf
from attrs import Factory, define, frozen


@frozen(kw_only=True)
class Dimensions:
    """The defaults are tiny, and give experts that are not a whole number of pages."""

    layers: int = 4
    width: int = 128
    heads: int = 4
    kv_heads: int = 2
    head_width: int = 32
    experts: int = 16
    experts_per_token: int = 3
    expert_width: int = 96
    shared_width: int = 160
    vocabulary: int = 512
    window: int = 16
    context: int = 4096


TINY = Dimensions()
GPT_OSS_120B = Dimensions(
    layers=36,
    width=2880,
    heads=64,
    kv_heads=8,
    head_width=64,
    experts=128,
    experts_per_token=4,
    expert_width=2880,
    vocabulary=201088,
    window=128,
    context=131072,
)


@frozen
class Part:
    name: str
    shape: tuple[int, ...]
    """In numpy's order: the row length last."""
    role: str
    """The value of the `moecore.Role` that a plugin must find."""


@define
class Blueprint:
    architecture: str
    size: Dimensions
    keys: dict[str, Any] = Factory(dict)
    """Without the architecture's prefix."""
    parts: list[Part] = Factory(list)

    def add(self, name: str, role: str, *shape: int) -> None:
        self.parts.append(Part(name, shape, role))


def blueprint(architecture: str, size: Dimensions = TINY) -> Blueprint:
    """An architecture without a recipe of its own gets the standard one."""
    plan = Blueprint(architecture, size)
    plan.keys = {
        "block_count": size.layers,
        "context_length": size.context,
        "embedding_length": size.width,
        "feed_forward_length": size.expert_width,
        "expert_feed_forward_length": size.expert_width,
        "expert_count": size.experts,
        "expert_used_count": size.experts_per_token,
        "attention.head_count": size.heads,
        "attention.head_count_kv": size.kv_heads,
        "attention.key_length": size.head_width,
        "attention.value_length": size.head_width,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    plan.add("token_embd.weight", "embedding", size.vocabulary, size.width)
    plan.add("output_norm.weight", "norm", size.width)
    RECIPES.get(architecture, _standard)(plan)
    return plan


def _standard(plan: Blueprint) -> None:
    """A plain MoE transformer, with the optional parts that the `gguf` package lists for the architecture."""
    listed = [
        gguf.MODEL_TENSORS[arch] for arch, name in gguf.MODEL_ARCH_NAMES.items() if name == plan.architecture
    ]
    optional = listed[0] if listed else []
    plan.keys["logit_scale"] = 2.0  # Some require it, and the rest ignore it.
    plan.add("output.weight", "output", plan.size.vocabulary, plan.size.width)
    for block in _blocks(plan):
        _norms(plan, block, "attn_norm", "ffn_norm")
        _attention(plan, block, head_norms=gguf.MODEL_TENSOR.ATTN_Q_NORM in optional)
        _experts(plan, block)
        if gguf.MODEL_TENSOR.FFN_UP_SHEXP in optional:
            plan.keys["expert_shared_feed_forward_length"] = plan.size.shared_width
            _shared_expert(plan, block, "_shexp")
        if gguf.MODEL_TENSOR.FFN_GATE_INP_SHEXP in optional:
            plan.add(f"{block}.ffn_gate_inp_shexp.weight", "shared_expert", plan.size.width)


def _gpt_oss(plan: Blueprint) -> None:
    size = plan.size
    plan.keys["attention.sliding_window"] = size.window
    plan.add("output.weight", "output", size.vocabulary, size.width)
    for block in _blocks(plan):
        _norms(plan, block, "attn_norm", "post_attention_norm")
        plan.add(f"{block}.attn_sinks.weight", "attention", size.heads)
        first = len(plan.parts)
        _attention(plan, block)
        _experts(plan, block)
        for part in plan.parts[first:]:
            role = "expert_extra" if part.role == "expert" else part.role
            plan.add(part.name.replace(".weight", ".bias"), role, *part.shape[:-1])


def _gemma4(plan: Blueprint) -> None:
    """Every third layer has full attention with wider, fewer heads. The last shares a cache."""
    size = plan.size
    slides = [layer % 3 != 2 for layer in range(size.layers)]
    kv_heads = [size.kv_heads if sliding else max(size.kv_heads // 2, 1) for sliding in slides]
    plan.keys |= {
        "feed_forward_length": size.shared_width,
        "embedding_length_per_layer_input": 0,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": 4 * size.head_width,
        "attention.value_length": 4 * size.head_width,
        "attention.key_length_swa": size.head_width,
        "attention.value_length_swa": size.head_width,
        "attention.sliding_window": size.window,
        "attention.sliding_window_pattern": slides,
        "rope.dimension_count_swa": size.head_width,
        "attention.shared_kv_layers": int(size.layers % 3 == 1),
    }
    plan.add("rope_freqs.weight", "other", 2 * size.head_width)
    for block, sliding, heads in zip(_blocks(plan), slides, kv_heads, strict=True):
        _norms(plan, block, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
        _norms(plan, block, "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
        _attention(plan, block, head_norms=True, kv_heads=heads, widen=1 if sliding else 4)
        _shared_expert(plan, block, "")
        _experts(plan, block, fused=True)
        plan.add(f"{block}.ffn_gate_inp.scale", "router", size.width)
        plan.add(f"{block}.ffn_down_exps.scale", "expert_extra", size.experts)


RECIPES: dict[str, Callable[[Blueprint], None]] = {"gpt-oss": _gpt_oss, "gemma4": _gemma4}


def _blocks(plan: Blueprint) -> list[str]:
    return [f"blk.{layer}" for layer in range(plan.size.layers)]


def _norms(plan: Blueprint, block: str, *stems: str) -> None:
    for stem in stems:
        plan.add(f"{block}.{stem}.weight", "norm", plan.size.width)


def _attention(
    plan: Blueprint, block: str, *, head_norms: bool = False, kv_heads: int | None = None, widen: int = 1
) -> None:
    size = plan.size
    head = size.head_width * widen
    plan.add(f"{block}.attn_q.weight", "attention", size.heads * head, size.width)
    for stem in ("attn_k", "attn_v"):
        plan.add(f"{block}.{stem}.weight", "attention", (kv_heads or size.kv_heads) * head, size.width)
    plan.add(f"{block}.attn_output.weight", "attention", size.width, size.heads * head)
    for stem in ("attn_q_norm", "attn_k_norm") if head_norms else ():
        plan.add(f"{block}.{stem}.weight", "norm", head)


def _experts(plan: Blueprint, block: str, *, fused: bool = False) -> None:
    size = plan.size
    plan.add(f"{block}.ffn_gate_inp.weight", "router", size.experts, size.width)
    plan.add(f"{block}.ffn_down_exps.weight", "expert", size.experts, size.width, size.expert_width)
    for stem in ("ffn_gate_up_exps",) if fused else ("ffn_gate_exps", "ffn_up_exps"):
        plan.add(
            f"{block}.{stem}.weight", "expert", size.experts, size.expert_width * (1 + fused), size.width
        )


def _shared_expert(plan: Blueprint, block: str, ending: str) -> None:
    size = plan.size
    plan.add(f"{block}.ffn_down{ending}.weight", "shared_expert", size.width, size.shared_width)
    for stem in ("ffn_gate", "ffn_up"):
        plan.add(f"{block}.{stem}{ending}.weight", "shared_expert", size.shared_width, size.width)
