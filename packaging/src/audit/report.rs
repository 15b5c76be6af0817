//! What the audit found.

use super::Binaries;
use crate::{Glibc, text};
use serde::Serialize;
use std::fmt;

/// The outcome of an audit.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// How many programs and libraries there are.
    pub binaries: usize,
    /// The tiers of the CPU variants, lowest first.
    pub tiers: Vec<&'static str>,
    /// The oldest glibc that runs everything but the GPU backends.
    pub glibc: Option<Glibc>,
    /// The faults, errors first.
    pub findings: Vec<Finding>,
    #[serde(skip)]
    strict: bool,
}

/// A fault in one file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// How bad it is.
    pub severity: Severity,
    /// The file, from the package's root.
    pub path: String,
    /// What found it.
    pub check: Check,
    /// What is wrong, as it reads after the path.
    pub message: String,
}

/// How bad a fault is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// It would stop the package on a supported CPU, or the audit is strict.
    Error,
    /// The package runs.
    Warning,
}

/// One of the audit's checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Check {
    /// A variant has an instruction beyond its tier.
    BeyondTier,
    /// A variant exceeds the baseline where the tier is not yet proved.
    Baseline,
    /// One of our kernels was compiled without its tier's features.
    LostFeatures,
    /// One of our tiers has no instruction of its own.
    OwnInstructions,
    /// One of the app's binaries exceeds the baseline.
    NativeBuild,
    /// A variant's exports are wrong.
    Exports,
    /// A needed library is absent.
    Needed,
    /// A run path leads to the wrong place, or not to the right one.
    RunPath,
    /// A newer glibc is needed than was asked for or promised.
    Glibc,
    /// There is no variant for the architecture's lowest tier.
    BaselineTier,
    /// A binary cannot be read.
    Damaged,
    /// The files are not the manifest's.
    Manifest,
    /// A zip holds a link.
    Link,
    /// An Arm binary does not load with every size of page.
    PageSize,
}

impl Audit {
    pub(super) fn new(binaries: &Binaries, strict: bool) -> Self {
        let tiers = binaries.tiers().iter().map(|tier| tier.name).collect();
        Self { binaries: binaries.files.len(), tiers, glibc: binaries.glibc_floor(), findings: Vec::new(), strict }
    }

    /// The findings that fail the audit.
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Error)
    }

    /// Whether there is no error.
    pub fn passed(&self) -> bool {
        self.errors().next().is_none()
    }

    pub(super) fn about<'a>(&'a mut self, path: &'a str) -> Notes<'a> {
        Notes { audit: self, path }
    }
}

/// Takes the findings about one file.
pub(super) struct Notes<'a> {
    audit: &'a mut Audit,
    path: &'a str,
}

impl Notes<'_> {
    pub fn add(&mut self, severity: Severity, check: Check, message: impl Into<String>) {
        let severity = if self.audit.strict { Severity::Error } else { severity };
        self.audit.findings.push(Finding { severity, path: self.path.into(), check, message: message.into() });
    }

    pub fn error(&mut self, check: Check, message: impl Into<String>) {
        self.add(Severity::Error, check, message);
    }

    pub fn warning(&mut self, check: Check, message: impl Into<String>) {
        self.add(Severity::Warning, check, message);
    }

    /// The file needs a library that the package lacks. `is_required` says whether the CPU path needs the file.
    pub fn missing(&mut self, library: &str, is_required: bool) {
        let fault = format!("needs {library}, which is not in the package");
        if is_required {
            self.error(Check::Needed, format!("{fault}; add it, or list it under system-libraries"));
        } else {
            self.warning(Check::Needed, format!("{fault}; without it only this backend fails to load"));
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::plain(&format!("{}: {}", self.path, self.message)))
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(f, "{}: {finding}", if finding.severity == Severity::Error { "error" } else { "warning" })?;
        }
        writeln!(f, "tiers: {}", if self.tiers.is_empty() { "none".into() } else { text::list(&self.tiers) })?;
        self.glibc.map_or(Ok(()), |glibc| writeln!(f, "glibc: {glibc} or newer"))?;
        let (verdict, errors) = (if self.passed() { "passed" } else { "FAILED" }, self.errors().count());
        write!(f, "{verdict}: {} binaries, {errors} errors, {} warnings", self.binaries, self.findings.len() - errors)
    }
}
