//! Which files other processes are running.

use super::{disk, modules, snapshot, wide};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::System::ProcessStatus::K32GetModuleFileNameExW;
use windows_sys::Win32::System::Threading::{PROCESS_QUERY_INFORMATION, PROCESS_VM_READ};

/// The programs and libraries of the processes that this user may inspect.
pub fn mapped_files() -> io::Result<BTreeSet<PathBuf>> {
    let mut names = BTreeSet::new();
    let access = PROCESS_QUERY_INFORMATION | PROCESS_VM_READ;
    for process in snapshot::processes().filter_map(|(id, _)| snapshot::open_process(id, access)) {
        let process = process.as_raw_handle();
        // SAFETY: the handle is open, and the size is the buffer's own.
        let name =
            |module| wide::filled(|buffer, size| unsafe { K32GetModuleFileNameExW(process, module, buffer, size) });
        names.extend(modules::of(process).into_iter().filter_map(name));
    }
    Ok(names.into_iter().filter_map(|name| name.canonicalize().ok()).collect())
}

/// Whether a running program, of any user's, keeps a file at or under `path` from being removed.
pub fn is_held(path: &Path) -> bool {
    let Ok(metadata) = fs::symlink_metadata(path) else { return false };
    if !metadata.is_file() {
        return metadata.is_dir()
            && fs::read_dir(path).into_iter().flatten().flatten().any(|entry| is_held(&entry.path()));
    }
    // A loaded file cannot be opened for writing. Being read-only would hide that.
    disk::set_mode(path, 0o755).ok();
    let refusal = File::options().write(true).open(path).err();
    disk::set_mode(path, disk::mode(&metadata)).ok();
    refusal.is_some_and(|cause| cause.raw_os_error() == Some(ERROR_SHARING_VIOLATION as i32))
}

#[cfg(test)]
mod tests {
    #[test]
    fn this_program_is_in_use() {
        let (own, folder) = (std::env::current_exe().unwrap().canonicalize().unwrap(), tempfile::tempdir().unwrap());
        std::fs::copy(&own, folder.path().join("copy.exe")).unwrap();
        assert!(super::mapped_files().unwrap().contains(&own));
        assert!(super::is_held(&own) && !super::is_held(folder.path()));
    }
}
