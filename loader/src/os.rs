//! The dynamic linker, child processes, and where this process's files are.

mod child;

pub(crate) use child::in_child;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Held while opening or closing a library and while forking, so that no child inherits a half-loaded library.
fn linker_lock() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An open shared library.
#[derive(Debug)]
pub(crate) struct Library(Option<unix::Library>);

impl Library {
    /// Opens a library, binding every symbol now so that a missing one is an error here and not a crash later.
    pub fn open(path: &Path) -> Result<Self, String> {
        let outcome = Self::dlopen(Some(path), 0).or_else(|error| {
            // Upstream's variants expect their host to have loaded libggml-base, which is shipped beside them.
            let needed = error.split(':').next().filter(|name| name.starts_with("libggml-base.so"));
            let base = needed.map(|name| path.with_file_name(name)).filter(|base| crate::elf::check(base).is_ok());
            let _base = Self::dlopen(Some(&base.ok_or(error)?), 0)?;
            Self::dlopen(Some(path), 0)
        });
        let own_name = format!("{}: ", path.display());
        outcome.map_err(|error| format!("cannot be loaded: {}", error.strip_prefix(&own_name).unwrap_or(&error)))
    }

    /// The program and each library that it has loaded, including those loaded with `RTLD_LOCAL`.
    pub fn loaded() -> impl Iterator<Item = Self> {
        unsafe extern "C" fn collect(info: *mut libc::dl_phdr_info, _: usize, names: *mut c_void) -> c_int {
            // SAFETY: the linker passes a valid entry, and `names` is the vector below.
            let (name, names) = unsafe { ((*info).dlpi_name, &mut *names.cast::<Vec<PathBuf>>()) };
            // SAFETY: a name that is there is a terminated string.
            names.extend(
                (!name.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).into()),
            );
            0
        }
        let mut names = Vec::<PathBuf>::new();
        // SAFETY: the callback matches, and the vector outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut names).cast()) };
        let open = |name: PathBuf| Self::dlopen(name.file_name().and(Some(&name)), libc::RTLD_NOLOAD).ok();
        names.into_iter().filter_map(open)
    }

    fn dlopen(path: Option<&Path>, flags: c_int) -> Result<Self, String> {
        let _lock = linker_lock();
        // SAFETY: this runs the library's start-up code, which is what the caller asks for by naming its folder.
        let library = unsafe { unix::Library::open(path, RTLD_NOW | RTLD_LOCAL | flags) };
        library.map(|library| Self(Some(library))).map_err(|error| error.to_string())
    }

    /// Looks a function up in the library and in those it needs.
    ///
    /// # Safety
    /// `F` must be the function's type, and must not be called once the library is closed.
    pub unsafe fn symbol<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the caller vouches for the type.
        unsafe { self.0.as_ref()?.get::<F>(name.to_bytes_with_nul()) }.ok().map(|symbol| *symbol)
    }

    /// Where a symbol lies.
    pub fn address(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the pointer is not followed.
        unsafe { self.symbol::<*const c_void>(name) }.map(<*const c_void>::addr)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let _lock = linker_lock();
        self.0 = None;
    }
}

/// The real path of the library or program that this code is linked into.
pub(crate) fn own_file() -> Option<PathBuf> {
    file_at(own_file as *const () as usize)
}

/// The real path of the file that is mapped at an address.
pub(crate) fn file_at(address: usize) -> Option<PathBuf> {
    // dladdr would give the name as it was typed, which may be relative to a former working directory.
    std::fs::read("/proc/self/maps").ok()?.split(|&byte| byte == b'\n').find_map(|line| {
        let range = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
        let range = usize::from_str_radix(range.0, 16).ok()?..usize::from_str_radix(range.1, 16).ok()?;
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        range.contains(&address).then(|| OsStr::from_bytes(path).into())
    })
}

/// A variable that names code to run. A set-user-ID program must not take that from its caller.
pub(crate) fn trusted_variable(name: &str) -> Option<OsString> {
    // SAFETY: the call has no preconditions.
    std::env::var_os(name).filter(|_| unsafe { libc::getauxval(libc::AT_SECURE) } == 0)
}
