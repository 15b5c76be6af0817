//! What a tier is, and the token that proves one can run.

use crate::aarch64::table::{AARCH64_OURS, AARCH64_UPSTREAM_ONLY, AARCH64_WEIGHTS};
use crate::x86_64::table::{X86_64_OURS, X86_64_UPSTREAM_ONLY, X86_64_WEIGHTS, ZEN4_TIER, ZEN4_WITH_AMX};
use crate::{Arch, Feature, Features};
use ggml_fat_platform::names;
use std::fmt;

const VARIANT_PREFIX: &str = "ggml-cpu-";

/// The tiers we build for this architecture, lowest score first.
pub const OURS: &[&Tier] = Tier::ours(Arch::HOST);
/// This architecture's tiers that only upstream builds.
pub const UPSTREAM_ONLY: &[&Tier] = Tier::upstream_only(Arch::HOST);

/// A class of CPUs that has a library of its own.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Tier {
    /// The name that ends its library's.
    pub name: &'static str,
    /// Every feature that the tier's code may use.
    pub features: Features,
}

impl Tier {
    /// The tiers we build for an architecture, lowest score first.
    pub const fn ours(arch: Arch) -> &'static [&'static Self] {
        match arch {
            Arch::X86_64 => X86_64_OURS,
            Arch::Aarch64 => AARCH64_OURS,
        }
    }

    const fn upstream_only(arch: Arch) -> &'static [&'static Self] {
        match arch {
            Arch::X86_64 => X86_64_UPSTREAM_ONLY,
            Arch::Aarch64 => AARCH64_UPSTREAM_ONLY,
        }
    }

    /// The tier that every CPU of an architecture runs.
    pub const fn baseline(arch: Arch) -> &'static Self {
        Self::ours(arch)[0]
    }

    /// Ours and upstream's tiers for this architecture.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        Self::all_of(Arch::HOST)
    }

    /// Ours and upstream's tiers for an architecture.
    pub fn all_of(arch: Arch) -> impl Iterator<Item = &'static Self> {
        Self::ours(arch).iter().chain(Self::upstream_only(arch)).copied()
    }

    /// Finds one of ours or upstream's tiers for this architecture by name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|tier| tier.name.eq_ignore_ascii_case(name))
    }

    /// The same, among those of every architecture.
    pub fn named_anywhere(name: &str) -> Option<&'static Self> {
        Arch::ALL.into_iter().flat_map(Self::all_of).find(|tier| tier.name.eq_ignore_ascii_case(name))
    }

    /// The architecture whose tier it is.
    pub const fn arch(&self) -> Arch {
        if self.features.has(Feature::Neon) { Arch::Aarch64 } else { Arch::X86_64 }
    }

    /// The features that upstream's variant of this name needs. It has no tier with i8mm that does without SVE.
    pub const fn upstream_features(&self) -> Features {
        if self.features.has(Feature::I8mm) { self.features.with(Feature::Sve) } else { self.features }
    }

    /// The tier with the matrix unit that our variant of it uses too, where that is granted. Most have none.
    pub fn extended(&self) -> &Self {
        if self == ZEN4_TIER { ZEN4_WITH_AMX } else { self }
    }

    /// The tier's rank, on upstream's scale, so that a folder of ours and upstream's sorts by capability.
    pub fn score(&self) -> u32 {
        let (weights, features) = match self.arch() {
            Arch::X86_64 => ((0..).zip(X86_64_WEIGHTS), self.features),
            Arch::Aarch64 => ((1..).zip(AARCH64_WEIGHTS), self.upstream_features()),
        };
        1 + weights.map(|(bit, &feature)| u32::from(features.has(feature)) << bit).sum::<u32>()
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

    /// The token, from that of a tier which has all its features. For any other, this fails to compile.
    fn within<T: Token>(higher: T) -> Self;

    /// Runs `work` compiled with the tier's features. Only what is inlined into `work` gets them, so mark the
    /// closure and all that it calls `#[inline(always)]`.
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;
}

/// Defines each tier's constant from its one feature list, and on its own architecture its token.
macro_rules! tiers {
    ($arch:literal $ours:ident; $($token:ident $constant:ident $name:literal $features:literal;)*) => {
        $(
            #[doc = concat!("The `", $name, "` tier: `", $features, "`.")]
            pub const $constant: &Tier = &Tier { name: $name, features: Features::from_list($features) };

            #[doc = concat!("Proof that this CPU runs the `", $name, "` tier.")]
            #[cfg(target_arch = $arch)]
            #[derive(Clone, Copy, Debug)]
            pub struct $token(());

            // SAFETY: both constructors check the features that `tier_entry` enables.
            #[cfg(target_arch = $arch)]
            unsafe impl $crate::Token for $token {
                const TIER: &'static Tier = $constant;

                fn detect() -> Option<Self> {
                    $crate::Cpu::current().runs($constant).then_some(Self(()))
                }

                #[inline(always)]
                fn within<T: $crate::Token>(_: T) -> Self {
                    const { assert!(T::TIER.features.contains($constant.features)) };
                    Self(())
                }

                #[inline(always)]
                fn enter<R>(self, work: impl FnOnce() -> R) -> R {
                    // SAFETY: `self` proves that the features are there.
                    unsafe { entry::$token::tier_entry(work) }
                }
            }
        )*

        /// The compiler puts a method in the codegen unit of its `Self`. With the closure as that, each module of kernels
        /// has a unit of its own. Otherwise one thread would compile all of a tier, and do so again after any change.
        #[cfg(target_arch = $arch)]
        mod entry {$(
            // The audit knows tier code by the names of this trait and its function.
            pub trait $token: Sized {
                type Output;

                /// # Safety
                /// The CPU must have the tier's features.
                unsafe fn tier_entry(self) -> Self::Output;
            }

            impl<R, F: FnOnce() -> R> $token for F {
                type Output = R;

                #[target_feature(enable = $features)]
                #[inline(never)]
                unsafe fn tier_entry(self) -> R {
                    self()
                }
            }
        )*}

        /// The tiers we build, lowest score first.
        pub(crate) const $ours: &[&Tier] = &[$($constant),*];

        /// Calls the named macro with the name of every token type in [`table`](crate::table).
        #[cfg(target_arch = $arch)]
        #[macro_export]
        macro_rules! with_every_token {
            ($callback:ident) => { $callback! { $($token)* } };
        }
    };
}
pub(crate) use tiers;
