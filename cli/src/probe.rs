//! `ggml-fat probe`: which variant wins, why each other does not, and whose library computes in a program.

use crate::output::print;
use crate::switch::{computes, heading};
use anyhow::Context;
use ggml_fat_loader::{Error, Loader, Report, Speed, Variant};
use ggml_fat_switch::{Computing, Install, Target, examine};
use ggml_fat_tiers::Tier;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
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

/// A ggml, and what computes in it.
type Finding = (Install, ggml_fat_switch::Result<Computing>);

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let named = args.target.as_deref();
    let findings = named.filter(|_| args.cpu.is_none()).map(findings).transpose()?.unwrap_or_default();
    let folder = findings.first().map(|(install, computing)| match computing {
        Ok(computing) if computing.tier.is_some() => computing.library.parent().unwrap_or(install.folder()),
        _ => install.folder(),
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
        if findings.is_empty() || !report.candidates.is_empty() {
            print(as_text(&report, origin, speeds.as_deref()))?;
        }
        findings.iter().try_for_each(|finding| print(describe(finding, named.unwrap_or(Path::new("")))))?;
    }
    if findings.is_empty() && report.selected().is_none() {
        return Err(Error::NoVariant(report.into()).into());
    }
    Ok(if findings.iter().all(|(_, computing)| computing.is_ok()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// None for a folder with no ggml, which is then judged as a folder of variants.
fn findings(named: &Path) -> anyhow::Result<Vec<Finding>> {
    let is_variant = |entry: std::fs::DirEntry| Tier::name_in(&entry.file_name().to_string_lossy()).is_some();
    let has_variants = named.read_dir().is_ok_and(|entries| entries.flatten().any(is_variant));
    let target = match if has_variants { Target::in_folder(named) } else { Target::find(named) } {
        Err(ggml_fat_switch::Error::NoTarget(_)) => return Ok(Vec::new()),
        target => target?,
    };
    let installs = match target.installs() {
        Err(ggml_fat_switch::Error::NoGgml(_)) if named.is_dir() => &[],
        Err(_) if has_variants => &[],
        installs => installs?,
    };
    Ok(installs.iter().map(|install| (install.clone(), examine(install))).collect())
}

fn describe((install, computing): &Finding, named: &Path) -> String {
    let named = named.display();
    let verdict = match computing {
        Ok(ours @ Computing { tier: Some(_), .. }) => format!("result:   {}", computes(ours)),
        Ok(theirs) => format!(
            "result:   {}\nchange:   `ggml-fat use` on {named} switches it; `ggml-fat run -- PROGRAM` changes no file",
            computes(theirs)
        ),
        Err(error) => format!("result:   it cannot compute: {error}"),
    };
    format!("{}\n{verdict}", heading(install))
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
    findings: &[Finding],
) -> anyhow::Result<String> {
    let mut json: Value = serde_json::from_str(&report.to_json())?;
    let host = |(install, computing): &Finding| {
        let error = computing.as_ref().err().map(ToString::to_string);
        let (base, backend) = (install.base.to_string_lossy(), serde_json::to_value(&install.backend).ok());
        json!({ "base": base, "backend": backend, "computing": computing.as_ref().ok(), "error": error })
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
