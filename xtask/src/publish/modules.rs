//! Making the private crates that a program is compiled with into modules of that program.

use super::manifest::{Dependency, Manifest};
use super::workspace::{Member, Workspace};
use anyhow::{Result, ensure};
use ggml_fat_support::files;
use regex_lite::Regex;
use std::fmt::Write;
use std::path::Path;
use walkdir::WalkDir;

/// Copies the private crates of `program` into its `src`, each as a module of the same name, and adds what they depend on
/// to its `manifest`. Only paths change in the code.
pub fn absorb(workspace: &Workspace, program: &Member, manifest: &mut Manifest) -> Result<()> {
    let is_absorbed = |dependency: &Dependency| dependency.is_compiled() && workspace.is_private(&dependency.name);
    let mut private = workspace.reach([program], is_absorbed);
    private.pop();
    let Some(first) = private.first() else { return Ok(()) };
    let source = workspace.root.join(&program.folder).join("src");
    // In a library, the module's types would not be those that other crates know by the same name.
    ensure!(!source.join("lib.rs").exists(), "{} is published, so {} must be too", program.name, first.name);

    let names: Vec<_> = private.iter().map(|member| member.name.replace('-', "_")).collect();
    let mut main = fs_err::read_to_string(source.join("main.rs"))?;
    for (member, name) in private.iter().zip(&names) {
        let module = source.join(name);
        files::copy(workspace.root.join(&member.folder).join("src"), &module)?;
        fs_err::rename(module.join("lib.rs"), module.join("mod.rs"))?;
        replace_in(&module, r"\bcrate::", &format!("crate::{name}::"))?;
        writeln!(main, "\n#[allow(dead_code, unused_imports, unused_macros)]\nmod {name};")?;
        let dependencies = member.manifest.dependencies().into_iter();
        dependencies.filter(|it| !workspace.is_private(&it.name)).for_each(|it| manifest.add_dependency(&it));
    }
    fs_err::write(source.join("main.rs"), main)?;
    replace_in(&source, &format!(r"\b(?:crate::)?({})::", names.join("|")), "crate::$1::")
}

fn replace_in(folder: &Path, pattern: &str, replacement: &str) -> Result<()> {
    let pattern = Regex::new(pattern)?;
    for entry in WalkDir::new(folder) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            fs_err::write(&path, pattern.replace_all(&fs_err::read_to_string(&path)?, replacement).as_bytes())?;
        }
    }
    Ok(())
}
