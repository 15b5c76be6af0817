//! Choosing the tier, by the rules that the variants' scores follow.

use ggml_fat_abi::{Compiled, Variant};
use ggml_fat_kernels::Kernels;
use ggml_fat_platform::say;
use ggml_fat_tiers::{Cpu, Overrides, Tier};
use std::cmp::Reverse;
use std::sync::OnceLock;

static TIERS: &[&Compiled] = &[
    #[cfg(all(target_arch = "x86_64", feature = "ggml-fat-tier-alderlake"))]
    &ggml_fat_tier_alderlake::KERNELS,
    #[cfg(all(target_arch = "aarch64", feature = "ggml-fat-tier-armv8_0_1"))]
    &ggml_fat_tier_armv8_0_1::KERNELS,
    #[cfg(all(target_arch = "aarch64", feature = "ggml-fat-tier-armv8_2_2"))]
    &ggml_fat_tier_armv8_2_2::KERNELS,
    #[cfg(all(target_arch = "aarch64", feature = "ggml-fat-tier-armv8_6_1"))]
    &ggml_fat_tier_armv8_6_1::KERNELS,
    #[cfg(all(target_arch = "x86_64", feature = "ggml-fat-tier-cascadelake"))]
    &ggml_fat_tier_cascadelake::KERNELS,
    #[cfg(all(target_arch = "x86_64", feature = "ggml-fat-tier-haswell"))]
    &ggml_fat_tier_haswell::KERNELS,
    #[cfg(all(target_arch = "x86_64", feature = "ggml-fat-tier-icelake"))]
    &ggml_fat_tier_icelake::KERNELS,
    #[cfg(all(target_arch = "x86_64", feature = "ggml-fat-tier-ivybridge"))]
    &ggml_fat_tier_ivybridge::KERNELS,
    #[cfg(all(target_arch = "x86_64", feature = "ggml-fat-tier-sandybridge"))]
    &ggml_fat_tier_sandybridge::KERNELS,
    #[cfg(all(target_arch = "x86_64", feature = "ggml-fat-tier-skylakex"))]
    &ggml_fat_tier_skylakex::KERNELS,
    #[cfg(all(target_arch = "x86_64", feature = "ggml-fat-tier-sse42"))]
    &ggml_fat_tier_sse42::KERNELS,
    #[cfg(all(target_arch = "x86_64", feature = "ggml-fat-tier-x64"))]
    &ggml_fat_tier_x64::KERNELS,
    #[cfg(all(target_arch = "x86_64", feature = "ggml-fat-tier-zen4"))]
    &ggml_fat_tier_zen4::KERNELS,
];

/// The best tier that this CPU runs and the overrides allow.
pub(crate) struct Choice {
    pub variant: Variant,
    pub kernels: &'static dyn Kernels,
    /// Why the next better tier was not taken, if there is one.
    pub reason: Option<String>,
}

/// Chooses on the first call, and says why if there is no tier.
pub(crate) fn get() -> Option<&'static Choice> {
    static CHOICE: OnceLock<Option<Choice>> = OnceLock::new();
    CHOICE.get_or_init(|| choose().inspect_err(|why| say::once(why)).ok()).as_ref()
}

fn choose() -> Result<Choice, String> {
    let cpu = Cpu::current();
    let overrides = Overrides::from_env().and_then(|overrides| overrides.validate(cpu).map(|()| overrides));
    let overrides = overrides.map_err(|error| error.to_string())?;
    let (mut tiers, mut reason) = (TIERS.to_vec(), None);
    tiers.sort_by_key(|compiled| Reverse(compiled.tier.score()));
    for compiled in &tiers {
        if let Some(obstacle) = obstacle(compiled.tier, cpu, &overrides) {
            reason = Some(format!("not {}: {obstacle}", compiled.tier));
        } else if let Some(kernels) = (compiled.kernels)() {
            return Ok(Choice { variant: Variant(compiled), kernels, reason });
        }
    }
    let names = tiers.iter().map(|compiled| compiled.tier.name).collect::<Vec<_>>().join(", ");
    Err(format!("none of this library's tiers ({names}) may run here; {}", reason.unwrap_or_default()))
}

fn obstacle(tier: &Tier, cpu: Cpu, overrides: &Overrides) -> Option<String> {
    cpu.check(tier).err().map(|lack| lack.to_string()).or_else(|| Some(overrides.excludes(tier)?.to_string()))
}
