//! Folders, and the relative paths with `/` by which packages name their files.

use crate::Result;
use crate::error::error;
use fs_err::{self as fs, File};
use ggml_fat_platform::files;
use ggml_fat_platform::files::cannot;
use glob::{MatchOptions, Pattern};
use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

/// Everything under `root` but folders, by relative path. Links are not followed.
pub fn walk(root: &Path) -> Result<BTreeMap<String, Metadata>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![(root.to_owned(), String::new())]);
    while let Some((folder, relative)) = pending.pop() {
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            let path = join(&relative, &entry.file_name().to_string_lossy());
            let metadata = entry.metadata()?;
            if metadata.is_dir() {
                pending.push((entry.path(), path));
            } else {
                found.insert(path, metadata);
            }
        }
    }
    Ok(found)
}

/// Removes a file or a folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match files::remove(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => Ok(outcome.map_err(cannot("remove", path))?),
    }
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    Ok(files::rename(from, to).map_err(cannot("write", to))?)
}

/// Moves a folder's files to `to`: in one step if it can, and else one by one. Windows moves a library that is loaded,
/// but not the folder that it is in.
pub fn move_folder(from: &Path, to: &Path) -> Result<()> {
    if !to.exists() && files::rename(from, to).is_ok() {
        return Ok(());
    }
    for path in walk(from)?.keys() {
        create_parent(&to.join(path))?;
        rename(&from.join(path), &to.join(path))?;
    }
    // What is left is empty folders, in which a program may be working.
    remove(from).ok();
    Ok(())
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    Ok(files::set_mode(path, mode).map_err(cannot("set the mode of", path))?)
}

/// Makes the folder that `path` is in.
pub fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| Ok(fs::create_dir_all(parent)?))
}

/// A hidden folder that goes when the value is dropped.
pub struct Scratch {
    // The lock is closed first, or Windows may keep its folder.
    _lock: std::fs::File,
    folder: tempfile::TempDir,
}

impl Scratch {
    const PREFIX: &str = ".ggml-fat-";
    const LOCK: &str = "scratch.lock";

    /// Makes one in `parent`, and removes those that interrupted processes left there.
    pub fn new(parent: &Path) -> Result<Self> {
        for entry in fs::read_dir(parent)?.flatten() {
            let is_abandoned = || File::open(entry.path().join(Self::LOCK)).is_ok_and(|lock| lock.try_lock().is_ok());
            if entry.file_name().to_string_lossy().starts_with(Self::PREFIX) && is_abandoned() {
                remove(&entry.path()).ok();
            }
        }
        let make = || {
            let folder = tempfile::Builder::new().prefix(Self::PREFIX).tempdir_in(parent)?;
            // The lock is held before it has its name, or this folder could look abandoned.
            let lock = tempfile::NamedTempFile::new_in(&folder)?;
            lock.as_file().lock()?;
            let lock = lock.persist(folder.path().join(Self::LOCK))?;
            std::fs::create_dir(folder.path().join("work"))?;
            Ok(Self { folder, _lock: lock })
        };
        Ok(make().map_err(cannot("make a folder in", parent))?)
    }

    /// The folder to work in, which starts empty.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("work")
    }
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

pub fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The folders that `path` is in, innermost first, without the root.
pub fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end])
}

/// Resolves `.` and `..` in a relative path by its text. `None` if it leaves the root.
pub fn normalise(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// A list of glob patterns.
pub struct Globs(Vec<Pattern>);

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let parse = |pattern: &String| {
            Pattern::new(pattern.trim_start_matches("./").trim_end_matches('/'))
                .map_err(|cause| error!(Config, "the glob {pattern:?} is malformed: {}", cause.msg))
        };
        patterns.iter().map(parse).collect::<Result<_>>().map(Self)
    }

    /// Whether a pattern matches the path or a folder above it. A pattern with no `/` matches at any depth.
    pub fn matches(&self, path: &str) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        std::iter::once(path).chain(folders_above(path)).any(|path| {
            self.0.iter().any(|glob| glob.matches_with(path, options) || glob.matches_with(file_name(path), options))
        })
    }
}
