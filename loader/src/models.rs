//! Named CPUs, for asking what would be chosen on another machine.

use crate::{Cpu, Error};
use ggml_fat_tiers::table::{
    ALDERLAKE_TIER, ARMV80_TIER, ARMV82_TIER, ARMV86_TIER, CASCADELAKE_TIER, HASWELL_TIER, ICELAKE_TIER,
    IVYBRIDGE_TIER, SANDYBRIDGE_TIER, SKYLAKEX_TIER, SSE42_TIER, X64_TIER, ZEN4_TIER,
};
use ggml_fat_tiers::{Arch, Feature, Features, Tier};

/// CPUs that are alike in every feature that a tier needs: their names, a tier, and what they have beyond it. The
/// names are LLVM's, with upstream's and QEMU's where those differ.
const MODELS: &[(&[&str], &Tier, &[Feature])] = {
    use Feature::{
        AmxBf16, AmxInt8, AmxTile, Avx512Bf16, Avx512Cd, Avx512F, Avx512Vbmi, AvxVnni, Fma, Sse3, Sse41, Ssse3,
    };
    use Feature::{Sme, Sve, Sve2};
    &[
        (&["x86-64", "x64", "k8"], X64_TIER, &[]),
        (&["nocona", "barcelona", "qemu64"], X64_TIER, &[Sse3]),
        (&["core2", "bonnell"], X64_TIER, &[Sse3, Ssse3]),
        (&["penryn"], X64_TIER, &[Sse3, Ssse3, Sse41]),
        (&["nehalem", "westmere", "silvermont", "goldmont", "tremont", "x86-64-v2", "sse42"], SSE42_TIER, &[]),
        (&["sandybridge", "bdver1", "bulldozer"], SANDYBRIDGE_TIER, &[]),
        (&["ivybridge", "btver2", "jaguar"], IVYBRIDGE_TIER, &[]),
        (&["bdver2", "bdver3", "piledriver"], IVYBRIDGE_TIER, &[Fma]),
        (&["haswell", "broadwell", "skylake", "skylake-client", "bdver4", "x86-64-v3"], HASWELL_TIER, &[]),
        (&["znver1", "znver2", "znver3", "zen1", "zen2", "zen3"], HASWELL_TIER, &[]),
        (&["alderlake", "raptorlake", "meteorlake", "arrowlake", "lunarlake", "sierraforest"], ALDERLAKE_TIER, &[]),
        (&["knl"], HASWELL_TIER, &[Avx512F, Avx512Cd]),
        (&["skylake-avx512", "skylakex", "skylake-server", "x86-64-v4"], SKYLAKEX_TIER, &[]),
        (&["cannonlake"], SKYLAKEX_TIER, &[Avx512Vbmi]),
        (&["cascadelake"], CASCADELAKE_TIER, &[]),
        (&["cooperlake"], CASCADELAKE_TIER, &[Avx512Bf16]),
        (&["icelake", "icelake-client", "icelake-server", "tigerlake", "rocketlake"], ICELAKE_TIER, &[]),
        (&["znver4", "zen4"], ZEN4_TIER, &[]),
        (&["znver5", "zen5"], ZEN4_TIER, &[AvxVnni]),
        (&["sapphirerapids", "emeraldrapids", "graniterapids"], ZEN4_TIER, &[AvxVnni, AmxTile, AmxInt8, AmxBf16]),
        (&["cortex-a53", "cortex-a57", "cortex-a72", "cortex-a73", "graviton1"], ARMV80_TIER, &[]),
        (
            &["cortex-a55", "cortex-a76", "cortex-a78", "neoverse-n1", "graviton2", "altra", "apple-m1"],
            ARMV82_TIER,
            &[],
        ),
        (&["ampere1", "ampere1a", "apple-m2", "apple-m3"], ARMV86_TIER, &[]),
        (&["neoverse-v1", "graviton3"], ARMV86_TIER, &[Sve]),
        (&["neoverse-n2", "neoverse-v2", "cortex-a710", "graviton4", "grace"], ARMV86_TIER, &[Sve, Sve2]),
        (&["max"], ARMV86_TIER, &[Sve, Sve2, Sme]),
    ]
};

/// The models of this architecture.
fn models() -> impl Iterator<Item = &'static (&'static [&'static str], &'static Tier, &'static [Feature])> {
    MODELS.iter().filter(|(_, tier, _)| tier.arch() == Arch::HOST)
}

/// Every name that [`cpu_named`] knows.
pub fn cpu_names() -> impl Iterator<Item = &'static str> {
    models().flat_map(|(names, ..)| names.iter().copied())
}

/// The facts of a CPU given as in QEMU: a model, then features to remove or add, as in `Haswell,-bmi2`. `-xsave`
/// leaves the features in CPUID, with none of their registers enabled.
pub fn cpu_named(description: &str) -> Result<Cpu, Error> {
    let mut words = description.split(',').map(str::trim);
    let name = words.next().unwrap_or_default();
    let model = models().find(|(names, ..)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
    let (_, tier, extra) = model.ok_or_else(|| {
        Error::Invalid(format!("unknown CPU {name:?}; the CPUs are {}", cpu_names().collect::<Vec<_>>().join(", ")))
    })?;
    let (mut features, mut xsave) = (extra.iter().copied().fold(tier.features, Features::with), true);
    for word in words {
        match word.split_at_checked(1).map(|(sign, name)| (sign, name, Feature::named(name))) {
            Some(("-", _, Some(feature))) => features = features.without(feature),
            Some(("+", _, Some(feature))) => features = features.with(feature),
            Some(("-", name, None)) if name.eq_ignore_ascii_case("xsave") => xsave = false,
            _ => {
                let known = Feature::ALL.iter().map(|feature| feature.name()).collect::<Vec<_>>().join(", ");
                return Err(Error::Invalid(format!("{word:?} is not -xsave, nor + or - before one of {known}")));
            }
        }
    }
    let states = features.iter().fold(0, |states, feature| states | feature.state().xcr0_mask());
    // Bit 0, the x87 state, is set whenever XSAVE is on.
    Ok(Cpu { features, xcr0: if xsave && states != 0 { states | 1 } else { 0 } })
}
