"""Runs a tiny model of each architecture that test-llama-archs skips: skipped_archs.py HOST VARIANT UPSTREAM [ARCH...].

Weights are random. Each model runs in a process of its own, on our variant and then on upstream's. clef and
vllm-decision2 are not here: they take the sizes of their heads from the tensors of a real file.
"""

import ctypes as c
import math
import multiprocessing
import os
import random
import struct
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from ggml import F16, Ggml, Pointer, Variant, call

LIMIT = 1e-4
U32 = 4
WIDTH, HEADS, VOCABULARY, TOKENS = 128, 2, 128, 12
Keys = dict[str, int | float | str | list[int]]

COMMON: Keys = {
    "vocab_size": VOCABULARY,
    "context_length": 256,
    "embedding_length": WIDTH,
    "feed_forward_length": 192,
    "block_count": 2,
    "attention.head_count": HEADS,
    "attention.head_count_kv": HEADS,
    "attention.layer_norm_epsilon": 1e-5,
    "attention.layer_norm_rms_epsilon": 1e-5,
}
RWKV: Keys = {"wkv.head_size": WIDTH // HEADS, "time_mix_extra_dim": 32, "time_decay_extra_dim": 64}
RWKV7: Keys = RWKV | {f"attention.{name}_lora_rank": 32 for name in ("decay", "iclr", "value_residual_mix", "gate")}
WINDOW: Keys = {"attention.sliding_window": 8, "attention.sliding_window_pattern": 2}
EXPERTS: Keys = {"expert_count": 4, "expert_used_count": 2}
GENERATORS: dict[str, Keys] = {
    "rwkv6": RWKV,
    "rwkv6qwen2": RWKV | {"token_shift_count": 1},
    "rwkv7": RWKV7,
    "arwkv7": RWKV7 | {"token_shift_count": 1},
    "chameleon": {"vocab_size": 8400},
    "plm": {"attention.kv_lora_rank": 32, "rope.dimension_count": 32, "attention.key_length": 96},
    "deepseek2-ocr": EXPERTS | {"expert_feed_forward_length": 64, "expert_shared_count": 1},
    "graniteswitch": {
        "logit_scale": 1.0,
        "adapters.count": 1,
        "adapters.lora_rank": 8,
        "adapters.token_ids_activate": [10],
        "adapters.token_ids_substitute": [11],
    },
}
ARCHITECTURES: dict[str, Keys] = GENERATORS | {
    "bert": {},
    "modern-bert": WINDOW,
    "neo-bert": {},
    "nomic-bert": {},
    "nomic-bert-moe": EXPERTS | {"moe_every_n_layers": 2},
    "jina-bert-v2": {},
    "jina-bert-v3": {},
    "eurobert": {},
    "llama-embed": {},
    "gemma-embedding": WINDOW | {f"dense_{n}_feat_{end}": WIDTH for n in (2, 3) for end in ("in", "out")},
    "gemma-embedding2": WINDOW | {"embedding_length_per_layer_input": 32},
    "t5encoder": {"attention.relative_buckets_count": 8},
    "wavtokenizer-dec": {
        "features_length": WIDTH,
        "attention.group_norm_epsilon": 1e-5,
        "attention.group_norm_groups": 8,
        "block_count": 6,
        "posnet.block_count": 6,
        "posnet.embedding_length": WIDTH,
        "convnext.block_count": 2,
        "convnext.embedding_length": WIDTH,
    },
}
# llama.cpp makes up every tensor that a model may have, and these turn it into another.
UNWANTED = {"rwkv6qwen2": b"time_mix_first"}


class Opaque(c.Structure):
    """A structure that is returned, and passed on, by value."""

    _fields_ = [("words", c.c_uint32 * 128)]


def describe(host: Ggml, architecture: str) -> Pointer:
    """The keys of a model, as a GGUF context."""
    keys: Keys = {"general.architecture": architecture, "tokenizer.ggml.model": "no_vocab"}
    keys["tokenizer.ggml.token_type_count"] = 2
    keys |= {f"{architecture}.{name}": value for name, value in (COMMON | ARCHITECTURES[architecture]).items()}
    description: Pointer = call(host.library.gguf_init_empty)
    for name, value in keys.items():
        if isinstance(value, list):
            call(host.library.gguf_set_arr_data, description, name.encode(), U32, (c.c_uint32 * len(value))(*value), len(value))
            continue
        setter = host.library["gguf_set_val_" + {int: "u32", float: "f32", str: "str"}[type(value)]]
        call(setter, description, name.encode(), value.encode() if isinstance(value, str) else value)
    return description


def outputs(folder: str, library: str, architecture: str) -> list[float] | str:
    """What the model gives for a prompt and, if it generates, for one token more; or why it does not run."""
    host, log = Ggml(folder), [b""]
    llama = c.CDLL(str(min(Path(folder).glob("libllama.so*"))))
    logger = c.CFUNCTYPE(None, c.c_int, c.c_char_p, c.c_void_p)(lambda _level, text, _data: log.append(text))
    call(llama.llama_log_set, logger, None)
    Variant(host, library)
    generator = random.Random(1)
    noise = [generator.gauss(0, 0.1) for _ in range(4099)]

    tensors: dict[bytes, Pointer] = {}

    def fill(tensor: Pointer, _: object) -> None:
        name, count = host.get_name(tensor, result=c.c_char_p), host.nelements(tensor)
        tensors[name] = tensor
        centre = 1.0 if name.endswith((b"norm.weight", b"norm_2.weight", b"ln.weight", b"scale")) else 0.0
        start, half = generator.randrange(len(noise)), c.c_int.from_address(tensor).value == F16
        period = struct.pack(f"{len(noise)}{'e' if half else 'f'}", *(centre + x for x in noise[start:] + noise[:start]))
        host.backend_tensor_set(tensor, period * (count // len(noise) + 1), 0, host.nbytes(tensor))

    filler = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p)(fill)
    defaults = call(llama.llama_model_default_params, result=Opaque)
    model = call(llama.llama_model_init_from_user, describe(host, architecture), filler, None, defaults)
    if model and architecture in UNWANTED:
        description = describe(host, architecture)
        for name in (name for name in tensors if UNWANTED[architecture] not in name):
            call(host.library.gguf_add_tensor, description, tensors[name])
        with tempfile.NamedTemporaryFile() as file:
            call(host.library.gguf_write_to_file, description, file.name.encode(), 0)
            model = call(llama.llama_model_load_from_file, file.name.encode(), defaults)
    context = model and call(llama.llama_init_from_model, model, call(llama.llama_context_default_params, result=Opaque))
    if not context:
        return next((line for line in log if b"error" in line or b"fail" in line), log[-1]).decode().strip()
    generates = architecture in GENERATORS
    call(llama.llama_set_embeddings, context, int(not generates))
    read = llama.llama_get_logits_ith if generates else llama.llama_get_embeddings_ith
    end = call(llama.llama_vocab_n_tokens, call(llama.llama_model_get_vocab, model), result=c.c_int) if generates else WIDTH
    values: list[float] = []
    for count in [TOKENS, 1] if generates else [TOKENS]:
        tokens = (c.c_int32 * count)(*(generator.randrange(VOCABULARY) for _ in range(count)))
        batch = call(llama.llama_batch_get_one, tokens, count, result=Opaque)
        if call(llama.llama_decode, context, batch, result=c.c_int) != 0:
            return log[-1].decode().strip()
        values += call(read, context, -1, result=c.POINTER(c.c_float))[end - WIDTH : end]
    return values


def apart(folder: str, library: str, architecture: str) -> list[float] | str:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            return pool.submit(outputs, folder, library, architecture).result()
        except BrokenProcessPool:
            return "the process died"


def main() -> None:
    folder, ours, upstream, *chosen = sys.argv[1:]
    os.environ["GGML_NO_BACKTRACE"] = "1"
    matched: list[str] = []
    skipped: list[str] = []
    failed: list[str] = []
    for architecture in chosen or ARCHITECTURES:
        found, expected = (apart(folder, library, architecture) for library in (ours, upstream))
        if isinstance(expected, str):
            print(f"{architecture}: skipped, since upstream does not run it: {expected}", flush=True)
            skipped.append(architecture)
            continue
        error = math.inf if isinstance(found, str) else (math.dist(found, expected) / math.hypot(*expected)) ** 2
        print(f"{architecture}: {found if isinstance(found, str) else f'NMSE = {error:.1e}'}", flush=True)
        (matched if error < LIMIT else failed).append(architecture)
    print(f"result: {len(matched)} match upstream; failed: {' '.join(failed) or 'none'}; skipped: {' '.join(skipped) or 'none'}")
    sys.exit(bool(failed) or not matched)


if __name__ == "__main__":
    main()
