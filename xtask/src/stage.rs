//! Compiling the libraries and the command into one folder.

use crate::compiler;
use anyhow::{Context, Result};
use ggml_fat_builder::{Builder, Target, Tier};
use ggml_fat_support::{files, work};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// The tiers to build [default: all]
    #[arg(value_parser = tier)]
    tiers: Vec<&'static Tier>,
    /// The folder to put them in, whose other files are left alone [default: target/ci/staged]
    #[arg(long)]
    out: Option<PathBuf>,
}

pub fn tier(name: &str) -> Result<&'static Tier> {
    Tier::named_anywhere(name).with_context(|| format!("there is no tier named {name}"))
}

/// The folder that the long suites test by default.
pub fn folder() -> PathBuf {
    work().join("staged")
}

pub fn run(Options { tiers, out }: &Options) -> Result<()> {
    compiler::prepare()?;
    match out {
        Some(out) => into(out, Target::HOST, tiers),
        None => afresh(&folder(), Target::HOST, tiers),
    }
}

/// Leaves nothing of an earlier build in `out`. No tiers means all of them.
pub fn afresh(out: &Path, target: &'static Target, tiers: &[&'static Tier]) -> Result<()> {
    files::remove(out)?;
    into(out, target, tiers)
}

fn into(out: &Path, target: &'static Target, tiers: &[&'static Tier]) -> Result<()> {
    let mut builder = Builder::new().target(target).tiers(tiers);
    if !is_prebuilt() {
        builder = builder.source(ggml_fat_support::root());
    }
    builder.stage(out)?;
    builder.stage_stand_in(out)?;
    builder.stage_linkable(out)?;
    builder.stage_program(out)?;
    Ok(())
}

/// Whether the builder copies ready files, and compiles nothing.
pub fn is_prebuilt() -> bool {
    std::env::var_os("GGML_FAT_PREBUILT").is_some_and(|folder| !folder.is_empty())
}
