//! Putting the source of the libraries into the builder, which compiles them on the user's machine.
//!
//! The builder's side of this is in `builder/src/dependency.rs`.

use super::manifest::{Dependency, NO_PLATFORM};
use super::workspace::Workspace;
use anyhow::Result;
use ggml_fat_support::files;

pub const CARRIER: &str = "ggml-fat-builder";
const FOLDER: &str = "libraries";
const MANIFEST: &str = "Cargo.toml.in";

/// Writes a workspace of the crates that published ones name for no platform, with all of ours that those need.
///
/// Returns what it needs from the registry. The builder must depend on that, so that `cargo vendor` brings it.
pub fn carry(workspace: &Workspace) -> Result<Vec<Dependency>> {
    let Some(carrier) = workspace.member(CARRIER) else { return Ok(Vec::new()) };
    let named = workspace.published().into_iter().flat_map(|member| member.manifest.dependencies());
    let libraries = named.filter(|it| !it.is_compiled()).filter_map(|it| workspace.member(&it.name));
    let members = workspace.reach(libraries, Dependency::is_compiled);

    let root = workspace.root.join(&carrier.folder).join(FOLDER);
    for member in &members {
        let (from, to) = (workspace.root.join(&member.folder), root.join(&member.folder));
        for part in ["src", "build.rs"].into_iter().filter(|part| from.join(part).exists()) {
            files::copy(from.join(part), to.join(part))?;
        }
        member.manifest.write(&to.join(MANIFEST))?;
    }
    workspace.manifest_for(&members).write(&root.join(MANIFEST))?;

    let dependencies = members.iter().flat_map(|member| member.manifest.dependencies());
    let never_compiled = |mut dependency: Dependency| {
        dependency.settings.remove("optional");
        Dependency { platform: Some(NO_PLATFORM.into()), kind: "dependencies", ..dependency }
    };
    Ok(dependencies.filter(|it| workspace.member(&it.name).is_none()).map(never_compiled).collect())
}
