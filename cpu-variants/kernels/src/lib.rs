//! Hot loops, generic over the tier. They know nothing of ggml, threads or tensors.
//!
//! The engine is compiled once, and reaches a tier's loops through [`Kernels`]. Each method enters the tier, and
//! all that it calls from there is `#[inline(always)]`: a function or closure that is left out of line is compiled
//! for the baseline, and becomes very slow.

#![forbid(unsafe_code)]

pub mod attention;
pub mod conv;
mod equipment;
mod math;
pub mod panel;
pub mod product;
pub mod row;
pub mod tile;
pub mod tuning;
mod weights;

pub use equipment::Equipped;
pub use ggml_fat_simd::{PortableTier, prefetch, prefetch_far};
pub use row::RowKernels;

/// Every loop of one tier.
pub trait Kernels:
    attention::AttentionKernels + conv::ConvKernels + product::ProductKernels + RowKernels + Send + Sync
{
    /// The tier's name.
    fn tier(&self) -> &'static str;
}

/// Implements the kernel traits for a tier.
struct Tiered<T>(T);

impl<T: Equipped> Kernels for Tiered<T> {
    fn tier(&self) -> &'static str {
        T::NAME
    }
}

/// The kernels of the tier that `token` proves.
pub fn for_tier<T: Equipped>(token: T) -> &'static dyn Kernels {
    // A token has no size, so nothing is allocated.
    Box::leak(Box::new(Tiered(token)))
}

/// Evaluates an expression inside a tier.
macro_rules! enter {
    ($isa:expr, $body:expr) => {
        $isa.run(
            #[inline(always)]
            move || $body,
        )
    };
}

/// A closure that is certain to be inlined, and so keeps the tier's instructions.
macro_rules! inlined {
    ($closure:expr) => {
        ::std::convert::identity(
            #[inline(always)]
            $closure,
        )
    };
}

pub(crate) use {enter, inlined};
