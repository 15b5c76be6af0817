//! `ggml-fat probe`: which variant wins, why each other does not, and whose library computes in a program.

use crate::output::{print, print_prose, word};
use crate::switch::{INDENT, computes, heading};
use anyhow::Context;
use ggml_fat_loader::{Error, Loader, Report, Speed, Variant};
use ggml_fat_switch::{Row, State, Target, rows_of};
use ggml_fat_tiers::Tier;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
#[command(after_help = "Examples:
  ggml-fat probe llama-server        whose library computes in a program
  ggml-fat probe DIR --cpu znver3    which variant another CPU would get")]
pub struct Args {
    /// A folder of variants, or a program or an environment, as for `use` [default: GGML_FAT_PATH, beside this program,
    /// then ../lib]
    target: Option<PathBuf>,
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
    let named = args.target.as_deref();
    let findings = named.filter(|_| args.cpu.is_none()).map(findings).transpose()?.unwrap_or_default();
    let is_ours = |row: &Row| row.state == State::Switched;
    // Our library of every tier outscores the variants beside it, so a list of those would mislead.
    let has_every_tier = |row: &Row| {
        let name = row.computing.as_ref().and_then(|it| it.library.file_name()?.to_str());
        is_ours(row) && name.and_then(Tier::name_in).and_then(Tier::named).is_none()
    };
    if findings.first().is_some_and(has_every_tier) && !(args.json || args.bench || args.verify || args.trial) {
        findings.iter().try_for_each(|row| describe(row, named.unwrap_or(Path::new(""))))?;
        return Ok(status_of(&findings));
    }
    // An earlier release kept its variants below the program's folder.
    let folder = findings.first().map(|row| match &row.computing {
        Some(computing) if is_ours(row) => computing.library.parent().unwrap_or(&row.folder),
        _ => &row.folder,
    });
    let mut loader = folder.or(named).into_iter().fold(Loader::new(), Loader::dir).verify(args.verify);
    if args.trial {
        loader = loader.trial(Loader::TRIAL_LIMIT);
    }
    let report = args.cpu.as_ref().map_or_else(|| loader.probe(), |cpu| loader.probe_as(cpu))?;
    let speeds = args.bench.then(|| speeds(&report)).transpose()?;
    let winner = report.winner().filter(|_| args.cpu.is_none()).and_then(|winner| Variant::open(&winner.path).ok());
    let origin = winner.map(|winner| if winner.release().is_some() { "ggml-fat" } else { "upstream" });
    if args.json {
        print(as_json(&report, origin, speeds.as_deref(), &findings)?)?;
    } else {
        findings.iter().try_for_each(|row| describe(row, named.unwrap_or(Path::new(""))))?;
        if findings.is_empty() || !report.candidates.is_empty() {
            let gap = if findings.is_empty() { "" } else { "\n" };
            print_prose(&format!("{gap}{}", as_text(&report, origin, speeds.as_deref())), INDENT)?;
        }
    }
    if findings.is_empty() && report.selected().is_none() {
        return Err(Error::NoVariant(report.into()).into());
    }
    Ok(status_of(&findings))
}

fn status_of(findings: &[Row]) -> ExitCode {
    let computes = |row: &Row| row.computing.is_some() || row.state == State::BuiltWithOurs;
    if findings.iter().all(computes) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// None for a folder with no ggml, which is then judged as a folder of variants.
fn findings(named: &Path) -> anyhow::Result<Vec<Row>> {
    let is_variant = |entry: std::fs::DirEntry| Tier::name_in(&entry.file_name().to_string_lossy()).is_some();
    let has_variants = named.read_dir().is_ok_and(|entries| entries.flatten().any(is_variant));
    let target = match if has_variants { Target::in_folder(named) } else { Target::find(named) } {
        Err(ggml_fat_switch::Error::NoTarget(_)) => return Ok(Vec::new()),
        target => target?,
    };
    let mut rows = rows_of(std::slice::from_ref(&target));
    rows.retain(|row| ![State::BuiltIn, State::Uninstalled].contains(&row.state));
    match target.installs() {
        Err(ggml_fat_switch::Error::NoGgml(_)) if named.is_dir() => Ok(rows),
        Err(refusal) if rows.is_empty() && !has_variants => Err(refusal.into()),
        _ => Ok(rows),
    }
}

/// The answer comes first, then what to do about it, then the files.
fn describe(row: &Row, named: &Path) -> anyhow::Result<()> {
    match (&row.computing, &row.error) {
        _ if row.state == State::BuiltWithOurs => {
            print(format_args!("result:   ggml-fat is built into {}", word(&row.folder)))?;
        }
        (Some(computing), _) => print(format_args!("result:   {}", computes(computing)))?,
        (None, Some(error)) => print_prose(&format!("result:   it cannot compute: {error}"), INDENT)?,
        (None, None) => print("result:   it cannot compute")?,
    }
    let advice = match row.state {
        State::Own => Some("this switches it, and `ggml-fat run` does with no file changed:"),
        State::Undone => Some("the switch was undone by an upgrade; this mends it:"),
        State::Damaged => Some("a file of ggml-fat's is damaged or gone; this mends it:"),
        _ => None,
    };
    advice.map_or(Ok(()), |advice| print(format_args!("change:   {advice}\n{INDENT}ggml-fat use {}", word(named))))?;
    row.install.as_ref().map_or(Ok(()), |install| print(heading(install)))
}

fn speeds(report: &Report) -> anyhow::Result<Vec<(&'static Tier, Speed)>> {
    let runnable = report.candidates.iter().filter(|file| file.score() > 0);
    let time = |path: &PathBuf| Variant::open(path).and_then(|variant| Ok((variant.tier(), variant.speed()?)));
    runnable.map(|file| time(&file.path).with_context(|| format!("cannot time {}", file.path.display()))).collect()
}

fn as_json(
    report: &Report,
    origin: Option<&str>,
    speeds: Option<&[(&Tier, Speed)]>,
    findings: &[Row],
) -> anyhow::Result<String> {
    let mut json: Value = serde_json::from_str(&report.to_json())?;
    let host = |Row { install, computing, error, state, .. }: &Row| {
        let base = install.as_ref().map(|install| install.base.to_string_lossy());
        let backend = install.as_ref().and_then(|install| serde_json::to_value(&install.backend).ok());
        json!({ "base": base, "backend": backend, "computing": computing, "error": error, "state": state })
    };
    (json["origin"], json["hosts"]) = (origin.into(), findings.iter().map(host).collect());
    if let Some(speeds) = speeds {
        let row = |(tier, speed): &(&Tier, Speed)| {
            let (one, many) = (speed.one_column, speed.many_columns);
            json!({ "tier": tier.name, "one_column_gflops": one, "many_columns_gflops": many })
        };
        json["bench"] = speeds.iter().map(row).collect();
    }
    Ok(format!("{json:#}"))
}

fn as_text(report: &Report, origin: Option<&str>, speeds: Option<&[(&Tier, Speed)]>) -> String {
    let mut lines = vec![report.to_string()];
    lines.extend(origin.map(|origin| format!("built by: {origin}")));
    if let Some(speeds) = speeds {
        lines.push(format!("\n{:<32} {:>9} {:>11}", "GFLOP/s, Q8_0, one thread", "1 column", "64 columns"));
        let row = |(tier, speed): &(&Tier, Speed)| {
            format!("  {:<30} {:>9.1} {:>11.1}", tier.name, speed.one_column, speed.many_columns)
        };
        lines.extend(speeds.iter().map(row));
    }
    lines.join("\n")
}
