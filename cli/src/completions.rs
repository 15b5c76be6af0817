//! `ggml-fat completions`: print a shell's completion script.

use crate::output::print;
use clap_complete::Shell;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &Args, command: &clap::Command) -> anyhow::Result<ExitCode> {
    // The generator would offer the hidden commands too.
    let shown = command.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    // Its script for bash spells a hyphen in the program's name in two ways, and then finds no subcommand.
    let name = if args.shell == Shell::Bash { "ggml_fat" } else { "ggml-fat" };
    let mut command = clap::Command::new(name).version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, name, &mut script);
    print(String::from_utf8(script)?.replace(" ggml_fat\n", " ggml-fat\n").trim_end())?;
    Ok(ExitCode::SUCCESS)
}
