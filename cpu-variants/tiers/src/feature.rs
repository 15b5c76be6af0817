//! The CPU features of every architecture, and sets of them.

use crate::{Arch, State};
use std::fmt;

macro_rules! features {
    ($($arch:ident { $($variant:ident $name:literal $state:ident;)* })*) => {
        /// An instruction set extension that some tier needs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Feature {
            $($(#[doc = concat!("`", $name, "`")] $variant,)*)*
        }

        impl Feature {
            const OF_ANY: &[Self] = &[$($(Self::$variant,)*)*];

            /// Every feature of an architecture, oldest first.
            pub const fn of(arch: Arch) -> &'static [Self] {
                match arch { $(Arch::$arch => &[$(Self::$variant),*],)* }
            }

            /// The name, as Rust's `target_feature` spells it.
            pub const fn name(self) -> &'static str {
                match self { $($(Self::$variant => $name,)*)* }
            }

            /// The register state it needs.
            pub const fn state(self) -> State {
                match self { $($(Self::$variant => State::$state,)*)* }
            }
        }
    };
}

features! {
    X86_64 {
        Sse2 "sse2" Sse;
        Sse3 "sse3" Sse;
        Ssse3 "ssse3" Sse;
        Sse41 "sse4.1" Sse;
        Sse42 "sse4.2" Sse;
        Avx "avx" Avx;
        F16c "f16c" Avx;
        Fma "fma" Avx;
        Avx2 "avx2" Avx;
        Bmi2 "bmi2" Sse;
        AvxVnni "avxvnni" Avx;
        Avx512F "avx512f" Avx512;
        Avx512Cd "avx512cd" Avx512;
        Avx512Vl "avx512vl" Avx512;
        Avx512Dq "avx512dq" Avx512;
        Avx512Bw "avx512bw" Avx512;
        Avx512Vbmi "avx512vbmi" Avx512;
        Avx512Vnni "avx512vnni" Avx512;
        Avx512Bf16 "avx512bf16" Avx512;
        AmxTile "amx-tile" Amx;
        AmxInt8 "amx-int8" Amx;
        AmxBf16 "amx-bf16" Amx;
    }
    Aarch64 {
        Neon "neon" Sse;
        DotProd "dotprod" Sse;
        Fp16 "fp16" Sse;
        Sve "sve" Sse;
        I8mm "i8mm" Sse;
        Sve2 "sve2" Sse;
        Sme "sme" Sse;
    }
}

impl Feature {
    /// Every feature of this architecture, oldest first.
    pub const ALL: &[Self] = Self::of(Arch::HOST);

    /// Names that stand for a whole group, with the feature that every member needs.
    pub(crate) const GROUPS: &[(&str, Self)] = &[("avx512", Self::Avx512F), ("amx", Self::AmxTile)];

    /// Finds a feature of this architecture by name. Case and punctuation do not matter, so `AVX512_VNNI` and `sse4_2`
    /// are found too.
    pub fn named(name: &str) -> Option<Self> {
        Self::named_in(Arch::HOST, name)
    }

    /// The same, for any architecture.
    pub fn named_in(arch: Arch, name: &str) -> Option<Self> {
        fn letters(text: &str) -> impl Iterator<Item = u8> {
            text.bytes().filter(|byte| !b"._-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
        }
        Self::of(arch).iter().copied().find(|feature| letters(feature.name()).eq(letters(name)))
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of features.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Features(u64);

impl Features {
    /// The empty set.
    pub const NONE: Self = Self(0);

    /// Parses a `target_feature` list. An unknown name panics, which in the table is a compile error.
    pub const fn from_list(list: &str) -> Self {
        let (mut set, mut rest) = (Self::NONE, list.as_bytes());
        while !rest.is_empty() {
            let mut length = 0;
            while length < rest.len() && rest[length] != b',' {
                length += 1;
            }
            let (name, tail) = rest.split_at(length);
            let mut index = 0;
            while !Feature::OF_ANY[index].name().as_bytes().eq_ignore_ascii_case(name) {
                index += 1;
            }
            set = set.with(Feature::OF_ANY[index]);
            rest = if let [_, after @ ..] = tail { after } else { tail };
        }
        set
    }

    /// Whether `feature` is in the set.
    pub const fn has(self, feature: Feature) -> bool {
        self.0 >> feature as u32 & 1 == 1
    }

    /// The set with `feature` added.
    pub const fn with(self, feature: Feature) -> Self {
        Self(self.0 | 1 << feature as u32)
    }

    /// The set with `feature` removed.
    pub const fn without(self, feature: Feature) -> Self {
        Self(self.0 & !(1 << feature as u32))
    }

    /// Whether every feature of `other` is in the set.
    pub const fn contains(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    /// The members, oldest first.
    pub fn iter(self) -> impl Iterator<Item = Feature> {
        Feature::OF_ANY.iter().copied().filter(move |&feature| self.has(feature))
    }
}

impl FromIterator<Feature> for Features {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Self {
        features.into_iter().fold(Self::NONE, Self::with)
    }
}

impl fmt::Debug for Features {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(Feature::name)).finish()
    }
}
