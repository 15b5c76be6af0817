//! `struct ggml_backend`: one stream of graphs, with its own threads and working memory.

use super::device::Device;
use super::graph::{self, Setup};
use super::threads;
use super::types::{AbortCallback, Handle, Tensor, status};
use super::uses::Uses;
use super::versions::BackendField;
use crate::guarded;
use crate::record::Recorder;
use ggml_fat_engine::{Engine, Pool, PoolOptions};
use std::ffi::c_char;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError, Weak};

/// Not upstream's: its functions must never take our backends for theirs.
static GUID: [u8; 16] = *b"ggml-fat backend";
/// `GGML_DEFAULT_N_THREADS`.
const DEFAULT_THREADS: usize = 4;

/// What the host may set. A change takes effect with the next graph.
#[derive(Clone)]
pub(super) struct Settings {
    /// None for the default.
    pub threads: Option<usize>,
    /// The host's pool. Hosts free a pool while backends still name it, and then the backend's own serves.
    pub pool: Weak<Pool>,
    pub abort: Option<(AbortCallback, Handle)>,
    pub reference: bool,
}

#[repr(C)]
pub(super) struct Backend {
    /// What the host sees, laid out by [`Dialect::word`](super::versions::Dialect::word).
    words: [*const (); 24],
    device: &'static Device,
    own_pool: Pool,
    settings: Mutex<Settings>,
    engine: Mutex<Engine>,
}

impl Backend {
    pub fn create(device: &'static Device) -> Handle {
        let mut words = [ptr::null(); 24];
        for (field, value) in [
            (BackendField::Guid, GUID.as_ptr().cast()),
            (BackendField::GetName, get_name as *const ()),
            (BackendField::Free, free as *const ()),
            (BackendField::PlanCreate, plan_create as *const ()),
            (BackendField::PlanFree, plan_free as *const ()),
            (BackendField::PlanCompute, plan_compute as *const ()),
            (BackendField::GraphCompute, graph_compute as *const ()),
            (BackendField::Device, ptr::from_ref(device).cast()),
        ] {
            words[device.host.dialect.word(field)] = value;
        }
        let settings = Settings { threads: None, pool: Weak::new(), abort: None, reference: false };
        let (own_pool, engine) = (threads::pool(PoolOptions::default()), Engine::new(device.kernels).into());
        Box::into_raw(Box::new(Self { words, device, own_pool, settings: settings.into(), engine })).cast()
    }

    /// The backend behind a handle, if it is one of ours.
    ///
    /// # Safety
    /// `handle` is null or a ggml backend that outlives `'a`.
    pub unsafe fn from_handle<'a>(handle: Handle) -> Option<&'a Self> {
        // SAFETY: every backend starts with a pointer to its GUID, and only ours point to `GUID`.
        unsafe { (!handle.is_null() && *handle.cast::<*const u8>() == GUID.as_ptr()).then(|| &*handle.cast()) }
    }

    pub fn settings(&self) -> MutexGuard<'_, Settings> {
        self.settings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` with the current settings, and gives its status.
    pub fn with_setup(&self, work: impl FnOnce(&mut Engine, &Setup) -> i32) -> i32 {
        guarded(status::FAILED, || {
            let Settings { threads, pool, abort, reference } = self.settings().clone();
            let shared = pool.upgrade();
            let pool = shared.as_deref().unwrap_or(&self.own_pool);
            let threads = threads.unwrap_or(DEFAULT_THREADS.min(pool.capacity()));
            let setup = Setup { host: &self.device.host, pool, threads, abort, reference, recorder: Recorder::get() };
            work(&mut self.engine.lock().unwrap_or_else(PoisonError::into_inner), &setup)
        })
    }
}

extern "C" fn get_name(backend: &Backend) -> *const c_char {
    backend.device.name.as_ptr()
}

extern "C" fn free(backend: Box<Backend>) {
    guarded((), || {
        drop(backend);
        Recorder::flush_all();
    });
}

unsafe extern "C" fn graph_compute(backend: &Backend, graph: Handle) -> i32 {
    backend.with_setup(|engine, setup| {
        // SAFETY: the host passes its own graph, and waits.
        let (nodes, uses) = unsafe { (setup.host.nodes(graph), setup.host.uses(graph)) };
        graph::compute(engine, nodes, uses, setup)
    })
}

/// What ggml calls a graph plan: a graph's nodes, which the host keeps alive as long as this.
struct KeptGraph(Vec<&'static Tensor>);

unsafe extern "C" fn plan_create(backend: &Backend, graph: Handle) -> Option<Box<KeptGraph>> {
    // SAFETY: the host passes its own graph.
    guarded(None, || Some(Box::new(KeptGraph(unsafe { backend.device.host.nodes(graph) }.collect()))))
}

extern "C" fn plan_free(_: &Backend, _: Option<Box<KeptGraph>>) {}

extern "C" fn plan_compute(backend: &Backend, graph: &KeptGraph) -> i32 {
    backend.with_setup(|engine, setup| graph::compute(engine, graph.0.iter().copied(), Uses::default(), setup))
}
