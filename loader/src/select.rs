//! Selection as a pure function of a CPU's facts and the overrides.

use crate::{Cpu, Overrides, Tier, Verdict};

/// The best of `tiers` that `cpu` runs and `overrides` allow.
pub fn select(cpu: Cpu, overrides: &Overrides, tiers: &[&'static Tier]) -> Option<&'static Tier> {
    tiers.iter().copied().filter(|tier| admit(cpu, overrides, tier).is_ok()).max_by_key(|tier| tier.score())
}

/// Why `tier` is out of the running, if it is.
pub(crate) fn admit(cpu: Cpu, overrides: &Overrides, tier: &Tier) -> Result<(), Verdict> {
    cpu.check(tier).map_err(Verdict::Unrunnable)?;
    overrides.excludes(tier).map_or(Ok(()), |exclusion| Err(Verdict::Excluded(exclusion)))
}
