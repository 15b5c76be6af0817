//! The parts of ggml's C types that are the same in every version we serve.

#![allow(missing_docs, reason = "ggml's headers describe the fields")]

use crate::api::{MAX_SOURCES, PARAMS};
use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_void};

/// A pointer that we only pass on.
pub type Handle = *mut c_void;

/// `GGML_DEFAULT_N_THREADS`.
pub const DEFAULT_THREADS: c_int = 4;
/// `GGML_BACKEND_DEVICE_TYPE_CPU`.
pub const CPU_DEVICE: c_int = 0;

/// `enum ggml_status`.
pub mod status {
    pub const ALLOC_FAILED: i32 = -2;
    pub const FAILED: i32 = -1;
    pub const SUCCESS: i32 = 0;
    pub const ABORTED: i32 = 1;
}

/// `enum ggml_log_level`.
#[derive(Clone, Copy)]
pub enum Level {
    Debug = 1,
    Info = 2,
    Warning = 3,
    Error = 4,
}

/// `enum ggml_backend_buffer_usage`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    Weights = 1,
    /// The host's graph allocator gives a tensor's memory to another once its last reader has run.
    Compute = 2,
}

/// The start of `struct ggml_tensor`. The name's length is a build setting, so what follows it is never touched.
#[repr(C)]
pub struct Tensor {
    pub dtype: u32,
    pub buffer: Handle,
    pub ne: [i64; 4],
    pub nb: [usize; 4],
    pub op: u32,
    pub params: [i32; PARAMS],
    pub flags: i32,
    pub src: [*const Tensor; MAX_SOURCES],
    pub view_src: *const Tensor,
    pub view_offset: usize,
    pub data: *mut c_void,
    pub name: [u8; 64],
}

impl Tensor {
    /// `GGML_TENSOR_FLAG_OUTPUT`.
    pub const OUTPUT: i32 = 2;
    /// `GGML_TENSOR_FLAG_COMPUTE`.
    pub const COMPUTE: i32 = 16;

    #[inline]
    pub fn source(&self, index: usize) -> Option<&Self> {
        // SAFETY: only the host makes tensors, and a tensor's sources live as long as it does.
        unsafe { self.src[index].as_ref() }
    }

    /// The tensor that the memory was allocated for.
    #[inline]
    pub fn owner(&self) -> &Self {
        // SAFETY: as above.
        unsafe { self.view_src.as_ref() }.unwrap_or(self)
    }

    /// The name, up to its 64th byte.
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(CStr::from_bytes_until_nul(&self.name).map_or(&self.name, CStr::to_bytes))
    }
}

/// The start of `struct ggml_cgraph`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Graph {
    pub sizes: [c_int; 3],
    pub lists: [Handle; 4],
    /// For each slot of the set of tensors that follows.
    pub counts: *const i32,
    pub slots: usize,
    pub taken: *const u32,
    pub tensors: *const *const Tensor,
}

/// `struct ggml_cplan`, as far as every version has it. Later ones end in `use_ref`, which is neither written, since
/// an older caller has no room for it, nor read.
#[repr(C)]
pub struct GraphPlan {
    pub work_size: usize,
    pub work_data: Handle,
    pub threads: c_int,
    pub pool: Handle,
    pub abort: Option<AbortCallback>,
    pub abort_data: Handle,
}

/// `struct ggml_init_params`.
#[repr(C)]
pub struct InitParams {
    pub size: usize,
    pub memory: Handle,
    pub no_alloc: bool,
}

pub type ToFloat = unsafe extern "C" fn(*const c_void, *mut f32, i64);
pub type FromFloat = unsafe extern "C" fn(*const f32, *mut c_void, i64);
pub type AbortCallback = unsafe extern "C" fn(Handle) -> bool;
pub type LogCallback = extern "C" fn(c_int, *const c_char, Handle);
/// `ggml_vec_dot_t`: the length; then the sum and the two rows, each with its stride; and the number of rows.
pub type Dot = unsafe extern "C" fn(c_int, *mut f32, usize, *const u8, usize, *const u8, usize, c_int);
/// `ggml_custom_op_t`: the result, the thread's index, the number of threads, and the user's data.
pub type CustomOp = unsafe extern "C" fn(Handle, c_int, c_int, Handle);

/// `struct ggml_type_traits`.
#[repr(C)]
pub struct TypeTraits {
    pub name: *const c_char,
    pub block_len: i64,
    pub interleave: i64,
    pub block_bytes: usize,
    pub is_quantized: bool,
    pub to_float: Option<ToFloat>,
    pub from_float: Option<FromFloat>,
}

/// `struct ggml_type_traits_cpu`.
#[repr(C)]
#[derive(Default)]
pub struct CpuTraits {
    pub from_float: Option<FromFloat>,
    pub dot: Option<Dot>,
    pub dot_type: u32,
    pub rows: i64,
}

/// `struct ggml_backend_feature`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Feature {
    pub name: *const c_char,
    pub value: *const c_char,
}

impl Feature {
    /// The value that a list of features gives a name.
    ///
    /// # Safety
    /// The list ends in nulls, and its text outlives the result.
    pub unsafe fn value_of<'a>(list: *const Self, name: &CStr) -> Option<Cow<'a, str>> {
        // SAFETY: the caller's promise.
        unsafe {
            let mut all = (0..usize::MAX).map(|index| *list.add(index)).take_while(|feature| !feature.name.is_null());
            all.find(|feature| CStr::from_ptr(feature.name) == name).map(|feature| text(feature.value))
        }
    }
}

/// `struct ggml_backend_dev_props`.
#[repr(C)]
pub struct DeviceProps {
    pub name: *const c_char,
    pub description: *const c_char,
    pub memory_free: usize,
    pub memory_total: usize,
    pub kind: c_int,
    pub device_id: *const c_char,
    /// Async, host buffers, buffers from a pointer, events, mmap, fast input. Older hosts have padding for the rest.
    pub capabilities: [bool; 6],
}

/// The same in ollama's fork.
#[repr(C)]
pub struct OllamaProps {
    pub name: *const c_char,
    pub description: *const c_char,
    pub memory_free: usize,
    id: *const c_char,
    pub memory_total: usize,
    pub kind: c_int,
    device_id: *const c_char,
    pub capabilities: [bool; 4],
    /// What only a GPU has: its driver's version, and the like.
    numbers: [c_int; 5],
    library: *const c_char,
}

/// `struct ggml_threadpool_params`.
#[repr(C)]
pub struct PoolParams {
    pub mask: [bool; 512],
    pub threads: c_int,
    pub priority: c_int,
    pub poll: u32,
    pub strict: bool,
    pub paused: bool,
}

/// Reads a C string that may be null.
///
/// # Safety
/// The text must outlive the result.
pub unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller's promise.
    if pointer.is_null() { "".into() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy() }
}
