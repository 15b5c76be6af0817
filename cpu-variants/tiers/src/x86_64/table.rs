//! The one table of tiers.

use crate::tier::tiers;
use crate::{Cpu, Features, Tier, Token};

tiers! {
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

/// The tiers that only upstream builds.
pub const UPSTREAM_ONLY: &[&Tier] = {
    use crate::Feature::{AmxInt8, AmxTile, Avx512Bf16, Avx512Vbmi, Fma};
    &[
        &Tier { name: "piledriver", features: IVYBRIDGE_TIER.features.with(Fma) },
        &Tier { name: "cannonlake", features: SKYLAKEX_TIER.features.with(Avx512Vbmi) },
        &Tier { name: "cooperlake", features: CASCADELAKE_TIER.features.with(Avx512Bf16) },
        &Tier { name: "sapphirerapids", features: ZEN4_TIER.features.with(AmxTile).with(AmxInt8) },
    ]
};
