//! Where this program gets the variants: ready files, its source, itself, or its own folder.

use anyhow::{Context, ensure};
use ggml_fat_builder::{Builder, Target, source_dir};
use ggml_fat_embedded::{Embedded, embedded};
use ggml_fat_packaging::carried_package;
use ggml_fat_tiers::{Arch, Tier};
use std::env;
use std::path::PathBuf;

/// Empty unless this program was built to be installed alone; see `build.rs`.
static EMBEDDED: Embedded = embedded!();

pub struct Variants {
    pub builder: Builder,
    /// The program to ship, if the builder has none.
    pub program: Option<PathBuf>,
}

impl Variants {
    /// Those for this machine.
    pub fn find() -> anyhow::Result<Self> {
        Self::find_for(None)
    }

    pub fn find_for(target: Option<&'static Target>) -> anyhow::Result<Self> {
        let target = target.unwrap_or(Target::HOST);
        let (builder, is_native) = (Builder::new().target(target), target.is_native());
        let this = env::current_exe().context("cannot find this program")?;
        if let Some(ready) = env::var_os("GGML_FAT_PREBUILT").filter(|folder| !folder.is_empty()) {
            let has_program = PathBuf::from(ready).join(builder.program_name()).is_file();
            return Ok(Self { builder, program: (is_native && !has_program).then_some(this) });
        }
        if source_dir().is_some() {
            return Ok(Self { builder, program: None });
        }
        ensure!(is_native, "{target} needs the source, or GGML_FAT_PREBUILT set to the folder of a package for it");
        if let Some(package) = carried_package(&this)? {
            return Ok(Self { builder: builder.prebuilt(package), program: None });
        }
        // In the SDK, they are in `lib` and the program is in `bin`.
        let near = [this.with_file_name(""), this.with_file_name("../lib")];
        let folders = if EMBEDDED.is_empty() { near.into() } else { vec![EMBEDDED.unpack()?] };
        let folder = folders.into_iter().find(|folder| folder.join(Tier::baseline(Arch::HOST).file_name()).is_file());
        let folder = folder.context(
            "this ggml-fat has no variants beside it or in it, and no source; use the one in the package, or set \
             GGML_FAT_PREBUILT to a folder of variants",
        )?;
        Ok(Self { builder: builder.prebuilt(folder), program: Some(this) })
    }
}

/// Reads `--target`.
pub fn target(triple: &str) -> Result<&'static Target, String> {
    Target::named(triple).ok_or_else(|| ggml_fat_builder::Error::Target(triple.into()).to_string())
}

/// Reads one of `--tiers`, of any architecture.
pub fn tier(name: &str) -> Result<&'static Tier, String> {
    Tier::named_anywhere(name.trim()).ok_or_else(choices)
}

/// The same, for one that we build.
pub fn our_tier(name: &str) -> Result<&'static Tier, String> {
    tier(name).ok().filter(|tier| Tier::ours(tier.arch()).contains(tier)).ok_or_else(choices)
}

fn choices() -> String {
    let names: Vec<_> = Arch::ALL.into_iter().flat_map(Tier::ours).map(|tier| tier.name).collect();
    format!("the tiers are {}", names.join(", "))
}
