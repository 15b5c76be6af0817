//! One tier's kernels as machine code, which its variant and the library of every tier both link.

use crate::{Equipped, Kernels, for_tier};
use ggml_fat_tiers::{Tier, Token};

#[doc(hidden)]
pub use ggml_fat_tiers::table as tokens;

/// A tier's kernels. They are compiled in the crate that makes this.
pub struct Compiled {
    /// The tier.
    pub tier: &'static Tier,
    /// The kernels, if this CPU runs them.
    pub kernels: fn() -> Option<&'static dyn Kernels>,
    /// Text by which the audit knows that a stripped file holds them.
    pub mark: &'static str,
}

impl Compiled {
    /// Those of the tier that `T` proves.
    pub const fn of<T: Token + Equipped>() -> Self {
        Self { tier: T::TIER, kernels: || T::detect().map(for_tier), mark: "" }
    }
}

/// Compiles the kernels of the tier whose token is named, as the crate's `KERNELS`.
#[macro_export]
macro_rules! compile {
    ($token:ident) => {
        /// The tier's kernels. As a constant, they would be compiled again by each crate that used them.
        pub static KERNELS: $crate::compiled::Compiled = $crate::compiled::Compiled {
            mark: concat!("ggml-fat kernels of ", stringify!($token), ";"),
            ..$crate::compiled::Compiled::of::<$crate::compiled::tokens::$token>()
        };
    };
}
