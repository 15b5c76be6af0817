//! All that is particular to Linux.

use crate::Result;
use crate::error::IoContext;
use crate::manifest::Glibc;
use rustix::fs::{CWD, RenameFlags, StatVfsMountFlags};
use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};

pub use std::os::unix::fs::symlink;

/// The user's folder for caches.
pub fn cache_home() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(".cache")))
}

pub fn mode(metadata: &Metadata) -> u32 {
    metadata.mode() & 0o777
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode)).cannot("set the mode of", path)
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
    rustix::fs::statvfs(folder).is_ok_and(|volume| volume.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// Swaps two folders in one step. Not every file system can.
pub fn exchange(a: &Path, b: &Path) -> io::Result<()> {
    Ok(rustix::fs::renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?)
}

/// Waits until a file, or a folder's list of names, is on the disk.
pub fn flush(path: &Path) -> Result<()> {
    match File::open(path).and_then(|file| file.sync_all()) {
        // Some network file systems have nothing to flush for a folder.
        Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => Ok(()),
        outcome => outcome.cannot("flush", path),
    }
}

/// Reads this process's memory; an address that is not mapped gives `None`.
pub fn peek<const N: usize>(address: usize) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    let count = File::open("/proc/self/mem").ok()?.read_at(&mut bytes, address as u64).ok()?;
    (count > 0).then_some(bytes)
}

fn mapped_by(process: &Path) -> Vec<PathBuf> {
    let maps = fs::read(process.join("maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect()
}

/// The files that are mapped by the processes this user may inspect.
pub fn mapped_files() -> Result<BTreeSet<PathBuf>> {
    let processes = fs::read_dir("/proc").cannot("list the processes in", Path::new("/proc"))?;
    let is_process = |entry: &fs::DirEntry| entry.file_name().to_str().is_some_and(|name| name.parse::<u32>().is_ok());
    Ok(processes.flatten().filter(is_process).flat_map(|entry| mapped_by(&entry.path())).collect())
}

/// The version of the glibc in this process, from the banner in its file.
pub fn glibc() -> Option<Glibc> {
    const BANNER: &[u8] = b"release version ";
    let is_libc = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("libc.so.6") || name.starts_with("libc-2.")
    };
    let libc = fs::read(mapped_by(Path::new("/proc/self")).into_iter().find(is_libc)?).ok()?;
    let version = &libc[memchr::memmem::find(&libc, BANNER)? + BANNER.len()..];
    let length = version.iter().position(|byte| !byte.is_ascii_digit() && *byte != b'.')?;
    str::from_utf8(&version[..length]).ok()?.trim_end_matches('.').parse().ok()
}
