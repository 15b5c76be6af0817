//! Where a ggml that loads its backends looks for them.
//!
//! `ggml_backend_load_all` looks in a folder that may be compiled in, and in the program's. That can be tried in a child.
//! A caller that names a folder of its own cannot be tried, so its folder is known only by the backends that lie there.

use crate::child::{self, Route, Task};
use crate::folder::Content;
use crate::search::{folder_of, is_base};
use crate::target::{files_in, linked_to};
use crate::{Backend, Install, Target};
use ggml_fat_loader::binary::{self, Binary};
use ggml_fat_sys::stand_in::{self, is_backend};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// `ggml` with each folder that it loads a CPU backend from, or would if there were one.
pub(crate) fn installs(target: &Target, ggml: &Install) -> Vec<Install> {
    let at = |folder: &Path, program_folder: Option<&Path>| Install {
        backend: Backend::Loaded(folder.into()),
        program_folder: program_folder.map(Into::into),
        ..ggml.clone()
    };
    let stocked = stocked_folders(target, &ggml.base);
    let users = ggml.registry.as_deref().map(|registry| users(target, registry)).unwrap_or_default();
    let imports: BTreeSet<_> = users.iter().filter_map(|user| Binary::read(user)).flat_map(|it| it.imports).collect();
    let programs =
        if imports.contains("ggml_backend_load_all") { program_folders(&users, ggml) } else { BTreeSet::new() };
    let names_a_folder =
        ["ggml_backend_load_all_from_path", "ggml_backend_load"].iter().any(|it| imports.contains(*it));
    let trusted = if programs.is_empty() || names_a_folder { stocked.clone() } else { BTreeSet::new() };

    let mut found = Vec::new();
    for &beside in &programs {
        let is_plain = stocked.iter().eq([beside]);
        let folder = if is_plain { Some(beside.into()) } else { locate(&at(beside, Some(beside))) };
        // A backend that is put beside the program is found, whatever has become of the others.
        let folder = folder.or_else(|| trusted.is_empty().then(|| beside.into()));
        found.extend(folder.map(|folder| at(&folder, Some(beside))));
    }
    found.extend(trusted.iter().map(|folder| at(folder, None)));
    if found.is_empty() {
        found.push(Install { is_guess: true, ..at(ggml.home(), None) });
    }
    found
}

/// The folder from which the ggml takes its CPU backend, in a child that looks where its program does.
fn locate(install: &Install) -> Option<PathBuf> {
    let file: PathBuf = child::ask(install, Route::AsInstalled, Task::Locate, |_| Ok(())).ok()?;
    // The stand-in of an earlier release computes with a variant below it.
    let own = file.ancestors().find(|folder| folder.ends_with(stand_in::FOLDER));
    own.unwrap_or(&file).parent()?.canonicalize().ok()
}

/// The target's programs and libraries that are linked to the registry, directly or not.
fn users<'a>(target: &'a Target, registry: &Path) -> Vec<&'a Path> {
    let names_of = |file: &Path, header: Binary| {
        header.own_name.into_iter().chain(file.file_name().map(|name| name.to_string_lossy().into_owned()))
    };
    let mut rest: Vec<_> = target.files.iter().filter_map(|file| Some((&**file, Binary::header(file)?))).collect();
    let mut names: Vec<_> = names_of(registry, Binary::header(registry).unwrap_or_default()).collect();
    let mut users = Vec::new();
    while let Some(name) = names.pop() {
        for (file, header) in rest.extract_if(.., |(_, header)| header.needed.contains(&name)) {
            users.push(file);
            names.extend(names_of(file, header));
        }
    }
    users
}

/// The folders of the programs among `users` that get this ggml, and not another of its name.
fn program_folders<'a>(users: &[&'a Path], ggml: &Install) -> BTreeSet<&'a Path> {
    let is_program = |file: &Path| !file.is_symlink() && Binary::header(file).is_some_and(|it| it.is_program);
    let gets_it = |program: &Path| match linked_to(program).iter().find(|file| is_base(file)) {
        Some(base) => base.canonicalize().ok() == ggml.base.canonicalize().ok(),
        // A script gives it the libraries' folder, which is then near.
        None => [ggml.home(), folder_of(ggml.home())]
            .iter()
            .any(|near| [folder_of(program), folder_of(folder_of(program))].contains(near)),
    };
    let mut seen = BTreeSet::new();
    let programs = users.iter().filter(|file| is_program(file) && seen.insert(folder_of(file)));
    programs.filter(|program| gets_it(program)).map(|program| folder_of(program)).collect()
}

/// The folders that hold CPU backends of this ggml. Ours fit any ggml, so they count only in the usual places.
fn stocked_folders(target: &Target, base: &Path) -> BTreeSet<PathBuf> {
    let (home, name) = (folder_of(base), Binary::header(base).and_then(|base| base.own_name));
    let fits = |needed: &String| !is_base(needed.as_ref()) || name.as_ref().is_none_or(|name| name == needed);
    let is_its_backend =
        |path: &PathBuf| is_backend(path, "cpu") && path.is_file() && binary::needed(path).iter().all(fits);
    let beside_program = target.program.as_deref().map(folder_of);
    // A folder with a base library of its own is another install, which was not named.
    let is_its_folder = |folder: &PathBuf| {
        let files = files_in(folder);
        let is_near = folder == home || Some(&**folder) == beside_program;
        files.iter().any(is_its_backend) && (is_near || !files.iter().any(|file| is_base(file)))
    };
    let stocked = |folders: Vec<PathBuf>| -> BTreeSet<_> {
        folders.into_iter().filter_map(|folder| folder.canonicalize().ok()).filter(is_its_folder).collect()
    };
    let private = home.join("ggml").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let usual = [".", "ggml", "../bin", "../libexec"].map(|relative| home.join(relative));
    let found = stocked(private.chain(usual).chain(beside_program.map(Into::into)).collect());
    if !found.is_empty() {
        return found;
    }
    let theirs = target.files.iter().filter(|path| is_backend(path, "cpu") && Content::of(path) != Content::Ours);
    stocked(theirs.map(|path| folder_of(path).into()).collect())
}
