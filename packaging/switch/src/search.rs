//! Finding each ggml among a target's files, and how it gets its CPU backend.

use crate::binary::{self, Binary};
use crate::target::{files_in, linked_to};
use crate::{Backend, Error, Install, Target};
use ggml_fat_loader::stand_in::is_backend;
use ggml_fat_platform::names;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Only the library with the list of backends exports this.
const REGISTRY: &str = "ggml_backend_reg_count";
/// Only the library with the tensors exports this.
const BASE: &str = "ggml_tensor_overhead";

/// A library's name with no prefix, suffix or version after it; empty for any other file.
pub(crate) fn stem(path: &Path) -> &str {
    path.file_name().and_then(|name| names::library_stem(name.to_str()?)).unwrap_or_default()
}

pub(crate) fn is_ggml(path: &Path) -> bool {
    stem(path).starts_with("ggml")
}

fn is_base(path: &Path) -> bool {
    stem(path).starts_with("ggml-base")
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// One for each folder that would be switched.
pub(crate) fn installs(target: &Target) -> Vec<Install> {
    let libraries = || target.files.iter().filter(|path| is_ggml(path));
    let registries = libraries().filter_map(|path| Some((path, Binary::read(path)?)));
    let mut registries: Vec<_> = registries.filter(|(_, binary)| binary.exports.contains(REGISTRY)).collect();
    // Of a library's links and copies, programs load the one that has its own name.
    registries.sort_by_key(|(path, binary)| !binary.own_name.as_ref().is_some_and(|name| path.ends_with(name)));
    let mut found: Vec<_> = registries.iter().flat_map(|(path, binary)| around(target, path, binary)).collect();
    if registries.is_empty() {
        let bases = libraries().filter(|path| is_base(path) && binary::exports(path, BASE));
        found.extend(bases.flat_map(|base| with_no_registry(target, base)));
    }
    // A wheel may keep spare copies that link to those it uses.
    found.sort_by_key(|install| install.registry.as_deref().map(folder_of) != Some(install.folder()));
    let mut by_folder = BTreeMap::new();
    for install in found {
        by_folder.entry(install.folder().to_owned()).or_insert(install);
    }
    by_folder.into_values().collect()
}

fn around(target: &Target, registry: &Path, binary: &Binary) -> Vec<Install> {
    let own = linked_to(registry);
    let resolve = |name: &String| {
        let linked = target.linked.iter().chain(&own).find(|path| path.ends_with(name)).cloned();
        linked.or_else(|| Some(registry.with_file_name(name)).filter(|beside| beside.is_file()))
    };
    let mut needed: Vec<_> = binary.needed.iter().filter(|name| is_ggml(name.as_ref())).filter_map(resolve).collect();
    let Some(base) = needed.extract_if(.., |path| is_base(path)).next() else { return Vec::new() };
    let cpu = needed.extract_if(.., |path| is_backend(path, "cpu")).next();
    let backends = cpu.map_or_else(|| backend_folders(target, &base), |cpu| vec![Backend::Linked(cpu)]);
    let install =
        |backend| Install { base: base.clone(), registry: Some(registry.into()), backend, others: needed.clone() };
    backends.into_iter().map(install).collect()
}

/// A program may link only the base and the CPU backend, or have the registry built in.
fn with_no_registry(target: &Target, base: &Path) -> Vec<Install> {
    let is_linkable = |path: &&PathBuf| is_backend(path, "cpu") && !binary::exports(path, "ggml_backend_score");
    let cpu = target.linked.iter().find(|path| is_backend(path, "cpu"));
    let cpu = cpu.or_else(|| target.files.iter().filter(|path| folder_of(path) == folder_of(base)).find(is_linkable));
    let backends = cpu.map_or_else(|| backend_folders(target, base), |cpu| vec![Backend::Linked(cpu.clone())]);
    let install = |backend| Install { base: base.into(), registry: None, backend, others: Vec::new() };
    backends.into_iter().map(install).collect()
}

/// The folders that a ggml loads its backends from. A build may name any, so they are known by holding its CPU
/// backends: wherever the program finds those, it finds the stand-in.
fn backend_folders(target: &Target, base: &Path) -> Vec<Backend> {
    let (home, name) = (folder_of(base), Binary::read(base).and_then(|base| base.own_name));
    let is_its_backend = |path: &PathBuf| {
        let fits = |needed: &String| !is_base(needed.as_ref()) || name.as_ref().is_none_or(|name| name == needed);
        is_backend(path, "cpu") && Binary::read_if(path, |binary| binary.needed.iter().all(fits)).is_some()
    };
    let beside_program = target.program.as_deref().map(folder_of);
    // A folder with a base library of its own is another install, which was not named.
    let is_its_folder = |folder: &PathBuf| {
        let files = files_in(folder);
        let is_near = folder == home || Some(&**folder) == beside_program;
        files.iter().any(is_its_backend) && (is_near || !files.iter().any(|file| is_base(file)))
    };
    let with_backends = |folders: Vec<PathBuf>| {
        let real = folders.into_iter().filter_map(|folder| folder.canonicalize().ok());
        let found: BTreeSet<_> = real.filter(is_its_folder).collect();
        (!found.is_empty()).then_some(found)
    };
    let private = home.join("ggml").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let usual = [".", "ggml", "../bin", "../libexec"].map(|relative| home.join(relative));
    let found = with_backends(private.chain(usual).chain(beside_program.map(Into::into)).collect());
    let elsewhere = || target.files.iter().filter(|path| is_backend(path, "cpu")).map(|path| folder_of(path).into());
    let found = found.or_else(|| with_backends(elsewhere().collect()));
    let found = found.unwrap_or_else(|| [beside_program.unwrap_or(home).into()].into());
    found.into_iter().map(Backend::Loaded).collect()
}

/// The refusal for a target with no ggml that could be switched.
pub(crate) fn why_none(target: &Target) -> Error {
    const HINTS: [&str; 5] = ["llama", "whisper", "kobold", "ggml", "diffusion"];
    let files = || target.program.iter().chain(&target.linked).chain(&target.files);
    let is_undivided = |path: &&PathBuf| is_ggml(path) && !is_base(path) && binary::exports(path, BASE);
    if let Some(library) = files().find(is_undivided) {
        return Error::Undivided(library.clone());
    }
    let is_likely = |path: &&PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        Some(*path) == target.program.as_ref() || HINTS.iter().any(|hint| name.contains(hint))
    };
    // A message that every ggml has. It is joined here, or this program would hold it too.
    let message = ["not enough space in the context's", "memory pool"].join(" ");
    let holds_ggml = |path: &&PathBuf| {
        Binary::read(path).is_some()
            && fs::read(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, message.as_bytes()).is_some())
    };
    let built_in = files().filter(is_likely).find(holds_ggml);
    built_in.map_or_else(|| Error::NoGgml(target.path.clone()), |path| Error::Static(path.clone()))
}
