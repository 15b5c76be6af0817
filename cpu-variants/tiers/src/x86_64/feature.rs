//! The features: their names, where CPUID reports them, and the register state they need.

/// Register state that the operating system must save for a feature to be usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Always saved on x86-64.
    Sse,
    /// The upper halves of the ymm registers.
    Avx,
    /// The zmm and mask registers.
    Avx512,
    /// The AMX tiles.
    Amx,
}

impl State {
    /// The bits of XCR0 that must all be set.
    pub const fn xcr0_mask(self) -> u64 {
        match self {
            Self::Sse => 0,
            Self::Avx => 0x6,
            Self::Avx512 => 0xe6,
            Self::Amx => 0x6_0000,
        }
    }
}

/// A CPUID output word that holds feature bits.
#[derive(Clone, Copy)]
pub(super) enum Word {
    Leaf1Ecx,
    Leaf1Edx,
    Leaf7Ebx,
    Leaf7Ecx,
    Leaf7Edx,
    Leaf7Sub1Eax,
}

macro_rules! features {
    ($($variant:ident $name:literal $word:ident $bit:literal $state:ident;)*) => {
        /// An instruction set extension that some tier needs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Feature {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Feature {
            /// Every feature, oldest first.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name, as Rust's `target_feature` spells it.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The register state it needs.
            pub const fn state(self) -> State {
                match self { $(Self::$variant => State::$state,)* }
            }

            pub(super) const fn cpuid_bit(self) -> (Word, u32) {
                match self { $(Self::$variant => (Word::$word, $bit),)* }
            }
        }
    };
}

features! {
    Sse2 "sse2" Leaf1Edx 26 Sse;
    Sse3 "sse3" Leaf1Ecx 0 Sse;
    Ssse3 "ssse3" Leaf1Ecx 9 Sse;
    Sse41 "sse4.1" Leaf1Ecx 19 Sse;
    Sse42 "sse4.2" Leaf1Ecx 20 Sse;
    Avx "avx" Leaf1Ecx 28 Avx;
    F16c "f16c" Leaf1Ecx 29 Avx;
    Fma "fma" Leaf1Ecx 12 Avx;
    Avx2 "avx2" Leaf7Ebx 5 Avx;
    Bmi2 "bmi2" Leaf7Ebx 8 Sse;
    AvxVnni "avxvnni" Leaf7Sub1Eax 4 Avx;
    Avx512F "avx512f" Leaf7Ebx 16 Avx512;
    Avx512Cd "avx512cd" Leaf7Ebx 28 Avx512;
    Avx512Vl "avx512vl" Leaf7Ebx 31 Avx512;
    Avx512Dq "avx512dq" Leaf7Ebx 17 Avx512;
    Avx512Bw "avx512bw" Leaf7Ebx 30 Avx512;
    Avx512Vbmi "avx512vbmi" Leaf7Ecx 1 Avx512;
    Avx512Vnni "avx512vnni" Leaf7Ecx 11 Avx512;
    Avx512Bf16 "avx512bf16" Leaf7Sub1Eax 5 Avx512;
    AmxTile "amx-tile" Leaf7Edx 24 Amx;
    AmxInt8 "amx-int8" Leaf7Edx 25 Amx;
}

impl Feature {
    /// Names that stand for a whole group, with the feature that every member needs.
    pub(crate) const GROUPS: &[(&str, Self)] = &[("avx512", Self::Avx512F)];

    /// The features that add to upstream's score, each worth twice the one before.
    pub(crate) const BY_WEIGHT: &[Self] = {
        use Feature::{
            AmxInt8, Avx, Avx2, Avx512Bf16, Avx512F, Avx512Vbmi, Avx512Vnni, AvxVnni, Bmi2, F16c, Fma, Sse42,
        };
        &[Fma, F16c, Sse42, Bmi2, Avx, Avx2, AvxVnni, Avx512F, Avx512Vbmi, Avx512Bf16, Avx512Vnni, AmxInt8]
    };
}
