"""What hosts expect of a CPU backend besides arithmetic: duties.py HOST VARIANT [TEST...]."""

import ctypes as c
import itertools
import math
import os
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from ggml import ABORTED, FAILED, I32, SUCCESS, Ggml, Graph, Pointer, PoolParams, Variant

host = Ggml(sys.argv[1])
variant = Variant(host, sys.argv[2])
CPUS = os.sched_getaffinity(0)


def threads() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


def product(backend: Pointer) -> tuple[Graph, Pointer]:
    """A graph that is large enough to be shared among threads."""
    graph = Graph(host)
    a, b = (graph.constant([256, rows], [math.sin(i * rows) for i in range(256 * rows)]) for rows in (192, 96))
    output = graph.soft_max(graph.rms_norm(graph.mul_mat(a, b), 1e-6))
    graph.finish(backend, output)
    return graph, output


class Duties(unittest.TestCase):
    def setUp(self) -> None:
        self.before = threads()
        self.backend = variant.backend(64)

    def tearDown(self) -> None:
        host.backend_free(self.backend)
        # The kernel lists a thread for a moment after it has been joined.
        deadline = time.monotonic() + 10
        while threads() - self.before and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual(threads() - self.before, set())

    def result(self, backend: Pointer) -> list[float]:
        graph, output = product(backend)
        self.assertEqual(graph.compute(backend), SUCCESS)
        return graph.read(output)

    def test_workers_are_capped_and_end_with_the_backend(self) -> None:
        self.result(self.backend)
        self.assertLess(len(threads() - self.before), len(CPUS))

    def test_backends_compute_at_once_and_agree(self) -> None:
        backends = [variant.backend(2) for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda backend: [self.result(backend) for _ in range(3)], backends))
        for backend in backends:
            host.backend_free(backend)
        self.assertTrue(all(result == results[0][0] for runs in results for result in runs))

    def test_a_pool_keeps_its_mask_and_priority_through_a_pause(self) -> None:
        params = PoolParams(threads=2, priority=-1, poll=0, paused=True)
        for cpu in sorted(CPUS)[:2]:
            params.mask[cpu] = True
        params.strict = True
        pool = variant.service("ggml_threadpool_new", c.byref(params))
        variant.service("ggml_backend_cpu_set_threadpool", self.backend, pool)
        first = self.result(self.backend)
        variant.service("ggml_threadpool_pause", pool)
        self.assertEqual(self.result(self.backend), first)
        for worker in threads() - self.before:
            self.assertEqual(len(os.sched_getaffinity(worker)), 1)
            self.assertEqual(os.sched_getscheduler(worker), os.SCHED_BATCH)
        self.assertEqual(os.sched_getaffinity(0), CPUS)
        # llama.cpp frees its pools while its backends still name them.
        variant.service("ggml_threadpool_free", pool)
        self.assertEqual(self.result(self.backend), first)

    def test_the_abort_callback_stops_a_graph(self) -> None:
        graph, _ = product(self.backend)
        callback = c.CFUNCTYPE(c.c_bool, c.c_void_p)(lambda data: data == 7)
        for data, status in [(7, ABORTED), (8, SUCCESS)]:
            variant.service("ggml_backend_set_abort_callback", self.backend, callback, data)
            self.assertEqual(graph.compute(self.backend), status)

    def test_an_index_out_of_range_fails_with_a_log_line(self) -> None:
        lines: list[bytes] = []
        callback = c.CFUNCTYPE(None, c.c_int, c.c_char_p, c.c_void_p)(lambda _level, text, _data: lines.append(text))
        graph = Graph(host)
        rows = graph.get_rows(graph.constant([2, 2], [1, 2, 3, 4]), graph.constant([1], [1 << 30], I32))
        graph.finish(self.backend, host.set_name(rows, b"embedding"))
        host.log_set(callback, None)
        status = graph.compute(self.backend)
        host.log_set(None, None)
        self.assertEqual(status, FAILED)
        self.assertRegex(b"".join(lines), b"^ggml-fat: .*GET_ROWS.*embedding")
        self.result(self.backend)

    def test_a_plan_computes_its_graph(self) -> None:
        graph, output = product(self.backend)
        plan = host.backend_graph_plan_create(self.backend, graph.handle)
        self.assertEqual(host.backend_graph_plan_compute(self.backend, plan, result=c.c_int), SUCCESS)
        host.backend_graph_plan_free(self.backend, plan)
        self.assertEqual(graph.read(output), self.result(self.backend))

    def test_reference_mode_agrees(self) -> None:
        fast = self.result(self.backend)
        variant.service("ggml_backend_cpu_set_use_ref", self.backend, 1)
        self.assertLess(math.dist(fast, self.result(self.backend)), 1e-4)

    def test_a_custom_operator_gets_the_hosts_tensors_once_per_thread(self) -> None:
        calls: list[tuple[int, ...]] = []
        signature = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_int, c.c_int, c.c_void_p)
        callback = signature(lambda *arguments: calls.append(arguments))
        graph = Graph(host)
        source = graph.constant([4], [1, 2, 3, 4])
        output = graph.map_custom1(source, callback, -1, 7)
        graph.finish(self.backend, output)
        self.assertEqual(graph.compute(self.backend), SUCCESS)
        self.assertTrue(calls)
        self.assertEqual(sorted(calls), [(output, source, thread, len(calls), 7) for thread in range(len(calls))])

    def test_the_other_services_answer(self) -> None:
        features = variant.service("ggml_backend_get_features", variant.registry, result=c.POINTER(c.c_char_p))
        names = list(itertools.takewhile(bool, (features[i] for i in itertools.count(step=2))))
        self.assertIn(b"GGML_FAT", names)
        types = variant.service("ggml_backend_dev_get_extra_bufts", variant.device, result=c.POINTER(c.c_void_p))
        packs = features[2 * names.index(b"GGML_FAT_TIER") + 1] not in (b"x64", b"armv8.0_1")
        self.assertEqual(next(i for i in itertools.count() if not types[i]), int(packs))
        variant.service("ggml_backend_cpu_numa_init", 0)
        self.assertFalse(variant.service("ggml_backend_cpu_is_numa", result=c.c_bool))


if __name__ == "__main__":
    outcome = unittest.main(argv=[sys.argv[0], *sys.argv[3:]], exit=False).result
    print(f"result: {outcome.testsRun} tests")
    sys.exit(not outcome.wasSuccessful())
