"""The backend in a process that something else has pinned, limited, forked or left in another rounding mode.

surroundings.py HOST VARIANT [TEST...]. Each test runs in a child process, which it is free to spoil.
"""

import ctypes as c
import functools
import math
import os
import resource
import signal
import sys
import threading
import time
import traceback
import unittest
from collections.abc import Callable
from pathlib import Path

from ggml import SUCCESS, Ggml, Graph, Pointer, PoolParams, Variant, call

CPUS = sorted(os.sched_getaffinity(0))
Q4_K = 12
needs_two = unittest.skipIf(len(CPUS) < 2, "there is one CPU")


def in_child(work: Callable[[], object]) -> int:
    """The exit status of a fork that does some work."""
    child = os.fork()
    if child == 0:
        signal.alarm(120)
        try:
            work()
        except BaseException:  # noqa: BLE001 - the child must never return
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


class Program:
    """ggml with the variant, loaded only now."""

    def __init__(self) -> None:
        self.host, self.log = Ggml(sys.argv[1]), list[str]()
        signature = c.CFUNCTYPE(None, c.c_int, c.c_char_p, c.c_void_p)
        self.logger = signature(lambda _level, text, _data: self.log.append(text.decode()))
        self.host.log_set(self.logger, None)
        self.variant = Variant(self.host, sys.argv[2])

    def pooled(self, cpus: list[int], strict: bool) -> Pointer:
        params, backend = PoolParams(threads=2, strict=strict), self.variant.backend(2)
        for cpu in cpus:
            params.mask[cpu] = True
        pool = self.variant.service("ggml_threadpool_new", c.byref(params))
        self.variant.service("ggml_backend_cpu_set_threadpool", backend, pool)
        return backend

    def threads(self, backend: Pointer) -> tuple[int, set[int]]:
        """How many threads a graph gets, and the CPUs that the process's threads may use meanwhile."""
        counts, cpus = [], set[int]()

        def note(_result: int, _source: int, _thread: int, threads: int, _data: int) -> None:
            counts.append(threads)
            cpus.update(*(os.sched_getaffinity(int(thread)) for thread in os.listdir("/proc/self/task")))

        callback = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_int, c.c_int, c.c_void_p)(note)
        graph = Graph(self.host)
        graph.finish(backend, graph.map_custom1(graph.constant([1], [0]), callback, -1, None))
        assert graph.compute(backend) == SUCCESS
        return counts[0], cpus

    def product(self, backend: Pointer) -> Callable[[], list[float]]:
        """Computes a q4_K product that is large enough to be shared."""
        graph, rows = Graph(self.host), 256
        floats = (c.c_float * (256 * rows))(*(math.sin(i * i) for i in range(256 * rows)))
        blocks = c.create_string_buffer(self.host.row_size(Q4_K, len(floats)))
        self.host.quantize_chunk(Q4_K, floats, blocks, 0, rows, 256, None)
        weights = graph.new_tensor_2d(Q4_K, 256, rows)
        graph.inputs[weights] = blocks.raw
        output = graph.mul_mat(weights, graph.constant([256, 40], floats[: 256 * 40]))
        graph.finish(backend, output)

        def compute() -> list[float]:
            assert graph.compute(backend) == SUCCESS, self.log
            return graph.read(output)

        return compute

    def caps(self) -> list[str]:
        return [line for line in self.log if "threads asked for" in line]


def apart(test: Callable[["Surroundings"], None]) -> Callable[["Surroundings"], None]:
    @functools.wraps(test)
    def run(self: "Surroundings") -> None:
        self.assertEqual(in_child(lambda: test(self)), 0)

    return run


class Surroundings(unittest.TestCase):
    @needs_two
    def test_openmp_binding_leaves_the_programs_cpus(self) -> None:
        def check(name: str, value: str, given: list[int]) -> None:
            os.sched_setaffinity(0, given)
            os.environ[name] = value
            c.CDLL("libgomp.so.1")
            self.assertEqual(len(os.sched_getaffinity(0)), 1)
            program = Program()
            self.assertEqual(program.threads(program.variant.backend(2)), (len(given), set(given)))

        listed = f"{CPUS[0]} {CPUS[1]}"
        for name, value in [("OMP_PROC_BIND", "true"), ("OMP_PLACES", "threads"), ("GOMP_CPU_AFFINITY", listed)]:
            for given in (CPUS[:2], CPUS[:1]):
                with self.subTest(name, given=given):
                    self.assertEqual(in_child(functools.partial(check, name, value, given)), 0)

    @needs_two
    @apart
    def test_a_pool_may_name_cpus_beyond_the_inherited_mask(self) -> None:
        os.sched_setaffinity(0, CPUS[:1])
        program = Program()
        self.assertEqual(program.threads(program.pooled(CPUS[:2], strict=False)), (2, set(CPUS[:2])))
        self.assertEqual(os.sched_getaffinity(0), set(CPUS[:1]))

    @needs_two
    @apart
    def test_a_strict_pool_leaves_later_backends_and_pools_their_threads(self) -> None:
        program = Program()
        for make in [lambda: program.pooled(CPUS[:2], strict=True)] * 2 + [lambda: program.variant.backend(2)]:
            self.assertEqual(program.threads(make())[0], 2)
        self.assertEqual(program.caps(), [])

    @needs_two
    @apart
    def test_a_backend_has_the_cpus_that_are_allowed_when_it_computes(self) -> None:
        os.sched_setaffinity(0, CPUS[:1])
        program = Program()
        backend = program.variant.backend(2)
        for cpus in (CPUS[:2], CPUS[:1], CPUS[:2]):
            os.sched_setaffinity(0, cpus)
            self.assertEqual(program.threads(backend)[0], len(cpus))

    @needs_two
    @apart
    def test_the_threads_of_callers_that_overlapped_end(self) -> None:
        program, callers, statuses = Program(), 32, list[int]()
        single, meeting = c.CDLL(str(Path(sys.argv[2]).with_name("libggml-fat-stand-in.so"))), threading.Barrier(callers)
        signature = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_int, c.c_int, c.c_void_p)
        meet = signature(lambda _result, _source, thread, _threads, _data: thread or meeting.wait(60))

        def compute(graph: Graph) -> None:
            statuses.append(call(single.ggml_graph_compute_with_ctx, graph.context, graph.handle, 2, result=c.c_int))

        graphs, backend = [Graph(program.host) for _ in range(callers)], program.variant.backend(1)
        for graph in graphs:
            graph.finish(backend, graph.map_custom1(graph.constant([1], [0]), meet, -1, None))
        threads = [threading.Thread(target=compute, args=[graph]) for graph in graphs]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        time.sleep(0.1)  # A thread that has been joined may be listed a moment longer.
        names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        self.assertEqual((statuses, names.count("ggml-fat-1\n")), ([SUCCESS] * callers, 1))

    @apart
    def test_a_cap_is_one_line_in_the_log(self) -> None:
        os.sched_setaffinity(0, CPUS[:1])
        program = Program()
        for _ in range(2):
            self.assertEqual(program.threads(program.variant.backend(3))[0], 1)
        self.assertEqual(program.caps(), ["ggml-fat: 3 threads asked for, 1 used: the process may run on no more CPUs\n"])

    @needs_two
    def test_a_quota_is_rounded_up_unless_the_fraction_is_small(self) -> None:
        own = [line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines()]
        parent = next((path for _, controllers, path in own if "cpu" in controllers.split(",")), None)
        group = Path(f"/sys/fs/cgroup/cpu{parent}/ggml-fat-test-{os.getpid()}")
        try:
            group.mkdir()
        except OSError:
            self.skipTest("no version 1 control group can be made here")
        self.addCleanup(group.rmdir)

        def check(threads: int) -> None:
            (group / "cgroup.procs").write_text(str(os.getpid()))
            program = Program()
            self.assertEqual(program.threads(program.variant.backend(2))[0], threads)
            self.assertEqual(["quota is 1.05 CPUs" in line for line in program.caps()], [True] * (2 - threads))

        for quota, threads in [(190_000, 2), (105_000, 1)]:
            (group / "cpu.cfs_quota_us").write_text(str(quota))
            self.assertEqual(in_child(functools.partial(check, threads)), 0)

    @apart
    def test_a_forked_child_may_compute_and_free(self) -> None:
        program = Program()
        for backend in (program.variant.backend(2), program.pooled([], strict=False)):
            compute, threads = program.product(backend), program.threads(backend)[0]
            expected = compute()

            def free(backend: Pointer = backend) -> None:
                signal.alarm(30)
                program.host.backend_free(backend)

            def work(
                backend: Pointer = backend, compute: Callable[[], object] = compute, wanted: object = (expected, threads)
            ) -> None:
                signal.alarm(30)
                self.assertEqual((compute(), program.threads(backend)[0]), wanted)
                self.assertEqual(in_child(compute), 0)
                program.host.backend_free(backend)

            self.assertEqual([in_child(free), in_child(work)], [0, 0])
            self.assertEqual(compute(), expected)

    @needs_two
    @apart
    def test_the_threads_that_start_do_the_work(self) -> None:
        program = Program()
        backend = program.variant.backend(1)
        compute = program.product(backend)
        expected = compute()
        program.variant.service("ggml_backend_set_n_threads", backend, 2)

        def check(room: int) -> None:
            size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + room, resource.RLIM_INFINITY))
            self.assertEqual(compute(), expected)
            started = len(os.listdir("/proc/self/task")) == 2
            self.assertEqual(["would start no more" in line for line in program.caps()], [] if started else [True])

        # Around the size of a thread's stack, and around the room that one is started with.
        for room in [1 << 20, *range(2040 << 10, 2200 << 10, 8 << 10), *range(33 << 20, 37 << 20, 1 << 19)]:
            self.assertEqual(in_child(functools.partial(check, room)), 0, room)

    @apart
    def test_the_hosts_rounding_mode_changes_nothing_and_is_kept(self) -> None:
        program, maths, least = Program(), c.CDLL("libm.so.6"), 2.0**-80
        expected = program.product(program.variant.backend(2))()
        for mode, upward in [(0x400, False), (0x800, True), (0xC00, False)]:
            compute = program.product(program.variant.backend(2))
            maths.fesetround(mode)
            found, rounds_up, rounds_down = compute(), 1.0 + least > 1.0, 1.0 - least < 1.0
            maths.fesetround(0)
            self.assertEqual((rounds_up, rounds_down), (upward, not upward))
            self.assertTrue(found == expected)


if __name__ == "__main__":
    outcome = unittest.main(argv=[sys.argv[0], *sys.argv[3:]], exit=False).result
    print(f"result: {outcome.testsRun} tests" + "".join(f"; skipped: {why}" for _, why in outcome.skipped))
    sys.exit(not outcome.wasSuccessful())
