//! Opening shared libraries, and finding those that are in the process.

use super::{image, modules, wide};
use std::ffi::{CStr, c_void};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use windows_sys::Win32::Foundation::{ERROR_MOD_NOT_FOUND, FreeLibrary, HMODULE};
use windows_sys::Win32::System::Diagnostics::Debug::{
    RtlCaptureStackBackTrace, SEM_FAILCRITICALERRORS, SEM_NOOPENFILEERRORBOX, SetThreadErrorMode,
};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN,
    GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT, GetModuleFileNameW, GetModuleHandleExW, GetProcAddress,
    LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, LOAD_WITH_ALTERED_SEARCH_PATH, LoadLibraryExW,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// A reference to a shared library, or to the program, which keeps it mapped.
#[derive(Debug)]
pub struct Library(NonNull<c_void>);

// SAFETY: any thread may use or close a handle.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Opens a library and runs its start-up code. What it needs is looked for beside it, beside the program and in
    /// the system's folder; never in the working directory or on `PATH`. The error is for people to read.
    pub fn open(path: &Path) -> Result<Self, String> {
        Self::load(path, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
    }

    /// Like [`open`](Self::open), but what the library needs is looked for wherever a program would find it, which
    /// includes `PATH`.
    pub fn open_as_host(path: &Path) -> Result<Self, String> {
        Self::load(path, LOAD_WITH_ALTERED_SEARCH_PATH)
    }

    fn load(path: &Path, search: u32) -> Result<Self, String> {
        let name = wide::path(path).ok_or("its name is not a path")?;
        // SAFETY: the name is terminated. The mode keeps a damaged file from raising a dialog, and is put back.
        let (module, cause) = unsafe {
            let mut mode = 0;
            SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &raw mut mode);
            let outcome = (LoadLibraryExW(name.as_ptr(), ptr::null_mut(), search), io::Error::last_os_error());
            SetThreadErrorMode(mode, ptr::null_mut());
            outcome
        };
        NonNull::new(module).map(Self).ok_or_else(|| {
            let lacks_another = cause.raw_os_error() == Some(ERROR_MOD_NOT_FOUND as i32) && path.is_file();
            if lacks_another { "a DLL that it needs is missing".into() } else { cause.to_string() }
        })
    }

    /// The program and each library that it has loaded.
    pub fn all_loaded() -> impl Iterator<Item = Self> {
        // SAFETY: the call only gives a constant.
        modules::of(unsafe { GetCurrentProcess() }).into_iter().filter_map(|module| Self::at(module))
    }

    /// The libraries through which the calling thread got here, nearest first.
    pub fn on_the_stack() -> impl Iterator<Item = Self> {
        let mut frames = [ptr::null_mut(); 48];
        // SAFETY: the array has room for as many frames as are asked for.
        let depth = unsafe { RtlCaptureStackBackTrace(0, frames.len() as u32, frames.as_mut_ptr(), ptr::null_mut()) };
        frames.into_iter().take(depth.into()).filter_map(|frame| Self::at(frame))
    }

    /// Where a symbol of this library, or of one that it needs, lies.
    pub fn address(&self, name: &CStr) -> Option<NonNull<c_void>> {
        let (mut reached, mut next) = (vec![self.0.as_ptr()], 0);
        while let Some(&module) = reached.get(next) {
            // SAFETY: this library is open, and keeps open all that it needs.
            unsafe {
                if let Some(function) = GetProcAddress(module, name.as_ptr().cast()) {
                    return NonNull::new(function as *mut c_void);
                }
                for needed in image::imported(module).into_iter().filter_map(borrowed_module_at) {
                    if !reached.contains(&needed) {
                        reached.push(needed);
                    }
                }
            }
            next += 1;
        }
        None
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

    /// The one that holds this code.
    pub(super) fn own() -> Option<Self> {
        Self::at(own_address())
    }

    pub(super) fn handle(&self) -> HMODULE {
        self.0.as_ptr()
    }

    fn at(address: *const c_void) -> Option<Self> {
        NonNull::new(module_at(address, 0)?).map(Self)
    }

    fn name(&self) -> Option<PathBuf> {
        // SAFETY: the library is open, and the size is the buffer's own.
        wide::filled(|buffer, size| unsafe { GetModuleFileNameW(self.handle(), buffer, size) })
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { FreeLibrary(self.handle()) };
    }
}

fn module_at(address: *const c_void, flags: u32) -> Option<HMODULE> {
    let (mut module, flags) = (ptr::null_mut(), flags | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS);
    // SAFETY: with this flag the address is only compared. Null would stand for the program.
    (!address.is_null() && unsafe { GetModuleHandleExW(flags, address.cast(), &raw mut module) } != 0).then_some(module)
}

fn borrowed_module_at(address: *const c_void) -> Option<HMODULE> {
    module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT)
}

fn own_address() -> *const c_void {
    own_address as *const c_void
}

/// The path by which the library that holds this code was opened. It may be a link.
pub fn own_name() -> Option<PathBuf> {
    opened_as(own_address())
}

/// Like [`own_name`], for the library that is mapped at an address.
pub fn opened_as(address: *const c_void) -> Option<PathBuf> {
    Library::at(address)?.name()
}

/// The real path of the library or program that holds this code.
pub fn own_file() -> Option<PathBuf> {
    file_at(own_address())
}

/// The real path of the library or program that is mapped at an address.
pub fn file_at(address: *const c_void) -> Option<PathBuf> {
    Library::at(address)?.name().map(|name| name.canonicalize().unwrap_or(name))
}

/// Keeps the library that holds this code mapped for good, however often it is closed.
pub fn stay_loaded() {
    module_at(own_address(), GET_MODULE_HANDLE_EX_FLAG_PIN);
}

/// Bytes of a small library's file among which its exported names are, each with its terminator.
pub fn exported_names(library: &Path) -> io::Result<Vec<u8>> {
    image::exported_names(File::open(library)?)
}
