//! Switching one ggml: the checks, the changes, and the proof.

use crate::binary::{self, Binary};
use crate::child::Computing;
use crate::error::IoContext;
use crate::journal::{Change, Folder, check_unused};
use crate::target::files_in;
use crate::{Backend, Error, Install, Kit, Result, Target, examine};
use ggml_fat_loader::stand_in;
use ggml_fat_platform::{names, ownership};
use std::fs;
use std::path::Path;

/// What [`switch`] would change, or why it would refuse. Nothing is written.
pub fn plan(target: &Target, install: &Install, kit: &Kit) -> Result<Vec<Change>> {
    install.check(target, kit)?;
    let (folder, replaced) = (install.folder(), install.linked_files());
    for file in &replaced {
        if let Some(package) = ownership::package_of(file) {
            return Err(Error::Packaged { file: file.clone(), package });
        }
    }
    if !ownership::can_write(folder) {
        return Err(Error::ReadOnly(folder.into()));
    }
    let mut changes = vec![Change::Add(folder.join(stand_in::FOLDER))];
    if let Backend::Loaded(_) = install.backend {
        // These outscore the program's own backends, which can therefore stay where they are.
        let has_blas = files_in(folder).iter().any(|file| stand_in::is_backend(file, "blas"));
        let backends = ["cpu"].into_iter().chain(has_blas.then_some("blas"));
        changes.extend(backends.map(|name| Change::Add(folder.join(names::library(&format!("ggml-{name}-fat"))))));
    }
    changes.extend(replaced.into_iter().map(Change::Replace));
    check_unused(&changes).map(|()| changes)
}

/// Switches a ggml to the kit, and has it compute in a child process. If anything fails, the folder is put back as the
/// program came.
pub fn switch(target: &Target, install: &Install, kit: &Kit) -> Result<(Vec<Change>, Computing)> {
    let changes = plan(target, install, kit)?;
    let folder = Folder::lock(install.folder())?;
    let journal = folder.journal()?;
    let attempt = || {
        folder.announce(journal, &changes)?;
        apply(&folder, install, kit, &changes)?;
        prove(install)
    };
    match attempt() {
        Ok(computing) => Ok((changes, computing)),
        Err(error) => folder.undo(false).and(Err(error)),
    }
}

/// The variants go first, so that a stand-in is never without them.
fn apply(folder: &Folder, install: &Install, kit: &Kit, changes: &[Change]) -> Result<()> {
    let read = |path: &Path| fs::read(path).cannot("read", path);
    let variants = stand_in::variants(install.folder());
    let names: Vec<_> = kit.tiers.iter().map(|tier| tier.file_name()).collect();
    for name in &names {
        folder.put(&variants.join(name), &read(&kit.folder.join(name))?)?;
    }
    for stale in files_in(&variants).iter().filter(|file| !names.iter().any(|name| file.ends_with(name))) {
        fs::remove_file(stale).cannot("remove", stale)?;
    }
    let library = read(&kit.stand_in)?;
    for change in changes {
        match change {
            Change::Add(file) if !file.ends_with(stand_in::FOLDER) => folder.put(file, &library)?,
            Change::Replace(file) => {
                // A host that opens its libraries by path finds them again by this name.
                let name = Binary::read(file).and_then(|binary| binary.own_name);
                let name = name.unwrap_or_else(|| file.file_name().unwrap_or_default().to_string_lossy().into_owned());
                let fault =
                    || Error::Unusable { path: kit.stand_in.clone(), fault: format!("cannot be called {name}") };
                folder.replace(file, &binary::renamed(&library, &name).ok_or_else(fault)?)?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn prove(install: &Install) -> Result<Computing> {
    let unproven = |cause| Error::Unproven { folder: install.folder().into(), cause };
    let computing = examine(install).map_err(|error| unproven(error.to_string()))?;
    if !computing.library.starts_with(stand_in::variants(install.folder())) {
        return Err(unproven(format!("ggml still computes with {}", computing.library.display())));
    }
    Ok(computing)
}
