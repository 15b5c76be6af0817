"""Writes a few layers of one of today's model families at its real widths: families.py NAME Q4_K_M|IQ3_XXS OUTPUT.

The weights are random codes under fixed scales, so gigabytes take seconds, and the models are good only for timing.
"""

import math
import re
import sys
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

# Each tensor's sizes, fastest first.
Tensors = dict[str, list[int]]


class Family(NamedTuple):
    architecture: str
    layers: int
    width: int
    # Cut down with the layers, so that the last product keeps its share of the work.
    tokens: int
    keys: dict[str, Any]
    layer: Callable[[int], Tensors]
    # What it has outside its layers, besides the embeddings, the last product and a norm.
    extras: Tensors | None = None
    is_skewed: bool = False


def heads(queries: int, keys: Any, size: int) -> dict[str, Any]:
    names = ["head_count", "head_count_kv", "key_length", "value_length"]
    return {f"attention.{name}": value for name, value in zip(names, [queries, keys, size, size], strict=True)}


def routing(count: int, used: int, hidden: int) -> dict[str, Any]:
    return {"expert_count": count, "expert_used_count": used, "expert_feed_forward_length": hidden}


def state(heads: int, groups: int) -> dict[str, Any]:
    sizes = {"conv_kernel": 4, "inner_size": 4096, "state_size": 128, "time_step_rank": heads, "group_count": groups}
    return {f"ssm.{name}": size for name, size in sizes.items()}


def norms(size: int, *names: str) -> Tensors:
    return {f"{name}_norm": [size] for name in names}


def attention(width: int, queries: int, keys: int, gated: bool = False) -> Tensors:
    rows = {"q": queries * (1 + gated), "k": keys, "v": keys}
    return {f"attn_{name}": [width, count] for name, count in rows.items()} | {"attn_output": [queries, width]}


def feed_forward(width: int, hidden: int, suffix: str = "", *count: int) -> Tensors:
    sizes = {"gate": [width, hidden], "up": [width, hidden], "down": [hidden, width]}
    return {f"ffn_{name}{suffix}": [*size, *count] for name, size in sizes.items()}


def experts(width: int, hidden: int, count: int) -> Tensors:
    return {"ffn_gate_inp": [width, count]} | feed_forward(width, hidden, "_exps", count)


def delta_mixer(layer: int, width: int, keys: int) -> Tensors:
    """Three layers of gated delta net to one of attention."""
    if layer % 4 == 3:
        mixer = attention(width, 4096, keys, gated=True) | norms(256, "attn_q", "attn_k")
    else:
        rows = {"attn_qkv": 8192, "attn_gate": 4096, "ssm_beta": 32, "ssm_alpha": 32}
        mixer = {name: [width, count] for name, count in rows.items()} | norms(128, "ssm")
        mixer |= {"ssm_conv1d": [4, 8192], "ssm_dt.bias": [32], "ssm_a": [32], "ssm_out": [4096, width]}
    return mixer | norms(width, "attn", "post_attention")


def biased(tensors: Tensors) -> Tensors:
    return tensors | {f"{name}.bias": sizes[1:] for name, sizes in tensors.items()}


def latent_layer(_: int) -> Tensors:
    ranks = {"q_a": [2048, 768], "q_b": [768, 5120], "kv_a_mqa": [2048, 576], "k_b": [192, 512, 20], "v_b": [512, 256, 20]}
    tensors = {f"attn_{name}": sizes for name, sizes in ranks.items()} | {"attn_output": [5120, 2048]}
    tensors |= norms(2048, "attn", "ffn") | norms(768, "attn_q_a") | norms(512, "attn_kv_a") | {"exp_probs_b.bias": [64]}
    return tensors | experts(2048, 1536, 64) | feed_forward(2048, 1536, "_shexp")


def mamba_mixer(width: int, groups: int) -> Tensors:
    convolved = 4096 + 2 * 128 * groups
    tensors = {"ssm_in": [width, 4096 + convolved + 64], "ssm_out": [4096, width], "ssm_norm": [4096 // groups, groups]}
    tensors |= {"ssm_dt.bias": [64]} | biased({"ssm_conv1d": [4, convolved]})
    return tensors | {"ssm_a": [1, 64], "ssm_d": [1, 64]} | norms(width, "attn")


def nemotron_layer(layer: int) -> Tensors:
    """Mamba, attention, experts and Mamba again. A layer is only one of them, and its experts have no gate."""
    if layer == 1:
        return attention(2688, 4096, 256) | norms(2688, "attn")
    if layer == 2:
        tensors = experts(2688, 1856, 128) | feed_forward(2688, 3712, "_shexp")
        del tensors["ffn_gate_exps"], tensors["ffn_gate_shexp"]
        return tensors | {"exp_probs_b.bias": [128]} | norms(2688, "attn")
    return mamba_mixer(2688, 8)


def gemma4_layer(layer: int) -> Tensors:
    """A sliding layer, then a full one, whose keys serve as its values."""
    head, keys = [(256, 8), (512, 2)][layer]
    tensors = attention(2816, 16 * head, keys * head) | norms(head, "attn_q", "attn_k")
    if layer == 1:
        del tensors["attn_v"]
    tensors |= feed_forward(2816, 2112) | {"ffn_gate_inp": [2816, 128], "ffn_gate_inp.scale": [2816]}
    tensors |= {"ffn_gate_up_exps": [2816, 1408, 128], "ffn_down_exps": [704, 2816, 128], "ffn_down_exps.scale": [128]}
    tensors |= {name: [2816] for name in ["pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"]}
    return tensors | norms(2816, "attn", "post_attention", "ffn", "post_ffw") | {"layer_output_scale": [1]}


def biased_norms(size: int, *names: str) -> Tensors:
    return {name + suffix: [size] for name in names for suffix in ["", ".bias"]}


def rwkv_layer(layer: int) -> Tensors:
    mixer = {name: [2048, 2048] for name in ["key", "value", "receptance", "output"]} | {"lerp_fused": [2048, 1, 1, 6]}
    mixer |= {name: [2048] for name in ["w0", "a0", "v0", "k_k", "k_a", "r_k"]} | biased_norms(2048, "ln")
    for name, rank in {"w": 96, "a": 96, "v": 64 if layer else 96, "g": 256}.items():
        mixer |= {f"{name}1": [2048, rank], f"{name}2": [rank, 2048]}
    tensors = {f"time_mix_{name}": sizes for name, sizes in mixer.items()}
    tensors |= {"channel_mix_lerp_k": [2048, 1, 1], "channel_mix_key": [2048, 8192], "channel_mix_value": [8192, 2048]}
    return tensors | biased_norms(2048, "attn_norm", "attn_norm_2")


def shortconv_layer(layer: int) -> Tensors:
    mixer = {"shortconv.conv": [3, 2048], "shortconv.in_proj": [2048, 6144], "shortconv.out_proj": [2048, 2048]}
    if layer == 2:
        mixer = attention(2048, 2048, 512) | norms(64, "attn_q", "attn_k")
    return mixer | feed_forward(2048, 8192) | norms(2048, "attn", "ffn")


DELTA = state(32, 16) | {"full_attention_interval": 4, "rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0]}
LATENT = heads(20, 1, 576) | routing(64, 4, 1536) | {
    "attention.value_length": 512, "attention.key_length_mla": 256, "attention.value_length_mla": 256,
    "attention.q_lora_rank": 768, "attention.kv_lora_rank": 512, "rope.dimension_count": 64, "feed_forward_length": 10240,
    "leading_dense_block_count": 0, "expert_shared_count": 1, "expert_gating_func": 2, "expert_weights_norm": True,
    "expert_weights_scale": 1.8,
}
GEMMA4 = heads(16, [8, 2], 512) | routing(128, 8, 704) | {
    "attention.key_length_swa": 256, "attention.value_length_swa": 256, "attention.sliding_window": 1024,
    "attention.sliding_window_pattern": [True, False], "rope.dimension_count": 512, "rope.dimension_count_swa": 256,
    "feed_forward_length": 2112, "embedding_length_per_layer_input": 0, "final_logit_softcapping": 30.0,
}
NEMOTRON = heads(32, [0, 2, 0, 0], 128) | state(64, 8) | routing(128, 6, 1856) | {
    "feed_forward_length": [0, 0, 1856, 0], "expert_shared_feed_forward_length": 3712, "expert_shared_count": 1,
    "expert_weights_norm": True, "expert_weights_scale": 2.5, "attention.layer_norm_epsilon": 1e-5,
}
RWKV = heads(0, 0, 0) | {
    "feed_forward_length": 8192, "wkv.head_size": 64, "attention.layer_norm_epsilon": 1e-5,
    "attention.decay_lora_rank": 96, "attention.iclr_lora_rank": 96, "attention.value_residual_mix_lora_rank": 64,
    "attention.gate_lora_rank": 256,
}
FAMILIES = {
    # Qwen3-30B-A3B
    "experts": Family(
        "qwen3moe", 3, 2048, 9472, heads(32, 4, 128) | routing(128, 8, 768) | {"feed_forward_length": 6144},
        lambda _: attention(2048, 4096, 512) | experts(2048, 768, 128) | norms(2048, "attn", "ffn") | norms(128, "attn_q", "attn_k"),
    ),
    # Qwen3.5-4B
    "delta": Family(
        "qwen35", 4, 2560, 31040, heads(16, 4, 256) | DELTA | {"feed_forward_length": 9216},
        lambda layer: delta_mixer(layer, 2560, 1024) | feed_forward(2560, 9216),
    ),
    # Qwen3.5-35B-A3B
    "delta-experts": Family(
        "qwen35moe", 4, 2048, 24832,
        heads(16, 2, 256) | DELTA | routing(256, 8, 512) | {"feed_forward_length": 512, "expert_shared_feed_forward_length": 512},
        lambda layer: delta_mixer(layer, 2048, 512) | experts(2048, 512, 256) | feed_forward(2048, 512, "_shexp")
        | {"ffn_gate_inp_shexp": [2048]},
    ),
    # gpt-oss-20b
    "gpt-oss": Family(
        "gpt-oss", 2, 2880, 16768,
        heads(64, 8, 64) | routing(32, 4, 2880) | {"feed_forward_length": 2880, "attention.sliding_window": 128},
        lambda _: biased(attention(2880, 4096, 512) | experts(2880, 2880, 32)) | norms(2880, "attn", "post_attention")
        | {"attn_sinks": [64]},
    ),
    # GLM-4.7-Flash
    "latent": Family("deepseek2", 3, 2048, 9856, LATENT, latent_layer),
    # Gemma 3 1B
    "gemma": Family(
        "gemma3", 6, 1152, 60416, heads(4, 1, 256) | {"feed_forward_length": 6912, "attention.sliding_window": 512},
        lambda _: attention(1152, 1024, 256) | feed_forward(1152, 6912) | norms(256, "attn_q", "attn_k")
        | norms(1152, "attn", "post_attention", "ffn", "post_ffw"),
    ),
    # Mamba-2 1.3B
    "mamba": Family(
        "mamba2", 6, 2048, 6272, heads(0, 0, 0) | state(64, 1) | {"feed_forward_length": 0},
        lambda _: mamba_mixer(2048, 1),
    ),
    # LFM2-1.2B
    "shortconv": Family(
        "lfm2", 4, 2048, 16384, heads(32, [0, 0, 8, 0], 64) | {"feed_forward_length": 8192, "shortconv.l_cache": 3},
        shortconv_layer,
    ),
    # Gemma 4 26B-A4B
    "gemma4": Family("gemma4", 2, 2816, 17472, GEMMA4, gemma4_layer, {"rope_freqs": [256]}),
    # Nemotron 3 Nano
    "nemotron": Family("nemotron_h_moe", 4, 2688, 10112, NEMOTRON, nemotron_layer),
    # RWKV-7 1.5B
    "rwkv": Family("rwkv7", 4, 2048, 10880, RWKV, rwkv_layer, biased_norms(2048, "token_embd_norm", "output_norm")),
}
FAMILIES["experts-skewed"] = FAMILIES["experts"]._replace(is_skewed=True)


# Where a block has its scales, and what they are set to. Weights then spread by about a hundredth around 0.
SCALES = {
    Type.Q4_K: (0, [8e-5, 6e-4]),
    Type.Q5_K: (0, [4e-5, 6.2e-4]),
    Type.Q6_K: (208, [1e-5]),
    Type.Q5_0: (0, [1.5e-3]),
    Type.Q8_0: (0, [2e-4]),
    Type.IQ3_XXS: (0, [1e-4]),
}
# MXFP4 has an exponent instead.
EXPONENT = 119
# With embeddings so much larger, each token stays itself through the layers, and picks experts of its own.
EMBEDDING = 30
# What floats spread around, by how their names end. The rest spread around 0.
CENTRES = {r"norm(_\d)?|_ln|scale|rope_freqs|_k_[ka]": 1, "lerp_(k|fused)": 0.5, "ssm_a": -1}


def type_of(family: Family, mix: str, name: str, sizes: list[int]) -> Type:
    """Much as llama-quantize chooses."""
    if len(sizes) == 1 or min(sizes[:2]) < 8 or name.endswith(("bias", "gate_inp", "norm", "_w1", "_w2")):
        return Type.F32
    if re.search("time_mix_[avg][12]", name):
        return Type.F16
    if family.architecture == "gpt-oss":
        return Type.MXFP4 if name.endswith("_exps") else Type.Q8_0
    if mix == "IQ3_XXS":
        return Type.IQ3_XXS if ".ffn_" in name else Type.Q5_K
    *layer, part = name.split(".", 2)
    is_finer = not layer or (int(layer[1]) % 2 == 0 and part.startswith(("attn_v", "attn_qkv", "ffn_down")))
    return ([Type.Q4_K, Type.Q6_K] if sizes[0] % 256 == 0 else [Type.Q5_0, Type.Q8_0])[is_finer]


def skew(count: int, used: int, random: np.random.Generator) -> np.ndarray:
    """Factors for a router's rows, under which each tenth of the experts gets half as many tokens as the one before.

    An expert is picked when its logit, which is normal, passes a bar that all share. The wider it spreads, the oftener.
    """
    shares = 0.5 ** (10 * random.permutation(count) / count)
    return np.array([[-1 / NormalDist().inv_cdf(chance)] for chance in used * shares / shares.sum()])


def floats(family: Family, name: str, sizes: list[int], random: np.random.Generator) -> np.ndarray:
    centre = next((centre for ending, centre in CENTRES.items() if re.search(f"({ending})$", name)), 0)
    numbers = centre + random.standard_normal(sizes[::-1], "f4") * (0.3 if "conv" in name else 0.015)
    if family.is_skewed and name.endswith("gate_inp"):
        return numbers * skew(sizes[1], family.keys["expert_used_count"], random)
    # Gemma 4 does not scale its attention scores. Unless this norm does, their exponentials underflow.
    if family.architecture == "gemma4" and name.endswith("attn_k_norm"):
        return numbers / math.sqrt(sizes[0])
    return numbers


def values(family: Family, name: str, sizes: list[int], kind: Type, random: np.random.Generator) -> np.ndarray:
    if kind in (Type.F32, Type.F16):
        return floats(family, name, sizes, random).astype("<f4" if kind == Type.F32 else "<f2")
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (math.prod(sizes) // length, size), np.uint8)
    if kind == Type.MXFP4:
        blocks[:, 0] = EXPONENT
    else:
        at, scales = SCALES[kind]
        halves = (np.array(scales) * (EMBEDDING if name == "token_embd" else 1)).astype("<f2")
        blocks[:, at : at + halves.nbytes] = halves.view(np.uint8)
    return blocks.reshape([*sizes[:0:-1], -1])


def write(family: Family, mix: str, output: str) -> None:
    writer = gguf.GGUFWriter(output, family.architecture)
    keys = {"block_count": family.layers, "context_length": 131072, "embedding_length": family.width}
    adders = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}
    for key, value in (keys | {"vocab_size": family.tokens} | family.keys).items():
        adders[type(value)](f"{family.architecture}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("none")
    tensors = {"token_embd": [family.width, family.tokens], "output": [family.width, family.tokens]}
    tensors |= norms(family.width, "token_embd" if family.architecture == "lfm2" else "output") | (family.extras or {})
    for layer in range(family.layers):
        tensors |= {f"blk.{layer}.{name}": sizes for name, sizes in family.layer(layer).items()}
    random = np.random.default_rng(0)
    for name, sizes in tensors.items():
        kind = type_of(family, mix, name, sizes)
        suffix = "" if name.endswith(("bias", ".scale", "ssm_a", "ssm_d")) else ".weight"
        writer.add_tensor(name + suffix, values(family, name, sizes, kind, random), raw_dtype=kind)
    for step in [writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close]:
        step()


if __name__ == "__main__":
    write(FAMILIES[sys.argv[1]], sys.argv[2], sys.argv[3])
