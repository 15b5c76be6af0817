//! Finding the ggml that is asking, and deciding whether we can serve it.

use super::buffers::{Buffers, PackedType, Usage};
use super::names::Names;
use super::self_check;
use super::types::{Handle, Level, Tensor, text};
use super::uses::{self, Uses};
use super::versions::{self, Dialect, Standing};
use ggml_fat_platform::library::Library;
use ggml_fat_sys::api::NEWEST_GGML;
use ggml_fat_sys::imports;
use ggml_fat_sys::imports::Symbols;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_int};
use std::sync::{Mutex, OnceLock, PoisonError};

imports!(struct Identity {
    version,
    tensor_overhead,
});

imports!(pub(super) struct Functions {
    log_internal,
    new_tensor_2d,
    op_name,
    op_desc,
    get_type_traits,
    quantize_init,
    graph_n_nodes,
    graph_node,
    backend_cpu_buffer_type,
    backend_cpu_buffer_from_ptr,
    backend_buft_is_host,
});

imports!(optional pub(super) struct Extensions {
    ext_op_get,
});

const LANDMARK: &CStr = ggml_fat_sys::function::IN_BASE.c_name();

/// A ggml that we can serve.
pub(crate) struct Host {
    pub(super) call: Functions,
    /// Present in stable-diffusion.cpp's fork.
    pub(super) extensions: Option<Extensions>,
    pub(super) buffers: Option<Buffers>,
    /// Set once the host has a device.
    pub(super) packed: OnceLock<&'static PackedType>,
    pub(super) dialect: Dialect,
    pub(super) names: Names,
    counts_uses: bool,
    version: String,
    standing: Standing,
    logged: Mutex<BTreeSet<String>>,
    /// Keeps the functions loaded.
    library: Option<Library>,
}

impl Host {
    /// The ggml that called us: none if the process has none, and an error that says why if we cannot serve it.
    pub fn asking() -> Result<Option<Self>, String> {
        let mut found: Vec<Library> =
            Library::all_loaded().filter(|library| library.address(LANDMARK).is_some()).collect();
        found.sort_by_key(|library| library.address(LANDMARK));
        found.dedup_by_key(|library| library.address(LANDMARK));
        if found.len() > 1 {
            if let Some(caller) = Library::on_the_stack().find(|library| library.address(LANDMARK).is_some()) {
                found = vec![caller];
            }
            let builds: BTreeSet<_> = found.iter().map(build_of).collect();
            if builds.len() > 1 {
                let versions = builds.into_iter().map(|(version, _)| version).collect::<Vec<_>>().join(" and ");
                return Err(format!(
                    "the process has ggml {versions}, and none of them made this call; load the variant with ggml_backend_load"
                ));
            }
        }
        let Some(library) = found.pop() else { return Ok(None) };
        let host = Self::new(&library)?;
        Ok(Some(Self { library: Some(library), ..host }))
    }

    pub fn new(symbols: impl Symbols) -> Result<Self, String> {
        let version = Some(build_of(symbols).0).filter(|version| !version.is_empty());
        let version = version.unwrap_or_else(|| "(unnumbered)".to_owned());
        let refusal = |cause: String| format!("cannot serve ggml {version}: {cause}");
        let exports = |marker: &CStr| versions::exports(symbols, marker);
        let standing = versions::standing(&version, exports).map_err(refusal)?;
        let call = Functions::find(symbols).map_err(refusal)?;
        let dialect = Dialect::of(exports);
        self_check::run(symbols, &call, dialect).map_err(refusal)?;
        let (extensions, names, counts_uses) =
            (Extensions::find(symbols).ok(), Names::new(), uses::are_counted(symbols));
        Ok(Self {
            call,
            extensions,
            buffers: Buffers::find(symbols),
            packed: OnceLock::new(),
            dialect,
            names,
            counts_uses,
            version,
            standing,
            logged: Mutex::default(),
            library: None,
        })
    }

    /// What the user should know about a host that we serve all the same.
    pub fn warning(&self) -> Option<String> {
        (self.standing == Standing::Newer).then(|| {
            let version = &self.version;
            format!("ggml {version} is newer than {NEWEST_GGML}, the newest that this release knows; its layouts passed our checks")
        })
    }

    /// Whether both are the same loaded ggml.
    pub(super) fn is(&self, other: &Self) -> bool {
        let landmark = |host: &Self| host.library.as_ref().and_then(|library| library.address(LANDMARK));
        landmark(self).is_some() && landmark(self) == landmark(other)
    }

    /// The type of buffer that weights are packed in, if there is one.
    #[inline]
    pub(super) fn packed(&self) -> Option<&'static PackedType> {
        self.packed.get().copied()
    }

    /// Whether the host has said that a tensor's memory is for some use.
    #[inline]
    pub(super) fn is_for(&self, tensor: &Tensor, usage: Usage) -> bool {
        self.buffers.as_ref().is_some_and(|buffers| buffers.is_for(tensor.owner(), usage))
    }

    /// Writes a line to the host's log.
    pub(super) fn log(&self, level: Level, line: &str) {
        let line = CString::new(line).unwrap_or_default();
        // SAFETY: the format takes one C string.
        unsafe { (self.call.log_internal)(level as c_int, c"ggml-fat: %s\n".as_ptr(), line.as_ptr()) }
    }

    /// Like [`log`](Self::log), unless the same line was written before.
    pub(super) fn log_once(&self, level: Level, line: &str) {
        let new = self.logged.lock().unwrap_or_else(PoisonError::into_inner).insert(line.to_owned());
        if new {
            self.log(level, line);
        }
    }

    /// What a graph knows of its tensors' readers.
    ///
    /// # Safety
    /// As for [`nodes`](Self::nodes).
    pub(super) unsafe fn uses<'a>(&self, graph: Handle) -> Uses<'a> {
        // SAFETY: the caller's promise, and the probe has passed.
        if self.counts_uses { unsafe { Uses::of(graph) } } else { Uses::default() }
    }

    /// A graph's nodes.
    ///
    /// # Safety
    /// `graph` is this host's, and it and its tensors outlive `'a`.
    pub(super) unsafe fn nodes<'a>(&self, graph: Handle) -> impl Iterator<Item = &'a Tensor> + Clone {
        // SAFETY: the caller's promise, and the indices are in range.
        unsafe { (0..(self.call.graph_n_nodes)(graph)).map(move |index| &*(self.call.graph_node)(graph, index)) }
    }
}

/// A ggml's version and the size of its tensors. `ggml_version` came after the versions that were numbered 0.0.
fn build_of(symbols: impl Symbols) -> (String, usize) {
    // SAFETY: both functions return constants.
    let read = |call: Identity| unsafe { (text((call.version)()).into_owned(), (call.tensor_overhead)()) };
    Identity::find(symbols).map_or_else(|_| ("0.0".to_owned(), 0), read)
}
