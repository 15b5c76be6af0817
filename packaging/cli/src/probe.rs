//! `ggml-fat probe`: which variant wins, and why each other does not.

use ggml_fat_loader::{Error, Loader};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The folder of variants [default: GGML_FAT_PATH, beside this program, then ../lib]
    dir: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let report = args.dir.iter().fold(Loader::new(), Loader::dir).probe()?;
    println!("{}", if args.json { report.to_json() } else { report.to_string() });
    if report.selected().is_none() {
        return Err(Error::NoVariant(report.into()).into());
    }
    Ok(ExitCode::SUCCESS)
}
