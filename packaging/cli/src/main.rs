//! The ggml-fat command.

mod build;
mod export_ops;
mod ops;
mod probe;

use clap::{Parser, Subcommand};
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
    /// Show which variant wins here, and why each other does not
    Probe(probe::Args),
    /// Test or time operators on a folder of variants
    Ops(ops::Args),
    /// Write a model's or a program's operators to a case file
    ExportOps(export_ops::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Build(args) => build::run(&args),
        Command::Probe(args) => probe::run(&args),
        Command::Ops(args) => ops::run(&args),
        Command::ExportOps(args) => export_ops::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("ggml-fat: {error:#}");
        ExitCode::FAILURE
    })
}
