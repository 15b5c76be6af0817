//! A second copy of a program's binaries with another CPU backend, for a system that cannot swap one as it is loaded.
//!
//! It lies in the user's cache, under a path that stays the same while the files do, since a firewall knows a program
//! by its path.

use crate::folder::added_name;
use crate::install::original_of;
use crate::target::files_in;
use crate::{Backend, Error, Install, Kit, Result, digest};
use fs_err as fs;
use ggml_fat_platform::files::cannot;
use ggml_fat_platform::{files, in_use, ownership};
use ggml_fat_sys::stand_in;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) struct Mirror {
    original: PathBuf,
    folder: PathBuf,
}

impl Mirror {
    /// Mirrors the install's folder with the kit as its CPU backend, or with none, the backend that it came with.
    pub fn new(install: &Install, kit: Option<&Kit>) -> Result<Self> {
        let original = install.folder().to_owned();
        let contents = contents(install, kit);
        let state = |file: &PathBuf| fs::metadata(file).map(|found| files::fingerprint(&found)).ok();
        let states: Vec<_> = contents.iter().map(|(name, file)| (name, state(file))).collect();
        let parent = files::cache_home().ok_or(Error::NoCache)?.join("ggml-fat-run");
        let parent = parent.join(digest::key(format!("{} {}", original.display(), kit.is_some())));
        fs::create_dir_all(&parent)?;
        let _lock = ownership::lock_folder(&parent).map_err(cannot("lock", &parent))?;
        let folder = parent.join(digest::key(format!("{states:?}")));
        let others = fs::read_dir(&parent)?.flatten().map(|entry| entry.path());
        others
            .filter(|other| *other != folder && other.is_dir() && !in_use::is_held(other))
            .for_each(|old| clear(&old));
        for (name, file) in contents.iter().filter(|(name, _)| !folder.join(name).exists()) {
            let (to, draft) = (folder.join(name), parent.join("new"));
            fs::create_dir_all(&folder)?;
            // The cache may be on another volume. Ours may be needed under two names, and a loader that saw one file
            // would take them for one library.
            let is_linked = kit.is_none_or(|kit| *file != kit.library) && fs::hard_link(file, &to).is_ok();
            if !is_linked {
                fs::copy(file, &draft)?;
                files::rename(&draft, &to).map_err(cannot("write", &to))?;
            }
        }
        Ok(Self { original, folder })
    }

    /// Where the copy of a file is. Only those in the backend's folder have one.
    pub fn of(&self, file: &Path) -> Result<PathBuf> {
        let name = file.file_name().filter(|_| file.parent() == Some(&self.original));
        let fault = || format!("is not in {}, with the CPU backend; use `ggml-fat use`", self.original.display());
        name.map(|name| self.folder.join(name)).ok_or_else(|| Error::Unusable { path: file.into(), fault: fault() })
    }

    pub fn install(&self, original: &Install) -> Result<Install> {
        Ok(Install {
            base: self.of(&original.base)?,
            registry: original.registry.as_ref().map(|file| self.of(file)).transpose()?,
            backend: match &original.backend {
                Backend::Linked(file) => Backend::Linked(self.of(file)?),
                Backend::Loaded(_) => Backend::Loaded(self.folder.clone()),
            },
            others: original.others.iter().map(|file| self.of(file)).collect::<Result<_>>()?,
            program_folder: None,
            ..original.clone()
        })
    }
}

/// Each path in the mirror, and the file that goes there.
fn contents(install: &Install, kit: Option<&Kit>) -> BTreeMap<PathBuf, PathBuf> {
    let name = |file: &Path| PathBuf::from(file.file_name().unwrap_or_default());
    let mut all: BTreeMap<_, _> = files_in(install.folder()).into_iter().map(|file| (name(&file), file)).collect();
    all.retain(|_, file| file.is_file());
    match (&install.backend, kit) {
        (Backend::Linked(_), _) => {
            let backend = |file: &Path| kit.map_or_else(|| original_of(file), |kit| kit.library.clone());
            all.extend(install.linked_files().iter().map(|file| (name(file), backend(file))));
        }
        (Backend::Loaded(_), Some(kit)) => {
            all.retain(|name, _| !["cpu", "blas"].iter().any(|backend| stand_in::is_backend(name, backend)));
            all.insert(added_name("cpu").into(), kit.library.clone());
        }
        (Backend::Loaded(_), None) => {
            all.retain(|name, _| !["cpu", "blas"].iter().any(|it| name.ends_with(added_name(it))));
        }
    }
    all
}

/// Removes an earlier mirror, but for any files that its program wrote there.
fn clear(folder: &Path) {
    for path in files_in(folder).into_iter().filter(|path| path.is_file()).chain([folder.join(stand_in::FOLDER)]) {
        files::remove(&path).ok();
    }
    fs::remove_dir(folder).ok();
}
