//! Finding a CPU feature by name, and sets of features.

use crate::Feature;
use std::fmt;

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
