//! What is asked of every CPU: the right tier loads, and computes correctly.

use anyhow::{Result, ensure};
use ggml_fat_lanes::build_folder;
use ggml_fat_support::{Run, files, under_test, work};
use std::path::{Path, PathBuf};
use xshell::Shell;

/// The library that holds every tier.
pub const SINGLE: &str = "libggml-fat-stand-in.so";

/// A command that must succeed, and what its output must show of the tier.
pub struct Step {
    pub words: Vec<String>,
    pub judge: fn(output: &str, tier: &str) -> Result<()>,
}

/// Where the machine that runs the steps has their files.
pub struct Places {
    pub package: PathBuf,
    pub score: PathBuf,
    pub references: PathBuf,
}

/// The cache of expected values that the lanes share.
pub fn references() -> PathBuf {
    work().join("run/references")
}

pub fn selected(report: &str, tier: &str) -> Result<()> {
    let wanted = format!("selected: {tier}");
    ensure!(report.lines().any(|line| line == wanted), "our loader did not choose {tier}:\n{report}");
    Ok(())
}

/// ggml's own loader takes the variant that gives itself the highest score.
fn scores_highest(scores: &str, tier: &str) -> Result<()> {
    let best = scores.lines().max_by_key(|line| line.split_whitespace().next()?.parse::<u32>().ok());
    let is_ours = best.is_some_and(|line| line.ends_with(&format!("cpu-{tier}.so")));
    ensure!(is_ours, "ggml's loader would not choose {tier}:\n{scores}");
    Ok(())
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

/// The arguments of `ggml-fat` that run the small profile of the operator cases.
pub fn small_cases(folder: &Path, references: &Path, tier: &str, emulator: &[String]) -> Vec<String> {
    let mut words: Vec<_> = "ops test --profile small -j 1 -t 1 -b".split(' ').map(String::from).collect();
    words.extend([tier.into(), "--dir".into(), text(folder), "--cache".into(), text(references)]);
    // A process that an emulated one starts would run on the real CPU, so it is the workers that are emulated.
    if !emulator.is_empty() {
        words.extend(["--wrap".into(), emulator.join(" ")]);
    }
    words
}

pub fn steps(Places { package, score, references }: &Places, tier: &str, emulator: &[String]) -> Result<Vec<Step>> {
    let (folder, program, single) = (text(package), text(&package.join("ggml-fat")), text(&package.join(SINGLE)));
    let emulated = |words: &[&str]| [emulator.to_vec(), words.iter().map(|&word| word.into()).collect()].concat();
    let names = files::list(under_test()?)?.into_iter().map(|path| files::name(&path));
    let variants = names.filter(|name| name.starts_with("libggml-cpu-")).map(|name| text(&package.join(name)));
    let any = |_: &str, _: &str| Ok(());
    Ok(vec![
        Step { words: emulated(&[&program, "probe", &folder]), judge: selected },
        Step { words: emulated(&[&program, "check", "--expect", tier, "--no-speed", &folder]), judge: any },
        Step { words: emulated(&[&program, "check", "--expect", tier, "--no-speed", &single]), judge: any },
        Step { words: [emulated(&[&text(score), "1"]), variants.collect()].concat(), judge: scores_highest },
        Step { words: [vec![program], small_cases(package, references, tier, emulator)].concat(), judge: any },
    ])
}

/// Takes the steps on this machine, under `emulator` if that is not empty.
pub fn check(tier: &str, emulator: &[String]) -> Result<()> {
    let places = Places { package: under_test()?, score: build_folder().join("tools/score"), references: references() };
    for Step { words, judge } in steps(&places, tier, emulator)? {
        judge(&Shell::new()?.cmd(&words[0]).args(&words[1..]).passes()?.stdout, tier)?;
    }
    Ok(())
}
