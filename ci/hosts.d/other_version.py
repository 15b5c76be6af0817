"""Prints a variant's score in a ggml that claims another version: other_version.py HOST VARIANT VERSION."""

import ctypes as c
import sys
import tempfile
from pathlib import Path


def main(folder: str, path: str, version: str) -> None:
    image = min(Path(folder).glob("libggml-base.so.*.*.*"))
    real = image.name.removeprefix("libggml-base.so.").encode() + b"\0"
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(image.read_bytes().replace(real, version.encode().ljust(len(real), b"\0")))
        copy.flush()
        c.CDLL(copy.name)
        variant = c.CDLL(path)
        print("score", variant.ggml_backend_score(), "backend", variant.ggml_backend_init() != 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
