//! The part of ggml's public interface that the runner calls, which is the same in every version it knows.

use crate::files::numbering;
use ggml_fat_platform::library::Library;
use ggml_fat_reference::{DType, MAX_SOURCES, PARAMS};
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::mem::{ManuallyDrop, transmute};

pub(crate) type Handle = *mut c_void;
type Namer = unsafe extern "C" fn(c_int) -> *const c_char;

/// `ggml_tensor`, up to its name.
#[repr(C)]
pub(crate) struct Tensor {
    dtype: u32,
    pub buffer: Handle,
    ne: [i64; 4],
    pub nb: [usize; 4],
    pub op: c_int,
    pub op_params: [i32; PARAMS],
    flags: i32,
    pub src: [*mut Tensor; MAX_SOURCES],
    view_src: *mut Tensor,
    view_offs: usize,
    pub data: *mut c_void,
}

#[repr(C)]
pub(crate) struct InitParams {
    pub mem_size: usize,
    pub mem_buffer: Handle,
    pub no_alloc: bool,
}

/// Libraries that stay open until the process ends. The last to be added is searched first.
#[derive(Default)]
pub(crate) struct Libraries(Vec<ManuallyDrop<Library>>);

impl Libraries {
    pub fn add(&mut self, path: &OsStr) -> Result<(), String> {
        self.0
            .push(ManuallyDrop::new(Library::open(path.as_ref()).map_err(|why| format!("{}: {why}", path.display()))?));
        Ok(())
    }

    /// # Safety
    /// `F` must be the symbol's type.
    unsafe fn symbol<F: Copy>(&self, name: &str) -> Option<F> {
        let name = CString::new(name).ok()?;
        // SAFETY: the caller vouches for the type, and the libraries are never closed.
        self.0.iter().rev().find_map(|library| unsafe { library.function(&name) })
    }

    fn has(&self, name: &str) -> bool {
        // SAFETY: the pointer is not followed.
        unsafe { self.symbol::<Handle>(name) }.is_some()
    }

    /// ggml aborts on a type that is newer than it is, so those go by their dequantisers.
    pub fn knows(&self, dtype: DType) -> bool {
        dtype <= DType::BF16 || self.has(&format!("dequantize_row_{dtype}"))
    }
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(clippy::struct_field_names, reason = "these are the symbols")]
        pub(crate) struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Functions {
            pub fn find(libraries: &Libraries) -> Result<Self, String> {
                let missing = |name| format!("neither it nor its libggml-base has {name}");
                // SAFETY: the types are those in ggml's headers.
                unsafe {
                    Ok(Self { $($name: libraries.symbol(stringify!($name)).ok_or_else(|| missing(stringify!($name)))?,)* })
                }
            }
        }
    };
}

functions! {
    ggml_backend_score() -> c_int;
    ggml_backend_init() -> Handle;
    ggml_version() -> *const c_char;
    ggml_log_set(extern "C" fn(c_int, *const c_char, Handle), Handle);
    ggml_op_name(c_int) -> *const c_char;
    ggml_unary_op_name(c_int) -> *const c_char;
    ggml_glu_op_name(c_int) -> *const c_char;
    ggml_init(InitParams) -> Handle;
    ggml_free(Handle);
    ggml_new_tensor(Handle, u32, c_int, *const i64) -> *mut Tensor;
    ggml_new_graph_custom(Handle, usize, bool) -> Handle;
    ggml_graph_clear(Handle);
    ggml_build_forward_expand(Handle, *mut Tensor);
    ggml_graph_add_node(Handle, *mut Tensor);
    ggml_threadpool_params_init(Handle, c_int);
    ggml_backend_reg_dev_get(Handle, usize) -> Handle;
    ggml_backend_reg_get_proc_address(Handle, *const c_char) -> Handle;
    ggml_backend_dev_init(Handle, *const c_char) -> Handle;
    ggml_backend_dev_supports_op(Handle, *const Tensor) -> bool;
    ggml_backend_graph_compute(Handle, Handle) -> c_int;
    ggml_backend_buft_name(Handle) -> *const c_char;
    ggml_backend_buft_get_alloc_size(Handle, *const Tensor) -> usize;
    ggml_backend_buft_alloc_buffer(Handle, usize) -> Handle;
    ggml_backend_buffer_get_base(Handle) -> *mut c_void;
    ggml_backend_buffer_init_tensor(Handle, *mut Tensor) -> c_int;
    ggml_backend_buffer_free(Handle);
    ggml_backend_tensor_set(*mut Tensor, *const c_void, usize, usize);
}

impl Functions {
    /// An operator's number, and its kind if it has one. ggml's name tables have no bounds check, so a search goes
    /// only as far as an entry that is known to be there: `GLU`, or one whose constructor is exported.
    pub fn operator(&self, libraries: &Libraries, name: &str) -> Option<(c_int, Option<i32>)> {
        let search = |namer: Namer, name: &str, last: &str| {
            // SAFETY: `last` is in the table, and its entries are static text.
            let mut names = (0..).map(|number| (number, unsafe { text(namer(number)) }));
            names.find(|(_, found)| found == name || found == last).filter(|(_, found)| found == name).map(|(n, _)| n)
        };
        let exported = libraries.has(&format!("ggml_{}", name.to_ascii_lowercase()));
        let Some(family) = numbering::family(name) else {
            let last = if exported && numbering::follows_glu(name) { name } else { "GLU" };
            return Some((search(self.ggml_op_name, name, last)?, None));
        };
        let kinds = if family == "GLU" { self.ggml_glu_op_name } else { self.ggml_unary_op_name };
        exported.then(|| Some((search(self.ggml_op_name, family, "GLU")?, Some(search(kinds, name, name)?))))?
    }

    /// # Safety
    /// `registry` must be a CPU backend's.
    #[allow(clippy::missing_transmute_annotations, reason = "the fields give the types")]
    pub unsafe fn extras(&self, registry: Handle) -> Extras {
        // SAFETY: ggml fixes each name's type, and null stands for `None`.
        unsafe {
            let find = |name: &CStr| (self.ggml_backend_reg_get_proc_address)(registry, name.as_ptr());
            Extras {
                set_n_threads: transmute(find(c"ggml_backend_set_n_threads")),
                threadpool_new: transmute(find(c"ggml_threadpool_new")),
                set_threadpool: transmute(find(c"ggml_backend_cpu_set_threadpool")),
                get_extra_bufts: transmute(find(c"ggml_backend_dev_get_extra_bufts")),
                set_use_ref: transmute(find(c"ggml_backend_cpu_set_use_ref")),
            }
        }
    }
}

/// What a CPU backend offers by `get_proc_address`.
pub(crate) struct Extras {
    set_n_threads: Option<unsafe extern "C" fn(Handle, c_int)>,
    threadpool_new: Option<unsafe extern "C" fn(Handle) -> Handle>,
    set_threadpool: Option<unsafe extern "C" fn(Handle, Handle)>,
    get_extra_bufts: Option<unsafe extern "C" fn(Handle) -> *const Handle>,
    pub set_use_ref: Option<unsafe extern "C" fn(Handle, bool)>,
}

impl Extras {
    /// Gives the backend a lasting pool, as llama.cpp does. Without one it may start threads for every graph.
    ///
    /// # Safety
    /// `backend` must be live.
    pub unsafe fn set_threads(&self, f: &Functions, backend: Handle, threads: usize) {
        let threads = threads.min(512) as c_int;
        let mut params = [0_u64; 1024];
        // SAFETY: `params` is many times the size of `ggml_threadpool_params`.
        unsafe {
            self.set_n_threads.inspect(|set| set(backend, threads));
            if let (Some(new), Some(set)) = (self.threadpool_new, self.set_threadpool) {
                (f.ggml_threadpool_params_init)(params.as_mut_ptr().cast(), threads);
                set(backend, new(params.as_mut_ptr().cast()));
            }
        }
    }

    /// # Safety
    /// `device` must be live.
    pub unsafe fn repackers(&self, f: &Functions, device: Handle) -> Vec<(String, Handle)> {
        // SAFETY: the list ends with null.
        unsafe {
            let Some(list) = self.get_extra_bufts.map(|get| get(device)).filter(|list| !list.is_null()) else {
                return Vec::new();
            };
            let types = (0..).map(|index| *list.add(index)).take_while(|handle| !handle.is_null());
            types.map(|handle| (text((f.ggml_backend_buft_name)(handle)), handle)).collect()
        }
    }
}

/// # Safety
/// `pointer` must lead to a terminated string, or be null, as the version of ollama's ggml is.
pub(crate) unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller vouches for it.
    if pointer.is_null() { "(none)".into() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned() }
}
