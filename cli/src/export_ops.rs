//! `ggml-fat export-ops`: write a model's or a program's operators to a case file.

pub use ggml_fat_conformance::ExportArgs as Args;
use std::process::ExitCode;

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    crate::ops::exit_code(ggml_fat_conformance::export_ops(args).map(|()| true))
}
