"""Two ggml versions in one process share one loaded variant: two_ggmls.py HOST HOST VARIANT."""

import ctypes as c
import math
import sys

from ggml import SUCCESS, Ggml, Graph, Variant


def main(first: str, second: str, path: str) -> None:
    # The loader's search path leads to the first host, so the second's own libggml-base is opened by path.
    bases = [c.CDLL(f"{folder}/libggml-base.so") for folder in (first, second)]
    variants = [Variant(Ggml(folder), path) for folder in (first, second)]
    versions = [variant.host.version(result=c.c_char_p).decode() for variant in variants]
    assert len(set(versions)) == len(bases), f"both hosts are ggml {versions[0]}"
    for variant in variants * 2:
        graph, backend = Graph(variant.host), variant.backend(2)
        # These operators have other numbers in 1.x than in 0.x.
        output = graph.sum_rows(graph.sqr(graph.relu(graph.constant([4], [-1, 2, 3, -4]))))
        graph.finish(backend, output)
        assert graph.compute(backend) == SUCCESS and math.isclose(graph.read(output)[0], 13)
    print(f"result: {' and '.join(versions)} at once")


if __name__ == "__main__":
    main(*sys.argv[1:])
