//! Asking the app's own ggml whether it takes our variants, and what it has that they lack.

#![allow(unsafe_code, reason = "this module opens the app's libraries")]

use super::Config;
use super::errand::Errand;
use crate::audit::Binaries;
use crate::error::{error, fail};
use crate::progress::{step, warn};
use crate::tree::Globs;
use crate::{Progress, Result, os, text, tree};
use ggml_fat_loader::Loader;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::{CStr, c_int};
use std::path::{Path, PathBuf};

/// Operators that compute nothing, whose kinds are listed apart, or that ggml itself refuses to put in a graph.
const STRUCTURAL: &[&str] = &["NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE", "UNARY", "GLU", "FLASH_ATTN_BACK"];
/// No ggml has a table this long.
const MAX_ENTRIES: usize = 512;

#[derive(Serialize, Deserialize)]
pub struct Question {
    /// The library with the tensors and their tables, then the one with the registry of backends.
    libraries: [PathBuf; 2],
    variants: PathBuf,
    /// The app's own tiers there, which must not answer for ours.
    kept: String,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    version: Option<String>,
    operators: Vec<String>,
    types: Vec<String>,
}

/// Returns the version of the app's ggml, if it accepts the variants in `folder` of the package at `root`.
pub fn check(
    config: &Config,
    root: &Path,
    folder: &str,
    program: &Path,
    work: &Path,
    progress: Progress,
) -> Result<Option<String>> {
    let binaries = Binaries::read(root)?;
    let Some((base, registry)) = binaries.exporting("ggml_op_name").zip(binaries.exporting("ggml_backend_load")) else {
        if let Some(path) = binaries.exporting("ggml_init") {
            fail!(Incompatible, "the ggml in {path} cannot load backends; build it with GGML_BACKEND_DL=ON");
        }
        warn(progress, "the app has no shared ggml, so nothing shows that it will load the variants");
        return Ok(None);
    };
    step(progress, "host", "Asking the app's ggml whether it accepts the variants");
    let kept = config.keep_tiers.iter().map(|tier| tier.name).collect::<Vec<_>>().join(",");
    let question = Question { libraries: [root.join(base), root.join(registry)], variants: root.join(folder), kept };
    let answer: Answer = Errand::AskHost(question).run(program, work, &[])?;

    let accepted = Globs::new(&config.accept_missing.iter().map(|name| name.to_uppercase()).collect::<Vec<_>>())?;
    let mut lacks = Vec::new();
    for (what, mut names) in [("operators", answer.operators), ("types", answer.types)] {
        names.retain(|name| !accepted.matches(&name.to_uppercase()));
        lacks.extend((!names.is_empty()).then(|| format!("\n  {what}: {}", text::list(names))));
    }
    if !lacks.is_empty() {
        fail!(
            Incompatible,
            "{} has what our variants lack, and a model that uses it would abort:{}\nList these under \
             accept-missing, or keep the app's own variants with variants = \"upstream\"",
            tree::file_name(base),
            lacks.concat()
        );
    }
    Ok(answer.version)
}

/// Runs in the child.
pub fn answer(question: &Question) -> Result<Answer> {
    let open = |path: &PathBuf| {
        // SAFETY: the user asked to pack these libraries, and this process exists to be lost if they misbehave.
        let library = unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) };
        library.map(|library| &*Box::leak(Box::new(library))).map_err(|cause| {
            error!(Incompatible, "the app's ggml does not load here ({cause}); to pack unchecked, set skip-ggml-check")
        })
    };
    let base = open(&question.libraries[0])?;
    open(&question.libraries[1])?;
    let loaded = Loader::new().dir(&question.variants).disable(&question.kept).register();
    let variant = loaded.map_err(|cause| error!(Incompatible, "the app's ggml refuses the variants: {cause}"))?.variant;

    let (known, mut operators, mut types) = (variant.operators(), operators(base), types(base));
    operators.retain(|name| !known.contains(name) && !STRUCTURAL.contains(&name.as_str()));
    let known = variant.types();
    types.retain(|name| !known.iter().any(|dtype| dtype.name() == name));
    let version = function(base, "ggml_version").and_then(|version| text_at(version(0)));
    Ok(Answer { version, operators, types })
}

/// A function that takes at most an index and gives an address.
fn function(library: &Library, name: &str) -> Option<impl Fn(usize) -> usize> {
    // SAFETY: each function asked for has this type, or ignores the argument.
    let function = *unsafe { library.get::<unsafe extern "C" fn(c_int) -> usize>(name.as_bytes()) }.ok()?;
    // SAFETY: they only index a table. Callers stop at the first entry past its end, which is still mapped.
    Some(move |index: usize| unsafe { function(index as c_int) })
}

fn text_at(address: usize) -> Option<String> {
    Some(CStr::from_bytes_until_nul(&os::peek::<128>(address)?).ok()?.to_str().ok()?.to_owned())
}

/// ggml exports no count and checks no index, so a table ends where its entries stop looking like names, or where
/// another table starts.
fn operators(base: &Library) -> Vec<String> {
    let tables = ["ggml_op_name", "ggml_unary_op_name", "ggml_glu_op_name"].map(|name| function(base, name));
    let firsts: Vec<usize> = tables.iter().flatten().map(|table| table(0)).collect();
    let is_name = |name: &String| {
        name.starts_with(|first: char| first.is_ascii_uppercase())
            && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
    };
    let mut names = BTreeSet::new();
    for table in tables.iter().flatten() {
        let entries = (1..MAX_ENTRIES).map(table).take_while(|address| !firsts.contains(address));
        names.extend([table(0)].into_iter().chain(entries).map_while(|address| text_at(address).filter(is_name)));
    }
    names.into_iter().collect()
}

/// `ggml_type_name` aborts past the last type, so the table of traits is read instead. An entry starts with the name
/// and the block's length. Retired types have length 0, and forks leave gaps of zeros.
fn types(base: &Library) -> Vec<String> {
    let Some(traits) = function(base, "ggml_get_type_traits") else { return Vec::new() };
    let (first, stride) = (traits(0), traits(1).wrapping_sub(traits(0)));
    let entry = |index: usize| {
        let word = |offset| os::peek(first.wrapping_add(index.wrapping_mul(stride)) + offset).map(usize::from_le_bytes);
        match (word(0)?, word(8)?) {
            (_, 0) => Some(None),
            (name, 1..=4096) => text_at(name).map(Some),
            _ => None,
        }
    };
    (0..MAX_ENTRIES).map_while(entry).flatten().collect()
}
