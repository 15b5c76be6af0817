//! The facts about a CPU, and what follows from them.

use crate::{Feature, Features, Tier};
use std::fmt;
use std::sync::OnceLock;

/// All that decides which tiers a machine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// What CPUID reports, or on Arm the kernel.
    pub features: Features,
    /// The register state that the operating system saves; 0 when it has XSAVE off, and on Arm.
    pub xcr0: u64,
}

/// Why a CPU cannot run a tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    /// The CPU does not report the feature.
    Absent(Feature),
    /// The CPU reports it, but the operating system does not save its registers.
    Disabled(Feature),
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent(feature) => write!(f, "needs {feature}, which this CPU lacks"),
            Self::Disabled(feature) => write!(f, "needs {feature}, which the operating system has not enabled"),
        }
    }
}

impl Cpu {
    /// This machine. Asking traps to the hypervisor in a VM, so it is read once.
    pub fn current() -> Self {
        static CPU: OnceLock<Cpu> = OnceLock::new();
        *CPU.get_or_init(Self::read)
    }

    /// Why `feature` cannot be used, if it cannot.
    pub fn lacks(self, feature: Feature) -> Option<Lack> {
        if self.features.has(feature) {
            let state = feature.state().xcr0_mask();
            (self.xcr0 & state != state).then_some(Lack::Disabled(feature))
        } else {
            Some(Lack::Absent(feature))
        }
    }

    /// The features that the CPU has and the system has enabled.
    pub fn usable(self) -> Features {
        self.features.iter().filter(|&feature| self.lacks(feature).is_none()).collect()
    }

    /// The first reason why `tier` cannot run, if there is one.
    pub fn check(self, tier: &Tier) -> Result<(), Lack> {
        tier.features.iter().find_map(|feature| self.lacks(feature)).map_or(Ok(()), Err)
    }

    /// Whether `tier` can run.
    pub fn runs(self, tier: &Tier) -> bool {
        self.check(tier).is_ok()
    }
}

/// The CPUs that one row of tuned numbers serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// AMD's up to Zen 4, and any that no other row is for.
    Amd,
    /// AMD's from Zen 5 on.
    Zen5,
    /// Intel's.
    Intel,
    /// Every Arm core.
    #[cfg(target_arch = "aarch64")]
    Arm,
}

impl Family {
    /// This machine's.
    #[inline]
    pub fn current() -> Self {
        static FAMILY: OnceLock<Family> = OnceLock::new();
        *FAMILY.get_or_init(Self::read)
    }

    /// Whether this machine's cores multiply and add 16-bit integers well ahead of floats, even without VNNI.
    #[inline]
    pub fn favours_words() -> bool {
        static FAVOURS: OnceLock<bool> = OnceLock::new();
        *FAVOURS.get_or_init(Self::has_four_integer_pipes)
    }
}

/// One core's cache sizes, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    /// The level 1 data cache.
    pub l1: usize,
    /// The level 2 cache.
    pub l2: usize,
}

impl Caches {
    /// This machine's. Where the CPU does not say, or says something unlikely, these are Haswell's.
    pub fn current() -> Self {
        static CACHES: OnceLock<Caches> = OnceLock::new();
        *CACHES.get_or_init(|| Self {
            l1: Self::size(1).filter(|size| (16 << 10..=256 << 10).contains(size)).unwrap_or(32 << 10),
            l2: Self::size(2).filter(|size| (128 << 10..=32 << 20).contains(size)).unwrap_or(256 << 10),
        })
    }
}
