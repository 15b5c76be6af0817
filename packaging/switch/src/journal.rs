//! Changing a folder so that a kill at any point leaves a program that runs, and a way back.
//!
//! The journal names each change before it is made. A file appears whole, by a rename, so nothing is written through
//! a link or into a library that is in use. Undoing trusts the files over the journal: it touches only a name that
//! still holds the stand-in.

use crate::error::IoContext;
use crate::{Error, Result, binary};
use ggml_fat_loader::stand_in;
use ggml_fat_packaging::Sha256;
use ggml_fat_platform::{files, in_use, ownership};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;

/// A change to one file or folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// It is ours, and new.
    Add(PathBuf),
    /// The stand-in takes its place, and it is kept.
    Replace(PathBuf),
    /// It was ours, and goes.
    Remove(PathBuf),
    /// The original comes back.
    Restore(PathBuf),
    /// An upgrade has replaced or removed the stand-in, so the original that was kept is stale, and goes.
    Leave(PathBuf),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Journal {
    version: u32,
    /// The hash of each original, by its file's name.
    replaced: BTreeMap<String, Sha256>,
    added: BTreeSet<String>,
}

/// Fails if the system would not let one of the changes be made while some program runs.
pub(crate) fn check_unused(changes: &[Change]) -> Result<()> {
    let mut files = changes.iter().filter_map(|change| match change {
        Change::Add(file) | Change::Replace(file) | Change::Remove(file) | Change::Restore(file) => Some(file),
        Change::Leave(_) => None,
    });
    files.find(|file| in_use::is_held(file)).map_or(Ok(()), |file| Err(Error::InUse(file.clone())))
}

pub(crate) fn is_stand_in(file: &Path) -> bool {
    binary::exports(file, stand_in::MARKER)
}

/// Where an original is kept. It stays in its folder, from which it finds its own libraries when it is timed.
pub(crate) fn kept(file: &Path) -> PathBuf {
    file.with_file_name(format!(".{}.before-ggml-fat", name_of(file)))
}

fn name_of(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn hash(file: &Path) -> Option<Sha256> {
    Sha256::of_file(file).ok()
}

fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.cannot("remove", file),
    }
}

/// A folder that no other `use` is changing.
pub(crate) struct Folder {
    path: PathBuf,
    own: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Self> {
        let (lock, own) = (ownership::lock_folder(path).cannot("lock", path)?, path.join(stand_in::FOLDER));
        if own.is_symlink() {
            return Err(Error::Unusable {
                path: own,
                fault: "is a link, which is never written through; remove it".into(),
            });
        }
        Ok(Self { path: path.into(), own, _lock: lock })
    }

    fn journal_path(&self) -> PathBuf {
        self.own.join("journal.json")
    }

    /// Empty if there is none, since nothing is changed before it is written.
    pub fn journal(&self) -> Result<Journal> {
        let path = self.journal_path();
        let text = match fs::read_to_string(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                return Ok(Journal { version: VERSION, replaced: BTreeMap::new(), added: BTreeSet::new() });
            }
            text => text.cannot("read", &path)?,
        };
        let refuse = |fault| Error::Journal { path: path.clone(), fault };
        let damaged =
            |cause: &dyn std::fmt::Display| refuse(format!("is damaged ({cause}); install the program again"));
        let json: serde_json::Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| damaged(&cause))?;
        if json["version"].as_u64() > Some(VERSION.into()) {
            return Err(refuse("was written by a later ggml-fat; use that one".into()));
        }
        let journal = Journal::deserialize(json).map_err(|cause| damaged(&cause))?;
        match journal.replaced.keys().chain(&journal.added).find(|name| name_of(name.as_ref()) != **name) {
            Some(name) => Err(damaged(&format_args!("{name:?} is not a file's name"))),
            None => Ok(journal),
        }
    }

    /// Adds what is about to change to the journal, and forgets the originals that an upgrade has made stale.
    pub fn announce(&self, mut journal: Journal, changes: &[Change]) -> Result<()> {
        for (name, _) in journal.replaced.extract_if(.., |name, _| !is_stand_in(&self.path.join(name))) {
            remove(&kept(&self.path.join(name)))?;
        }
        for change in changes {
            match change {
                Change::Add(file) if *file == self.own => {}
                Change::Add(file) if file.symlink_metadata().is_ok() && !is_stand_in(file) => {
                    return Err(Error::Unusable { path: file.clone(), fault: "is in the way; move it".into() });
                }
                Change::Add(file) => drop(journal.added.insert(name_of(file))),
                Change::Replace(file) if !journal.replaced.contains_key(&name_of(file)) => {
                    let original = hash(file).ok_or(io::ErrorKind::NotFound.into()).cannot("read", file)?;
                    remove(&kept(file))?;
                    journal.replaced.insert(name_of(file), original);
                }
                _ => {}
            }
        }
        for folder in [&self.own, &stand_in::variants(&self.path)] {
            fs::create_dir_all(folder).and_then(|()| ownership::open_to_all(folder)).cannot("create", folder)?;
        }
        self.put(&self.journal_path(), &serde_json::to_vec_pretty(&journal).expect("it holds only text"))
    }

    /// Makes `file` hold `bytes`, on the disk, for every user that may run the program.
    pub fn put(&self, file: &Path, bytes: &[u8]) -> Result<()> {
        if !file.is_symlink() && fs::read(file).is_ok_and(|present| present == bytes) {
            return Ok(());
        }
        self.place(file, |new| {
            File::create_new(new)?.write_all(bytes)?;
            ownership::open_to_all(new)
        })
    }

    fn place(&self, file: &Path, write: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let new = self.own.join("new");
        remove(&new)?;
        let moved = write(&new).and_then(|()| files::flush(&new)).and_then(|()| files::rename(&new, file));
        moved.and_then(|()| files::flush(file.parent().unwrap_or(file))).cannot("write", file)
    }

    /// Keeps the original, unless that was done, and then puts `bytes` in its place.
    pub fn replace(&self, file: &Path, bytes: &[u8]) -> Result<()> {
        // A second name keeps the very file, with its owner, its times and its other links.
        if !kept(file).exists() && !is_stand_in(file) && fs::hard_link(file, kept(file)).is_err() {
            self.place(&kept(file), |new| fs::copy(file, new).map(drop))?;
        }
        files::flush(&self.path).cannot("write", &self.path)?;
        self.put(file, bytes)
    }

    /// Gives the changes that put the folder back, and unless `dry_run`, makes them.
    pub fn undo(&self, dry_run: bool) -> Result<Vec<Change>> {
        let (journal, mut changes) = (self.journal()?, Vec::new());
        for (name, original) in &journal.replaced {
            let file = self.path.join(name);
            let is_original = |file: &Path| hash(file) == Some(*original);
            changes.push(if is_original(&file) || is_stand_in(&file) && is_original(&kept(&file)) {
                Change::Restore(file)
            } else if is_stand_in(&file) {
                let fault = "is missing or has changed, so nothing was put back; install the program again".into();
                return Err(Error::Journal { path: kept(&file), fault });
            } else {
                Change::Leave(file)
            });
        }
        let added = journal.added.iter().map(|name| self.path.join(name));
        changes.extend(added.filter(|file| is_stand_in(file)).map(Change::Remove));
        changes.extend(self.own.exists().then(|| Change::Remove(self.own.clone())));
        check_unused(&changes)?;
        for change in changes.iter().filter(|_| !dry_run) {
            match change {
                Change::Restore(file) if is_stand_in(file) && kept(file).exists() => {
                    files::rename(&kept(file), file).cannot("put back", file)?;
                }
                Change::Restore(file) | Change::Leave(file) => remove(&kept(file))?,
                Change::Remove(own) if *own == self.own => {
                    files::flush(&self.path).and_then(|()| files::remove(own)).cannot("remove", own)?;
                }
                Change::Remove(file) => remove(file)?,
                Change::Add(_) | Change::Replace(_) => {}
            }
        }
        Ok(changes)
    }
}

/// Puts a switched folder back as the program came, and says how. With `dry_run`, it only says.
pub fn undo(folder: &Path, dry_run: bool) -> Result<Vec<Change>> {
    if !ownership::can_write(folder) {
        return Err(Error::ReadOnly(folder.into()));
    }
    Folder::lock(folder)?.undo(dry_run)
}

// They compile C.
#[cfg(all(test, unix))]
mod tests;
