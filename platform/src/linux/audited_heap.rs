//! Keeping an audited program's own allocator from calling itself for ever.
//!
//! Under an auditor, glibc does not set a library's thread-local variables aside as each thread starts, but allocates
//! them when they are first used. If that library is the allocator, as conda-forge's jemalloc is, the allocation needs
//! those very variables. So where such an allocator is found, the dynamic linker is handed the plain one below.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `LA_FLG_BINDTO`: the auditor is asked about look-ups that end in this library.
const BIND_TO: c_uint = 1;
/// `LA_ACT_CONSISTENT`.
const CONSISTENT: c_uint = 0;
const DT_FLAGS: usize = 30;
const DF_STATIC_TLS: usize = 0x10;
/// The bytes before each block, which hold its length and keep it aligned.
const HEADER: usize = 16;

/// Whether the libraries that the program starts with are all loaded. The linker has chosen its allocator by then.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// The public start of glibc's `link_map`.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    /// The path by which it was opened; empty for the program.
    pub name: *const c_char,
    dynamic: *const [usize; 2],
}

/// Before 2.34, the C library frees some of the linker's blocks itself.
fn linker_frees_its_own() -> bool {
    // SAFETY: the version is static text.
    let version = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    version.split('.').map(|part| part.parse().unwrap_or(0)).ge([2, 34])
}

/// `la_objopen`.
///
/// # Safety
/// The linker has mapped the library.
pub unsafe fn opened(library: &LinkMap) -> c_uint {
    // SAFETY: the name is a C string, and the dynamic section ends with a tag of 0.
    let (name, has_static_variables) = unsafe {
        let entries =
            (0..usize::MAX).take_while(|_| !library.dynamic.is_null()).map(|index| *library.dynamic.add(index));
        let flags = entries.take_while(|&[tag, _]| tag != 0).find(|&[tag, _]| tag == DT_FLAGS);
        (CStr::from_ptr(library.name).to_bytes(), flags.is_some_and(|[_, flags]| flags & DF_STATIC_TLS != 0))
    };
    let is_safe = has_static_variables || name.is_empty() || name.ends_with(b"libc.so.6");
    if is_safe || HAS_STARTED.load(Relaxed) || !linker_frees_its_own() { 0 } else { BIND_TO }
}

/// `la_activity`.
pub fn note_activity(activity: c_uint) {
    HAS_STARTED.fetch_or(activity == CONSISTENT, Relaxed);
}

/// `la_symbind64`: what a look-up of `name` gives in place of `address`.
pub fn bind(name: &CStr, address: usize) -> usize {
    /// The linker asks for `calloc` first. It must get all four functions from one place.
    static IS_REPLACED: AtomicBool = AtomicBool::new(false);
    if HAS_STARTED.load(Relaxed) {
        return address;
    }
    IS_REPLACED.fetch_or(name == c"calloc", Relaxed);
    match name.to_bytes() {
        _ if !IS_REPLACED.load(Relaxed) => address,
        b"calloc" => allocate_zeros as *const () as usize,
        b"malloc" => allocate as *const () as usize,
        b"realloc" => reallocate as *const () as usize,
        b"free" => release as *const () as usize,
        _ => address,
    }
}

/// The linker allocates seldom, so each block is a mapping. That needs no lock, and is safe across `fork`.
extern "C" fn allocate(size: usize) -> *mut c_void {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses the address, and a mapping has room for its header.
    unsafe {
        let start = libc::mmap(ptr::null_mut(), size.saturating_add(HEADER), access, kind, -1, 0);
        if start == libc::MAP_FAILED {
            return ptr::null_mut();
        }
        start.cast::<usize>().write(size);
        start.byte_add(HEADER)
    }
}

extern "C" fn allocate_zeros(count: usize, size: usize) -> *mut c_void {
    allocate(count.saturating_mul(size))
}

unsafe fn size_of_block(block: *mut c_void) -> usize {
    // SAFETY: the caller passes a block of `allocate`'s.
    unsafe { block.byte_sub(HEADER).cast::<usize>().read() }
}

unsafe extern "C" fn release(block: *mut c_void) {
    if !block.is_null() {
        // SAFETY: the linker frees only what it allocated.
        unsafe { libc::munmap(block.byte_sub(HEADER), size_of_block(block) + HEADER) };
    }
}

unsafe extern "C" fn reallocate(block: *mut c_void, size: usize) -> *mut c_void {
    let new = allocate(size);
    if !new.is_null() && !block.is_null() {
        // SAFETY: as above, and each block has the bytes that are copied.
        unsafe {
            ptr::copy_nonoverlapping(block.cast::<u8>(), new.cast(), size.min(size_of_block(block)));
            release(block);
        }
    }
    new
}
