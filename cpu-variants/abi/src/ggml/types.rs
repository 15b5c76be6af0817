//! The parts of ggml's C types that are the same in every version we serve.

use ggml_fat_engine::{MAX_SOURCES, PARAMS};
use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_void};

/// A pointer that we only pass on.
pub(super) type Handle = *mut c_void;

/// `enum ggml_status`.
pub(super) mod status {
    pub const ALLOC_FAILED: i32 = -2;
    pub const FAILED: i32 = -1;
    pub const SUCCESS: i32 = 0;
    pub const ABORTED: i32 = 1;
}

/// `enum ggml_log_level`.
#[derive(Clone, Copy)]
pub(super) enum Level {
    Debug = 1,
    Info = 2,
    Warning = 3,
    Error = 4,
}

/// The start of `struct ggml_tensor`. The name's length is a build setting, so what follows it is never touched.
#[repr(C)]
pub(super) struct Tensor {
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

/// `struct ggml_init_params`.
#[repr(C)]
pub(super) struct InitParams {
    pub size: usize,
    pub memory: Handle,
    pub no_alloc: bool,
}

pub(super) type ToFloat = unsafe extern "C" fn(*const c_void, *mut f32, i64);
pub(super) type FromFloat = unsafe extern "C" fn(*const f32, *mut c_void, i64);
pub(super) type AbortCallback = unsafe extern "C" fn(Handle) -> bool;
/// `ggml_custom_op_t`: the result, the thread's index, the number of threads, and the user's data.
pub(super) type CustomOp = unsafe extern "C" fn(Handle, c_int, c_int, Handle);

/// `struct ggml_type_traits`.
#[repr(C)]
pub(super) struct TypeTraits {
    pub name: *const c_char,
    pub block_len: i64,
    pub interleave: i64,
    pub block_bytes: usize,
    pub is_quantized: bool,
    pub to_float: Option<ToFloat>,
    pub from_float: Option<FromFloat>,
}

/// `struct ggml_backend_dev_props`.
#[repr(C)]
pub(super) struct DeviceProps {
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
pub(super) struct OllamaProps {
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
pub(super) struct PoolParams {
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
pub(super) unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller's promise.
    if pointer.is_null() { "".into() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy() }
}
