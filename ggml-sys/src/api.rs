//! The C types of `ggml_fat_api`, shared by the variants and their callers.
//!
//! A variant exports `const Api *ggml_fat_api(uint32_t version)`. It runs the same engine as the ggml backend,
//! with no ggml in the process. The table only ever grows at its end; `size` says how much of it is there.
//!
//! Types are ggml's type numbers, which GGUF files have fixed. Operators go by name, and take their sources and
//! parameters as the newest ggml does. A unary or GLU operator goes by its kind's name (`SILU`, `SWIGLU`), and
//! ignores parameter 0, where ggml numbers the kind.

use std::ffi::{c_char, c_void};

/// The version of the table that this crate describes.
pub const VERSION: u32 = 1;
/// The exported function's name.
pub const SYMBOL: &[u8] = b"ggml_fat_api\0";
/// The most sources a node can have.
pub const MAX_SOURCES: usize = 10;
/// How many 32-bit parameters a node has.
pub const PARAMS: usize = 16;
/// The oldest ggml in which this release's variants load.
pub const OLDEST_GGML: &str = "0.9.4";
/// The newest ggml that they know. Later versions of the same major number load after run-time checks.
pub const NEWEST_GGML: &str = "1.1";

/// The exported function. It returns null if the variant does not serve `version` or this CPU cannot run its tier.
/// The `GGML_CPU_*` variables do not affect it.
pub type Entry = unsafe extern "C" fn(version: u32) -> *const Api;

/// A call's outcome: one of the constants in [`status`].
pub type Status = i32;

/// The values of [`Status`].
pub mod status {
    /// It worked.
    pub const OK: i32 = 0;
    /// An unknown operator or type, or shapes or parameters that the operator does not take.
    pub const UNSUPPORTED: i32 = 1;
    /// A null pointer, a short buffer or an index out of range.
    pub const INVALID: i32 = 2;
    /// An allocation failed.
    pub const OUT_OF_MEMORY: i32 = 3;
    /// A defect in the variant.
    pub const INTERNAL: i32 = 4;
}

/// A view of up to four dimensions, laid out as in ggml.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Tensor {
    /// The first element. It may be null in a call to `supports`.
    pub data: *mut c_void,
    /// The bytes that are valid from `data` on. `compute` refuses a view that reaches past them.
    pub size: usize,
    /// ggml's type number.
    pub dtype: u32,
    /// Elements along each dimension, fastest first.
    pub ne: [i64; 4],
    /// Bytes between neighbours along each dimension; for a quantised type, `nb[0]` is between blocks.
    pub nb: [usize; 4],
}

/// One operator applied to its sources.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// The operator's name.
    pub op: *const c_char,
    /// ggml's `op_params`.
    pub params: [i32; PARAMS],
    /// Where the result goes.
    pub dst: Tensor,
    /// The sources; null where there is none.
    pub src: [*const Tensor; MAX_SOURCES],
}

/// A thread pool and its scratch memory. One thread may use it at a time.
#[repr(C)]
pub struct Context {
    _opaque: [u8; 0],
}

/// The function table.
#[repr(C)]
pub struct Api {
    /// The version of this table.
    pub version: u32,
    /// Its size in bytes.
    pub size: u32,
    /// The tier's name.
    pub tier: *const c_char,
    /// The ggml-fat release that the variant belongs to.
    pub release: *const c_char,
    /// Makes a context with at most `threads` threads; 0 means every CPU the process may use. Null on failure.
    pub context_new: unsafe extern "C" fn(threads: u32) -> *mut Context,
    /// Ends a context's threads and frees it.
    pub context_free: unsafe extern "C" fn(context: *mut Context),
    /// Why the context's last call failed. The text lives until its next call.
    pub last_error: unsafe extern "C" fn(context: *const Context) -> *const c_char,
    /// Whether `compute` would accept the node's operator, types, shapes and parameters.
    pub supports: unsafe extern "C" fn(context: *mut Context, node: *const Node) -> Status,
    /// Computes `count` nodes in order, and stops at the first that fails.
    pub compute: unsafe extern "C" fn(context: *mut Context, nodes: *const Node, count: usize) -> Status,
    /// The name of the operator at `index`, or null past the last.
    pub op_name: unsafe extern "C" fn(index: usize) -> *const c_char,
    /// The name of a type, or null if the variant does not know it.
    pub type_name: unsafe extern "C" fn(dtype: u32) -> *const c_char,
}

// SAFETY: the table is immutable, and its pointers lead to static text.
unsafe impl Sync for Api {}
// SAFETY: as above.
unsafe impl Send for Api {}
