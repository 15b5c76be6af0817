//! `ggml-fat probe`: which variant wins, and why each other does not.

use crate::output::print;
use anyhow::Context;
use ggml_fat_loader::{Error, Loader, Report, Speed, Variant};
use ggml_fat_tiers::Tier;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Args {
    /// The folder of variants [default: GGML_FAT_PATH, beside this program, then ../lib]
    dir: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Time a matrix product on every variant that can run
    #[arg(long)]
    bench: bool,
    /// Answer for another CPU, such as znver3 or Haswell,-bmi2
    #[arg(long, value_name = "NAME", conflicts_with_all = ["bench", "trial"], value_parser = known_cpu)]
    cpu: Option<String>,
    /// Check each variant's SHA-256 against the package's manifest
    #[arg(long)]
    verify: bool,
    /// Try each variant in a child process, and pass over any that crashes or computes wrongly
    #[arg(long)]
    trial: bool,
}

fn known_cpu(name: &str) -> Result<String, Error> {
    ggml_fat_loader::cpu_named(name).map(|_| name.into())
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut loader = args.dir.iter().fold(Loader::new(), Loader::dir).verify(args.verify);
    if args.trial {
        loader = loader.trial(Loader::TRIAL_LIMIT);
    }
    let report = args.cpu.as_ref().map_or_else(|| loader.probe(), |cpu| loader.probe_as(cpu))?;
    let speeds = args.bench.then(|| speeds(&report)).transpose()?;
    let text = if args.json { as_json(&report, speeds.as_deref())? } else { as_text(&report, speeds.as_deref()) };
    print(text)?;
    if report.selected().is_none() {
        return Err(Error::NoVariant(report.into()).into());
    }
    Ok(ExitCode::SUCCESS)
}

fn speeds(report: &Report) -> anyhow::Result<Vec<(&'static Tier, Speed)>> {
    let runnable = report.candidates.iter().filter(|file| file.score() > 0);
    let time = |path: &PathBuf| Variant::open(path).and_then(|variant| Ok((variant.tier(), variant.speed()?)));
    runnable.map(|file| time(&file.path).with_context(|| format!("cannot time {}", file.path.display()))).collect()
}

fn as_json(report: &Report, speeds: Option<&[(&Tier, Speed)]>) -> anyhow::Result<String> {
    let mut json: Value = serde_json::from_str(&report.to_json())?;
    if let Some(speeds) = speeds {
        let row = |(tier, speed): &(&Tier, Speed)| {
            let (one, many) = (speed.one_column, speed.many_columns);
            json!({ "tier": tier.name, "one_column_gflops": one, "many_columns_gflops": many })
        };
        json["bench"] = speeds.iter().map(row).collect();
    }
    Ok(format!("{json:#}"))
}

fn as_text(report: &Report, speeds: Option<&[(&Tier, Speed)]>) -> String {
    let mut lines = vec![report.to_string()];
    if let Some(speeds) = speeds {
        lines.push(format!("\n{:<32} {:>9} {:>11}", "GFLOP/s, Q8_0, one thread", "1 column", "64 columns"));
        let row = |(tier, speed): &(&Tier, Speed)| {
            format!("  {:<30} {:>9.1} {:>11.1}", tier.name, speed.one_column, speed.many_columns)
        };
        lines.extend(speeds.iter().map(row));
    }
    lines.join("\n")
}
