"""generate.py MODEL.gguf PROMPT: continues a prompt with llama-cpp-python."""

import sys

from llama_cpp import Llama

model, prompt = sys.argv[1:]
print(prompt + Llama(model, n_ctx=256)(prompt, max_tokens=8, temperature=0)["choices"][0]["text"])
