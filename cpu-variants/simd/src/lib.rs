//! Vector primitives, one module per register width.
//!
//! A value of [`Xmm`], [`Ymm`] or [`Zmm`] holds a tier's token, so its methods are safe. Where a tier lacks the
//! instruction for a primitive, a constant condition picks an equivalent that it has. [`Portable`] defines what
//! each primitive means, in plain Rust.

mod indices;
mod isa;
mod portable;
mod traits;
mod twice;
mod xmm;
mod ymm;
mod zmm;

pub use indices::Indices;
pub use isa::{Isa, PortableTier};
pub use portable::Portable;
pub use traits::{Eight, Floats, Ints, Multiply, prefetch, prefetch_far};
pub use twice::Twice;
pub use xmm::Xmm;
pub use ymm::Ymm;
pub use zmm::Zmm;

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
