//! One ggml on the disk, and the questions that are put to it.

use crate::binary::Binary;
use crate::child::{self, Computing, Route, Task};
use crate::search::is_ggml;
use crate::target::files_in;
use crate::{Error, Kit, Result, Target, journal};
use ggml_fat_loader::stand_in;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// How a ggml gets its CPU backend.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// It is linked to this file.
    Linked(PathBuf),
    /// It loads the best that it finds in this folder.
    Loaded(PathBuf),
}

/// The libraries of one ggml.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Install {
    /// The library with the tensors.
    pub base: PathBuf,
    /// The library with the list of backends, unless the program has that built in or does without.
    pub registry: Option<PathBuf>,
    /// Its CPU backend.
    pub backend: Backend,
    /// The other backends that the registry is linked to.
    pub(crate) others: Vec<PathBuf>,
}

impl Install {
    /// The only folder that switching changes.
    pub fn folder(&self) -> &Path {
        match &self.backend {
            Backend::Linked(file) => file.parent().unwrap_or(file),
            Backend::Loaded(folder) => folder,
        }
    }

    pub(crate) fn is_switched(&self) -> bool {
        self.folder().join(stand_in::FOLDER).is_dir()
    }

    /// The files that the stand-in would replace: the linked CPU backend and any copies of it. A link is one of them
    /// only if it leads out of the folder, to a file that others may share.
    pub(crate) fn linked_files(&self) -> Vec<PathBuf> {
        let Backend::Linked(cpu) = &self.backend else { return Vec::new() };
        let own_name = |path: &Path| Binary::read(path).and_then(|binary| binary.own_name);
        let leads_to_neighbour = |path: &Path| {
            let next = path.read_link().ok().map(|next| self.folder().join(next));
            next.and_then(|next| next.parent()?.canonicalize().ok()).is_some_and(|folder| folder == self.folder())
        };
        let (name, real) = (own_name(cpu), cpu.canonicalize().ok());
        let is_same = |path: &Path| path.canonicalize().ok() == real || name.is_some() && own_name(path) == name;
        let files = files_in(self.folder()).into_iter().filter(|path| stand_in::is_backend(path, "cpu"));
        files.filter(|path| !leads_to_neighbour(path) && is_same(path)).collect()
    }

    /// The linked CPU backend that the program came with, wherever that now is.
    pub(crate) fn original(&self) -> Option<PathBuf> {
        let files = self.linked_files();
        let file = files.first()?;
        Some(if journal::is_stand_in(file) { journal::kept(file) } else { file.clone() })
    }

    /// Changes nothing, and fails unless the kit computes in this ggml and has all that its users call.
    pub(crate) fn check(&self, target: &Target, kit: &Kit) -> Result<()> {
        let trial = child::ask::<Computing>(self, Route::Directly(kit.stand_in.clone()), Task::Product, |_| Ok(()));
        trial.map_err(|cause| Error::Unserved { base: self.base.clone(), cause: cause.to_string() })?;
        let exports = |path: &Path| Binary::read(path).unwrap_or_default().exports;
        let Some(theirs) = self.original().map(|original| exports(&original)) else { return Ok(()) };
        let lacking = &(&theirs - &exports(&kit.stand_in)) - &exports(&self.base);
        // Any program that is installed with it may be linked to it, not only the one that was named.
        let neighbours = [".", "../bin"].into_iter().filter_map(|name| self.folder().join(name).canonicalize().ok());
        let mut users = target.files.clone();
        users.extend(neighbours.flat_map(|folder| files_in(&folder)));
        for user in users {
            let binary = Binary::read_if(&user, |binary| binary.needed.iter().any(|name| is_ggml(name.as_ref())));
            let names: Vec<_> = (&binary.unwrap_or_default().imports & &lacking).into_iter().collect();
            if !names.is_empty() {
                return Err(Error::Imports { user, names: names.join(", ") });
            }
        }
        Ok(())
    }
}

/// Has the ggml choose its CPU backend as it would in its program, and compute a matrix product with it.
pub fn examine(install: &Install) -> Result<Computing> {
    child::ask(install, Route::AsInstalled, Task::Product, |_| Ok(()))
}
