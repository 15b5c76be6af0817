//! The boundary's calls to the operating system.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::{self, NonNull};

/// A reference to a library, or the program, that was already loaded.
pub(crate) struct Library(NonNull<c_void>);

// SAFETY: any thread may use or close a handle.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// An empty name is the program's.
    fn already_loaded(name: &CStr, flags: c_int) -> Option<Self> {
        let name = if name.is_empty() { ptr::null() } else { name.as_ptr() };
        // SAFETY: nothing is loaded, so no initialiser runs.
        let handle = NonNull::new(unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD | flags) });
        or_clear_error(handle).map(Self)
    }

    /// Everything in the process, whether it was loaded globally or not.
    pub fn all_loaded() -> impl Iterator<Item = Self> {
        unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, names: *mut c_void) -> c_int {
            // SAFETY: the loader passes a description with a C string, and the list that we gave it.
            unsafe { (*names.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).to_owned()) };
            0
        }
        let mut names = Vec::<CString>::new();
        // SAFETY: the list outlives the call. The libraries are opened afterwards, outside the loader's lock.
        unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut names).cast()) };
        names.into_iter().filter_map(|name| Self::already_loaded(&name, 0))
    }

    /// The libraries through which the calling thread got here, nearest first.
    pub fn on_the_stack() -> impl Iterator<Item = Self> {
        let mut frames = [ptr::null_mut(); 48];
        // SAFETY: the array has room for as many frames as are asked for.
        let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
        frames.into_iter().take(depth as usize).filter_map(|frame| Self::already_loaded(&file_at(frame)?, 0))
    }

    /// A symbol of this library or of one that it needs.
    pub fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is open.
        or_clear_error(NonNull::new(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) }))
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

/// Keeps our failed look-ups out of the host's next `dlerror`.
fn or_clear_error<T>(found: Option<T>) -> Option<T> {
    if found.is_none() {
        // SAFETY: the text is not read.
        unsafe { libc::dlerror() };
    }
    found
}

/// The name of the file that is mapped at `address`.
fn file_at(address: *const c_void) -> Option<CString> {
    // SAFETY: all zeros is a valid description, and the name is a C string if it is set.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address, &raw mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| CStr::from_ptr(info.dli_fname).to_owned())
    }
}

/// This variant's file.
pub(crate) fn own_path() -> Option<PathBuf> {
    file_at(own_path as *const c_void).map(|name| OsStr::from_bytes(name.as_bytes()).into())
}

/// Keeps this variant mapped for good: a host may close it while its threads run.
pub(crate) fn stay_loaded() {
    file_at(own_path as *const c_void).and_then(|name| Library::already_loaded(&name, libc::RTLD_NODELETE));
}

pub(crate) fn at_exit(function: extern "C" fn()) {
    // SAFETY: the variant stays loaded.
    unsafe { libc::atexit(function) };
}

/// The machine's memory, in bytes.
pub(crate) fn memory() -> usize {
    // SAFETY: these only read.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES).max(0) as usize * libc::sysconf(libc::_SC_PAGE_SIZE).max(0) as usize }
}

/// Unlike the standard library's, this registers no destructor in the host's thread.
pub(crate) type ThreadId = libc::pthread_t;

pub(crate) fn thread_id() -> ThreadId {
    // SAFETY: it cannot fail.
    unsafe { libc::pthread_self() }
}

/// The CPUs on which the calling thread may run.
pub(crate) fn affinity() -> Vec<usize> {
    // SAFETY: all zeros is an empty set, the size is the set's own, and each index is in range.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &raw mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

pub(crate) fn current_cpu() -> usize {
    // SAFETY: it only reads.
    unsafe { libc::sched_getcpu() }.max(0) as usize
}

/// Each NUMA node's CPUs.
pub(crate) fn numa_nodes() -> Vec<Vec<usize>> {
    let read = |name: &str| {
        parse_ranges(&std::fs::read_to_string(format!("/sys/devices/system/node/{name}")).unwrap_or_default())
    };
    read("online").iter().map(|node| read(&format!("node{node}/cpulist"))).collect()
}

/// Reads the kernel's form of a set, such as `0-3,8`.
fn parse_ranges(text: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

/// Writes a line to standard error, unless any variant in this process has already written the same one.
///
/// A host opens and closes each variant in turn, so they share no memory. The first to speak leaves a named, empty
/// mapping behind, which the others find in `/proc`.
pub(crate) fn say_once(text: &str) {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let mark = format!("ggml-fat-said-{:016x}", hasher.finish());
    if std::fs::read("/proc/self/maps").is_ok_and(|maps| String::from_utf8_lossy(&maps).contains(&mark)) {
        return;
    }
    let mark = CString::new(mark).unwrap_or_default();
    // SAFETY: the name is a C string, the kernel chooses the address, and the descriptor is ours. The system call
    // is made directly because glibc before 2.27 has no wrapper for it.
    unsafe {
        let file = libc::syscall(libc::SYS_memfd_create, mark.as_ptr(), libc::MFD_CLOEXEC) as c_int;
        if file >= 0 {
            libc::mmap(ptr::null_mut(), 1, libc::PROT_NONE, libc::MAP_PRIVATE, file, 0);
            libc::close(file);
        }
    }
    // A process with no standard error cannot be told.
    let _ = std::io::stderr().write_all(format!("ggml-fat: {text}\n").as_bytes());
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_kernels_sets_are_read() {
        assert_eq!(super::parse_ranges("0-2,8,10-11\n"), [0, 1, 2, 8, 10, 11]);
        assert!(super::parse_ranges("\n").is_empty());
    }
}
