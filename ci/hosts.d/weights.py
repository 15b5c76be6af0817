"""How a host's buffers decide what is packed, rounded and skipped: weights.py HOST VARIANT [TEST...]."""

import ctypes as c
import math
import sys
import unittest
from collections.abc import Callable

from ggml import F16, F32, I32, SUCCESS, Ggml, Graph, Pointer, Variant

host = Ggml(sys.argv[1])
variant = Variant(host, sys.argv[2])
backend = variant.backend(2)
EXTRA = c.c_void_p.from_address(variant.service("ggml_backend_dev_get_extra_bufts", variant.device)).value
Q4_0, Q8_0, Q4_K, Q6_K = 2, 8, 12, 14
WEIGHTS = 1
DEPTH, ROWS = 512, 128


def waves(count: int, pitch: float = 1.0) -> list[float]:
    return [math.sin(pitch * i * i) for i in range(count)]


def quantised(dtype: int, rows: int) -> bytes:
    out = c.create_string_buffer(rows * host.row_size(dtype, DEPTH))
    host.quantize_chunk(dtype, (c.c_float * (rows * DEPTH))(*waves(rows * DEPTH)), out, 0, rows, DEPTH, None)
    return out.raw


def loaded(buffer_type: Pointer | None, dtype: int, shape: list[int], data: bytes) -> Pointer:
    """Weights in a buffer of their own, as a host loads them."""
    holder = Graph(host)
    tensor = holder.new_tensor_4d(dtype, *[*shape, 1, 1][:4])
    host.backend_buffer_set_usage(host.backend_alloc_ctx_tensors_from_buft(holder.context, buffer_type), WEIGHTS)
    host.backend_tensor_set(tensor, data, 0, len(data))
    return tensor


def contents(tensor: Pointer, offset: int, size: int) -> bytes:
    out = c.create_string_buffer(size)
    host.backend_tensor_get(tensor, out, offset, size)
    return out.raw


def computed(build: Callable[[Graph], Pointer]) -> list[float]:
    graph = Graph(host)
    output = build(graph)
    graph.finish(backend, output)
    if not host.backend_supports_op(backend, output, result=c.c_bool) or graph.compute(backend) != SUCCESS:
        raise AssertionError("the graph was not computed")
    return graph.read(output)


def distance(got: list[float], expected: list[float]) -> float:
    return math.dist(got, expected) / math.hypot(*expected)


@unittest.skipUnless(EXTRA, "this tier packs nothing")
class Packed(unittest.TestCase):
    def test_bytes_come_back_and_lie_in_another_order(self) -> None:
        for dtype in Q4_0, Q8_0, Q4_K, Q6_K:
            data = quantised(dtype, ROWS)
            tensor = loaded(EXTRA, dtype, [DEPTH, ROWS], data)
            self.assertNotEqual(c.string_at(host.get_data(tensor), len(data)), data)
            host.backend_tensor_memset(tensor, 7, 1000, 20000)
            self.assertEqual(contents(tensor, 999, 20002), data[999:1000] + b"\7" * 20000 + data[21000:21001])
            host.backend_tensor_set(tensor, data[1000:], 1000, len(data) - 1000)
            self.assertEqual(contents(tensor, 0, len(data)), data)

    def test_every_use_gives_what_it_gives_unpacked(self) -> None:
        row = host.row_size(Q4_K, DEPTH)

        def times(graph: Graph, weights: Pointer, depth: int = DEPTH) -> Pointer:
            return graph.mul_mat(weights, graph.constant([depth, 3], waves(3 * depth, 0.3)))

        uses: dict[str, Callable[[Graph, Pointer], Pointer]] = {
            "a product": times,
            "whole strips": lambda graph, it: times(graph, graph.view_2d(it, DEPTH, 64, row, 32 * row)),
            "other rows": lambda graph, it: times(graph, graph.view_2d(it, DEPTH, 50, row, 3 * row)),
            "parts of rows": lambda graph, it: times(graph, graph.view_2d(it, 256, ROWS, row, row // 2), 256),
            "another shape": lambda graph, it: times(graph, graph.reshape_2d(it, 256, 2 * ROWS), 256),
            "embeddings": lambda graph, it: graph.get_rows(it, graph.constant([3], [127, 0, 33], I32)),
            "a cast": lambda graph, it: graph.cast(it, F32),
        }
        data = quantised(Q4_K, ROWS)
        both = [loaded(kind, Q4_K, [DEPTH, ROWS], data) for kind in (EXTRA, host.backend_cpu_buffer_type())]
        for name, use in uses.items():
            got, expected = (computed(lambda graph, use=use, it=it: use(graph, it)) for it in both)  # type: ignore[misc]
            self.assertLess(distance(got, expected), 0.01, name)

    def test_a_node_may_write_packed_weights(self) -> None:
        tensor = loaded(EXTRA, Q8_0, [DEPTH, ROWS], bytes(ROWS * host.row_size(Q8_0, DEPTH)))
        graph = Graph(host)
        graph.finish(backend, graph.cpy(graph.constant([DEPTH, ROWS], waves(ROWS * DEPTH)), tensor))
        self.assertEqual(graph.compute(backend), SUCCESS)
        self.assertLess(distance(computed(lambda graph: graph.cast(tensor, F32)), waves(ROWS * DEPTH)), 0.01)


class Roles(unittest.TestCase):
    def test_a_hidden_cell_of_a_cache_changes_no_bit(self) -> None:
        odds = [0.0 if i % 256 == 20 else value for i, value in enumerate(waves(256 * 64))]

        def values(graph: Graph, stale: float) -> Pointer:
            cache = [stale if i % 256 == 20 else value for i, value in enumerate(waves(256 * 128, 0.7))]
            return graph.mul_mat(graph.constant([256, 128], cache, F16), graph.constant([256, 64], odds))

        self.assertEqual(computed(lambda graph: values(graph, 60000.0)), computed(lambda graph: values(graph, 0.0)))

    def test_a_result_with_memory_of_its_own_is_written(self) -> None:
        graph = Graph(host)
        keys, queries, values = (graph.constant([a, b], waves(a * b)) for a, b in [(16, 40), (16, 32), (40, 16)])
        odds = graph.soft_max(graph.mul_mat(keys, queries))
        graph.finish(backend, graph.mul_mat(values, odds))
        host.backend_tensor_memset(odds, 0, 0, host.nbytes(odds))
        self.assertEqual(graph.compute(backend), SUCCESS)
        self.assertAlmostEqual(sum(graph.read(odds)), 32, places=3)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
