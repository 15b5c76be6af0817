//! `stage DIR [TIER...]` builds the variants and the `ggml-fat` program into a folder.
//!
//! It needs no `ggml-fat` to start from, so a build against a sysroot compiles that program only once.

use ggml_fat_builder::{Builder, Tier};
use std::process::ExitCode;

fn stage() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let out = arguments.next().ok_or("usage: stage DIR [TIER...]")?;
    let tiers = arguments.map(|name| Tier::named(&name).ok_or(format!("there is no tier named {name}")));
    let builder = Builder::new().tiers(&tiers.collect::<Result<Vec<_>, _>>()?);
    builder.stage(&out)?;
    builder.stage_program(&out)?;
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = stage() {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
