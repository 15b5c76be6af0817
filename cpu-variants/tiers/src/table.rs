//! The one table of tiers.

use crate::{Cpu, Features, Tier, Token};

/// Defines each tier's constant and token from its one feature list.
macro_rules! tiers {
    ($($token:ident $constant:ident $name:literal $features:literal;)*) => {
        $(
            #[doc = concat!("The `", $name, "` tier: `", $features, "`.")]
            pub const $constant: &Tier = &Tier { name: $name, features: Features::from_list($features) };

            #[doc = concat!("Proof that this CPU runs the `", $name, "` tier.")]
            #[derive(Clone, Copy, Debug)]
            pub struct $token(());

            impl $token {
                // The audit knows tier code by this function's name.
                #[target_feature(enable = $features)]
                #[inline(never)]
                fn tier_entry<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
            }

            // SAFETY: `detect` is the only constructor, and it checks the features that `tier_entry` enables.
            unsafe impl Token for $token {
                const TIER: &'static Tier = $constant;

                fn detect() -> Option<Self> {
                    Cpu::current().runs($constant).then_some(Self(()))
                }

                #[inline(always)]
                fn enter<R>(self, work: impl FnOnce() -> R) -> R {
                    // SAFETY: `self` proves that the features are there.
                    unsafe { Self::tier_entry(work) }
                }
            }
        )*

        /// The tiers we build, lowest score first.
        pub const OURS: &[&Tier] = &[$($constant),*];

        /// Calls the named macro with the name of every token type in [`table`](crate::table).
        #[macro_export]
        macro_rules! with_every_token {
            ($callback:ident) => { $callback! { $($token)* } };
        }
    };
}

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
