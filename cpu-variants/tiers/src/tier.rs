//! What a tier is, and the token that proves one can run.

use crate::{Feature, Features, OURS, UPSTREAM_ONLY};
use ggml_fat_platform::names;
use std::fmt;

const VARIANT_PREFIX: &str = "ggml-cpu-";

/// A class of CPUs that has a library of its own.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Tier {
    /// The name that ends its library's.
    pub name: &'static str,
    /// Every feature that the tier's code may use.
    pub features: Features,
}

impl Tier {
    /// Ours and upstream's tiers.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        OURS.iter().chain(UPSTREAM_ONLY).copied()
    }

    /// Finds one of ours or upstream's tiers by name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|tier| tier.name.eq_ignore_ascii_case(name))
    }

    /// The tier's rank, on upstream's scale, so that a folder of ours and upstream's sorts by capability.
    pub fn score(&self) -> u32 {
        1 + (0..)
            .zip(Feature::BY_WEIGHT)
            .map(|(bit, &feature)| u32::from(self.features.has(feature)) << bit)
            .sum::<u32>()
    }

    /// The file name under which ggml looks for the tier.
    pub fn file_name(&self) -> String {
        Self::file_name_for(self.name)
    }

    /// The file name of a variant for a tier called `name`, which need not be known.
    pub fn file_name_for(name: &str) -> String {
        names::library(&format!("{VARIANT_PREFIX}{name}"))
    }

    /// The tier's name in a variant's file name, known or not; none if the file is not named like a variant.
    pub fn name_in(file: &str) -> Option<&str> {
        names::library_name(file)?.strip_prefix(VARIANT_PREFIX)
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A zero-sized proof that this CPU runs a tier.
///
/// # Safety
/// A value may exist only if the CPU has, and the system has enabled, every feature of `TIER`.
pub unsafe trait Token: Copy + Send + Sync + 'static {
    /// The tier it stands for.
    const TIER: &'static Tier;

    /// The token, if this CPU runs the tier.
    fn detect() -> Option<Self>;

    /// Runs `work` compiled with the tier's features. Only what is inlined into `work` gets them, so mark the
    /// closure and all that it calls `#[inline(always)]`.
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;
}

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
pub(crate) use tiers;
