//! `ggml-fat run`: run a program on the variants, changing none of its files.

use crate::kit;
use std::ffi::OsString;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    match ggml_fat_switch::run(args.command[0].as_ref(), &args.command[1..], &kit::find()?)? {}
}
