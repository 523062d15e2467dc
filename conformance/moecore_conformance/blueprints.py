"""The tensors and keys that llama.cpp expects of each architecture, written apart from the plugins."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gguf
from attrs import Factory, define, evolve, frozen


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
    dense_layers: int = 1
    """Before the first with experts, in architectures that have such."""
    dense_width: int = 192
    full_attention_period: int = 3
    next_token_layers: int = 1
    """Counted in `layers`, in architectures that have them."""


TINY = Dimensions()
_MAMBA_STATE, _MAMBA_RANK = 64, 8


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
        if not plan.size.experts:
            plan.keys["feed_forward_length"] = plan.size.dense_width
            _feed_forward(plan, block, "", "feed_forward", plan.size.dense_width)
            continue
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
    """Layers with full attention have wider, fewer heads. One past the last period shares a cache."""
    size, period = plan.size, plan.size.full_attention_period
    slides = [(layer + 1) % period != 0 for layer in range(size.layers)]
    kv_heads = [size.kv_heads if sliding else max(size.kv_heads // 4, 1) for sliding in slides]
    full_head = max(2 * size.head_width, 128)
    plan.keys |= {
        "feed_forward_length": size.shared_width,
        "embedding_length_per_layer_input": 0,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": full_head,
        "attention.value_length": full_head,
        "attention.key_length_swa": size.head_width,
        "attention.value_length_swa": size.head_width,
        "attention.sliding_window": size.window,
        "attention.sliding_window_pattern": slides,
        "rope.dimension_count_swa": size.head_width,
        "attention.shared_kv_layers": int(size.layers % period == 1),
    }
    plan.add("rope_freqs.weight", "other", full_head // 2)
    for block, sliding, heads in zip(_blocks(plan), slides, kv_heads, strict=True):
        _norms(plan, block, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
        _norms(plan, block, "pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2")
        _attention(plan, block, head_norms=True, kv_heads=heads, head=None if sliding else full_head)
        _shared_expert(plan, block, "")
        _experts(plan, block, fused=True)
        plan.add(f"{block}.ffn_gate_inp.scale", "router", size.width)
        plan.add(f"{block}.ffn_down_exps.scale", "expert_extra", size.experts)


def _deepseek2(plan: Blueprint) -> None:
    """Multi-head latent attention, with the published ratios between its widths."""
    size, head = plan.size, plan.size.head_width
    rotary, latent, query_rank = max(head // 2, 32), 4 * head, 12 * head
    plan.keys |= {
        "feed_forward_length": size.dense_width,
        "leading_dense_block_count": size.dense_layers,
        "expert_shared_count": 1,
        "rope.dimension_count": rotary,
        "attention.head_count_kv": 1,
        "attention.q_lora_rank": query_rank,
        "attention.kv_lora_rank": latent,
        "attention.key_length": latent + rotary,
        "attention.value_length": latent,
        "attention.key_length_mla": head + rotary,
        "attention.value_length_mla": head,
    }
    plan.add("output.weight", "output", size.vocabulary, size.width)
    for layer, block in enumerate(_blocks(plan)):
        _norms(plan, block, "attn_norm", "ffn_norm")
        plan.add(f"{block}.attn_q_a_norm.weight", "norm", query_rank)
        plan.add(f"{block}.attn_kv_a_norm.weight", "norm", latent)
        plan.add(f"{block}.attn_q_a.weight", "attention", query_rank, size.width)
        plan.add(f"{block}.attn_q_b.weight", "attention", size.heads * (head + rotary), query_rank)
        plan.add(f"{block}.attn_kv_a_mqa.weight", "attention", latent + rotary, size.width)
        plan.add(f"{block}.attn_k_b.weight", "attention", size.heads, latent, head)
        plan.add(f"{block}.attn_v_b.weight", "attention", size.heads, head, latent)
        plan.add(f"{block}.attn_output.weight", "attention", size.width, size.heads * head)
        if layer < size.dense_layers:
            _feed_forward(plan, block, "", "feed_forward", size.dense_width)
        else:
            _experts(plan, block)
            _feed_forward(plan, block, "_shexp", "shared_expert", size.expert_width)


def _qwen35moe(plan: Blueprint) -> None:
    """Recurrent layers between gated attention ones, then next-token blocks."""
    size, state = plan.size, max(plan.size.head_width // 2, 32)
    keys, values = size.heads * state, 2 * size.heads * state
    plan.keys |= {
        "nextn_predict_layers": size.next_token_layers,
        "expert_shared_feed_forward_length": size.shared_width,
        "full_attention_interval": size.full_attention_period,
        "rope.dimension_sections": [size.head_width // 8] * 4,
        "ssm.conv_kernel": 4,
        "ssm.inner_size": values,
        "ssm.state_size": state,
        "ssm.time_step_rank": 2 * size.heads,
        "ssm.group_count": size.heads,
    }
    plan.add("output.weight", "output", size.vocabulary, size.width)
    for layer, block in enumerate(_blocks(plan)):
        predicts = layer >= size.layers - size.next_token_layers
        _norms(plan, block, "attn_norm", "post_attention_norm")
        if predicts or (layer + 1) % size.full_attention_period == 0:
            _attention(plan, block, head_norms=True, gated=True)
        else:
            plan.add(f"{block}.attn_qkv.weight", "attention", 2 * keys + values, size.width)
            plan.add(f"{block}.attn_gate.weight", "attention", values, size.width)
            plan.add(f"{block}.ssm_conv1d.weight", "recurrent", 2 * keys + values, 4)
            plan.add(f"{block}.ssm_dt.bias", "recurrent", 2 * size.heads)
            plan.add(f"{block}.ssm_a", "recurrent", 2 * size.heads)
            plan.add(f"{block}.ssm_beta.weight", "recurrent", 2 * size.heads, size.width)
            plan.add(f"{block}.ssm_alpha.weight", "recurrent", 2 * size.heads, size.width)
            plan.add(f"{block}.ssm_norm.weight", "norm", state)
            plan.add(f"{block}.ssm_out.weight", "recurrent", size.width, values)
        _experts(plan, block)
        _shared_expert(plan, block, "_shexp")
        plan.add(f"{block}.ffn_gate_inp_shexp.weight", "shared_expert", size.width)
        if predicts:
            plan.add(f"{block}.nextn.eh_proj.weight", "other", size.width, 2 * size.width)
            plan.add(f"{block}.nextn.enorm.weight", "other", size.width)
            plan.add(f"{block}.nextn.hnorm.weight", "other", size.width)


def _step35(plan: Blueprint) -> None:
    _standard(plan)
    _alternate_windows(plan)


def _granite_swa(plan: Blueprint) -> None:
    _step35(plan)
    for block in _blocks(plan):
        plan.add(f"{block}.attn_sinks.weight", "attention", plan.size.heads)


def _alternate_windows(plan: Blueprint) -> None:
    plan.keys["attention.sliding_window"] = plan.size.window
    plan.keys["attention.sliding_window_pattern"] = [layer % 2 == 0 for layer in range(plan.size.layers)]


def _mamba_hybrid(plan: Blueprint, mixer: Callable[[Blueprint, str], None]) -> None:
    """Every third layer attends, and each has experts."""
    _mamba_keys(plan, [layer % 3 == 1 for layer in range(plan.size.layers)])
    for layer, block in enumerate(_blocks(plan)):
        _norms(plan, block, "attn_norm", "ffn_norm")
        (_attention if layer % 3 == 1 else mixer)(plan, block)
        _experts(plan, block)


def _nemotron(plan: Blueprint) -> None:
    """A layer is one of a mixer, attention and experts. The experts have no gate."""
    size = plan.size
    _mamba_keys(plan, [layer % 4 == 2 for layer in range(size.layers)])
    plan.keys["feed_forward_length"] = [size.expert_width * (layer % 2) for layer in range(size.layers)]
    plan.keys |= {
        "expert_shared_feed_forward_length": size.shared_width,
        "attention.layer_norm_epsilon": 1e-5,
    }
    for layer, block in enumerate(_blocks(plan)):
        _norms(plan, block, "attn_norm")
        if layer % 2 == 0:
            (_attention if layer % 4 else _mamba2)(plan, block)
            continue
        _experts(plan, block)
        _shared_expert(plan, block, "_shexp")
        plan.add(f"{block}.exp_probs_b.bias", "router", size.experts)
    plan.parts = [
        part for part in plan.parts if "gate_exps" not in part.name and "gate_shexp" not in part.name
    ]


def _mamba_keys(plan: Blueprint, attends: list[bool]) -> None:
    plan.add("output.weight", "output", plan.size.vocabulary, plan.size.width)
    plan.keys |= {
        "attention.head_count_kv": [plan.size.kv_heads * attending for attending in attends],
        "ssm.conv_kernel": 4,
        "ssm.inner_size": 2 * plan.size.width,
        "ssm.state_size": _MAMBA_STATE,
        "ssm.time_step_rank": _MAMBA_RANK,
    }


def _mamba(plan: Blueprint, block: str) -> None:
    width, inner = plan.size.width, 2 * plan.size.width
    for stem, *shape in (
        ("in.weight", 2 * inner, width),
        ("conv1d.weight", inner, 4),
        ("conv1d.bias", inner),
        ("x.weight", _MAMBA_RANK + 2 * _MAMBA_STATE, inner),
        ("dt.weight", inner, _MAMBA_RANK),
        ("dt.bias", inner),
        ("a", inner, _MAMBA_STATE),
        ("d", inner),
        ("out.weight", width, inner),
    ):
        plan.add(f"{block}.ssm_{stem}", "recurrent", *map(int, shape))
    for letters, length in (("dt", _MAMBA_RANK), ("b", _MAMBA_STATE), ("c", _MAMBA_STATE)):
        plan.add(f"{block}.ssm_{letters}_norm.weight", "norm", length)


def _mamba2(plan: Blueprint, block: str) -> None:
    width, inner = plan.size.width, 2 * plan.size.width
    plan.keys["ssm.group_count"] = 1
    plan.add(f"{block}.ssm_in.weight", "recurrent", 2 * inner + 2 * _MAMBA_STATE + _MAMBA_RANK, width)
    plan.add(f"{block}.ssm_conv1d.weight", "recurrent", inner + 2 * _MAMBA_STATE, 4)
    plan.add(f"{block}.ssm_conv1d.bias", "recurrent", inner + 2 * _MAMBA_STATE)
    plan.add(f"{block}.ssm_dt.bias", "recurrent", _MAMBA_RANK)
    plan.add(f"{block}.ssm_a", "recurrent", _MAMBA_RANK, 1)
    plan.add(f"{block}.ssm_d", "recurrent", _MAMBA_RANK, 1)
    plan.add(f"{block}.ssm_norm.weight", "norm", inner)
    plan.add(f"{block}.ssm_out.weight", "recurrent", width, inner)


def _deepseek2_ocr(plan: Blueprint) -> None:
    plan.size = evolve(plan.size, kv_heads=plan.size.heads, shared_width=plan.size.expert_width)
    plan.keys |= {
        "leading_dense_block_count": 0,
        "expert_shared_count": 1,
        "attention.head_count_kv": plan.size.heads,
    }
    plan.add("output.weight", "output", plan.size.vocabulary, plan.size.width)
    for block in _blocks(plan):
        _norms(plan, block, "attn_norm", "ffn_norm")
        _attention(plan, block)
        _experts(plan, block)
        _shared_expert(plan, block, "_shexp")


RECIPES: dict[str, Callable[[Blueprint], None]] = {
    "deepseek2": _deepseek2,
    "deepseek2-ocr": _deepseek2_ocr,
    "gemma4": _gemma4,
    "granite_swa": _granite_swa,
    "granitehybrid": partial(_mamba_hybrid, mixer=_mamba2),
    "jamba": partial(_mamba_hybrid, mixer=_mamba),
    "nemotron_h": _nemotron,
    "nemotron_h_moe": _nemotron,
    "step35": _step35,
    "gpt-oss": _gpt_oss,
    "qwen35moe": _qwen35moe,
}


def _blocks(plan: Blueprint) -> list[str]:
    return [f"blk.{layer}" for layer in range(plan.size.layers)]


def _norms(plan: Blueprint, block: str, *stems: str) -> None:
    for stem in stems:
        plan.add(f"{block}.{stem}.weight", "norm", plan.size.width)


def _attention(
    plan: Blueprint,
    block: str,
    *,
    head_norms: bool = False,
    gated: bool = False,
    kv_heads: int | None = None,
    head: int | None = None,
) -> None:
    size = plan.size
    head = head or size.head_width
    plan.add(f"{block}.attn_q.weight", "attention", size.heads * head * (1 + gated), size.width)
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
    _feed_forward(plan, block, ending, "shared_expert", plan.size.shared_width)


def _feed_forward(plan: Blueprint, block: str, ending: str, role: str, width: int) -> None:
    plan.add(f"{block}.ffn_down{ending}.weight", role, plan.size.width, width)
    for stem in ("ffn_gate", "ffn_up"):
        plan.add(f"{block}.{stem}{ending}.weight", role, width, plan.size.width)
