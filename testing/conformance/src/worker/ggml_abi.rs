//! Finding the functions, operators and services that the runner needs in a ggml and its CPU backend.

use crate::files::numbering;
use ggml_fat_platform::library::Library;
use ggml_fat_reference::DType;
use ggml_fat_sys::imports::{Address, Symbols};
use ggml_fat_sys::types::{Handle, text};
use ggml_fat_sys::{function, imports, service};
use std::ffi::{CStr, CString, OsStr, c_int};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

/// Libraries that stay open until the process ends. The last to be added is searched first.
#[derive(Default)]
pub(crate) struct Libraries(Vec<ManuallyDrop<Library>>);

impl Libraries {
    pub fn add(&mut self, path: &OsStr) -> Result<(), String> {
        self.0
            .push(ManuallyDrop::new(Library::open(path.as_ref()).map_err(|why| format!("{}: {why}", path.display()))?));
        Ok(())
    }

    fn has(&self, name: &str) -> bool {
        CString::new(name).is_ok_and(|name| self.address(&name, || None).is_some())
    }

    /// ggml aborts on a type that is newer than it is, so those go by their dequantisers.
    pub fn knows(&self, dtype: DType) -> bool {
        dtype <= DType::BF16 || self.has(&format!("dequantize_row_{dtype}"))
    }
}

impl Symbols for &Libraries {
    fn address(self, name: &CStr, _: impl FnOnce() -> Address) -> Address {
        self.0.iter().rev().find_map(|library| Library::address(library, name))
    }
}

imports!(pub(crate) struct Functions {
    backend_score,
    backend_init,
    version,
    log_set,
    op_name,
    unary_op_name,
    glu_op_name,
    init,
    free,
    new_tensor,
    new_graph_custom,
    graph_clear,
    build_forward_expand,
    graph_add_node,
    threadpool_params_init,
    backend_reg_dev_get,
    backend_reg_get_proc_address,
    backend_dev_init,
    backend_dev_supports_op,
    backend_graph_compute,
    backend_buft_name,
    backend_buft_get_alloc_size,
    backend_buft_alloc_buffer,
    backend_buffer_get_base,
    backend_buffer_init_tensor,
    backend_buffer_free,
    backend_tensor_set,
});

impl Functions {
    /// An operator's number, and its kind if it has one. ggml's name tables have no bounds check, so a search goes
    /// only as far as an entry that is known to be there: `GLU`, or one whose constructor is exported.
    pub fn operator(&self, libraries: &Libraries, name: &str) -> Option<(u32, Option<i32>)> {
        let search = |namer: function::op_name, name: &str, last: &str| {
            // SAFETY: `last` is in the table, and its entries are static text.
            let mut names = (0..).map(|number| (number, unsafe { text(namer(number)) }));
            names.find(|(_, found)| found == name || found == last).filter(|(_, found)| found == name).map(|(n, _)| n)
        };
        let exported = libraries.has(&format!("ggml_{}", name.to_ascii_lowercase()));
        let Some(family) = numbering::family(name) else {
            let last = if exported && numbering::follows_glu(name) { name } else { "GLU" };
            return Some((search(self.op_name, name, last)?, None));
        };
        let kinds = if family == "GLU" { self.glu_op_name } else { self.unary_op_name };
        exported.then(|| Some((search(self.op_name, family, "GLU")?, Some(search(kinds, name, name)? as i32))))?
    }

    /// # Safety
    /// `registry` must be a CPU backend's.
    pub unsafe fn extras(&self, registry: Handle) -> Extras {
        // SAFETY: the caller's promise, and the name is a C string.
        let offered =
            &|name: &CStr| NonNull::new(unsafe { (self.backend_reg_get_proc_address)(registry, name.as_ptr()) });
        Extras {
            set_n_threads: service::backend_set_n_threads.find(offered),
            threadpool_new: service::threadpool_new.find(offered),
            set_threadpool: service::backend_cpu_set_threadpool.find(offered),
            get_extra_bufts: service::backend_dev_get_extra_bufts.find(offered),
            set_use_ref: service::backend_cpu_set_use_ref.find(offered),
        }
    }
}

/// What a CPU backend offers by `get_proc_address`.
pub(crate) struct Extras {
    set_n_threads: Option<service::backend_set_n_threads>,
    threadpool_new: Option<service::threadpool_new>,
    set_threadpool: Option<service::backend_cpu_set_threadpool>,
    get_extra_bufts: Option<service::backend_dev_get_extra_bufts>,
    pub set_use_ref: Option<service::backend_cpu_set_use_ref>,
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
                (f.threadpool_params_init)(params.as_mut_ptr().cast(), threads);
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
            types.map(|handle| (text((f.backend_buft_name)(handle)).into(), handle)).collect()
        }
    }
}
