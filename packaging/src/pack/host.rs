//! Asking the app's own ggml whether it takes our variants, and what it has that they lack.

#![allow(unsafe_code, reason = "this module opens the app's libraries")]

use super::Config;
use super::errand::{Errand, Runner};
use crate::audit::{Binaries, Tables};
use crate::error::{error, fail};
use crate::progress::{step, warn};
use crate::tree::Globs;
use crate::{Error, ErrorKind, Progress, Result, text, tree};
use ggml_fat_loader::{Loader, Variant};
use ggml_fat_platform::library::Library;
use ggml_fat_sys::imports::Symbol;
use ggml_fat_sys::{function, types};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Operators that compute nothing, whose kinds are listed apart, or that ggml itself refuses to put in a graph.
const STRUCTURAL: &[&str] = &["NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE", "UNARY", "GLU", "FLASH_ATTN_BACK"];
/// The functions that name operators. Every ggml has the first.
const NAMERS: [Symbol<function::op_name>; 3] = [function::op_name, function::unary_op_name, function::glu_op_name];

pub const REBUILD: &str = "configure the app's build with -DCMAKE_PROJECT_INCLUDE=$(ggml-fat cmake)";
const ADVICE: &str = "to pack unchecked, set skip-ggml-check";

#[derive(Serialize, Deserialize)]
pub struct Question {
    /// The library with the tensors and their tables, then the one with the registry of backends.
    libraries: [PathBuf; 2],
    variants: PathBuf,
    /// Whether the app is linked to its CPU backend, which `variants` then is.
    is_linked: bool,
    /// The app's own tiers there, which must not answer for ours.
    kept: String,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    version: Option<String>,
    operators: Vec<String>,
    types: Vec<String>,
}

/// Returns the version of the app's ggml, if it accepts what is at `folder` in the package at `root`: the variants, or
/// the library of every tier.
pub fn check(
    config: &Config,
    binaries: &Binaries,
    root: &Path,
    folder: &str,
    runner: &Runner,
    work: &Path,
    progress: Progress,
) -> Result<Option<String>> {
    let Some((base, registry)) = binaries.exporting(NAMERS[0].name()).zip(binaries.exporting("ggml_backend_load"))
    else {
        if let Some(path) = binaries.exporting("ggml_init") {
            fail!(Incompatible, "the ggml in {path} cannot load backends; {REBUILD}");
        }
        warn(progress, "the app has no shared ggml, so nothing shows that it will load the variants");
        return Ok(None);
    };
    step(progress, "host", "Asking the app's ggml whether it accepts the variants");
    let kept = config.keep_tiers.iter().map(|tier| tier.name).collect::<Vec<_>>().join(",");
    let (libraries, variants) = ([root.join(base), root.join(registry)], root.join(folder));
    let question = Question { libraries, is_linked: variants.is_file(), variants, kept };
    let answer: Answer = Errand::AskHost(question).run(runner, work, &[])?;

    let accepted = Globs::new(&config.accept_missing.iter().map(|name| name.to_uppercase()).collect::<Vec<_>>())?;
    let mut lacks = Vec::new();
    for (what, mut names) in [("operators", answer.operators), ("types", answer.types)] {
        names.retain(|name| !accepted.matches(&name.to_uppercase()));
        lacks.extend((!names.is_empty()).then(|| format!("\n  {what}: {}", text::list(names))));
    }
    if !lacks.is_empty() {
        let message = format!(
            "{} has what our variants lack, and a model that uses it would abort:{}\nList these under \
             accept-missing, or keep the app's own variants with variants = \"upstream\"",
            tree::file_name(base),
            lacks.concat()
        );
        return Err(Error::lines(ErrorKind::Incompatible, message));
    }
    Ok(answer.version)
}

/// Runs in the child.
pub fn answer(question: &Question) -> Result<Answer> {
    let open = |path: &PathBuf| {
        Library::open(path)
            .map(|library| &*Box::leak(Box::new(library)))
            .map_err(|cause| error!(Incompatible, "the app's ggml does not load here ({cause}); {ADVICE}"))
    };
    let base = open(&question.libraries[0])?;
    let registry = open(&question.libraries[1])?;
    let refusal = |cause: &dyn Display| {
        Error::lines(ErrorKind::Incompatible, format!("the app's ggml refuses the variants: {cause}"))
    };
    let variant = if question.is_linked {
        let find = function::backend_reg_by_name.find(registry);
        // SAFETY: the name is a C string.
        let is_registered = find.is_some_and(|find| !unsafe { find(c"CPU".as_ptr()) }.is_null());
        if !is_registered {
            return Err(refusal(&"it has no CPU backend with our library in place of its own"));
        }
        Variant::open_single(&question.variants)
    } else {
        Loader::new().dir(&question.variants).disable(&question.kept).register().map(|loaded| loaded.variant)
    };
    let variant = variant.map_err(|cause| refusal(&cause))?;

    // ggml exports no counts and checks no index, so its tables are read from its file.
    let tables = Tables::read(&question.libraries[0])?;
    let (mut operators, mut types) = (operators(base, &tables)?, types(base, &tables)?);
    let known = variant.operators();
    operators.retain(|name| !known.contains(name) && !STRUCTURAL.contains(&name.as_str()));
    let known = variant.types();
    types.retain(|name| !known.iter().any(|dtype| dtype.name() == name));
    // SAFETY: it gives a constant C string, or in ollama's fork null.
    let version = function::version.find(base).map(|version| unsafe { types::text(version()) }.into_owned());
    let version = version.filter(|version| !version.is_empty());
    Ok(Answer { version, operators, types })
}

fn no_table(function: &str) -> Error {
    error!(Incompatible, "the table behind the app's {function} cannot be found; {ADVICE}")
}

fn operators(base: &Library, tables: &Tables) -> Result<Vec<String>> {
    let mut all = BTreeSet::new();
    for function in NAMERS.into_iter().filter(|namer| namer.find(base).is_some()).map(Symbol::name) {
        let names = tables.names(function);
        if names.is_empty() {
            return Err(no_table(function));
        }
        all.extend(names);
    }
    Ok(all.into_iter().map(String::from).collect())
}

/// A type's traits start with its name and its block's length. Retired types have length 0, and forks leave gaps.
fn types(base: &Library, tables: &Tables) -> Result<Vec<String>> {
    const FUNCTION: &str = function::get_type_traits.name();
    let traits = function::get_type_traits.find(base);
    // SAFETY: every ggml has the types 0 and 1.
    let size = traits.map(|traits| unsafe { traits(1).addr().wrapping_sub(traits(0).addr()) });
    let records = size.map(|size| tables.records(FUNCTION, size as u64)).filter(|records| !records.is_empty());
    let live = records.ok_or_else(|| no_table(FUNCTION))?.into_iter().filter(|&(_, block)| block != 0);
    Ok(live.map(|(name, _)| name.into()).collect())
}
