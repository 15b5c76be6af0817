//! Finding each ggml among a target's files, and how it gets its CPU backend.

use crate::folder::added_name;
use crate::target::{files_in, linked_to};
use crate::{Backend, Error, Install, Target, loading};
use ggml_fat_loader::binary::{self, Binary};
use ggml_fat_platform::names;
use ggml_fat_sys::function::{IN_BASE, IN_REGISTRY};
use ggml_fat_sys::stand_in::{MARKER, is_backend};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// A library's name with no prefix, suffix or version after it; empty for any other file.
pub(crate) fn stem(path: &Path) -> &str {
    path.file_name().and_then(|name| names::library_stem(name.to_str()?)).unwrap_or_default()
}

pub(crate) fn is_ggml(path: &Path) -> bool {
    stem(path).starts_with("ggml")
}

pub(crate) fn is_base(path: &Path) -> bool {
    stem(path).starts_with("ggml-base")
}

/// Whether a file's name is like those of ggml's programs and libraries.
pub(crate) fn is_suggestive(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    ["llama", "whisper", "kobold", "ggml", "diffusion"].iter().any(|hint| name.contains(hint))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// One for each folder that would be switched.
pub(crate) fn installs(target: &Target) -> Vec<Install> {
    let libraries = || target.files.iter().filter(|path| is_ggml(path));
    let registries = libraries().filter_map(|path| Some((path, Binary::read(path)?)));
    let mut registries: Vec<_> = registries.filter(|(_, binary)| binary.exports.contains(IN_REGISTRY.name())).collect();
    // Of a library's links and copies, programs load the one that has its own name.
    registries.sort_by_key(|(path, binary)| !binary.own_name.as_ref().is_some_and(|name| path.ends_with(name)));
    let mut seen = BTreeSet::new();
    registries.retain(|(path, binary)| seen.insert((folder_of(path), binary.own_name.clone())));
    let mut found: Vec<_> = registries.iter().flat_map(|(path, binary)| around(target, path, binary)).collect();
    if registries.is_empty() {
        let bases = libraries().filter(|path| is_base(path) && binary::exports(path, IN_BASE.name()));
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

/// The file that a registry gets when it needs `name`.
fn resolve(target: &Target, registry: &Path, own: &[PathBuf], name: &str) -> Option<PathBuf> {
    let named = |files: &[PathBuf]| files.iter().find(|path| path.ends_with(name)).cloned();
    // A binding may open its libraries by path, in order, and each is then known by its own name, not its file's.
    let answers_to_it =
        |path: &PathBuf| is_ggml(path) && Binary::header(path).is_some_and(|it| it.own_name.as_deref() == Some(name));
    named(&target.linked)
        .or_else(|| named(own).filter(|path| target.files.contains(path)))
        .or_else(|| Some(registry.with_file_name(name)).filter(|beside| beside.is_file()))
        .or_else(|| files_in(folder_of(registry)).into_iter().find(answers_to_it))
        .or_else(|| named(own))
        .or_else(|| target.files.iter().find(|path| answers_to_it(path)).cloned())
}

fn around(target: &Target, registry: &Path, binary: &Binary) -> Vec<Install> {
    let (own, names) = (linked_to(registry), binary.needed.iter().filter(|name| is_ggml(name.as_ref())));
    let mut needed: Vec<_> = names.filter_map(|name| resolve(target, registry, &own, name)).collect();
    let Some(base) = needed.extract_if(.., |path| is_base(path)).next() else { return Vec::new() };
    let found = needed.extract_if(.., |path| is_backend(path, "cpu")).next();
    let missing =
        || binary.needed.iter().find(|name| is_backend(name.as_ref(), "cpu")).map(|it| registry.with_file_name(it));
    let ggml = Install { registry: Some(registry.into()), others: needed, ..Install::new(target, &base) };
    with_backend(target, ggml, found.or_else(missing))
}

/// A program may link only the base and the CPU backend, or have the registry built in.
fn with_no_registry(target: &Target, base: &Path) -> Vec<Install> {
    let is_linkable = |path: &&PathBuf| {
        is_backend(path, "cpu")
            && (!binary::exports(path, "ggml_backend_score")
                || !path.ends_with(added_name("cpu")) && binary::exports(path, MARKER))
    };
    let cpu = target.linked.iter().find(|path| is_backend(path, "cpu"));
    let cpu = cpu.or_else(|| target.files.iter().filter(|path| folder_of(path) == folder_of(base)).find(is_linkable));
    with_backend(target, Install::new(target, base), cpu.cloned())
}

fn with_backend(target: &Target, ggml: Install, linked: Option<PathBuf>) -> Vec<Install> {
    match linked {
        Some(cpu) => vec![Install { backend: Backend::Linked(cpu), ..ggml }],
        None => loading::installs(target, &ggml),
    }
}

/// The refusal for a target with no ggml that could be switched.
pub(crate) fn why_none(target: &Target) -> Error {
    let files = || target.program.iter().chain(&target.linked).chain(&target.files);
    let is_undivided = |path: &&PathBuf| is_ggml(path) && !is_base(path) && binary::exports(path, IN_BASE.name());
    if let Some(library) = files().find(is_undivided) {
        return Error::Undivided(library.clone());
    }
    let is_likely = |path: &&PathBuf| Some(*path) == target.program.as_ref() || is_suggestive(path);
    // A message that every ggml has, and our mark. Each is joined here, or this program would hold it too.
    let [message, mark] =
        [["not enough space in the context's", "memory pool"], ["ggml-fat kernels", "of "]].map(|it| it.join(" "));
    let built_in = files().filter(is_likely).filter(|path| Binary::header(path).is_some()).find_map(|path| {
        let bytes = fs::read(path).ok()?;
        let holds = |text: &str| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
        holds(&message)
            .then(|| if holds(&mark) { Error::BuiltWithOurs(path.clone()) } else { Error::Static(path.clone()) })
    });
    built_in.unwrap_or_else(|| Error::NoGgml(target.path.clone()))
}
