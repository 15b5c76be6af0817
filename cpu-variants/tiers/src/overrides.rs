//! Forcing, capping and disabling tiers, as the variants and the loader both read it.

use crate::{Cpu, Feature, Features, Lack, OURS, Tier};
use std::fmt;

/// A user's limits on which tier may be chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    /// Only this tier (`GGML_CPU_VARIANT`).
    pub force: Option<&'static Tier>,
    /// No tier that scores above this one (`GGML_CPU_MAX`).
    pub max: Option<&'static Tier>,
    /// None of these tiers (`GGML_CPU_DISABLE`).
    pub disabled_tiers: Vec<&'static Tier>,
    /// No tier that uses one of these features (`GGML_CPU_DISABLE`).
    pub disabled_features: Features,
}

/// An override that cannot be obeyed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OverrideError {
    /// The value names no tier, or no feature where one is allowed.
    Unknown {
        /// The environment variable.
        variable: &'static str,
        /// The word that was not understood.
        value: String,
    },
    /// The forced tier would crash on this CPU.
    Unsafe {
        /// The forced tier.
        tier: &'static Tier,
        /// What it would trap on.
        lack: Lack,
        /// The CPU that was asked about.
        cpu: Cpu,
    },
}

/// The override that rules a tier out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exclusion {
    /// Another tier is forced.
    Forced(&'static Tier),
    /// It scores above the cap.
    Capped(&'static Tier),
    /// It is disabled by name.
    Disabled,
    /// It uses a disabled feature.
    DisabledFeature(Feature),
}

impl Overrides {
    /// The variable that forces a tier.
    pub const FORCE: &str = "GGML_CPU_VARIANT";
    /// The variable that caps the score.
    pub const MAX: &str = "GGML_CPU_MAX";
    /// The variable that rules tiers and features out.
    pub const DISABLE: &str = "GGML_CPU_DISABLE";

    /// Reads the three variables.
    pub fn from_env() -> Result<Self, OverrideError> {
        let read = |name| std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
        Self::parse(&read(Self::FORCE), &read(Self::MAX), &read(Self::DISABLE))
    }

    /// Parses the three variables' values; an empty one sets no limit. In `disable`, a word that is both a tier
    /// and a feature (`sse42`) means the tier; `sse4.2` means the feature.
    pub fn parse(force: &str, max: &str, disable: &str) -> Result<Self, OverrideError> {
        let unknown = |variable, value: &str| OverrideError::Unknown { variable, value: value.into() };
        let tier = |variable, value: &str| match value.trim() {
            "" => Ok(None),
            name => Tier::named(name).map(Some).ok_or_else(|| unknown(variable, name)),
        };
        let mut overrides = Self { force: tier(Self::FORCE, force)?, max: tier(Self::MAX, max)?, ..Self::default() };
        for word in disable.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()) {
            if let Some(tier) = Tier::named(word) {
                overrides.disabled_tiers.push(tier);
            } else {
                let group = Feature::GROUPS.iter().find(|(name, _)| word.eq_ignore_ascii_case(name));
                let feature = Feature::named(word).or(group.map(|&(_, feature)| feature));
                let feature = feature.ok_or_else(|| unknown(Self::DISABLE, word))?;
                overrides.disabled_features = overrides.disabled_features.with(feature);
            }
        }
        Ok(overrides)
    }

    /// Refuses a forced tier that `cpu` cannot run.
    pub fn validate(&self, cpu: Cpu) -> Result<(), OverrideError> {
        self.force.map_or(Ok(()), |tier| cpu.check(tier).map_err(|lack| OverrideError::Unsafe { tier, lack, cpu }))
    }

    /// The override that rules `tier` out, if one does.
    pub fn excludes(&self, tier: &Tier) -> Option<Exclusion> {
        let forced = self.force.filter(|forced| *forced != tier).map(Exclusion::Forced);
        let capped = self.max.filter(|max| tier.score() > max.score()).map(Exclusion::Capped);
        let disabled = self.disabled_tiers.contains(&tier).then_some(Exclusion::Disabled);
        let feature = self.disabled_features.iter().find(|&feature| tier.features.has(feature));
        forced.or(capped).or(disabled).or(feature.map(Exclusion::DisabledFeature))
    }
}

fn list(names: impl Iterator<Item = &'static str>) -> String {
    names.collect::<Vec<_>>().join(", ")
}

impl fmt::Display for OverrideError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown { variable, value } => {
                write!(f, "{variable} names {value:?}, which is unknown; the tiers are ")?;
                f.write_str(&list(OURS.iter().map(|tier| tier.name)))?;
                if *variable == Overrides::DISABLE {
                    write!(f, "; the features are {}", list(Feature::ALL.iter().map(|feature| feature.name())))?;
                }
                Ok(())
            }
            Self::Unsafe { tier, lack, cpu } => {
                let choices = list(OURS.iter().filter(|tier| cpu.runs(tier)).map(|tier| tier.name));
                write!(f, "{} forces {tier}, but it {lack}; this CPU runs {choices}", Overrides::FORCE)
            }
        }
    }
}

impl std::error::Error for OverrideError {}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forced(tier) => write!(f, "{} forces {tier}", Overrides::FORCE),
            Self::Capped(tier) => write!(f, "{} caps the choice at {tier}", Overrides::MAX),
            Self::Disabled => write!(f, "{} rules it out", Overrides::DISABLE),
            Self::DisabledFeature(feature) => write!(f, "needs {feature}, which {} rules out", Overrides::DISABLE),
        }
    }
}
