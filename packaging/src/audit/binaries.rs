//! The binaries in a folder, and the part that each plays.

use super::built_in::BuiltIn;
use super::{elf, pe};
use crate::{Glibc, Result, tree};
use ggml_fat_loader::binary;
use ggml_fat_platform::target::System;
use ggml_fat_tiers::{Arch, Tier};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::Path;

/// The system and the tier that a variant's file name gives.
fn variant(path: &str) -> Option<(System, &'static Tier)> {
    let tier =
        |system: System| Tier::named_anywhere(system.library_name(tree::file_name(path))?.strip_prefix("ggml-cpu-")?);
    System::ALL.into_iter().find_map(|system| Some((system, tier(system)?)))
}

/// The tier that a variant's file name gives, on any system.
pub fn variant_tier(path: &str) -> Option<&'static Tier> {
    variant(path).map(|(_, tier)| tier)
}

/// Empty if the path is no library's.
fn library_name(path: &str) -> &str {
    System::ALL.into_iter().find_map(|system| system.library_stem(tree::file_name(path))).unwrap_or_default()
}

/// Whether the name is of any CPU backend: a variant, known or not, or a single build.
pub fn is_cpu_backend(path: &str) -> bool {
    library_name(path).strip_prefix("ggml-cpu").is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']))
}

fn is_other_backend(path: &str) -> bool {
    library_name(path).starts_with("ggml-") && !is_cpu_backend(path) && library_name(path) != "ggml-fat-stand-in"
}

/// Whether these first four bytes are a program's or a library's.
pub fn starts_a_binary(start: &[u8], system: System) -> bool {
    match system {
        System::Linux => start == elf::MAGIC,
        System::Windows => start.starts_with(pe::MAGIC),
    }
}

/// A program or shared library: what the loader reads of it, and what only the audit does.
#[derive(Debug)]
pub struct Binary {
    /// Its `exports` include the weak ones. Of a file that is not ours, only ggml's names are kept.
    read: binary::Binary,
    pub glibc: Option<Glibc>,
    pub built_in: BuiltIn,
}

impl Deref for Binary {
    type Target = binary::Binary;

    fn deref(&self) -> &Self::Target {
        &self.read
    }
}

pub enum Kind {
    Binary(Box<Binary>),
    /// Data, an object file, or code for a GPU.
    Other,
    /// A binary that cannot be examined, though it may work.
    Opaque(&'static str),
    /// A binary for another architecture.
    Foreign,
    Damaged(String),
}

impl Binary {
    pub fn new(mut read: binary::Binary, glibc: Option<Glibc>) -> Box<Self> {
        read.exports.append(&mut read.weak_exports);
        if !read.exports.contains("ggml_fat_api") {
            read.exports.retain(|name| name.starts_with("ggml_"));
        }
        Box::new(Self { read, glibc, built_in: BuiltIn::default() })
    }

    /// Whether it is our library of several tiers, and nothing else.
    pub fn is_single(&self) -> bool {
        self.is_ours() && self.exports.contains("ggml_backend_cpu_reg") && !self.exports.contains("ggml_init")
    }

    /// Whether it is one of our variants, or has our library in it.
    pub fn is_ours(&self) -> bool {
        self.exports.contains("ggml_fat_api")
    }
}

pub struct Binaries {
    /// Whose they are. Another system's are taken for data.
    pub system: System,
    pub arch: Arch,
    pub files: BTreeMap<String, Binary>,
    /// Each link that leads to a binary, with that binary's path.
    pub links: BTreeMap<String, String>,
    /// The object files and CPU backends that are no usable binary.
    pub rejects: BTreeMap<String, Kind>,
}

impl Binaries {
    /// Those of the platform that the folder has variants for, or else binaries.
    pub fn find(root: &Path) -> Result<Self> {
        let variants = tree::walk(root)?.into_keys().filter_map(|path| variant(&path));
        if let Some((system, arch)) = variants.map(|(system, tier)| (system, tier.arch())).min() {
            return Self::read(root, system, arch);
        }
        let [x86, arm] = Arch::ALL.map(|arch| Self::read(root, System::Linux, arch));
        let (x86, arm) = (x86?, arm?);
        let linux = if arm.files.len() > x86.files.len() { arm } else { x86 };
        if linux.is_empty() { Self::read(root, System::Windows, Arch::X86_64) } else { Ok(linux) }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.rejects.is_empty()
    }

    pub fn read(root: &Path, system: System, arch: Arch) -> Result<Self> {
        let (files, links, rejects) = Default::default();
        let (mut found, real_root) =
            (Self { system, arch, files, links, rejects }, root.canonicalize().unwrap_or_default());
        for (path, metadata) in tree::walk(root)? {
            let full = root.join(&path);
            if metadata.is_symlink()
                && let Ok(target) = full.canonicalize()
                && let Ok(inside) = target.strip_prefix(&real_root)
                && variant_tier(&path).is_none()
            {
                found.links.insert(path, inside.to_string_lossy().into_owned());
                continue;
            }
            let kind = match system {
                _ if !full.is_file() => Kind::Other,
                System::Linux => elf::classify(&full, arch)?,
                System::Windows => pe::classify(&full)?,
            };
            match kind {
                Kind::Binary(mut binary) => {
                    // A GPU's backend can be gigabytes.
                    if variant_tier(&path).is_none() && !is_other_backend(&path) {
                        binary.built_in = BuiltIn::read(&full, arch)?;
                    }
                    found.files.insert(path, *binary);
                }
                Kind::Other if variant(&path).is_none_or(|(its, _)| its != system) => {}
                kind => drop(found.rejects.insert(path, kind)),
            }
        }
        found.links.retain(|_, target| found.files.contains_key(target));
        Ok(found)
    }

    /// The binary at a path, through any link.
    pub fn at(&self, path: &str) -> Option<(&String, &Binary)> {
        self.files.get_key_value(self.links.get(path).map_or(path, String::as_str))
    }

    /// The binaries that have a file name, wherever they are.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a String> {
        let is_it = move |file: &str| file == name || self.system == System::Windows && file.eq_ignore_ascii_case(name);
        let paths = self.files.keys().chain(self.links.keys()).filter(move |path| is_it(tree::file_name(path)));
        paths.filter_map(|path| Some(self.at(path)?.0))
    }

    /// The first binary that exports a symbol.
    pub fn exporting(&self, symbol: &str) -> Option<&String> {
        self.files
            .iter()
            .find(|(_, binary)| !binary.is_program && binary.exports.contains(symbol))
            .map(|(path, _)| path)
    }

    /// The binaries that no other needs: programs, and libraries that are opened by name.
    pub fn roots(&self) -> impl Iterator<Item = &String> {
        let needed = self.files.values().flat_map(|binary| &binary.needed).flat_map(|name| self.named(name));
        let needed: BTreeSet<_> = needed.collect();
        self.files.keys().filter(move |path| !needed.contains(path))
    }

    /// The binaries that the CPU path uses: all but the other backends, and what only they need.
    pub fn required(&self) -> BTreeSet<&String> {
        let is_required = |path: &&String| !is_other_backend(path) || self.files[*path].exports.contains("ggml_init");
        let (mut required, mut pending) = (BTreeSet::new(), self.roots().filter(is_required).collect::<Vec<_>>());
        while let Some(path) = pending.pop() {
            if required.insert(path) {
                pending.extend(self.files[path].needed.iter().flat_map(|name| self.named(name)));
            }
        }
        required
    }

    /// The tiers of the variants, or if there are none, those that are built into other files; lowest first.
    pub fn tiers(&self) -> Vec<&'static Tier> {
        let mut tiers: Vec<_> = self.files.keys().filter_map(|path| variant_tier(path)).collect();
        if tiers.is_empty() {
            tiers.extend(self.files.values().flat_map(|binary| &binary.built_in.tiers));
        }
        tiers.sort_by_key(|tier| tier.score());
        tiers.dedup();
        tiers
    }

    /// The oldest glibc that runs the CPU path.
    pub fn glibc_floor(&self) -> Option<Glibc> {
        self.required().into_iter().filter_map(|path| self.files[path].glibc).max()
    }
}
