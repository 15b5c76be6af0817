//! `ggml-fat profile`: where a run's time goes, and how far that is from this machine's limits.

use crate::output::{print, print_prose};
use crate::table::Table;
use crate::{kit, run};
use ggml_fat_switch::{Bound, Profile, Share, profile};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

/// A row with less of its table's time than this is left to the last row.
const LEAST_SHARE: f64 = 0.02;
/// The most letters of a row's name, so that a table fits in 80 columns.
const MAX_NAME: usize = 40;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ggml-fat profile -- llama-bench -m model.gguf
  ggml-fat profile --trace run.json -- llama-server -m model.gguf

Ctrl-C goes to the program, and the report follows.")]
pub struct Args {
    /// Also write a timeline, which ui.perfetto.dev opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (status, outcome) = profile(run::command(&args.command), &kit::find()?, args.trace.as_deref(), &run::warn)?;
    if !status.success() {
        run::warn(&format!("the program {}", ggml_fat_platform::child::ending(status)));
    }
    report(&outcome?)?;
    Ok(status.code().and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}

fn report(profile: &Profile) -> anyhow::Result<()> {
    let Profile { elapsed, computing, tier, threads, limits, .. } = profile;
    let [memory, bytes, floats] = [limits.memory, limits.bytes, limits.floats].map(|rate| rate / 1e9);
    let summary = format!(
        "\nggml-fat computed for {computing:.2} of the program's {elapsed:.2} seconds; tier {tier}, threads: {threads}. Those \
         can read {memory:.1} GB/s from memory, and do {bytes:.0} G multiply-adds a second on bytes, or {floats:.0} G on floats."
    );
    print_prose(&summary, "")?;
    for (phase, graphs, parts) in &profile.phases {
        table(&format!("{}, graphs: {graphs}", phase.title()), parts, *computing)?;
    }
    table("Operators", &profile.operators, *computing)?;
    table("Kernels of products", &profile.kernels, *computing)?;
    print(if profile.advice.is_empty() { "\nNo one thing stands out." } else { "\nWhat would help:\n" })?;
    profile.advice.iter().try_for_each(|advice| print_prose(&format!("- {advice}"), "  "))
}

fn table(title: &str, rows: &[Share], computing: f64) -> anyhow::Result<()> {
    let mut table = Table::new(&[title, ">Seconds", ">Share", "Of the nearer limit"]);
    let mut add = |name: &str, seconds: f64, limit: Option<(Bound, f64)>| {
        let limit = match limit {
            Some((Bound::Memory, 1.1..)) => "in the CPU's caches".into(),
            Some((Bound::Memory, share)) => format!("{:3.0}% of memory", 100.0 * share),
            Some((Bound::Arithmetic, share)) => format!("{:3.0}% of arithmetic", 100.0 * share),
            None => String::new(),
        };
        let name = if name.len() > MAX_NAME { format!("{name:.*}...", MAX_NAME - 3) } else { name.into() };
        table.row([name, format!("{seconds:.3}"), format!("{:.1}%", 100.0 * seconds / computing), limit]);
    };
    let total: f64 = rows.iter().map(|row| row.seconds).sum();
    let (shown, rest): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.seconds >= LEAST_SHARE * total);
    for row in shown {
        add(&row.name, row.seconds, row.limit);
    }
    match rest[..] {
        [] => {}
        [only] => add(&only.name, only.seconds, only.limit),
        _ => add(&format!("{} others", rest.len()), rest.iter().map(|row| row.seconds).sum(), None),
    }
    if rows.is_empty() { Ok(()) } else { print(format_args!("\n{}", table.render())) }
}
