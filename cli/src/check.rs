//! `ggml-fat check`: the last step of `pack`, on any folder and any machine.

use crate::output::{print, print_json};
use anyhow::bail;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The folder of variants, or a library that holds every tier [default: GGML_FAT_PATH, beside this program, then ../lib]
    dir: Option<PathBuf>,
    /// Fail unless this tier is the one that loads
    #[arg(long, value_name = "TIER")]
    expect: Option<String>,
    /// Do not time it against the lowest tier, which means nothing on an emulator
    #[arg(long)]
    no_speed: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let checked = ggml_fat_packaging::check(args.dir.as_deref(), !args.no_speed)?;
    if let Some(expected) = args.expect.as_ref().filter(|tier| !tier.eq_ignore_ascii_case(&checked.tier)) {
        bail!("{} loaded, not {expected}; `ggml-fat probe` says why", checked.tier);
    }
    if args.json { print_json(&checked, &[]) } else { print(&checked) }?;
    Ok(ExitCode::SUCCESS)
}
