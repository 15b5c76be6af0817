"""Writes a few layers of a real model's shape with random weights: models.py dense|moe OUTPUT."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import gguf
import numpy as np

HEADS, HEAD_SIZE, TOKENS, EXPERTS_USED = 32, 128, 16384, 8


class Shape(NamedTuple):
    architecture: str
    layers: int
    embedding: int
    feed_forward: int
    key_heads: int
    experts: int = 0


# Qwen3-4B, and Qwen3-30B-A3B with a quarter of its experts.
SHAPES = {"dense": Shape("qwen3", 4, 2560, 9728, 8), "moe": Shape("qwen3moe", 2, 2048, 768, 4, 32)}


def tensors(shape: Shape) -> Iterator[tuple[str, list[int]]]:
    """Each tensor's name and sizes, slowest first."""
    width, queries, keys = shape.embedding, HEADS * HEAD_SIZE, shape.key_heads * HEAD_SIZE
    yield "token_embd", [TOKENS, width]
    yield "output_norm", [width]
    for prefix in (f"blk.{layer}." for layer in range(shape.layers)):
        for name, size in [("attn", width), ("attn_q", HEAD_SIZE), ("attn_k", HEAD_SIZE), ("ffn", width)]:
            yield f"{prefix}{name}_norm", [size]
        for name, rows, depth in [("q", queries, width), ("k", keys, width), ("v", keys, width), ("output", width, queries)]:
            yield f"{prefix}attn_{name}", [rows, depth]
        if shape.experts:
            yield f"{prefix}ffn_gate_inp", [shape.experts, width]
        for name in ["gate", "up", "down"]:
            sizes = [width, shape.feed_forward] if name == "down" else [shape.feed_forward, width]
            yield (f"{prefix}ffn_{name}_exps", [shape.experts, *sizes]) if shape.experts else (f"{prefix}ffn_{name}", sizes)


def write(shape: Shape, output: str) -> None:
    writer = gguf.GGUFWriter(output, shape.architecture)
    counts = {
        "block_count": shape.layers,
        "context_length": 8192,
        "embedding_length": shape.embedding,
        "feed_forward_length": shape.feed_forward,
        "vocab_size": TOKENS,
        "attention.head_count": HEADS,
        "attention.head_count_kv": shape.key_heads,
        "attention.key_length": HEAD_SIZE,
        "attention.value_length": HEAD_SIZE,
    }
    if shape.experts:
        counts.update(expert_count=shape.experts, expert_used_count=EXPERTS_USED, expert_feed_forward_length=shape.feed_forward)
    for key, count in counts.items():
        writer.add_uint32(f"{shape.architecture}.{key}", count)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("none")
    random = np.random.default_rng(0)
    for name, sizes in tensors(shape):
        if len(sizes) == 1:
            weights = np.ones(sizes, "<f4")
        else:
            weights = (random.standard_normal(sizes, "f4") / 50).astype("<f4" if name.endswith("inp") else "<f2")
        writer.add_tensor(f"{name}.weight", weights)
    for step in [writer.write_header_to_file, writer.write_kv_data_to_file, writer.write_tensors_to_file, writer.close]:
        step()


if __name__ == "__main__":
    write(SHAPES[sys.argv[1]], sys.argv[2])
