//! What hosts expect besides arithmetic.

use super::mock::{NEWEST, OLDEST, word};
use super::session::{F32, Session, floats, leaf, log, node, noise, unary};
use crate::ggml::backend::Backend;
use crate::ggml::graph::{Setup, compute};
use crate::ggml::types::status::{ABORTED, SUCCESS};
use crate::ggml::types::{AbortCallback, CustomOp, Handle, PoolParams, Tensor};
use crate::ggml::uses::Uses;
use crate::record::Recorder;
use ggml_fat_engine::{Pool, PoolOptions};
use ggml_fat_platform::cpus::Mask;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::Mutex;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}

impl Session {
    /// Each call that `ggml_ext_cpu_parallel_v1` makes: the thread's index, and the number of threads.
    pub(super) fn parallel_calls(&self) -> Vec<(c_int, c_int)> {
        type Calls = Mutex<Vec<(c_int, c_int)>>;
        unsafe extern "C" fn note(_: Handle, thread: c_int, threads: c_int, calls: Handle) {
            // Waiting for a lock happens in the standard library, where the thread sanitizer would not see it.
            while unsafe { &*calls.cast::<Calls>() }.try_lock().map(|mut calls| calls.push((thread, threads))).is_err()
            {
            }
        }
        let parallel: extern "C" fn(Handle, &Tensor, CustomOp, &Calls) -> i32 =
            self.service(c"ggml_ext_cpu_parallel_v1");
        let calls = Calls::default();
        assert_eq!(parallel(self.backend, noise([1; 4]), note, &calls), SUCCESS);
        let mut calls = calls.into_inner().unwrap();
        calls.sort_unstable();
        calls
    }

    pub(super) fn set_threads(&self, threads: c_int) {
        self.service::<extern "C" fn(Handle, c_int)>(c"ggml_backend_set_n_threads")(self.backend, threads);
    }
}

#[test]
fn a_graph_that_has_run_once_runs_again_with_no_allocation() {
    let session = Session::new(NEWEST);
    let graph: Vec<&Tensor> = (0..100).map(|_| &*unary(c"NEG", noise([8, 1, 1, 1]))).collect();
    assert_eq!(session.compute(&graph), SUCCESS);
    let before = ALLOCATIONS.get();
    assert!(session.compute(&graph) == SUCCESS && session.supports(graph[0]));
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn a_graph_that_comes_again_is_computed_as_it_is_now_whatever_the_host_has_changed() {
    let (session, [a, b]) =
        (&Session::new(NEWEST), [[1_f32, -2.0], [-5.0, 7.0]].map(|values| leaf(F32, [2, 1, 1, 1], &values)));
    let source = Box::into_raw(Box::new(Tensor { ..*a }));
    let first = ptr::from_mut(unary(c"NEG", unsafe { &*source }));
    let second = &*node(c"SQR", [2, 1, 1, 1], &[unsafe { &*first }]);
    let results = move |graph: &[*const Tensor]| {
        for _ in 0..3 {
            assert_eq!(session.compute(&graph.iter().map(|&node| unsafe { &*node }).collect::<Vec<_>>()), SUCCESS);
        }
        [floats(unsafe { &*first }), floats(second)].concat()
    };
    assert_eq!(results(&[first, second]), [-1.0, 2.0, 1.0, 4.0]);
    unsafe { (*first).params = unary(c"RELU", a).params };
    assert_eq!(results(&[first, second]), [1.0, 0.0, 1.0, 0.0]);
    unsafe { (*source).data = b.data };
    assert_eq!(results(&[first]), [0.0, 7.0, 1.0, 0.0]);
    assert_eq!(results(&[first, second]), [0.0, 7.0, 0.0, 49.0]);
    unsafe { (*source).data = a.data };
    assert_eq!(results(&[first, second]), [1.0, 0.0, 1.0, 0.0]);
}

fn usable() -> usize {
    Pool::new(PoolOptions::default()).capacity()
}

#[test]
fn threads_are_as_many_as_asked_for_and_a_cap_is_logged_once() {
    let (session, cpus) = (Session::new(NEWEST), usable() as c_int);
    for (asked, used) in [(1, 1), (9999, cpus), (-1, cpus.min(4)), (9999, cpus)] {
        session.set_threads(asked);
        assert_eq!(session.parallel_calls(), (0..used).map(|thread| (thread, used)).collect::<Vec<_>>());
    }
    let log = log();
    assert!(log.len() == 1 && log[0].starts_with(&format!("9999 threads asked for, {cpus} used: the ")), "{log:?}");
}

#[test]
fn a_hosts_pool_pins_its_caller_only_while_it_computes_and_the_backend_outlives_it() {
    unsafe extern "C" fn note(seen: Handle) -> bool {
        unsafe { *seen.cast::<Vec<usize>>() = Mask::of_caller().cpus() };
        false
    }
    let (session, allowed, mut seen) = (Session::new(NEWEST), Mask::of_caller().cpus(), Vec::<usize>::new());
    let set: extern "C" fn(Handle, AbortCallback, Handle) = session.service(c"ggml_backend_set_abort_callback");
    set(session.backend, note, (&raw mut seen).cast());
    let mask = std::array::from_fn(|cpu| cpu == allowed[0]);
    let params = PoolParams { mask, threads: 8, priority: 0, poll: 0, strict: true, paused: true };
    let pool = session.service::<extern "C" fn(&PoolParams) -> Handle>(c"ggml_threadpool_new")(&params);
    session.service::<extern "C" fn(Handle, Handle)>(c"ggml_backend_cpu_set_threadpool")(session.backend, pool);
    session.service::<extern "C" fn(Handle)>(c"ggml_threadpool_pause")(pool);
    assert_eq!(session.parallel_calls(), [(0, 1)]);
    assert_eq!((&seen[..], Mask::of_caller().cpus()), (&allowed[..1], allowed.clone()));
    session.service::<extern "C" fn(Handle)>(c"ggml_threadpool_free")(pool);
    assert_eq!(session.parallel_calls().len(), usable().min(4));
}

#[test]
fn made_up_sizes_are_accepted_only_around_a_weight_that_is_being_placed() {
    let session = Session::new(NEWEST);
    let weight = super::mock::tensor(c"NONE", F32, [5, 1, 1, 1], &[]);
    let supports = |weight: &Tensor, op| session.supports(node(op, [123, 1, 1, 1], &[noise([123, 1, 1, 1]), weight]));
    assert!(!supports(weight, c"ADD"));
    weight.buffer = ptr::dangling_mut();
    assert!(supports(weight, c"ADD") && !supports(weight, c"WARP"));
}

#[test]
fn the_abort_callback_stops_a_graph_until_it_is_cleared() {
    unsafe extern "C" fn stop(data: Handle) -> bool {
        data as usize == 7
    }
    let session = Session::new(NEWEST);
    let set: extern "C" fn(Handle, Option<AbortCallback>, usize) = session.service(c"ggml_backend_set_abort_callback");
    let graph: Vec<&Tensor> = (0..20).map(|_| &*unary(c"NEG", leaf(F32, [1; 4], &[1_f32]))).collect();
    set(session.backend, Some(stop), 7);
    assert_eq!((session.compute(&graph), floats(graph[19])), (ABORTED, vec![0.0]));
    set(session.backend, None, 7);
    assert_eq!((session.compute(&graph), floats(graph[19])), (SUCCESS, vec![-1.0]));
}

#[test]
fn a_plan_and_reference_mode_compute_the_same_graph() {
    for build in [OLDEST, NEWEST] {
        let session = Session::new(build);
        let (backend, at) = (session.backend, session.compute_word);
        session.service::<extern "C" fn(Handle, bool)>(c"ggml_backend_cpu_set_use_ref")(backend, true);
        let first = unary(c"NEG", leaf(F32, [1; 4], &[3_f32]));
        let second = node(c"SQR", [1; 4], &[first]);
        let plan =
            word::<extern "C" fn(Handle, &&[&Tensor]) -> Handle>(backend, at - 4)(backend, &&[&*first, second][..]);
        assert_eq!(word::<extern "C" fn(Handle, Handle) -> i32>(backend, at - 1)(backend, plan), SUCCESS);
        word::<extern "C" fn(Handle, Handle)>(backend, at - 3)(backend, plan);
        assert_eq!(floats(second), [9.0]);
    }
}

#[test]
fn features_name_the_tier_and_another_backend_is_left_alone() {
    let session = Session::new(NEWEST);
    let features = session.service::<extern "C" fn(Handle) -> *const *const c_char>(c"ggml_backend_get_features");
    let (own, tier): (&[&CStr], _) =
        if cfg!(target_arch = "aarch64") { (&[c"NEON", c"1", c"ARM_FMA", c"1"], c"armv8.0_1") } else { (&[], c"x64") };
    let texts = (0..usize::MAX).map(|at| unsafe { *features(session.registry).add(at) });
    let texts = texts.take_while(|text| !text.is_null()).map(|text| unsafe { CStr::from_ptr(text) });
    assert_eq!(texts.collect::<Vec<_>>(), [own, &[c"GGML_FAT", crate::RELEASE, c"GGML_FAT_TIER", tier]].concat());
    assert_eq!(*session.service::<extern "C" fn() -> &'static usize>(c"ggml_backend_dev_get_extra_bufts")(), 0);

    let mut other = [0_usize; 256];
    session.service::<extern "C" fn(Handle, c_int)>(c"ggml_backend_set_n_threads")(ptr::from_mut(&mut other).cast(), 3);
    assert_eq!(other, [0; 256]);
}

#[test]
fn the_recorder_appends_each_distinct_node_with_its_count() {
    let (session, file) = (Session::new(NEWEST), tempfile::NamedTempFile::new().unwrap());
    let (recorder, x) = (Recorder::new(file.path().into()), noise([4, 1, 1, 1]));
    let graph: [&Tensor; 4] = [unary(c"NEG", x), node(c"VIEW", x.ne, &[x]), node(c"SQR", x.ne, &[x]), unary(c"NEG", x)];
    let backend = unsafe { Backend::from_handle(session.backend) }.unwrap();
    for _ in 0..2 {
        backend.with_setup(|engine, setup| {
            compute(engine, graph.into_iter(), &Uses::default(), &Setup { recorder: Some(&recorder), ..*setup })
        });
        recorder.flush();
    }
    let text = std::fs::read_to_string(file.path()).unwrap();
    let untimed =
        |line: &str| line.split(' ').filter(|word| !word.starts_with("ns=")).collect::<Vec<_>>().join(" ") + "\n";
    let shapes = "dst=f32:4,1,1,1:4,16,16,16 src0=f32:4,1,1,1:4,16,16,16";
    let first = format!("ggml-fat-ops 1\nNEG {shapes} name=it's me\nggml-fat-ops 1\nSQR {shapes} name=it's me\n");
    let counts = format!("ggml-fat-ops 1\nNEG {shapes} count=2\nSQR {shapes} count=1\n");
    assert_eq!(text.lines().map(untimed).collect::<String>(), first + &counts.repeat(2));
}
