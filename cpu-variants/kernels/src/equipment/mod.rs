//! The micro-kernels that each tier picks: a module for each architecture.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use crate::product::float::{Bf16Tiles, FloatDots, FloatTiles};
use crate::product::integer::{IntegerDots, IntegerTiles, RoundedTiles, SharedDots, WideDots};
use crate::product::strip::ByteStrips;
use crate::product::{DotKernel, StripKernel, TileKernel};
use ggml_fat_simd::{Isa, PortableMatrices, PortableTier};

/// A tier with its micro-kernels. Of each form, a product takes the first that serves it.
pub trait Equipped: Isa {
    /// Those of the dot form.
    fn dot_kernels(self) -> impl IntoIterator<Item = &'static dyn DotKernel>;
    /// Those of the strip form. A tier that has none packs nothing.
    fn strip_kernels(self) -> impl IntoIterator<Item = &'static dyn StripKernel>;
    /// Those of the tile form. The last must take any type, and leave the activations as they are.
    fn tile_kernels(self) -> impl IntoIterator<Item = &'static dyn TileKernel>;
    /// One that goes before them, if this process may use the matrix unit that it needs.
    fn matrix_kernel(self) -> Option<&'static dyn TileKernel> {
        None
    }
}

/// Implements [`Equipped`] from rows of the form `Tier: [dot kernels] [strip kernels] [tile kernels];`. A matrix
/// unit, as an `Option`, may follow after `with`.
macro_rules! equip {
    ($($tier:ident: [$($dot:ident),+] [$($strip:ident<$width:literal>),*] [$($tile:ident<$($size:literal),+>),+] $(with $unit:expr)?;)+) => {$(
        // A micro-kernel holds only the token, so nothing is allocated. Being inline, only the variant that asks for a
        // tier compiles its loops.
        impl $crate::Equipped for $tier {
            #[inline(always)]
            fn dot_kernels(self) -> impl IntoIterator<Item = &'static dyn DotKernel> {
                [$(Box::leak(Box::new($dot(self))) as &dyn DotKernel),+]
            }

            #[inline(always)]
            fn strip_kernels(self) -> impl IntoIterator<Item = &'static dyn StripKernel> {
                let kernels: [&dyn StripKernel; _] = [$(Box::leak(Box::new($strip::<_, $width>(self)))),*];
                kernels
            }

            #[inline(always)]
            fn tile_kernels(self) -> impl IntoIterator<Item = &'static dyn TileKernel> {
                [$(Box::leak(Box::new($tile::<_, $($size),+>(self))) as &dyn TileKernel),+]
            }

            $(
                #[inline(always)]
                fn matrix_kernel(self) -> Option<&'static dyn TileKernel> {
                    Some(Box::leak(Box::new($crate::product::matrix::MatrixTiles(self, $unit?))))
                }
            )?
        }
    )+};
}

use equip;

equip! {
    PortableTier: [WideDots, SharedDots, IntegerDots, FloatDots] [ByteStrips<2>]
        [IntegerTiles<3, 4>, Bf16Tiles<3, 8>, RoundedTiles<3, 4>, FloatTiles<3, 8>] with Some(PortableMatrices);
}
