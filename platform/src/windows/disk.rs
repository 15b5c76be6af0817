//! What [`files`](crate::files) needs of the system.

use std::fs::{self, File, Metadata};
use std::os::windows::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io, thread};
use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_DIR_NOT_EMPTY, ERROR_SHARING_VIOLATION};

/// The user's folder for caches.
pub fn cache_home() -> Option<PathBuf> {
    let chosen = env::var_os("LOCALAPPDATA").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join("AppData").join("Local")))
}

/// The user's folder for what programs remember between runs.
pub fn state_home() -> Option<PathBuf> {
    cache_home()
}

/// A file's permission bits, as archives store them. Any file here may be run.
pub fn mode(metadata: &Metadata) -> u32 {
    if metadata.permissions().readonly() { 0o555 } else { 0o755 }
}

/// Whether a file's attributes say that it is a program. Here none do.
pub fn is_marked_runnable(_metadata: &Metadata) -> bool {
    false
}

/// Makes a file read-only unless its owner has the bit for writing. A folder is left as it is.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    let (mut permissions, is_read_only) = (metadata.permissions(), mode & 0o200 == 0);
    if !metadata.is_file() || permissions.readonly() == is_read_only {
        return Ok(());
    }
    permissions.set_readonly(is_read_only);
    fs::set_permissions(path, permissions)
}

/// Makes `link` lead to `target`, which is relative to the link's folder. Only some users may.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target, link)
}

/// When the file's content last changed.
pub fn changed(metadata: &Metadata) -> SystemTime {
    metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH)
}

/// Text that differs once the file has been written to or replaced.
pub fn fingerprint(metadata: &Metadata) -> String {
    format!("{}:{}:{}", metadata.creation_time(), metadata.len(), metadata.last_write_time())
}

/// Whether programs and libraries in `folder` are forbidden to run. No volume says so here.
pub fn is_noexec(_folder: &Path) -> bool {
    false
}

/// Tries for 2.5 seconds while a file is held, as a virus scanner or the indexer holds each new one for a moment.
fn patiently(mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    const HELD: [u32; 3] = [ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION, ERROR_DIR_NOT_EMPTY];
    for doubling in 0..8 {
        match attempt() {
            Err(cause) if cause.raw_os_error().is_some_and(|code| HELD.contains(&(code as u32))) => {
                thread::sleep(Duration::from_millis(10 << doubling));
            }
            outcome => return outcome,
        }
    }
    attempt()
}

/// Moves a file or a folder, in place of any file that is there.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    patiently(|| fs::rename(from, to))
}

/// Removes a file, or a folder with all that it holds, whatever the files' modes.
pub fn remove(path: &Path) -> io::Result<()> {
    let kind = fs::symlink_metadata(path)?.file_type();
    if kind.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
    }
    set_mode(path, 0o755)?;
    patiently(|| {
        if kind.is_file() { fs::remove_file(path) } else { fs::remove_dir(path).or_else(|_| fs::remove_file(path)) }
    })
}

/// Swaps two folders in one step, which Windows cannot.
pub fn exchange(_a: &Path, _b: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Waits until a file, which must be writable, is on the disk. The file system's own log keeps a folder's names.
pub fn flush(path: &Path) -> io::Result<()> {
    if path.is_dir() { Ok(()) } else { patiently(|| File::options().write(true).open(path)?.sync_all()) }
}

/// Has `builder` make files with the mode that any new one gets, as here it does.
pub(crate) fn as_usual(_builder: &mut tempfile::Builder) {}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::windows::fs::OpenOptionsExt;

    #[test]
    fn a_rename_outlasts_a_scanner_and_a_read_only_file_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let (from, to) = (folder.path().join("a"), folder.path().join("b"));
        fs::write(&from, "1").unwrap();
        let scanner = File::options().read(true).share_mode(1).open(&from).unwrap();
        assert!(fs::rename(&from, &to).is_err());
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(50));
            drop(scanner);
        });
        rename(&from, &to).unwrap();
        set_mode(&to, 0o444).unwrap();
        remove(folder.path()).unwrap();
        assert!(!folder.path().exists());
    }
}
