//! `ggml-fat run`: run a program on ggml-fat, changing none of its files.

use crate::kit;
use crate::output::{note, print};
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ggml-fat run -- llama-server -m model.gguf
  ggml-fat run -- python transcribe.py")]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    match ggml_fat_switch::run(command(&args.command), &kit::find()?, &warn)? {}
}

/// The command whose program is the first of `words`.
pub fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

pub fn warn(message: &str) {
    note(format_args!("ggml-fat: {message}"));
}

pub fn refusal(library: &Path, file: &Path) -> anyhow::Result<ExitCode> {
    ggml_fat_switch::refusal(library, file).map_or(Ok(()), print).map(|()| ExitCode::SUCCESS)
}
