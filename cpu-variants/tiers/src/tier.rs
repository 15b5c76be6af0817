//! What a tier is, and the token that proves one can run.

use crate::{Feature, Features, OURS, UPSTREAM_ONLY};
use std::fmt;

/// A class of x86 CPUs that has a library of its own.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Tier {
    /// The name in `libggml-cpu-<name>.so`.
    pub name: &'static str,
    /// Every feature that the tier's code may use.
    pub features: Features,
}

impl Tier {
    /// Ours and upstream's tiers.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        OURS.iter().chain(UPSTREAM_ONLY).copied()
    }

    /// Finds one of ours or upstream's tiers by name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|tier| tier.name.eq_ignore_ascii_case(name))
    }

    /// The tier's rank, on upstream's scale, so that a folder of ours and upstream's sorts by capability.
    pub fn score(&self) -> u32 {
        use Feature::{
            AmxInt8, Avx, Avx2, Avx512Bf16, Avx512F, Avx512Vbmi, Avx512Vnni, AvxVnni, Bmi2, F16c, Fma, Sse42,
        };
        let by_weight =
            [Fma, F16c, Sse42, Bmi2, Avx, Avx2, AvxVnni, Avx512F, Avx512Vbmi, Avx512Bf16, Avx512Vnni, AmxInt8];
        1 + (0..).zip(by_weight).map(|(bit, feature)| u32::from(self.features.has(feature)) << bit).sum::<u32>()
    }

    /// The file name under which ggml looks for the tier.
    pub fn file_name(&self) -> String {
        format!("libggml-cpu-{}.so", self.name)
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A zero-sized proof that this CPU runs a tier.
///
/// # Safety
/// A value may exist only if the CPU has, and the system has enabled, every feature of `TIER`.
pub unsafe trait Token: Copy + Send + Sync + 'static {
    /// The tier it stands for.
    const TIER: &'static Tier;

    /// The token, if this CPU runs the tier.
    fn detect() -> Option<Self>;

    /// Runs `work` compiled with the tier's features. Only what is inlined into `work` gets them, so mark the
    /// closure and all that it calls `#[inline(always)]`.
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;
}
