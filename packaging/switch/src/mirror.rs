//! A second copy of a program's binaries with another CPU backend, for a system that cannot swap one as it is loaded.
//!
//! It lies in the user's cache, under a path that stays the same while the files do, since a firewall knows a program
//! by its path.

use crate::error::IoContext;
use crate::target::files_in;
use crate::{Backend, Error, Install, Kit, Result};
use ggml_fat_loader::stand_in;
use ggml_fat_packaging::Sha256;
use ggml_fat_platform::{files, in_use, names, ownership};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub(crate) struct Mirror {
    original: PathBuf,
    folder: PathBuf,
}

impl Mirror {
    /// Mirrors the install's folder with the kit as its CPU backend, or with none, the backend that it came with.
    pub fn new(install: &Install, kit: Option<&Kit>) -> Result<Self> {
        let original = install.folder().to_owned();
        let key = |text: String| format!("{:.12}", Sha256::of(text).to_string());
        let contents = contents(install, kit);
        let state = |file: &PathBuf| fs::metadata(file).map(|found| files::fingerprint(&found)).ok();
        let states: Vec<_> = contents.iter().map(|(name, file)| (name, state(file))).collect();
        let parent = files::cache_home().ok_or(Error::NoCache)?.join("ggml-fat-run");
        let parent = parent.join(key(format!("{} {}", original.display(), kit.is_some())));
        fs::create_dir_all(&parent).cannot("create", &parent)?;
        let _lock = ownership::lock_folder(&parent).cannot("lock", &parent)?;
        let folder = parent.join(key(format!("{states:?}")));
        let others = parent.read_dir().cannot("read", &parent)?.flatten().map(|entry| entry.path());
        others
            .filter(|other| *other != folder && other.is_dir() && !in_use::is_held(other))
            .for_each(|old| clear(&old));
        for (name, file) in contents.iter().filter(|(name, _)| !folder.join(name).exists()) {
            let (to, draft) = (folder.join(name), parent.join("new"));
            fs::create_dir_all(to.with_file_name("")).cannot("create", &folder)?;
            // The cache may be on another volume.
            let copy = |_| fs::copy(file, &draft).and_then(|_| files::rename(&draft, &to));
            fs::hard_link(file, &to).or_else(copy).cannot("write", &to)?;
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
        })
    }
}

/// Each path in the mirror, and the file that goes there.
fn contents(install: &Install, kit: Option<&Kit>) -> BTreeMap<PathBuf, PathBuf> {
    let name = |file: &Path| PathBuf::from(file.file_name().unwrap_or_default());
    let mut all: BTreeMap<_, _> = files_in(install.folder()).into_iter().map(|file| (name(&file), file)).collect();
    all.retain(|_, file| file.is_file());
    match (&install.backend, kit) {
        (Backend::Linked(cpu), _) => {
            let backend = kit.map(|kit| kit.stand_in.clone()).or_else(|| install.original());
            all.extend(backend.map(|backend| (name(cpu), backend)));
        }
        (Backend::Loaded(_), Some(kit)) => {
            all.retain(|name, _| !["cpu", "blas"].iter().any(|backend| stand_in::is_backend(name, backend)));
            all.insert(names::library("ggml-cpu-fat").into(), kit.stand_in.clone());
        }
        (Backend::Loaded(_), None) => all.retain(|_, file| !crate::journal::is_stand_in(file)),
    }
    if let Some(kit) = kit {
        let names = kit.tiers.iter().map(|tier| tier.file_name());
        all.extend(names.map(|name| (stand_in::variants("".as_ref()).join(&name), kit.folder.join(name))));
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
