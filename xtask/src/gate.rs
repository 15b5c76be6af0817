//! The release gate: only a build whose every lane passed reaches the folder that is published.

use crate::results::{Results, Verdict};
use anyhow::{Result, bail, ensure};
use ggml_fat_builder::{Target, Tier};
use ggml_fat_lanes::{EMULATED, Record, build_folder};
use ggml_fat_support::{VERSION, files, root};
use std::collections::BTreeMap;
use std::env;
use std::fmt::{self, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Options {
    /// A new or empty folder for the release [default: dist/release]
    #[arg(long)]
    out: Option<PathBuf>,
    /// A folder of files that `port` made on other systems, to publish too
    #[arg(long, value_name = "FOLDER")]
    ports: Option<PathBuf>,
}

/// Nothing failed and every tier was executed, but these lanes were not run. xtask then exits with [`Self::STATUS`].
#[derive(Debug)]
pub struct Blocked(Vec<String>);

impl Blocked {
    pub const STATUS: u8 = 3;
}

impl fmt::Display for Blocked {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "the release is blocked by lanes that were not run: {}", first_few(&self.0))
    }
}

impl std::error::Error for Blocked {}

fn first_few(lanes: &[String]) -> String {
    match lanes.split_at_checked(8) {
        Some((first, [_, ..])) => format!("{} and {} more", first.join(" "), lanes.len() - first.len()),
        _ => lanes.join(" "),
    }
}

impl Options {
    /// The folder for the release, which must hold nothing yet.
    pub fn out(&self) -> Result<PathBuf> {
        let out = self.out.clone().unwrap_or_else(|| root().join("dist/release"));
        let is_free = !out.exists() || files::list(&out)?.is_empty();
        ensure!(is_free, "{} is not empty; remove it, or name another folder with --out", out.display());
        Ok(out)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let (out, record) = (options.out()?, Record::verified()?);
    let results = Results::of(&record)?;
    let verdicts: BTreeMap<_, _> = record.lanes.iter().map(|lane| (lane.as_str(), results.verdict(lane))).collect();
    let tag = env::var("GITHUB_REF_NAME").ok().filter(|_| env::var("GITHUB_REF_TYPE").is_ok_and(|it| it == "tag"));
    judge(&verdicts, record.prebuilt, tag.as_deref())?;

    let mut published = BTreeMap::new();
    let ours = ["dist", "installers"].map(|folder| build_folder().join(folder));
    for folder in ours.iter().chain(&options.ports) {
        for file in files::list(folder)? {
            let name = files::name(&file);
            ensure!(published.insert(name.clone(), file).is_none(), "{name} would replace a file that was executed");
        }
    }
    published.iter().try_for_each(|(name, file)| files::copy(file, out.join(name)))?;
    let provenance = serde_json::json!({
        "format": 1,
        "version": VERSION,
        "commit": record.commit,
        "source_sha256": record.source,
        "build": record.id,
        "rustc": record.rustc,
        "glibc": record.glibc,
        "lanes": verdicts.iter().map(|(lane, verdict)| (lane, verdict.to_string())).collect::<BTreeMap<_, _>>(),
    });
    fs_err::write(out.join("provenance.json"), format!("{provenance:#}\n"))?;
    let mut sums = String::new();
    files::hashes(&out)?.iter().try_for_each(|(name, hash)| writeln!(sums, "{hash}  {name}"))?;
    print!("{sums}");
    Ok(fs_err::write(out.join("SHA256SUMS"), sums)?)
}

fn judge(verdicts: &BTreeMap<&str, Verdict>, prebuilt: bool, tag: Option<&str>) -> Result<()> {
    let with = |wanted| verdicts.iter().filter(move |(_, verdict)| **verdict == wanted).map(|(lane, _)| *lane);
    if let Some(lane) = with(Verdict::Failed).next() {
        bail!("the lane {lane} failed");
    }
    // A test in a host may need what a machine lacks, such as a control group. Every other lane must apply.
    let skipped = with(Verdict::Skipped).filter(|lane| !lane.starts_with("quick::"));
    let not_run: Vec<_> = skipped.chain(with(Verdict::NotRun)).map(String::from).collect();
    // The Arm tiers are executed by `port`.
    let x86 = Target::named("x86_64-unknown-linux-gnu").expect("it is a target");
    for tier in Tier::ours(x86.arch) {
        let mut lanes = EMULATED.iter().filter(|cpu| cpu.tier == tier.name);
        let was_executed = lanes.any(|cpu| verdicts.get(cpu.lane).is_some_and(|verdict| verdict.is_good()));
        ensure!(was_executed, "no lane executed {tier}; not run: {}", first_few(&not_run));
    }
    ensure!(!prebuilt, "the build took its files from GGML_FAT_PREBUILT, so their source is unknown");
    ensure!(tag.is_none_or(|tag| tag.strip_prefix('v') == Some(VERSION)), "the tag is not v{VERSION}");
    ensure!(not_run.is_empty(), Blocked(not_run));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The gate's answer when every lane but these passed.
    fn answer(exceptions: &[(&'static str, Verdict)], prebuilt: bool, tag: Option<&str>) -> Result<()> {
        let lanes = EMULATED.iter().map(|cpu| cpu.lane).chain(["glibc"]);
        judge(&lanes.map(|lane| (lane, Verdict::Passed)).chain(exceptions.iter().copied()).collect(), prebuilt, tag)
    }

    fn is_refused(answer: Result<()>, reason: &str) -> bool {
        answer.is_err_and(|error| !error.is::<Blocked>() && error.to_string().contains(reason))
    }

    #[test]
    fn flaky_lanes_and_drift_stop_no_release() {
        answer(
            &[("bochs-zen4", Verdict::Flaky), ("quick::llama::text", Verdict::Drift)],
            false,
            Some(&format!("v{VERSION}")),
        )
        .unwrap();
    }

    #[test]
    fn a_lane_not_run_blocks_a_release_and_is_a_failure_if_its_tier_has_no_other() {
        for lane in ["glibc", "qemu-nehalem"] {
            assert!(answer(&[(lane, Verdict::NotRun)], false, None).unwrap_err().is::<Blocked>());
        }
        assert!(is_refused(answer(&[("bochs-zen4", Verdict::NotRun)], false, None), "no lane executed zen4"));
    }

    #[test]
    fn only_a_test_in_a_host_may_be_skipped() {
        answer(&[("quick::llama::quota", Verdict::Skipped)], false, None).unwrap();
        for exception in [("glibc", Verdict::Skipped), ("quick::llama::quota", Verdict::NotRun)] {
            assert!(answer(&[exception], false, None).unwrap_err().is::<Blocked>());
        }
    }

    #[test]
    fn every_other_reason_outranks_a_lane_not_run() {
        let not_run = ("glibc", Verdict::NotRun);
        assert!(is_refused(answer(&[not_run, ("qemu-nehalem", Verdict::Failed)], false, None), "qemu-nehalem failed"));
        assert!(is_refused(answer(&[not_run], true, None), "GGML_FAT_PREBUILT"));
        assert!(is_refused(answer(&[not_run], false, Some("v0.0.0")), "the tag is not"));
    }
}
