//! AMX, which the `zen4` tier uses where the CPU has it.
//!
//! It is no tier of its own, because the system may refuse it to a process after the host has picked its library.

use super::table::ZEN4_WITH_AMX;
use crate::{Cpu, Overrides};
use ggml_fat_platform::{registers, say};
use std::sync::OnceLock;

/// Proof that this process may use AMX on bfloat16s, and runs the `zen4` tier.
#[derive(Clone, Copy, Debug)]
pub struct Amx(());

impl Amx {
    /// Whether `cpu` has it, and `overrides` leave it on.
    pub fn is_wanted(cpu: Cpu, overrides: &Overrides) -> bool {
        cpu.runs(ZEN4_WITH_AMX) && !overrides.disabled_features.iter().any(|off| ZEN4_WITH_AMX.features.has(off))
    }

    /// The token, if it [is wanted](Self::is_wanted) and the system grants it.
    pub fn detect() -> Option<Self> {
        static GRANTED: OnceLock<bool> = OnceLock::new();
        let granted = GRANTED.get_or_init(|| {
            let refused = |error: &_| say::once(&format!("AMX cannot be used, so prompts are slower: {error}"));
            Self::is_wanted(Cpu::current(), &Overrides::from_env().unwrap_or_default())
                && registers::request_matrices().inspect_err(refused).is_ok()
        });
        granted.then_some(Self(()))
    }

    /// Like [`Token::enter`](crate::Token::enter), for work that also holds AMX instructions.
    #[inline(always)]
    pub fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: `self` proves the tier, and these features are among its own.
        unsafe { extended_tier_entry(work) }
    }
}

// The audit knows the code that may go beyond its tier by this function's name.
#[target_feature(enable = "avx512f,avx512cd,avx512vl,avx512dq,avx512bw,avx512vnni,avx512vbmi,avx512bf16,bmi2")]
#[inline(never)]
fn extended_tier_entry<R>(work: impl FnOnce() -> R) -> R {
    work()
}
