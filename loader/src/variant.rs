//! One open variant library.

use crate::{Context, Cpu, DType, Error, Tier, Verdict, binary};
use ggml_fat_platform::library::Library;
use ggml_fat_platform::names;
use ggml_fat_sys::api::{self, Api};
use ggml_fat_sys::function;
use std::ffi::{CStr, c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::Arc;

/// An open variant, ours or upstream's. The library stays mapped while a clone or a [`Context`] lives.
#[derive(Clone, Debug)]
pub struct Variant(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    path: PathBuf,
    tier: &'static Tier,
    score: unsafe extern "C" fn() -> c_int,
    api: Option<NonNull<Api>>,
    library: Library,
}

// SAFETY: the table is immutable, and lives as long as the library beside it.
unsafe impl Send for Inner {}
// SAFETY: as above.
unsafe impl Sync for Inner {}

impl Variant {
    /// Opens one file, whatever the `GGML_CPU_*` variables say. Its stem must end in a tier's name, and this
    /// machine must run that tier.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let open = || {
            binary::check(path).map_err(Verdict::Damaged)?;
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let ends = name.match_indices(['-', '_']).map(|(at, _)| &name[at + 1..]);
            let tier = ends.chain([&*name]).find_map(Tier::named).ok_or(Verdict::UnknownTier)?;
            Cpu::current().check(tier).map_err(Verdict::Unrunnable)?;
            Self::map(path, tier)
        };
        open().map_err(|verdict| Error::Refused { path: path.into(), verdict })
    }

    /// Opens a library that holds every tier, such as the stand-in, as the tier that it chooses. It obeys the
    /// `GGML_CPU_*` variables.
    pub fn open_single(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let open = || {
            binary::check(path).map_err(Verdict::Damaged)?;
            let whole = std::path::absolute(path).map_err(|cause| Verdict::Unloadable(cause.to_string()))?;
            let library =
                open_library(&whole).map_err(|why| Verdict::Unloadable(format!("cannot be loaded: {why}")))?;
            // SAFETY: that is the entry's type, every version of the table has the tier there, and its text is static.
            let name = unsafe {
                let table =
                    library.function::<api::Entry>(c"ggml_fat_api").and_then(|entry| entry(api::VERSION).as_ref());
                table.and_then(|table| text(table.tier))
            };
            let tier = name.as_deref().and_then(Tier::named);
            Self::map(path, tier.ok_or_else(|| Verdict::Unloadable("offers none of our tiers here".into()))?)
        };
        open().map_err(|verdict| Error::Refused { path: path.into(), verdict })
    }

    /// Maps a file that has passed its checks, of a tier that this machine runs.
    pub(crate) fn map(path: &Path, tier: &'static Tier) -> Result<Self, Verdict> {
        // With no slash in the name, the system would search its own folders.
        let path = std::path::absolute(path).map_err(|cause| Verdict::Unloadable(cause.to_string()))?;
        let library = open_library(&path).map_err(|why| Verdict::Unloadable(format!("cannot be loaded: {why}")))?;
        let not_variant = |symbol| Verdict::Unloadable(format!("is not a CPU variant: it does not export {symbol}"));
        let (score, init) = (function::backend_score, function::backend_init);
        let score = score.find(&library).ok_or_else(|| not_variant(score.name()))?;
        init.find(&library).ok_or_else(|| not_variant(init.name()))?;
        // SAFETY: that is the entry's type.
        let entry = unsafe { library.function::<api::Entry>(c"ggml_fat_api") };
        let api = entry.map(|entry| table(entry, tier)).transpose()?;
        let variant = Self(Arc::new(Inner { path, tier, score, api, library }));
        // Upstream's score is all that tells what its code needs, and our check went by the name.
        match if api.is_none() { variant.own_score() } else { 0 } {
            score if score > tier.score() => {
                Err(Verdict::Unloadable(format!("is misnamed: it scores {score}, and {tier} scores {}", tier.score())))
            }
            _ => Ok(variant),
        }
    }

    /// Its tier.
    pub fn tier(&self) -> &'static Tier {
        self.0.tier
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The ggml-fat release that it belongs to; `None` for one of upstream's.
    pub fn release(&self) -> Option<String> {
        // SAFETY: the table's text is static.
        unsafe { text(self.api()?.release) }
    }

    /// The operators that [`Context::compute`] knows.
    pub fn operators(&self) -> Vec<String> {
        // SAFETY: the function takes any index, and gives static text or null.
        (0..).map_while(|index| unsafe { text((self.api()?.op_name)(index)) }).collect()
    }

    /// The types that [`Context::compute`] knows.
    pub fn types(&self) -> Vec<DType> {
        // SAFETY: the function takes any number.
        let known = |dtype: &DType| self.api().is_some_and(|api| !unsafe { (api.type_name)(dtype.number()) }.is_null());
        DType::ALL.iter().copied().filter(known).collect()
    }

    /// Makes a context with at most `threads` threads; 0 means every CPU that the process may use.
    pub fn context(&self, threads: usize) -> Result<Context, Error> {
        let api = self.api().ok_or_else(|| Error::Refused { path: self.path().into(), verdict: Verdict::NeedsGgml })?;
        Context::new(self, api, threads)
    }

    /// Asks the library itself, as ggml would.
    pub(crate) fn check_score(&self) -> Result<(), Verdict> {
        let refusal = || Verdict::Unloadable("scores 0, so it refuses this CPU or this process's ggml".into());
        if self.own_score() == 0 { Err(refusal()) } else { Ok(()) }
    }

    fn own_score(&self) -> u32 {
        // SAFETY: the library is mapped, and the function takes nothing.
        unsafe { (self.0.score)() }.try_into().unwrap_or(0)
    }

    pub(crate) fn api(&self) -> Option<&Api> {
        // SAFETY: the table lives as long as the library.
        self.0.api.map(|api| unsafe { api.as_ref() })
    }

    pub(crate) fn library(&self) -> &Library {
        &self.0.library
    }
}

/// Upstream's variants expect their host to have loaded ggml's base library, which is shipped beside them.
fn open_library(path: &Path) -> Result<Library, String> {
    let library = Library::open(path).or_else(|why| {
        let needed = binary::needed(path).into_iter().find(|name| name.starts_with(&names::library("ggml-base")));
        let base = needed.map(|name| path.with_file_name(name)).filter(|base| binary::check(base).is_ok());
        let _base = Library::open(&base.ok_or(why)?)?;
        Library::open(path)
    })?;
    // On Windows the base leaves a handler behind when it is unloaded, and aborts if it then finds that as it starts.
    let base = library.address(function::IN_BASE.c_name()).filter(|_| cfg!(windows));
    let base = base.and_then(|code| ggml_fat_platform::library::opened_as(code.as_ptr()));
    std::mem::forget(base.map(|base| Library::open(&base)));
    Ok(library)
}

/// Asks a library for its function table, and checks that it is the tier that its name claims.
fn table(entry: api::Entry, tier: &Tier) -> Result<NonNull<Api>, Verdict> {
    let refuse = |why: String| Err(Verdict::Unloadable(why));
    // SAFETY: the entry runs on any CPU, and takes any version.
    let Some(table) = NonNull::new(unsafe { entry(api::VERSION) }.cast_mut()) else {
        return refuse(format!("does not serve interface {} here: it is misnamed or of another release", api::VERSION));
    };
    // SAFETY: every version of the table starts with its version and its size.
    if (unsafe { table.cast::<u32>().add(1).read() } as usize) < size_of::<Api>() {
        return refuse("has a function table that is too short".into());
    }
    // SAFETY: the whole table is there, and its text is static.
    match unsafe { text(table.as_ref().tier) }.unwrap_or_default() {
        name if name == tier.name => Ok(table),
        name => refuse(format!("is misnamed: it holds the {name} tier")),
    }
}

/// Copies a C string.
///
/// # Safety
/// `pointer` must be null or lead to a terminated string.
pub(crate) unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for the string.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}
