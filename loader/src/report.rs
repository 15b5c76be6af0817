//! The account of one choice, as data, text and JSON.

use crate::{Cpu, Tier, Verdict};
use ggml_fat_tiers::{Arch, Feature, Features};
use serde_json::{Value, json};
use std::fmt::{self, Write};
use std::path::PathBuf;

/// What the CPU has, where the loader looked, and what became of each file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The CPU's brand, or the name of the model that was asked about.
    pub cpu_name: String,
    /// What it has, and what the system enables.
    pub cpu: Cpu,
    /// The folders that were searched, in order.
    pub folders: Vec<Folder>,
    /// Their files, best first within each folder.
    pub candidates: Vec<Candidate>,
    /// What a user should hear of: faulty files, and a result below what the CPU could run.
    pub warnings: Vec<String>,
}

/// A folder that was searched.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Folder {
    /// Where it is.
    pub path: PathBuf,
    /// Why it gave no files, if it gave none.
    pub problem: Option<String>,
}

/// A file that is named like a variant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// Where it is.
    pub path: PathBuf,
    /// The tier that its name gives.
    pub tier: Option<&'static Tier>,
    /// What became of it.
    pub verdict: Verdict,
}

impl Candidate {
    /// The tier's score if the file is usable here, and otherwise 0.
    pub fn score(&self) -> u32 {
        self.tier.filter(|_| matches!(self.verdict, Verdict::Selected | Verdict::Outranked(_))).map_or(0, Tier::score)
    }
}

impl Report {
    /// The file that won.
    pub fn winner(&self) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.verdict == Verdict::Selected)
    }

    /// The tier that won.
    pub fn selected(&self) -> Option<&'static Tier> {
        self.winner()?.tier
    }

    /// The report as a JSON object. Later versions only add members.
    pub fn to_json(&self) -> String {
        let folder = |folder: &Folder| json!({ "path": folder.path.to_string_lossy(), "problem": folder.problem });
        let candidate = |candidate: &Candidate| {
            json!({
                "path": candidate.path.to_string_lossy(),
                "tier": candidate.tier.map(|tier| tier.name),
                "score": candidate.score(),
                "verdict": candidate.verdict.kind(),
                "reason": candidate.verdict.to_string(),
            })
        };
        let report = json!({
            "version": 1,
            "selected": self.selected().map(|tier| tier.name),
            "path": self.winner().map(|winner| winner.path.to_string_lossy()),
            "cpu": {
                "name": self.cpu_name,
                "features": names(self.cpu.features),
                "enabled": names(self.cpu.usable()),
                "xcr0": self.cpu.xcr0,
            },
            "folders": self.folders.iter().map(folder).collect::<Value>(),
            "variants": self.candidates.iter().map(candidate).collect::<Value>(),
            "warnings": self.warnings,
        });
        format!("{report:#}")
    }

    /// The message for a search that found nothing to run.
    pub(crate) fn failure(&self) -> String {
        let mut text = String::from("no usable CPU variant was found");
        for Folder { path, problem } in &self.folders {
            if let Some(problem) = problem {
                let _ = write!(text, "\n  {}: {problem}", path.display());
            }
        }
        for Candidate { path, verdict, .. } in &self.candidates {
            let _ = write!(text, "\n  {}: {verdict}", path.display());
        }
        self.warnings.iter().fold(text, |text, warning| text + "\n  " + warning)
    }
}

fn names(features: Features) -> Vec<&'static str> {
    features.iter().map(Feature::name).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "CPU:      {}\nhas:      {}", self.cpu_name, names(self.cpu.features).join(" "))?;
        let off: Features = self.cpu.features.iter().filter(|&feature| self.cpu.lacks(feature).is_some()).collect();
        let except = if off == Features::NONE { "of them".into() } else { format!("but {}", names(off).join(" ")) };
        // An Arm kernel reports only what it has enabled.
        if Arch::HOST == Arch::X86_64 {
            writeln!(f, "enabled:  all {except} (XCR0 {:#x})", self.cpu.xcr0)?;
        }
        for Folder { path, problem } in &self.folders {
            write!(f, "folder:   {}", path.display())?;
            problem.as_ref().map_or(Ok(()), |problem| write!(f, " {problem}"))?;
            writeln!(f)?;
            for file in self.candidates.iter().filter(|file| file.path.parent() == Some(path)) {
                let name = file.path.file_name().unwrap_or_default().to_string_lossy();
                writeln!(f, "  {name:<30} {:>4}  {}", file.score(), file.verdict)?;
            }
        }
        self.warnings.iter().try_for_each(|warning| writeln!(f, "warning:  {warning}"))?;
        write!(f, "selected: {}", self.selected().map_or("none", |tier| tier.name))
    }
}
