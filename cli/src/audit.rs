//! `ggml-fat audit`: examine a package without running it.

use crate::output::{Meter, print, print_json};
use ggml_fat_packaging::{AuditOptions, Glibc, audit};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A folder or an archive, ours or anyone's
    path: PathBuf,
    #[command(flatten)]
    rules: Rules,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

/// The audit's flags, which `pack` takes too.
#[derive(clap::Args)]
pub struct Rules {
    /// Count the audit's warnings as errors
    #[arg(long)]
    pub strict: bool,
    /// The package must run on this glibc, such as 2.28
    #[arg(long, value_name = "VERSION")]
    pub glibc: Option<Glibc>,
    /// A needed library that may be left to the system
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub system_library: Vec<String>,
    /// A binary that may exceed the baseline, since it runs only where it can
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub self_dispatching: Vec<String>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (mut options, meter) = (AuditOptions::default(), Meter::new(false, !io::stderr().is_terminal()));
    (options.strict, options.glibc) = (args.rules.strict, args.rules.glibc);
    options.system_libraries.clone_from(&args.rules.system_library);
    options.self_dispatching.clone_from(&args.rules.self_dispatching);
    let audit = audit(&args.path, &options, &|event| meter.show(&event))?;
    meter.clear();
    if args.json { print_json(&audit, &[("passed", audit.passed().into())]) } else { print(&audit) }?;
    Ok(if audit.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
