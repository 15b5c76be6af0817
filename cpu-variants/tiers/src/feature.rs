//! CPU features: their names, where CPUID reports them, and the register state they need.

use std::fmt;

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
pub(crate) enum Word {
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

            pub(crate) const fn cpuid_bit(self) -> (Word, u32) {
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
    /// Finds a feature by name. Case and punctuation do not matter, so `AVX512_VNNI` and `sse4_2` are found too.
    pub fn named(name: &str) -> Option<Self> {
        fn letters(text: &str) -> impl Iterator<Item = u8> {
            text.bytes().filter(|byte| !b"._-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
        }
        Self::ALL.iter().copied().find(|feature| letters(feature.name()).eq(letters(name)))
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
            while !Feature::ALL[index].name().as_bytes().eq_ignore_ascii_case(name) {
                index += 1;
            }
            set = set.with(Feature::ALL[index]);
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
        Feature::ALL.iter().copied().filter(move |&feature| self.has(feature))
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
