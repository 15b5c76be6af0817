//! What hosts ask for through `get_proc_address`. Some call the answer without checking it.

use super::backend::{Backend, Settings};
use super::buffers::PackedType;
use super::device::{Device, Registry};
use super::threads;
use super::types::{AbortCallback, CustomOp, Handle, PoolParams, Tensor, status, text};
use crate::{RELEASE, guarded};
use ggml_fat_engine::Pool;
use ggml_fat_tiers::{Feature, Tier};
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::{Arc, Weak};

pub(super) unsafe extern "C" fn get_proc_address(_: &Registry, name: *const c_char) -> *const () {
    // SAFETY: the host passes a C string.
    match &*unsafe { text(name) } {
        "ggml_backend_set_n_threads" => set_n_threads as _,
        "ggml_backend_set_abort_callback" => set_abort_callback as _,
        "ggml_backend_get_features" => get_features as _,
        "ggml_backend_dev_get_extra_bufts" => get_extra_bufts as _,
        "ggml_backend_cpu_set_use_ref" => set_use_ref as _,
        "ggml_backend_cpu_set_threadpool" => set_threadpool as _,
        "ggml_backend_cpu_numa_init" => numa_init as _,
        "ggml_backend_cpu_is_numa" => is_numa as _,
        "ggml_threadpool_new" => threadpool_new as _,
        "ggml_threadpool_free" => threadpool_free as _,
        "ggml_threadpool_get_n_threads" => threadpool_size as _,
        "ggml_threadpool_pause" => threadpool_pause as _,
        "ggml_ext_cpu_parallel_v1" => parallel as _,
        _ => ptr::null(),
    }
}

/// An array of `struct ggml_backend_feature` that ends in nulls.
pub(super) struct Features {
    /// The addresses of each name and value.
    pairs: Vec<[usize; 2]>,
}

impl Features {
    /// The tier's features under upstream's names, then the release and the tier.
    pub fn of(tier: &Tier) -> Self {
        const NAMES: &[(Feature, &CStr)] = &[
            (Feature::Sse3, c"SSE3"),
            (Feature::Ssse3, c"SSSE3"),
            (Feature::Avx, c"AVX"),
            (Feature::AvxVnni, c"AVX_VNNI"),
            (Feature::Avx2, c"AVX2"),
            (Feature::F16c, c"F16C"),
            (Feature::Fma, c"FMA"),
            (Feature::Bmi2, c"BMI2"),
            (Feature::Avx512F, c"AVX512"),
            (Feature::Avx512Vbmi, c"AVX512_VBMI"),
            (Feature::Avx512Vnni, c"AVX512_VNNI"),
            (Feature::Avx512Bf16, c"AVX512_BF16"),
            (Feature::AmxBf16, c"AMX_BF16"),
            (Feature::Neon, c"NEON"),
            (Feature::Neon, c"ARM_FMA"),
            (Feature::Fp16, c"FP16_VA"),
            (Feature::I8mm, c"MATMUL_INT8"),
            (Feature::DotProd, c"DOTPROD"),
        ];
        let name = &*Box::leak(CString::new(tier.name).unwrap_or_default().into_boxed_c_str());
        let present = NAMES.iter().filter(|(feature, _)| tier.features.has(*feature)).map(|(_, name)| [*name, c"1"]);
        let pairs = present.chain([[c"GGML_FAT", RELEASE], [c"GGML_FAT_TIER", name]]);
        Self { pairs: pairs.map(|pair| pair.map(|text| text.as_ptr() as usize)).chain([[0; 2]]).collect() }
    }
}

extern "C" fn get_features(registry: &Registry) -> *const [usize; 2] {
    registry.features.pairs.as_ptr()
}

/// A list that ends in null.
extern "C" fn get_extra_bufts(asked: Handle) -> &'static usize {
    Device::find(|device| device.host.packed().filter(|_| ptr::eq(device, asked.cast()))).map_or(&0, PackedType::list)
}

/// # Safety
/// `backend` is null or any ggml backend.
unsafe fn set(backend: Handle, change: impl FnOnce(&mut Settings)) {
    // SAFETY: the caller's promise.
    if let Some(backend) = unsafe { Backend::from_handle(backend) } {
        guarded((), || change(&mut backend.settings()));
    }
}

unsafe extern "C" fn set_n_threads(backend: Handle, threads: c_int) {
    // SAFETY: the host passes a backend.
    unsafe { set(backend, |settings| settings.set_threads(threads)) }
}

unsafe extern "C" fn set_abort_callback(backend: Handle, callback: Option<AbortCallback>, data: Handle) {
    // SAFETY: the host passes a backend.
    unsafe { set(backend, |settings| settings.abort = callback.map(|callback| (callback, data))) }
}

unsafe extern "C" fn set_use_ref(backend: Handle, reference: bool) {
    // SAFETY: the host passes a backend.
    unsafe { set(backend, |settings| settings.reference = reference) }
}

unsafe extern "C" fn set_threadpool(backend: Handle, pool: *const Pool) {
    // SAFETY: a pool is null or came from `threadpool_new`, and the host keeps its reference.
    let borrowed = (!pool.is_null()).then(|| ManuallyDrop::new(unsafe { Arc::from_raw(pool) }));
    let pool = borrowed.as_deref().map_or_else(Weak::new, Arc::downgrade);
    let change = |settings: &mut Settings| {
        // The old pool's workers would spin on the cores that the new one needs.
        if let Some(old) = settings.pool.upgrade().filter(|_| !settings.pool.ptr_eq(&pool)) {
            old.pause();
        }
        settings.pool = pool;
    };
    // SAFETY: the host passes a backend.
    unsafe { set(backend, change) }
}

extern "C" fn threadpool_new(params: Option<&PoolParams>) -> *const Pool {
    guarded(None, || params.map(|params| Arc::new(threads::pool_from(params)))).map_or(ptr::null(), Arc::into_raw)
}

unsafe extern "C" fn threadpool_free(pool: *const Pool) {
    if !pool.is_null() {
        // SAFETY: it came from `threadpool_new`, and the host gives it up.
        guarded((), || drop(unsafe { Arc::from_raw(pool) }));
    }
}

extern "C" fn threadpool_size(pool: Option<&Pool>) -> c_int {
    pool.map_or(0, |pool| pool.size() as c_int)
}

extern "C" fn threadpool_pause(pool: Option<&Pool>) {
    if let Some(pool) = pool {
        pool.pause();
    }
}

extern "C" fn numa_init(strategy: c_int) {
    guarded((), || threads::init_numa(strategy));
}

extern "C" fn is_numa() -> bool {
    threads::is_numa()
}

/// stable-diffusion.cpp runs its own kernels through this, on the backend's threads.
unsafe extern "C" fn parallel(backend: Handle, output: *mut Tensor, function: Option<CustomOp>, data: Handle) -> i32 {
    // SAFETY: the host passes a backend.
    let backend = unsafe { Backend::from_handle(backend) }.filter(|_| !output.is_null());
    let (Some(backend), Some(function)) = (backend, function) else { return status::FAILED };
    backend.with_setup(|(engine, _), setup| match setup.call(engine, function, output.cast(), data) {
        Ok(()) => status::SUCCESS,
        // SAFETY: the output is one of the host's tensors.
        Err(error) => setup.report(unsafe { &*output }, &error.into()),
    })
}
