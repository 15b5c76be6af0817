//! The ggml-fat command.

mod audit;
mod bench;
mod build;
mod cache;
mod check;
mod cmake;
mod completions;
mod export_ops;
mod help;
mod install;
mod kit;
mod ops;
mod output;
mod pack;
mod probe;
mod profile;
mod run;
mod status;
mod switch;
mod table;
mod variants;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use ggml_fat_packaging::serve_errand;
use ggml_fat_switch::{CHILD_COMMAND, KEEP_COMMAND, REFUSAL_COMMAND, serve_child};
use std::path::PathBuf;
use std::process::ExitCode;

/// Speeds up programs built on ggml, and builds, checks, packs and installs its CPU backends for every tier.
#[derive(Parser)]
#[command(name = "ggml-fat", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the ggml programs here, and what computes in each
    Status(status::Args),
    /// Switch an installed program to ggml-fat and prove it, or put it back
    Use(switch::Args),
    /// Run a program on ggml-fat, changing none of its files
    Run(run::Args),
    /// Time a model before and after, and find its best flags
    Bench(bench::Args),
    /// Run a program, and show where its time goes and what would help
    Profile(profile::Args),
    /// Print the file for -DCMAKE_PROJECT_INCLUDE=, which builds any ggml project with our CPU backend
    Cmake(cmake::Args),
    /// Stage the variants in a folder under the names that ggml looks for
    Build(build::Args),
    /// Build, audit and archive the variants, with an app if given, and prove that the archive runs
    Pack(pack::Args),
    /// Look for what would stop a folder or an archive from running on some CPU
    Audit(audit::Args),
    /// Load the best variant, and compare its matrix products with the reference
    Check(check::Args),
    /// Verify an archive, extract it once into the cache, and print its folder
    Install(install::Args),
    /// List, verify, prune or pin the installed packages
    Cache(cache::Args),
    /// Show which variant wins here and why, and whose library computes in a program
    Probe(probe::Args),
    /// Test or time operators on a folder of variants
    Ops(ops::Args),
    /// Write a model's or a program's operators to a case file
    ExportOps(export_ops::Args),
    /// Print a completion script for bash, zsh, fish, PowerShell or elvish
    Completions(completions::Args),
    /// Part of `pack`, in a process of its own
    #[command(hide = true)]
    Errand { file: PathBuf },
    /// Part of `use`, `bench` and `probe`, in a process of its own
    #[command(name = CHILD_COMMAND, hide = true)]
    Child,
    /// What a hook runs after an upgrade
    #[command(name = KEEP_COMMAND, hide = true)]
    Keep { root: PathBuf, home: PathBuf, folder: PathBuf },
    /// What our library asks under `run`
    #[command(name = REFUSAL_COMMAND, hide = true)]
    Refusal { library: PathBuf, file: PathBuf },
}

fn main() -> ExitCode {
    let matches = help::arrange(Cli::command()).get_matches_from(bench::respell(std::env::args_os()));
    let outcome = match Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command {
        Command::Status(args) => status::run(&args),
        Command::Keep { root, home, folder } => switch::keep(&root, &home, &folder),
        Command::Refusal { library, file } => run::refusal(&library, &file),
        Command::Use(args) => switch::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Profile(args) => profile::run(&args),
        Command::Child => serve_child().map(|()| ExitCode::SUCCESS).map_err(Into::into),
        Command::Cmake(args) => cmake::run(&args),
        Command::Build(args) => build::run(&args),
        Command::Pack(args) => pack::run(&args),
        Command::Audit(args) => audit::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Install(args) => install::run(&args),
        Command::Cache(args) => cache::run(&args),
        Command::Errand { file } => serve_errand(&file).map(|()| ExitCode::SUCCESS).map_err(Into::into),
        Command::Probe(args) => probe::run(&args),
        Command::Ops(args) => ops::run(&args),
        Command::ExportOps(args) => export_ops::run(&args),
        Command::Completions(args) => completions::run(&args, &Cli::command()),
    };
    outcome.unwrap_or_else(|error| {
        output::complain(&error);
        ExitCode::FAILURE
    })
}
