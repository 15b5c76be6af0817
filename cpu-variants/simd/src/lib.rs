//! Vector primitives: a folder for each architecture, with a module for each register width. [`Portable`] defines what
//! each primitive means, in plain Rust.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod indices;
mod isa;
mod matrix;
mod portable;
mod spaced;
mod traits;
mod words;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::{Neon, Pair, prefetch, prefetch_far};
pub use indices::Indices;
pub use isa::{Isa, PortableTier};
pub use matrix::{MatrixRegisters, MatrixUnit, PortableMatrices, SIDE};
pub use portable::Portable;
pub use spaced::Spaced;
pub use traits::{Eight, Floats, Ints, Multiply, Sixteen};
pub use words::Words;
#[cfg(target_arch = "x86_64")]
pub use x86_64::{Twice, Xmm, Ymm, Zmm, prefetch, prefetch_far};

/// Whether the tier `T` in scope has a feature, as a constant.
macro_rules! has {
    ($feature:ident) => {
        const { T::TIER.features.has(ggml_fat_tiers::Feature::$feature) }
    };
}

/// Defines methods from intrinsics. Those in an impl may use its register width's base features freely, and any
/// other feature only under `has!`.
macro_rules! methods {
    ($(fn $name:ident($this:ident $(, $arg:ident: $type:ty)*) -> $output:ty $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe, reason = "SSE2 intrinsics are safe to call, and the others are not")]
        fn $name($this $(, $arg: $type)*) -> $output {
            // SAFETY: `self` holds the token of a tier that has the features; memory is reached through slices
            // whose length was checked.
            unsafe { $body }
        }
    )*};
}

/// Defines two-operand methods that are one intrinsic each.
macro_rules! binary {
    ($type:ty: $($name:ident = $intrinsic:ident),* $(,)?) => {
        $crate::methods! { $(fn $name(self, a: $type, b: $type) -> $type { $intrinsic(a, b) })* }
    };
}

pub(crate) use {binary, has, methods};
