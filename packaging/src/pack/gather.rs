//! Copying the app's files into the package, as real files only.

use super::identity::{CMAKE_CACHE, Identity};
use super::{Config, Origin, elf};
use crate::audit::{Binaries, is_cpu_backend, starts_a_binary, variant_tier};
use crate::error::fail;
use crate::tree::Globs;
use crate::{Manifest, Result, tree};
use fs_err::{self as fs, File};
use ggml_fat_platform::files;
use ggml_fat_platform::target::System;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// What is known of an app once it has been copied.
#[derive(Default)]
pub struct App {
    pub identity: Identity,
    /// The folders where it had CPU backends.
    pub backend_folders: BTreeSet<String>,
}

/// The folder that becomes the archive.
pub struct Stage {
    pub root: PathBuf,
    /// The system that it is for.
    pub system: System,
    pub arch: ggml_fat_tiers::Arch,
}

impl Stage {
    fn create(&self, path: &str, content: &mut dyn Read, mode: u32) -> Result<()> {
        let to = self.root.join(inside(path)?);
        if to.exists() {
            fail!(Config, "two files would be {path} in the package");
        }
        tree::create_parent(&to)?;
        File::create(&to).and_then(|mut file| io::copy(content, &mut file))?;
        tree::set_mode(&to, mode)
    }

    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        self.create(path, &mut text.as_bytes(), 0o644)
    }

    /// Copies a file through any link. Its mode comes from what it is, so that no umask or earlier unzip shows.
    pub fn copy(&self, from: &Path, path: &str) -> Result<()> {
        let metadata = fs::metadata(from)?;
        if !metadata.is_file() {
            fail!(Config, "{} is a link to a folder, a pipe or a device; list it under exclude", from.display());
        }
        let (mut file, mut start) = (File::open(from)?, Vec::new());
        file.by_ref().take(4).read_to_end(&mut start)?;
        let runs =
            starts_a_binary(&start, self.system) || start.starts_with(b"#!") || files::is_marked_runnable(&metadata);
        self.create(path, &mut start.chain(file), if runs { 0o755 } else { 0o644 })
    }

    /// Copies a file, or all that a folder holds.
    pub fn copy_all(&self, from: &Path, path: &str) -> Result<()> {
        if !from.is_dir() {
            return self.copy(from, path);
        }
        tree::walk(from)?.keys().try_for_each(|file| self.copy(&from.join(file), &tree::join(path, file)))
    }

    /// Copies what the config keeps of the app at `app`, and nothing under `skipped`.
    pub fn copy_app(&self, config: &Config, app: &Path, skipped: &[&Path]) -> Result<App> {
        let (wanted, unwanted) = (Globs::new(&config.files)?, Globs::new(&config.exclude)?);
        let app = fs::canonicalize(app)?;
        let mut files: BTreeSet<String> = tree::walk(&app)?.into_keys().collect();
        files.retain(|path| !skipped.iter().any(|folder| *folder != app && app.join(path).starts_with(folder)));
        let binaries = Binaries::read(&app, self.system, self.arch)?;
        // Most of a build folder is objects and CMake's own files.
        let is_build = files.contains(CMAKE_CACHE);
        if is_build {
            files.retain(|path| !path.split('/').any(|part| part == "CMakeFiles"));
            files.retain(|path| binaries.at(path).is_some() || !config.files.is_empty());
        }
        for glob in &config.files {
            let one = Globs::new(std::slice::from_ref(glob))?;
            if !files.iter().any(|path| one.matches(path)) {
                fail!(Config, "{glob:?} under files matches nothing in {}", app.display());
            }
        }
        let folders = files.iter().filter(|path| is_cpu_backend(path) && !unwanted.matches(path));
        let backend_folders = folders.map(|path| tree::folder(path).to_owned()).collect();
        let keeps_tier = |tier| config.tiers.is_empty() || config.tiers.contains(&tier);
        files.retain(|path| {
            let kept = if is_cpu_backend(path) {
                let tier = variant_tier(path);
                tier.is_some_and(|tier| config.keep_tiers.contains(&tier))
                    || config.variants == Origin::Upstream && tier.is_none_or(keeps_tier)
            } else {
                config.files.is_empty() || wanted.matches(path)
            };
            kept && !unwanted.matches(path) && ![Manifest::FILE_NAME, super::APP_LICENCE].contains(&path.as_str())
        });
        if files.is_empty() && config.from.is_none() {
            fail!(Build, "the project built no program or shared library into {}", app.display());
        }
        drop_spare_names(&mut files, &binaries, config);
        files.iter().try_for_each(|path| self.copy(&app.join(path), path))?;
        elf::relocate(&binaries, &app, is_build, &self.root)?;
        let source = config.from.as_ref().or(config.cmake.as_ref().map(|cmake| &cmake.source)).unwrap_or(&app);
        Ok(App { identity: Identity::find(source, &app, &binaries), backend_folders })
    }
}

/// A path from a config, checked to lie in the package.
pub fn inside(path: &str) -> Result<String> {
    match tree::normalise(path) {
        Some(normal) if !path.starts_with('/') && !path.contains('\\') && !path.contains(char::is_control) => {
            Ok(normal)
        }
        _ => fail!(Config, "{path:?} cannot be a path in a package"),
    }
}

/// Of the linked names of one library, keeps those that some binary needs or that `files` spells out. A
/// library that no other library needs keeps its shortest name too, by which bindings open it.
fn drop_spare_names(files: &mut BTreeSet<String>, binaries: &Binaries, config: &Config) {
    let mut names: BTreeMap<&String, Vec<&String>> = BTreeMap::new();
    for (link, target) in binaries.links.iter().filter(|(_, target)| !binaries.files[*target].is_program) {
        names.entry(target).or_insert_with(|| vec![target]).push(link);
    }
    for mut names in names.into_values() {
        let needers = |path: &str| {
            let name = tree::file_name(path).to_owned();
            binaries.files.values().filter(move |binary| binary.needed.contains(&name))
        };
        let is_outermost = names.iter().all(|path| needers(path).all(|binary| binary.is_program));
        names.retain(|path| files.contains(*path));
        let shortest = names.iter().copied().min_by_key(|path| tree::file_name(path).len()).filter(|_| is_outermost);
        for path in names {
            let is_spelt_out = config.files.iter().any(|glob| glob == path || glob == tree::file_name(path));
            if needers(path).next().is_none() && !is_spelt_out && Some(path) != shortest {
                files.remove(path);
            }
        }
    }
}
