//! A lane in Bochs. Booting takes longer than the steps do, so one boot takes them all.

use crate::tier::{Places, small_cases, steps};
use anyhow::{Result, ensure};
use ggml_fat_lanes::{Cpu, build_folder, fetch_bochs};
use ggml_fat_support::files::{self, Scratch};
use ggml_fat_support::{Run, root, under_test};
use xshell::{Shell, cmd};

/// The guest prints this after each step that succeeded.
const DONE: &str = "-- the step is done --";

pub fn lane(cpu: &Cpu) -> Result<()> {
    let (sh, bochs, package, guest) = (Shell::new()?, fetch_bochs()?, under_test()?, Scratch::new()?);
    // The expected values are worked out here, where it is quick. A wrong result is for the guest to report.
    let cases = small_cases(&package, &guest.join("references"), "x64", &[]);
    cmd!(sh, "{package}/ggml-fat {cases...}").outcome()?;
    files::copy(build_folder().join("runtime"), guest.join("lib64"))?;
    files::copy(build_folder().join("tools/score"), guest.join("score"))?;
    files::copy(&package, guest.join("package"))?;

    let places = Places { package: "/package".into(), score: "/score".into(), references: "/references".into() };
    let steps = steps(&places, cpu.tier, &[])?;
    let lines: Vec<_> = steps.iter().map(|step| format!("{}; echo {DONE}", step.words.join(" "))).collect();
    let (root, model, guest, script) = (root(), cpu.model, &*guest, lines.join("; "));
    let output = cmd!(sh, "{root}/ci/bochs {bochs} {model} {guest} sh -ec {script}").passes()?.stdout;
    ensure!(output.matches(DONE).count() == steps.len(), "the guest did not take every step:\n{output}");
    steps.iter().zip(output.split(DONE)).try_for_each(|(step, output)| (step.judge)(output, cpu.tier))
}
