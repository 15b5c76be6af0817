//! What the functions of `ggml-cpu.h` need of a registered backend.

use super::backend::{self, Backend};
use super::device::Registry;
use super::types::{FromFloat, Handle, Level, text};
use super::{Host, register, services};
use crate::guarded;
use ggml_fat_formats::DType;
use ggml_fat_kernels::Kernels;
use ggml_fat_tiers::Tier;
use std::ffi::CStr;
use std::ptr;

/// A ggml that is being served, for the rest of the process's life.
#[derive(Clone, Copy)]
pub struct Served(&'static Registry);

// SAFETY: a registry does not change once it is made, and hosts use it from any thread.
unsafe impl Send for Served {}
// SAFETY: as above.
unsafe impl Sync for Served {}

impl Served {
    pub(crate) fn new(host: Host, tier: &Tier, kernels: &'static dyn Kernels) -> Self {
        // SAFETY: that gives a registry which is never freed.
        Self(unsafe { &*register(host, tier, kernels).cast() })
    }

    fn host(self) -> &'static Host {
        &self.0.device.wait().host
    }

    /// Its `ggml_backend_reg_t`.
    pub fn registry(self) -> Handle {
        ptr::from_ref(self.0).cast_mut().cast()
    }

    /// What `ggml_backend_reg_get_proc_address` gives.
    pub fn service(self, name: &CStr) -> *const () {
        // SAFETY: the name is a C string.
        unsafe { services::get_proc_address(self.0, name.as_ptr()) }
    }

    /// Writes a line to the host's log.
    pub fn inform(self, line: &str) {
        self.host().log_once(Level::Info, line);
    }

    /// A new backend, or null.
    pub fn new_backend(self) -> Handle {
        guarded(ptr::null_mut(), || Backend::create(self.0.device.wait()))
    }

    /// Whether this library made a backend.
    ///
    /// # Safety
    /// `backend` is null or any ggml backend.
    pub unsafe fn is_ours(backend: Handle) -> bool {
        // SAFETY: the caller's promise.
        unsafe { Backend::from_handle(backend) }.is_some()
    }

    /// Computes a graph, and gives ggml's status.
    ///
    /// # Safety
    /// `backend` is [ours](Self::is_ours), and `graph` is its host's.
    pub unsafe fn compute(backend: Handle, graph: Handle) -> i32 {
        // SAFETY: the caller's promise.
        unsafe { backend::graph_compute(&*backend.cast(), graph) }
    }

    /// Frees a backend, and ends its threads.
    ///
    /// # Safety
    /// `backend` is [ours](Self::is_ours), and is not used again.
    pub unsafe fn free(backend: Handle) {
        // SAFETY: the caller's promise.
        backend::free(unsafe { Box::from_raw(backend.cast()) });
    }

    /// A new tensor of one element.
    ///
    /// # Safety
    /// `context` is the host's.
    pub unsafe fn new_scalar(self, context: Handle, dtype: DType) -> Handle {
        // SAFETY: the caller's promise, and ggml aborts if the context is full.
        unsafe { (self.host().call.new_tensor_2d)(context, dtype.number(), 1, 1).cast() }
    }

    /// What one of the host's type numbers is, unless we do not know it or a fork has changed it; and the host's
    /// quantiser for it.
    ///
    /// # Safety
    /// The host has a type with this number.
    pub unsafe fn type_numbered(self, number: u32) -> (Option<DType>, Option<FromFloat>) {
        // SAFETY: the caller's promise. The traits and their name are static.
        let (traits, name) = unsafe {
            let traits = &*(self.host().call.get_type_traits)(number);
            (traits, text(traits.name))
        };
        let is_same = |dtype: &DType| dtype.name() == name && dtype.block_bytes() == traits.block_bytes;
        (DType::from_number(number).filter(is_same), traits.from_float)
    }
}
