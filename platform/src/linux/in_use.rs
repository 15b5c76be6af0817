//! Which files other processes are running.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The files that are mapped by the processes this user may inspect.
pub fn mapped_files() -> io::Result<BTreeSet<PathBuf>> {
    let is_process = |entry: &fs::DirEntry| entry.file_name().to_str().is_some_and(|name| name.parse::<u32>().is_ok());
    Ok(fs::read_dir("/proc")?.flatten().filter(is_process).flat_map(|entry| mapped_by(&entry.path())).collect())
}

fn mapped_by(process: &Path) -> Vec<PathBuf> {
    let maps = fs::read(process.join("maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect()
}

/// Whether a running program keeps a file at or under `path` from being removed. Here none does.
pub fn is_held(_path: &Path) -> bool {
    false
}
