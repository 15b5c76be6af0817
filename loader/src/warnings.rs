//! What a user should hear of, so that a slow choice is never silent.

use crate::{Cpu, Folder, Overrides, Report, Tier, search, select};
use ggml_fat_tiers::OURS;
use std::path::PathBuf;

/// The warnings for a finished search. `named` are the folders that someone asked for.
pub(crate) fn warnings(report: &Report, overrides: &Overrides, named: &[PathBuf]) -> Vec<String> {
    let Some((winner, selected)) = report.winner().zip(report.selected()) else {
        let absent = overrides.force.filter(|&tier| report.candidates.iter().all(|file| file.tier != Some(tier)));
        return Vec::from_iter(absent.map(|tier| format!("{tier} is forced, but there is no {}", tier.file_name())));
    };
    let passed_over = report.folders.iter().filter(|folder| winner.path.parent() != Some(&folder.path));
    let folders = passed_over.filter(|folder| named.contains(&folder.path)).map(|Folder { path, problem }| {
        let problem = problem.as_deref().unwrap_or("has no usable variant");
        format!("{} names {}, which {problem}", search::PATH, path.display())
    });
    let faulty = report.candidates.iter().filter(|file| file.verdict.is_fault());
    let mut warnings: Vec<_> =
        folders.chain(faulty.map(|file| format!("{} {}", file.path.display(), file.verdict))).collect();
    let above = |tier: &&Tier| tier.score() > selected.score();
    if let Some(best) = select(report.cpu, overrides, OURS).filter(above) {
        let cause = report.candidates.iter().rfind(|file| file.tier == Some(best));
        let cause = cause.map_or_else(|| "is missing".into(), |file| file.verdict.to_string());
        warnings.push(format!("using {selected}, but this CPU could run {best}: {} {cause}", best.file_name()));
    }
    let enabled = Cpu { xcr0: u64::MAX, ..report.cpu };
    if let Some((best, Err(lack))) = select(enabled, overrides, OURS).map(|best| (best, report.cpu.check(best))) {
        warnings.push(format!("using {selected}, but this CPU has the instructions for {best}: it {lack}"));
    }
    warnings
}
