//! Switching one ggml and putting it back: the checks, the changes, and the proof.

use crate::child::Computing;
use crate::folder::{Content, Folder, Traces, added_name, check_unused};
use crate::hook::{self, Hook};
use crate::target::files_in;
use crate::{Backend, Change, Error, Install, Kit, Result, Target, examine, remembered};
use fs_err as fs;
use ggml_fat_platform::ownership;
use ggml_fat_sys::stand_in;
use std::path::{Path, PathBuf};

/// Whether a switch is to outlive an upgrade, where the program's ecosystem has a place for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the type says what they are")]
pub enum Hooks {
    Make,
    Omit,
}

/// What [`switch`] did.
#[derive(Debug)]
pub struct Switched {
    /// Empty if nothing was left to do.
    pub changes: Vec<Change>,
    /// The proof.
    pub computing: Computing,
    /// Whether a BLAS backend was at work before, and no longer is.
    pub turned_blas_off: bool,
}

struct Plan {
    replaced: Vec<PathBuf>,
    added: Vec<PathBuf>,
    library: Vec<u8>,
    hooks: Vec<Hook>,
    changes: Vec<Change>,
}

impl Plan {
    fn new(target: &Target, install: &Install, kit: &Kit, hooks: Hooks) -> Result<Self> {
        install.check(target, kit)?;
        let (folder, traces) = (install.folder(), Traces::of(install.folder())?);
        if install.is_guess {
            return Err(Error::Nowhere(install.base.clone()));
        }
        let mut replaced = install.linked_files();
        // A program that was built with our library has no other, and is left as it is.
        replaced.retain(|file| Content::of(file) != Content::Ours || traces.has_replaced(file));
        for file in &replaced {
            if let Some(package) = ownership::package_of(file) {
                return Err(Error::Packaged { file: file.clone(), package });
            }
        }
        let mut added = Vec::new();
        if let Backend::Loaded(_) = install.backend {
            // These outscore the program's own backends, which can therefore stay where they are.
            let backends = ["cpu"].into_iter().chain(has_blas(install).then_some("blas"));
            added.extend(backends.map(|backend| folder.join(added_name(backend))));
        }
        let library = fs::read(&kit.library)?;
        if replaced.is_empty() && added.is_empty() {
            return Ok(Self { replaced, added, library, hooks: Vec::new(), changes: Vec::new() });
        }
        if !ownership::can_write(folder) {
            return Err(Error::ReadOnly(folder.into()));
        }
        let hooks = if hooks == Hooks::Make { Hook::all_for(target, install) } else { Vec::new() };
        let mut changes = traces.plan(&replaced, &added, &library)?;
        changes.extend(hooks.iter().filter_map(Hook::change));
        check_unused(&changes)?;
        Ok(Self { replaced, added, library, hooks, changes })
    }
}

fn has_blas(install: &Install) -> bool {
    files_in(install.folder()).iter().chain(&install.others).any(|file| stand_in::is_backend(file, "blas"))
}

/// What [`switch`] would change, or why it would refuse. Nothing is written.
pub fn plan(target: &Target, install: &Install, kit: &Kit, hooks: Hooks) -> Result<Vec<Change>> {
    Plan::new(target, install, kit, hooks).map(|plan| plan.changes)
}

/// Switches a ggml to the kit, and has it compute in a child process. If that fails, the folder is put back as the
/// program came.
pub fn switch(target: &Target, install: &Install, kit: &Kit, hooks: Hooks) -> Result<Switched> {
    let Plan { replaced, added, library, hooks, changes } = Plan::new(target, install, kit, hooks)?;
    let written = [&replaced[..], &added].concat();
    if written.is_empty() {
        return Ok(Switched { changes, computing: prove(install, &install.linked_files())?, turned_blas_off: false });
    }
    let had_blas = has_blas(install) && examine(install).is_ok_and(|before| before.blas);
    let folder = Folder::lock(install.folder())?;
    let outcome = folder.switch(&replaced, &added, &library, &install.base).and_then(|()| prove(install, &written));
    let computing = outcome.map_err(|error| match folder.undo(false) {
        Ok(_) => Error::PutBack { folder: install.folder().into(), cause: error.to_string() },
        Err(second) => Error::Child(format!("{error}\nNor could it be put back: {second}")),
    })?;
    remembered::remember(&target.path, install.folder());
    if !hooks.is_empty() {
        hook::install_keeper(kit)?;
        hooks.iter().try_for_each(Hook::write)?;
    }
    hook::stamp(install.folder());
    Ok(Switched { turned_blas_off: had_blas && !computing.blas, changes, computing })
}

/// Fails unless the ggml, choosing as it does in its program, computes with one of the files.
fn prove(install: &Install, files: &[PathBuf]) -> Result<Computing> {
    let computing = examine(install).map_err(|error| Error::Unproven(error.to_string()))?;
    if computing.tier.is_none() || !files.iter().any(|file| file.canonicalize().is_ok_and(|it| it == computing.library))
    {
        return Err(Error::Unproven(format!("ggml still computes with {}", computing.library.display())));
    }
    Ok(computing)
}

/// If a file of ours in a switched folder is damaged or gone, makes the program run again on its own backend, so that
/// it can be found and switched anew. With `dry_run`, it only says how.
pub fn mend(folder: &Path, dry_run: bool) -> Result<Vec<Change>> {
    if Traces::of(folder)?.are_damaged() { Folder::lock(folder)?.mend(dry_run) } else { Ok(Vec::new()) }
}

/// Puts a switched folder back as the program came, removes its hooks, and says how. With `dry_run`, it only says.
pub fn undo(folder: &Path, dry_run: bool) -> Result<Vec<Change>> {
    let locked = Traces::exist(folder).then(|| Folder::lock(folder)).transpose()?;
    let undo = |dry_run| locked.as_ref().map_or(Ok(Vec::new()), |locked| locked.undo(dry_run));
    let (mut changes, hooks) = (undo(true)?, hook::present(folder));
    if !dry_run {
        // A hook that outlived a kill would switch the folder again.
        hooks.iter().try_for_each(|file| hook::delete(file))?;
        changes = undo(false)?;
        remembered::forget(folder);
    }
    changes.extend(hooks.into_iter().map(Change::Remove));
    Ok(changes)
}

/// What a hook does: if an upgrade has undone the switch of `folder`, switches the ggml whose base library is in `home`
/// again. Both are relative to `root`, which is a target. It gives the folders that it switched.
///
/// A package manager may be at work, so a file that is missing or damaged is left as it is.
pub fn keep(root: &Path, home: &Path, folder: &Path, kit: &Kit) -> Result<Vec<PathBuf>> {
    let real = |path: &Path| root.canonicalize().unwrap_or(root.into()).join(path).components().collect::<PathBuf>();
    let (home, folder) = (real(home), real(folder));
    let again = || {
        if Traces::of(&folder)?.are_intact() {
            return Ok(Vec::new());
        }
        let (target, mut switched) = (Target::find(root)?, Vec::new());
        for install in target.installs.iter().filter(|install| install.home() == home) {
            switch(&target, install, kit, Hooks::Make)?;
            switched.push(install.folder().to_owned());
        }
        // The upgrade has moved the backends.
        if !switched.is_empty() && !switched.contains(&folder) {
            undo(&folder, false)?;
        }
        Ok(switched)
    };
    let outcome = again();
    // A failure is told once, and not at every start.
    if !matches!(outcome, Err(Error::InUse(_))) {
        hook::stamp(&folder);
    }
    outcome
}
