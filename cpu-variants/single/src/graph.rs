//! Computing a graph with no backend in hand: `ggml_graph_plan` and `ggml_graph_compute`.

use crate::{Handle, Served, backend, host};
use ggml_fat_sys::types::status::FAILED;
use ggml_fat_sys::types::{DEFAULT_THREADS, GraphPlan};
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::AcqRel;

/// A backend that no call is using, or null. It keeps its threads and its working memory for the next graph. Callers
/// that overlap make more, and all but one of those end with their graph.
static SPARE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// The backend has its own working memory, so the plan asks for none.
unsafe fn plan(threads: c_int, pool: Handle) -> GraphPlan {
    let threads = match threads {
        1.. => threads,
        _ if pool.is_null() => DEFAULT_THREADS,
        // SAFETY: the caller passes a pool.
        _ => unsafe { backend::pool_size(pool) },
    };
    let none = ptr::null_mut();
    GraphPlan { work_size: 0, work_data: none, threads, pool, abort: None, abort_data: none }
}

unsafe fn compute(plan: &GraphPlan, graph: Handle) -> c_int {
    let Some(served) = host::first() else { return FAILED };
    let spare = SPARE.swap(ptr::null_mut(), AcqRel);
    let backend = if spare.is_null() { served.new_backend() } else { spare };
    if backend.is_null() {
        return FAILED;
    }
    // SAFETY: a backend that is not in `SPARE` is ours alone, and the caller vouches for the plan and the graph.
    unsafe {
        backend::set_threads(backend, plan.threads);
        backend::set_pool(backend, plan.pool);
        backend::set_abort(backend, plan.abort, plan.abort_data);
        let status = Served::compute(backend, graph);
        let surplus = SPARE.swap(backend, AcqRel);
        if !surplus.is_null() {
            Served::free(surplus);
        }
        status
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_graph_plan(_graph: Handle, threads: c_int, pool: Handle) -> GraphPlan {
    // SAFETY: the caller's promise.
    unsafe { plan(threads, pool) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_graph_compute(graph: Handle, plan: &GraphPlan) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { compute(plan, graph) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_graph_compute_with_ctx(_context: Handle, graph: Handle, threads: c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { compute(&plan(threads, ptr::null_mut()), graph) }
}
