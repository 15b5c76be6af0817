//! The ggml-fat command.

mod audit;
mod build;
mod cache;
mod check;
mod export_ops;
mod install;
mod ops;
mod output;
mod pack;
mod probe;
mod variants;

use clap::{Parser, Subcommand};
use ggml_fat_packaging::serve_errand;
use std::path::PathBuf;
use std::process::ExitCode;

/// Builds, checks, packs and installs ggml CPU backends for every x86 tier.
#[derive(Parser)]
#[command(name = "ggml-fat", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Stage the variants in a folder as libggml-cpu-<tier>.so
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
    /// Show which variant wins here, and why each other does not
    Probe(probe::Args),
    /// Test or time operators on a folder of variants
    Ops(ops::Args),
    /// Write a model's or a program's operators to a case file
    ExportOps(export_ops::Args),
    /// Part of `pack`, in a process of its own
    #[command(hide = true)]
    Errand { file: PathBuf },
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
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
    };
    outcome.unwrap_or_else(|error| {
        output::note(format_args!("ggml-fat: {error:#}"));
        ExitCode::FAILURE
    })
}
