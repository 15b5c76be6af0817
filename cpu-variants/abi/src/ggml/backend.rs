//! `struct ggml_backend`: one stream of graphs, with its own threads and working memory.

use super::context::{self, Context};
use super::device::Device;
use super::graph::{self, Setup};
use super::repeat::LastGraph;
use super::threads;
use super::types::{AbortCallback, DEFAULT_THREADS, Handle, Tensor, status};
use super::uses::Uses;
use super::versions::BackendField;
use crate::guarded;
use crate::record::Recorder;
use ggml_fat_engine::{Engine, Pool, PoolOptions};
use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// Not upstream's: outside ollama, its functions must never take our backends for theirs.
static GUID: [u8; 16] = *b"ggml-fat backend";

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

impl Settings {
    /// As in ggml, a count below 1 asks for the default.
    pub fn set_threads(&mut self, threads: c_int) {
        self.threads = (threads > 0).then_some(threads as usize);
    }
}

#[repr(C)]
pub(super) struct Backend {
    /// What the host sees, laid out by [`Dialect::word`](super::versions::Dialect::word).
    words: [*const (); 24],
    device: &'static Device,
    context: Arc<Context>,
    own_pool: Pool,
    settings: Mutex<Settings>,
    engine: Mutex<(Engine, LastGraph)>,
}

impl Backend {
    pub fn create(device: &'static Device) -> Handle {
        let (mut words, context) = ([ptr::null(); 24], Arc::new(Context::default()));
        let guid = if device.host.dialect.ollama { &context::GUID } else { &GUID };
        for (field, value) in [
            (BackendField::Guid, guid.as_ptr().cast()),
            (BackendField::GetName, get_name as *const ()),
            (BackendField::Free, free as *const ()),
            (BackendField::PlanCreate, plan_create as *const ()),
            (BackendField::PlanFree, plan_free as *const ()),
            (BackendField::PlanCompute, plan_compute as *const ()),
            (BackendField::GraphCompute, graph_compute as *const ()),
            (BackendField::Device, ptr::from_ref(device).cast()),
            (BackendField::Context, Arc::as_ptr(&context).cast()),
        ] {
            words[device.host.dialect.word(field)] = value;
        }
        let settings = Settings { threads: None, pool: Weak::new(), abort: None, reference: false };
        let (own_pool, engine) =
            (threads::pool(PoolOptions::default()), (Engine::new(device.kernels), LastGraph::default()).into());
        Box::into_raw(Box::new(Self { words, device, context, own_pool, settings: settings.into(), engine })).cast()
    }

    /// The backend behind a handle, if it is one of ours.
    ///
    /// # Safety
    /// `handle` is null or a ggml backend that outlives `'a`.
    pub unsafe fn from_handle<'a>(handle: Handle) -> Option<&'a Self> {
        let ours = [GUID.as_ptr(), context::GUID.as_ptr()];
        // SAFETY: every backend starts with a pointer to its GUID, and only ours point to these copies.
        unsafe { (!handle.is_null() && ours.contains(&*handle.cast())).then(|| &*handle.cast()) }
    }

    pub fn settings(&self) -> MutexGuard<'_, Settings> {
        let mut settings = self.settings.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(threads) = self.context.take_threads() {
            settings.set_threads(threads);
        }
        settings
    }

    /// Runs `work` with the current settings, and gives its status.
    pub fn with_setup(&self, work: impl FnOnce(&mut (Engine, LastGraph), &Setup) -> i32) -> i32 {
        guarded(status::FAILED, || {
            let Settings { threads, pool, abort, reference } = self.settings().clone();
            let (abort, shared) = (abort.or(self.context.abort()), pool.upgrade());
            let pool = shared.as_deref().unwrap_or(&self.own_pool);
            let threads = threads.unwrap_or_else(|| pool.capacity().min(DEFAULT_THREADS as usize));
            let setup = Setup { host: &self.device.host, pool, threads, abort, reference, recorder: Recorder::get() };
            work(&mut self.engine.lock().unwrap_or_else(PoisonError::into_inner), &setup)
        })
    }
}

extern "C" fn get_name(backend: &Backend) -> *const c_char {
    backend.device.name.as_ptr()
}

pub(super) extern "C" fn free(backend: Box<Backend>) {
    guarded((), || {
        drop(backend);
        Recorder::flush_all();
    });
}

pub(super) unsafe extern "C" fn graph_compute(backend: &Backend, graph: Handle) -> i32 {
    backend.with_setup(|engine, setup| {
        // SAFETY: the host passes its own graph, and waits.
        let (nodes, uses) = unsafe { (setup.host.nodes(graph), setup.host.uses(graph)) };
        graph::compute(engine, nodes, &uses, setup)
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
    backend.with_setup(|engine, setup| graph::compute(engine, graph.0.iter().copied(), &Uses::default(), setup))
}
