//! The dynamic linker, and where this process's files are.

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Opens a library, binding every symbol now so that a missing one is an error here and not a crash later.
pub(crate) fn open_library(path: &Path) -> Result<Library, String> {
    let open = |path: &Path| {
        // SAFETY: this runs the library's start-up code, which is what the caller asks for by naming its folder.
        unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map_err(|error| error.to_string())
    };
    let outcome = open(path).or_else(|error| {
        // Upstream's variants expect their host to have loaded libggml-base, which is shipped beside them.
        let needed = error.split(':').next().filter(|name| name.starts_with("libggml-base.so"));
        let base = needed.map(|name| path.with_file_name(name)).filter(|base| crate::elf::check(base).is_ok());
        let _base = open(&base.ok_or(error)?)?;
        open(path)
    });
    let own_name = format!("{}: ", path.display());
    outcome.map_err(|error| format!("cannot be loaded: {}", error.strip_prefix(&own_name).unwrap_or(&error)))
}

/// Looks a function up in a library and in those it needs.
///
/// # Safety
/// `F` must be the function's type, and must not be called once the library is closed.
pub(crate) unsafe fn symbol<F: Copy>(library: &Library, name: &CStr) -> Option<F> {
    // SAFETY: the caller vouches for the type.
    unsafe { library.get::<F>(name.to_bytes_with_nul()) }.ok().map(|symbol| *symbol)
}

/// The real path of the library or program that this code is linked into.
pub(crate) fn own_file() -> Option<PathBuf> {
    // dladdr would give the name as it was typed, which may be relative to a former working directory.
    let address = own_file as *const () as usize;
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
