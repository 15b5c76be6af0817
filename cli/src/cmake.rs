//! `ggml-fat cmake`: the file that gives a ggml project's build our CPU backend.

use crate::output::print;
use crate::variants::Variants;
use anyhow::Context;
use ggml_fat_builder::Target;
use ggml_fat_platform::files;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Put the file and its library in this folder, which may be moved afterwards [default: one in the user's cache]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// For a build for this Rust target, such as x86_64-pc-windows-gnu [default: this machine's]
    #[arg(long, value_name = "TRIPLE", value_parser = crate::variants::target)]
    target: Option<&'static Target>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let builder = Variants::find_for(args.target)?.builder;
    let name = format!("{}-{}", env!("CARGO_PKG_VERSION"), builder.get_target());
    let folder = args.out.clone().or_else(|| Some(files::cache_home()?.join("ggml-fat-cmake").join(name)));
    let folder = folder.context("there is no home folder for the library; name a folder with --out")?;
    print(std::path::absolute(builder.stage_project_include(folder)?)?.display())?;
    Ok(ExitCode::SUCCESS)
}
