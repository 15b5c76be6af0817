//! What became of one file.

use crate::Tier;
use ggml_fat_tiers::{Exclusion, Lack};
use std::fmt;

/// Why a file was or was not chosen. It displays as a phrase that follows the file's name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It won.
    Selected,
    /// It could run, but this tier ranks higher.
    Outranked(&'static Tier),
    /// The CPU or the operating system lacks something that it needs.
    Unrunnable(Lack),
    /// An override rules it out.
    Excluded(Exclusion),
    /// Its name gives no tier that we know, so nothing says that it is safe to run.
    UnknownTier,
    /// It is not a whole library for this machine, or differs from the manifest.
    Damaged(String),
    /// It failed to load or to initialise.
    Unloadable(String),
    /// It is one of upstream's, and the caller wants to compute with no ggml.
    NeedsGgml,
    /// It crashed, hung or computed wrongly in a child process.
    FailedTrial(String),
}

impl Verdict {
    /// One word for programs, as in the JSON report.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Selected => "selected",
            Self::Outranked(_) => "outranked",
            Self::Unrunnable(_) => "unrunnable",
            Self::Excluded(_) => "excluded",
            Self::UnknownTier => "unknown-tier",
            Self::Damaged(_) => "damaged",
            Self::Unloadable(_) => "unloadable",
            Self::NeedsGgml => "needs-ggml",
            Self::FailedTrial(_) => "failed-trial",
        }
    }

    /// Whether something is wrong with the file, as opposed to its losing fairly.
    pub fn is_fault(&self) -> bool {
        matches!(self, Self::UnknownTier | Self::Damaged(_) | Self::Unloadable(_) | Self::FailedTrial(_))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Selected => f.write_str("selected"),
            Self::Outranked(winner) => write!(f, "ranks below {winner}"),
            Self::Unrunnable(lack) => lack.fmt(f),
            Self::Excluded(exclusion) => exclusion.fmt(f),
            Self::UnknownTier => f.write_str("is not named for a known tier, so what it needs is unknown"),
            Self::Damaged(why) | Self::Unloadable(why) => f.write_str(why),
            Self::NeedsGgml => f.write_str("has no ggml_fat_api, so it runs only inside ggml"),
            Self::FailedTrial(why) => write!(f, "failed its trial: {why}"),
        }
    }
}
