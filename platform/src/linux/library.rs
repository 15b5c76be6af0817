//! Opening shared libraries, and finding those that are in the process.

use crate::c_path;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Held while opening or closing a library and while forking, so that no child inherits a half-loaded library.
pub(super) fn linker_lock() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A reference to a shared library, or to the program, which keeps it mapped.
#[derive(Debug)]
pub struct Library(NonNull<c_void>);

// SAFETY: any thread may use or close a handle.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Opens a library and runs its start-up code. Every symbol is bound now, so that a missing one is an error here
    /// and not a crash later. The error is the system's explanation, for people to read.
    pub fn open(path: &Path) -> Result<Self, String> {
        let name = c_path::encode(path).filter(|name| !name.is_empty()).ok_or("its name is not a path")?;
        Self::dlopen(&name, libc::RTLD_NOW).ok_or_else(|| {
            let why = take_error().unwrap_or_default();
            why.strip_prefix(&format!("{}: ", path.display())).unwrap_or(&why).to_owned()
        })
    }

    /// Like [`open`](Self::open), but what the library needs is looked for wherever a program would find it.
    pub fn open_as_host(path: &Path) -> Result<Self, String> {
        Self::open(path)
    }

    /// The program and each library that it has loaded, whether globally or not.
    pub fn all_loaded() -> impl Iterator<Item = Self> {
        unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, names: *mut c_void) -> c_int {
            // SAFETY: the linker passes a description with a C string, and the list that we gave it.
            unsafe { (*names.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).to_owned()) };
            0
        }
        let mut names = Vec::<CString>::new();
        // SAFETY: the list outlives the call. The libraries are opened afterwards, outside the linker's own lock.
        unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut names).cast()) };
        names.into_iter().filter_map(|name| Self::already_loaded(&name, 0))
    }

    /// The libraries through which the calling thread got here, nearest first.
    pub fn on_the_stack() -> impl Iterator<Item = Self> {
        let mut frames = [ptr::null_mut(); 48];
        // SAFETY: the array has room for as many frames as are asked for.
        let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
        frames.into_iter().take(depth as usize).filter_map(|frame| Self::already_loaded(&name_at(frame)?, 0))
    }

    /// Where a symbol of this library, or of one that it needs, lies.
    pub fn address(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is open.
        or_clear_error(NonNull::new(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) }))
    }

    /// A function of this library, or of one that it needs.
    ///
    /// # Safety
    /// `F` must be the function's type, and must not be called once the library is closed.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<F>() == size_of::<NonNull<c_void>>()) };
        // SAFETY: the caller vouches for the type.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    fn already_loaded(name: &CStr, flags: c_int) -> Option<Self> {
        or_clear_error(Self::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD | flags))
    }

    /// An empty name is the program's.
    fn dlopen(name: &CStr, flags: c_int) -> Option<Self> {
        let name = if name.is_empty() { ptr::null() } else { name.as_ptr() };
        let _lock = linker_lock();
        // SAFETY: start-up code runs only in a library that the caller asked for by its path.
        NonNull::new(unsafe { libc::dlopen(name, libc::RTLD_LOCAL | flags) }).map(Self)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        let _lock = linker_lock();
        // SAFETY: the handle is ours.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

fn take_error() -> Option<String> {
    // SAFETY: the text is null, or a C string that lasts until this thread's next call to the linker.
    unsafe { NonNull::new(libc::dlerror()).map(|text| CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned()) }
}

/// Keeps our failed look-ups out of the host's next `dlerror`.
fn or_clear_error<T>(found: Option<T>) -> Option<T> {
    if found.is_none() {
        take_error();
    }
    found
}

/// The name by which the file that is mapped at `address` was opened.
fn name_at(address: *const c_void) -> Option<CString> {
    // SAFETY: all zeros is a valid description, and the name is a C string if it is set.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address, &raw mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| CStr::from_ptr(info.dli_fname).to_owned())
    }
}

fn own_address() -> *const c_void {
    own_address as *const c_void
}

/// The path by which the library that holds this code was opened. It may be a link, or relative to a former working
/// directory.
pub fn own_name() -> Option<PathBuf> {
    opened_as(own_address())
}

/// Like [`own_name`], for the library that is mapped at an address.
pub fn opened_as(address: *const c_void) -> Option<PathBuf> {
    name_at(address).map(|name| c_path::decode(&name))
}

/// The real path of the library or program that holds this code.
pub fn own_file() -> Option<PathBuf> {
    file_at(own_address())
}

/// The real path of the file that is mapped at an address.
pub fn file_at(address: *const c_void) -> Option<PathBuf> {
    std::fs::read("/proc/self/maps").ok()?.split(|&byte| byte == b'\n').find_map(|line| {
        let range = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
        let range = usize::from_str_radix(range.0, 16).ok()?..usize::from_str_radix(range.1, 16).ok()?;
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        range.contains(&address.addr()).then(|| OsStr::from_bytes(path).into())
    })
}

/// Keeps the library that holds this code mapped for good, however often it is closed.
pub fn stay_loaded() {
    name_at(own_address()).and_then(|name| Library::already_loaded(&name, libc::RTLD_NODELETE));
}

/// Bytes of a small library's file among which its exported names are, each with its terminator. They lie near its start.
pub fn exported_names(library: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(library)?.take(32 << 10).read_to_end(&mut start).map(|_| start)
}
