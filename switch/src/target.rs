//! From what the user names to the files among which its ggml may be.

use crate::folder::{Traces, name_before};
use crate::script::{self, CONDA_MARKER};
use crate::search::{self, folder_of, is_ggml};
use crate::{Error, Install, Result, remembered};
use fs_err as fs;
use ggml_fat_loader::binary::{self, Binary};
use ggml_fat_platform::files::cannot;
use ggml_fat_platform::{linker, names};
use ggml_fat_sys::stand_in;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// The most files that are looked through in one folder.
const MAX_FILES: usize = 1_000_000;
/// The most wrappers around one program that are followed.
const MAX_WRAPPERS: usize = 3;

/// A program, a folder or an environment, with each ggml that it has.
#[derive(Debug, Default)]
pub struct Target {
    /// In the order of their folders. It may be empty: see [`installs`](Self::installs).
    pub(crate) installs: Vec<Install>,
    pub(crate) path: PathBuf,
    pub(crate) program: Option<PathBuf>,
    /// The libraries that the program is linked to.
    pub(crate) linked: Vec<PathBuf>,
    /// Those, the program, and every file nearby that may be a library or a program. Only the last part of each path
    /// may be a link.
    pub(crate) files: BTreeSet<PathBuf>,
    /// The folders that `use` has been at, whether or not they still have a ggml.
    pub(crate) switched: BTreeSet<PathBuf>,
}

impl Target {
    /// Takes a path, or else the name of a program on `PATH`. An interpreter or a script stands for its environment.
    pub fn find(name: &Path) -> Result<Self> {
        let path =
            if name.exists() { std::path::absolute(name).map_err(cannot("find", name))? } else { on_path(name)? };
        let mut target = if path.is_dir() {
            Self::search(&path, None, &[(path.clone(), usize::MAX)])?
        } else {
            Self::of_program(&path, || script::environment(&path))?
        };
        let real = fs::canonicalize(&path)?;
        let is_in_other_environment =
            |folder: &Path| real.join(CONDA_MARKER).is_dir() && folder.starts_with(real.join("envs"));
        let is_its = |switch: &remembered::Switch| {
            switch.target == path
                || switch.folder.starts_with(&real) && !is_in_other_environment(&switch.folder)
                || target.installs.iter().any(|it| it.folder() == switch.folder)
        };
        let folders: Vec<_> = remembered::all().into_iter().filter(is_its).map(|switch| switch.folder).collect();
        target.switched.extend(folders);
        Ok(target)
    }

    /// Only the folder's own files, with no search below it.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        Self::search(folder, None, &[(folder.into(), 1)])
    }

    /// What a program links; or else what a program that it wraps does; or else what lies in its `environment`, and
    /// where programs keep the libraries that they open.
    pub(crate) fn of_program(path: &Path, environment: impl FnOnce() -> Vec<PathBuf>) -> Result<Self> {
        let program = fs::canonicalize(path)?;
        if let Some(target) = Self::linking(path, &program, MAX_WRAPPERS) {
            return Ok(target);
        }
        let (beside, name) = (program.with_file_name(""), program.file_stem().unwrap_or_default());
        let mut folders = vec![(beside.join("lib"), 2), (beside.join("../lib").join(name), 2), (beside.clone(), 1)];
        // The linker lists nothing if our library has been cut short.
        let needed = binary::needed(&program);
        let is_broken = |folder: &PathBuf| {
            needed
                .iter()
                .any(|name| search::is_suggestive(name.as_ref()) && folder.join(name).symlink_metadata().is_ok())
                && Traces::exist(folder)
        };
        folders
            .extend(["../lib", "../lib64"].map(|it| beside.join(it)).into_iter().filter(is_broken).map(|it| (it, 1)));
        folders.extend(environment().into_iter().map(|folder| (folder, usize::MAX)));
        folders.retain(|(folder, _)| folder.is_dir());
        Self::search(path, Some(&program), &folders)
    }

    /// None unless the program is linked to a ggml, or wraps one that is.
    fn linking(path: &Path, program: &Path, wrappers: usize) -> Option<Self> {
        let own = Self::search(path, Some(program), &[]).ok().filter(|target| !target.installs.is_empty());
        own.or_else(|| {
            let wrappers = wrappers.checked_sub(1)?;
            script::wrapped_by(program).iter().find_map(|inner| Self::linking(path, inner, wrappers))
        })
    }

    fn search(path: &Path, program: Option<&Path>, folders: &[(PathBuf, usize)]) -> Result<Self> {
        let mut target = Self { path: path.into(), program: program.map(Into::into), ..Self::default() };
        if let Some(program) = program.filter(|program| Binary::header(program).is_some()) {
            target.linked = linked_to(program);
            target.files.extend(target.linked.iter().cloned().chain([program.into()]));
        }
        for (folder, depth) in folders {
            target.walk(&fs::canonicalize(folder)?, *depth)?;
        }
        target.installs = search::installs(&target);
        let with_ggml = target.files.iter().filter(|file| is_ggml(file)).map(|file| folder_of(file));
        let with_ggml: BTreeSet<_> = with_ggml.chain(target.installs.iter().map(Install::folder)).collect();
        target.switched.extend(with_ggml.into_iter().filter(|folder| Traces::exist(folder)).map(Into::into));
        Ok(target)
    }

    /// Follows no link to a folder, since what lies behind one may be shared with other environments.
    fn walk(&mut self, root: &Path, depth: usize) -> Result<()> {
        fs::read_dir(root)?;
        let mut entries = WalkDir::new(root).min_depth(1).max_depth(depth).into_iter();
        for _ in 0..MAX_FILES {
            let Some(entry) = entries.next() else { return Ok(()) };
            // What this user cannot read, the program cannot load.
            let Ok(entry) = entry else { continue };
            let (name, folder) = (entry.file_name().to_string_lossy(), entry.path().parent().unwrap_or(root));
            if !entry.file_type().is_dir() {
                if may_be_binary(&name) {
                    self.files.insert(entry.into_path());
                } else if name_before(&name).is_some() {
                    self.switched.insert(folder.into());
                }
            } else if name == stand_in::FOLDER {
                self.switched.insert(folder.into());
                entries.skip_current_dir();
            } else if ["__pycache__", ".git"].contains(&&*name) {
                entries.skip_current_dir();
            } else if ["pkgs", "envs"].contains(&&*name) && folder.join(CONDA_MARKER).is_dir() {
                // A base environment holds conda's cache and the other environments.
                entries.skip_current_dir();
            }
        }
        Err(Error::TooLarge(root.into(), MAX_FILES))
    }

    /// Each ggml, or why there is none that could be switched.
    pub fn installs(&self) -> Result<&[Install]> {
        if self.installs.is_empty() { Err(search::why_none(self)) } else { Ok(&self.installs) }
    }

    /// Whether a file is the program, or a library that it is linked to.
    pub(crate) fn is_part(&self, file: &Path) -> bool {
        self.program.iter().chain(&self.linked).any(|part| part == file)
    }

    /// The folders that [`undo`](crate::undo()) has work in.
    pub fn switched_folders(&self) -> impl Iterator<Item = &Path> {
        self.switched.iter().map(PathBuf::as_path)
    }
}

pub(crate) fn on_path(name: &Path) -> Result<PathBuf> {
    which::which(name).map_err(|_| Error::NoTarget(name.into()))
}

/// The libraries that a binary would be loaded with.
pub(crate) fn linked_to(binary: &Path) -> Vec<PathBuf> {
    let in_real_folder = |path: PathBuf| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let libraries = linker::libraries_of(binary, linker_of(binary).as_deref(), binary::needed);
    libraries.into_iter().filter_map(in_real_folder).collect()
}

/// The linker that a binary needs, if it is not this process's: the one that it names, or one that its bundle carries.
pub(crate) fn linker_of(binary: &Path) -> Option<PathBuf> {
    let named = Binary::header(binary).and_then(|header| header.linker);
    linker::foreign(named.as_deref(), &[".", "lib", "../lib"].map(|near| folder_of(binary).join(near)))
}

/// The files of one folder that may be libraries or programs, in order.
pub(crate) fn files_in(folder: &Path) -> BTreeSet<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| may_be_binary(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect()
}

/// Whether a name is that of a program, a library, or an extension of Python or Node. Originals that `use` has set
/// aside are hidden, and so are left out.
fn may_be_binary(name: &str) -> bool {
    let extension = Path::new(name).extension().unwrap_or_default();
    let is_code = extension == std::env::consts::EXE_EXTENSION || extension == "node" || extension == "pyd";
    !name.starts_with('.') && (is_code || name.contains(names::LIBRARY_SUFFIX))
}
