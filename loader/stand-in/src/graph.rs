//! Computing a graph with no backend in hand: `ggml_graph_plan` and `ggml_graph_compute`.

use crate::host::Host;
use crate::{Handle, backend};
use std::ffi::c_int;
use std::ptr;
use std::sync::{Mutex, PoisonError};

/// `GGML_DEFAULT_N_THREADS`.
const DEFAULT_THREADS: c_int = 4;
/// `GGML_MAX_N_THREADS`.
const MAX_THREADS: c_int = 512;
/// `GGML_STATUS_FAILED`.
const FAILED: c_int = -1;

/// `struct ggml_cplan`, as far as every version has it. Later ones end in `use_ref`, which is neither written, since
/// an older caller has no room for it, nor read.
#[repr(C)]
struct GraphPlan {
    work_size: usize,
    work_data: Handle,
    threads: c_int,
    pool: Handle,
    abort: Handle,
    abort_data: Handle,
}

/// A backend that no call is using. It keeps its threads and its working memory for the next graph.
struct Idle(Handle);

// SAFETY: any thread may use a backend, one at a time.
unsafe impl Send for Idle {}

impl GraphPlan {
    /// The backend has its own working memory, so the plan asks for none.
    fn new(threads: c_int, pool: Handle) -> Self {
        let threads = match threads {
            1.. => threads,
            _ if pool.is_null() => DEFAULT_THREADS,
            _ => MAX_THREADS,
        };
        let none = ptr::null_mut();
        Self { work_size: 0, work_data: none, threads, pool, abort: none, abort_data: none }
    }

    unsafe fn compute(&self, graph: Handle) -> c_int {
        static IDLE: Mutex<Vec<Idle>> = Mutex::new(Vec::new());
        let idle = || IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(host) = Host::find() else { return FAILED };
        let spare = idle().pop();
        let backend = spare.map_or_else(|| host.new_backend(), |Idle(backend)| backend);
        if backend.is_null() {
            return FAILED;
        }
        // SAFETY: the backend is ours alone, and the caller vouches for the plan and the graph.
        let status = unsafe {
            backend::set_threads(backend, self.threads);
            backend::set_pool(backend, self.pool);
            backend::set_abort(backend, self.abort, self.abort_data);
            (host.call.backend_graph_compute)(backend, graph)
        };
        idle().push(Idle(backend));
        status
    }
}

#[unsafe(no_mangle)]
extern "C" fn ggml_graph_plan(_graph: Handle, threads: c_int, pool: Handle) -> GraphPlan {
    GraphPlan::new(threads, pool)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_graph_compute(graph: Handle, plan: &GraphPlan) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { plan.compute(graph) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_graph_compute_with_ctx(_context: Handle, graph: Handle, threads: c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { GraphPlan::new(threads, ptr::null_mut()).compute(graph) }
}
