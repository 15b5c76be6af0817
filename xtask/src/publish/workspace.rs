//! The workspace's crates, and which needs which.

use super::manifest::{Dependency, Manifest};
use anyhow::{Context, Result};
use cargo_metadata::MetadataCommand;
use ggml_fat_support::files;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

pub struct Member {
    pub name: String,
    /// From the workspace's root.
    pub folder: String,
    pub is_published: bool,
    pub manifest: Manifest,
}

pub struct Workspace {
    pub root: PathBuf,
    pub version: String,
    members: BTreeMap<String, Member>,
    manifest: Manifest,
}

impl Workspace {
    /// Reads the copy at `root`, and deletes its tests and benchmarks.
    pub fn read(sh: &Shell, root: &Path) -> Result<Self> {
        let metadata = MetadataCommand::parse(cmd!(sh, "cargo metadata --no-deps --format-version=1").read()?)?;
        let mut members = BTreeMap::new();
        for package in &metadata.packages {
            let folder = package.manifest_path.with_file_name("");
            ["tests", "benches"].iter().try_for_each(|name| files::remove(folder.join(name)))?;
            let member = Member {
                name: package.name.to_string(),
                folder: folder.strip_prefix(&metadata.workspace_root)?.as_str().replace('\\', "/"),
                is_published: package.publish.is_none(),
                manifest: Manifest::read(package.manifest_path.as_ref())?,
            };
            members.insert(member.name.clone(), member);
        }
        let mut manifest = Manifest::read(&root.join("Cargo.toml"))?;
        let version = manifest.table(&["workspace", "package"]).get("version").and_then(toml::Value::as_str);
        let version = version.context("the workspace has no version")?.to_owned();
        Ok(Self { root: root.into(), version, members, manifest })
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.get(name)
    }

    /// Whether it is one of ours that is not published.
    pub fn is_private(&self, name: &str) -> bool {
        self.member(name).is_some_and(|member| !member.is_published)
    }

    /// The crates to publish, each after those that it is compiled with.
    pub fn published(&self) -> Vec<&Member> {
        let mut all = self.reach(self.members.values().filter(|member| member.is_published), Dependency::is_compiled);
        all.retain(|member| member.is_published);
        all
    }

    /// Some crates and those that they reach through the dependencies that are `followed`, each after what it needs.
    pub fn reach<'a>(
        &'a self,
        from: impl IntoIterator<Item = &'a Member>,
        followed: impl Fn(&Dependency) -> bool,
    ) -> Vec<&'a Member> {
        let mut order = Vec::new();
        from.into_iter().for_each(|member| self.visit(member, &followed, &mut order));
        order
    }

    fn visit<'a>(&'a self, member: &'a Member, followed: &dyn Fn(&Dependency) -> bool, order: &mut Vec<&'a Member>) {
        if order.iter().all(|done| done.name != member.name) {
            let dependencies = member.manifest.dependencies().into_iter().filter(followed);
            dependencies.filter_map(|it| self.member(&it.name)).for_each(|it| self.visit(it, followed, order));
            order.push(member);
        }
    }

    /// The root manifest of a workspace that has only these members.
    pub fn manifest_for(&self, members: &[&Member]) -> Manifest {
        let mut manifest = self.manifest.clone();
        let folders: Vec<_> = members.iter().map(|member| member.folder.as_str()).collect();
        manifest.table(&["workspace"]).insert("members".into(), folders.into());
        manifest.table(&["workspace"]).remove("default-members");
        // Cargo warns of settings for a package that it does not find.
        manifest.table(&["profile"]).retain(|name, _| name == "release");
        manifest.table(&["profile", "release", "package"]).retain(|name, _| members.iter().any(|it| it.name == name));
        manifest
    }
}
