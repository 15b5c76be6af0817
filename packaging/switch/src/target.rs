//! From what the user names to the files among which its ggml may be.

use crate::binary::Binary;
use crate::error::IoContext;
use crate::{Error, Install, Result, search};
use ggml_fat_loader::stand_in;
use ggml_fat_platform::{linker, names};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use walkdir::WalkDir;

/// The most files that are looked through in one folder.
const MAX_FILES: usize = 1_000_000;
const CONDA_MARKER: &str = "conda-meta";
const NODE_MODULES: &str = "node_modules";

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
        let path = if name.exists() { std::path::absolute(name).cannot("find", name)? } else { on_path(name)? };
        if path.is_dir() {
            return Self::search(&path, None, &[(path.clone(), usize::MAX)]);
        }
        Self::of_program(&path, &environment(&path))
    }

    /// Only the folder's own files, with no search below it.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        Self::search(folder, None, &[(folder.into(), 1)])
    }

    /// What a program links, and failing that, what lies where programs keep the libraries that they open.
    pub(crate) fn of_program(path: &Path, environment: &[PathBuf]) -> Result<Self> {
        let program = path.canonicalize().cannot("find", path)?;
        let target = Self::search(path, Some(&program), &[])?;
        if !target.installs.is_empty() {
            return Ok(target);
        }
        let (beside, name) = (program.with_file_name(""), program.file_stem().unwrap_or_default());
        let mut folders = vec![(beside.join("lib"), 2), (beside.join("../lib").join(name), 2), (beside, 1)];
        folders.extend(environment.iter().map(|folder| (folder.clone(), usize::MAX)));
        folders.retain(|(folder, _)| folder.is_dir());
        Self::search(path, Some(&program), &folders)
    }

    fn search(path: &Path, program: Option<&Path>, folders: &[(PathBuf, usize)]) -> Result<Self> {
        let mut target = Self { path: path.into(), program: program.map(Into::into), ..Self::default() };
        if let Some(program) = program.filter(|program| Binary::read(program).is_some()) {
            target.linked = linked_to(program);
            target.files.extend(target.linked.iter().cloned().chain([program.into()]));
        }
        for (folder, depth) in folders {
            target.walk(&folder.canonicalize().cannot("find", folder)?, *depth)?;
        }
        target.installs = search::installs(&target);
        let switched = target.installs.iter().filter(|install| install.is_switched());
        target.switched.extend(switched.map(|install| install.folder().to_owned()));
        Ok(target)
    }

    /// Follows no link to a folder, since what lies behind one may be shared with other environments.
    fn walk(&mut self, root: &Path, depth: usize) -> Result<()> {
        root.read_dir().cannot("read", root)?;
        let mut entries = WalkDir::new(root).min_depth(1).max_depth(depth).into_iter();
        for _ in 0..MAX_FILES {
            let Some(entry) = entries.next() else { return Ok(()) };
            // What this user cannot read, the program cannot load.
            let Ok(entry) = entry else { continue };
            let (name, folder) = (entry.file_name().to_string_lossy(), entry.path().parent().unwrap_or(root));
            if !entry.file_type().is_dir() {
                if may_be_binary(&name) {
                    self.files.insert(entry.into_path());
                }
            } else if name == stand_in::FOLDER {
                self.switched.insert(folder.into());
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
    linker::libraries_of(binary).into_iter().filter_map(in_real_folder).collect()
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

/// The folders of the packages that an interpreter or a script may load; none for any other program.
fn environment(program: &Path) -> Vec<PathBuf> {
    let real = program.canonicalize().unwrap_or_default();
    let script = interpreter_of(program);
    if let Some(modules) = real.ancestors().find(|folder| folder.ends_with(NODE_MODULES)).filter(|_| script.is_some()) {
        // pnpm keeps a package's own dependencies further out, in the project's folder of this name.
        return vec![
            modules.ancestors().filter(|folder| folder.ends_with(NODE_MODULES)).last().unwrap_or(modules).into(),
        ];
    }
    let interpreter = script.as_deref().unwrap_or(program);
    let name = interpreter.file_name().unwrap_or_default().to_string_lossy();
    if name == names::program("node") {
        let start = if script.is_some() { real } else { std::env::current_dir().unwrap_or_default() };
        return Vec::from_iter(start.ancestors().map(|folder| folder.join(NODE_MODULES)).find(|found| found.is_dir()));
    }
    let is_python = name.starts_with("python");
    // A virtual environment's interpreter is a link out of it, so links are not followed here.
    let prefixes = [interpreter, program].into_iter().filter_map(|path| path.ancestors().nth(2));
    let mut prefixes = prefixes.filter(|_| is_python || script.is_some());
    match prefixes.find(|prefix| prefix.join("pyvenv.cfg").is_file() || prefix.join(CONDA_MARKER).is_dir()) {
        Some(prefix) => vec![prefix.into()],
        None if is_python => site_packages(interpreter),
        None if script.is_some() && is_python_named(program) => site_packages(program),
        None => Vec::new(),
    }
}

/// A version manager's `python` is a shell script.
fn is_python_named(program: &Path) -> bool {
    program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"))
}

/// The program that a script's first line names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut line = String::new();
    BufReader::new(File::open(script.is_file().then_some(script)?).ok()?.take(1024)).read_line(&mut line).ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace().filter(|word| !word.starts_with('-')).map(Path::new);
    let first = words.next()?;
    if first.ends_with("env") {
        words.next().map(|name| on_path(name).unwrap_or(name.into()))
    } else {
        Some(first.into())
    }
}

fn site_packages(python: &Path) -> Vec<PathBuf> {
    const ASK: &str = "import sys; print(*(p for p in sys.path if p.endswith('-packages')), sep='\\n')";
    let answer = Command::new(python).args(["-c", ASK]).stdin(Stdio::null()).output().map(|output| output.stdout);
    String::from_utf8_lossy(&answer.unwrap_or_default()).lines().map(PathBuf::from).collect()
}
