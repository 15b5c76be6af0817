//! What [`files`](crate::files) needs of the system.

use crate::c_path;
use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};

/// The user's folder for caches.
pub fn cache_home() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(".cache")))
}

/// The user's folder for what programs remember between runs.
pub fn state_home() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(".local/state")))
}

/// A file's permission bits, as archives store them.
pub fn mode(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o777
}

/// Whether a file's attributes say that it is a program.
pub fn is_marked_runnable(metadata: &Metadata) -> bool {
    metadata.mode() & 0o100 != 0
}

/// Gives a file or a folder these permission bits.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Makes `link` lead to `target`, which is relative to the link's folder.
pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// When the file's content or attributes last changed. Unlike the modification time, no program can set it.
pub fn changed(metadata: &Metadata) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
}

/// Text that differs once the file has been written to or replaced.
pub fn fingerprint(metadata: &Metadata) -> String {
    format!("{}:{}:{}.{:09}", metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

/// Whether programs and libraries in `folder` are forbidden to run.
pub fn is_noexec(folder: &Path) -> bool {
    // SAFETY: all zeros is a valid description, and the path is a C string.
    c_path::encode(folder).is_some_and(|folder| unsafe {
        let mut volume: libc::statvfs = std::mem::zeroed();
        libc::statvfs(folder.as_ptr(), &raw mut volume) == 0 && volume.f_flag & libc::ST_NOEXEC != 0
    })
}

/// Moves a file or a folder, in place of any file that is there.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

/// Removes a file, or a folder with all that it holds, whatever the files' modes.
pub fn remove(path: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

/// Swaps two folders in one step. Not every file system can.
pub fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    let (a, b) = c_path::encode(a).zip(c_path::encode(b)).ok_or(io::ErrorKind::InvalidInput)?;
    let (here, flags) = (libc::AT_FDCWD, libc::RENAME_EXCHANGE);
    // SAFETY: both paths are C strings. glibc has no function for the call before 2.28.
    match unsafe { libc::syscall(libc::SYS_renameat2, here, a.as_ptr(), here, b.as_ptr(), flags) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Waits until a file, or a folder's list of names, is on the disk.
pub fn flush(path: &Path) -> io::Result<()> {
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some network file systems have nothing to flush for a folder.
        Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => Ok(()),
        outcome => outcome,
    }
}

/// Has `builder` make files with the mode that any new one gets.
pub(crate) fn as_usual(builder: &mut tempfile::Builder) {
    builder.permissions(Permissions::from_mode(0o666));
}
