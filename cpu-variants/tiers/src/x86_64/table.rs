//! The table of x86-64's tiers.

use crate::tier::tiers;
use crate::{Feature, Features, Tier};

tiers! {
    "x86_64" X86_64_OURS;
    X64 X64_TIER "x64" "sse2";
    Sse42 SSE42_TIER "sse42" "sse2,sse3,ssse3,sse4.1,sse4.2";
    SandyBridge SANDYBRIDGE_TIER "sandybridge" "sse2,sse3,ssse3,sse4.1,sse4.2,avx";
    IvyBridge IVYBRIDGE_TIER "ivybridge" "sse2,sse3,ssse3,sse4.1,sse4.2,avx,f16c";
    Haswell HASWELL_TIER "haswell" "sse2,sse3,ssse3,sse4.1,sse4.2,avx,f16c,fma,avx2,bmi2";
    AlderLake ALDERLAKE_TIER "alderlake" "sse2,sse3,ssse3,sse4.1,sse4.2,avx,f16c,fma,avx2,bmi2,avxvnni";
    SkylakeX SKYLAKEX_TIER "skylakex"
        "sse2,sse3,ssse3,sse4.1,sse4.2,avx,f16c,fma,avx2,bmi2,avx512f,avx512cd,avx512vl,avx512dq,avx512bw";
    CascadeLake CASCADELAKE_TIER "cascadelake"
        "sse2,sse3,ssse3,sse4.1,sse4.2,avx,f16c,fma,avx2,bmi2,avx512f,avx512cd,avx512vl,avx512dq,avx512bw,avx512vnni";
    IceLake ICELAKE_TIER "icelake"
        "sse2,sse3,ssse3,sse4.1,sse4.2,avx,f16c,fma,avx2,bmi2,avx512f,avx512cd,avx512vl,avx512dq,avx512bw,avx512vnni,\
         avx512vbmi";
    Zen4 ZEN4_TIER "zen4"
        "sse2,sse3,ssse3,sse4.1,sse4.2,avx,f16c,fma,avx2,bmi2,avx512f,avx512cd,avx512vl,avx512dq,avx512bw,avx512vnni,\
         avx512vbmi,avx512bf16";
}

/// What the `zen4` tier uses where it is granted AMX.
pub(crate) const ZEN4_WITH_AMX: &Tier =
    &Tier { name: ZEN4_TIER.name, features: ZEN4_TIER.features.with(Feature::AmxTile).with(Feature::AmxBf16) };

/// The tiers that only upstream builds.
pub(crate) const X86_64_UPSTREAM_ONLY: &[&Tier] = {
    use crate::Feature::{AmxInt8, AmxTile, Avx512Bf16, Avx512Vbmi, Fma};
    &[
        &Tier { name: "piledriver", features: IVYBRIDGE_TIER.features.with(Fma) },
        &Tier { name: "cannonlake", features: SKYLAKEX_TIER.features.with(Avx512Vbmi) },
        &Tier { name: "cooperlake", features: CASCADELAKE_TIER.features.with(Avx512Bf16) },
        &Tier { name: "sapphirerapids", features: ZEN4_TIER.features.with(AmxTile).with(AmxInt8) },
    ]
};

/// The features that add to upstream's score: 1 for the first, and for each later one twice as much.
pub(crate) const X86_64_WEIGHTS: &[Feature] = {
    use Feature::{AmxInt8, Avx, Avx2, Avx512Bf16, Avx512F, Avx512Vbmi, Avx512Vnni, AvxVnni, Bmi2, F16c, Fma, Sse42};
    &[Fma, F16c, Sse42, Bmi2, Avx, Avx2, AvxVnni, Avx512F, Avx512Vbmi, Avx512Bf16, Avx512Vnni, AmxInt8]
};
