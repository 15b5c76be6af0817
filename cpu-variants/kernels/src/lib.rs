//! Hot loops, generic over the tier. They know nothing of ggml, threads or tensors.
//!
//! The engine is compiled once, and reaches a tier's loops through [`Kernels`]. Each method enters the tier, and
//! all that it calls from there is `#[inline(always)]`: a function or closure that is left out of line is compiled
//! for the baseline, and becomes very slow.

#![forbid(unsafe_code)]

pub mod attention;
pub mod compiled;
pub mod conv;
mod equipment;
mod math;
pub mod product;
pub mod row;
pub mod tile;
pub mod tuning;
mod weights;

pub use equipment::Equipped;
pub use ggml_fat_simd::{PortableTier, prefetch, prefetch_far};
pub use row::RowKernels;

use equipment::Equipment;
use ggml_fat_simd::Isa;

/// Every loop of one tier.
pub trait Kernels:
    attention::AttentionKernels + conv::ConvKernels + product::ProductKernels + RowKernels + Send + Sync
{
    /// The tier's name.
    fn tier(&self) -> &'static str;
    /// Whether products of many columns go to a matrix unit.
    fn has_matrix_unit(&self) -> bool;
}

/// Implements the kernel traits with a tier's instructions, and with some micro-kernels.
struct Tiered<T>(T, Equipment);

impl<T: Isa> Kernels for Tiered<T> {
    fn tier(&self) -> &'static str {
        self.1.tier
    }

    fn has_matrix_unit(&self) -> bool {
        self.1.matrix.is_some()
    }
}

/// The kernels of the tier that `token` proves. They are never freed.
pub fn for_tier<T: Equipped>(token: T) -> &'static dyn Kernels {
    token.equip(Equipment { tier: T::NAME, matrix: token.matrix_kernel(), ..Equipment::default() })
}

/// The same, as they are on a CPU with no matrix unit.
pub fn for_vectors_of<T: Equipped>(token: T) -> &'static dyn Kernels {
    token.equip(Equipment { tier: T::NAME, ..Equipment::default() })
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
