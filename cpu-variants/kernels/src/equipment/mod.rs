//! The micro-kernels that each tier picks: a module for each architecture.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

use crate::Kernels;
use crate::product::float::{Bf16Tiles, FloatDots, FloatTiles};
use crate::product::integer::{IntegerDots, IntegerTiles, RoundedTiles, SharedDots, WideDots};
use crate::product::strip::ByteStrips;
use crate::product::{DotKernel, StripKernel, TileKernel};
use ggml_fat_simd::{Isa, PortableMatrices, PortableTier};

/// The micro-kernels of a tier. Of each form, a product takes the first that serves it.
#[derive(Default)]
pub struct Equipment {
    pub(crate) tier: &'static str,
    pub(crate) dots: Vec<&'static dyn DotKernel>,
    /// A tier that has none packs nothing.
    pub(crate) strips: Vec<&'static dyn StripKernel>,
    /// The last must take any type, and leave the activations as they are.
    pub(crate) tiles: Vec<&'static dyn TileKernel>,
    /// One that goes before the other tiles, if this process may use the matrix unit that it needs.
    pub(crate) matrix: Option<&'static dyn TileKernel>,
}

/// A tier that has a row in its architecture's table.
pub trait Equipped: Isa {
    /// Its kernels, with its own micro-kernels after the `earlier` ones.
    fn equip(self, earlier: Equipment) -> &'static dyn Kernels;
    /// See [`Equipment::matrix`].
    fn matrix_kernel(self) -> Option<&'static dyn TileKernel> {
        None
    }
}

/// Implements [`Equipped`] from rows of the form `Tier: [dot kernels] [strip kernels] [tile kernels];`.
///
/// A lower tier may follow after `then`. Its micro-kernels come next, and all the other loops are its own. The compiler
/// takes those from that tier's crate in `compiled`, if the higher tier's crate uses it. Last, a matrix unit may follow
/// after `with`, as an `Option`.
macro_rules! equip {
    ($(
        $tier:ident: [$($dot:ident),*] [$($strip:ident<$width:literal>),*] [$($tile:ident<$($size:literal),+>),+]
        $(then $lower:ident)? $(with $unit:expr)?;
    )+) => {$(
        // Being inline, only the variant that asks for a tier compiles its loops.
        impl $crate::Equipped for $tier {
            #[inline(always)]
            fn equip(self, mut all: $crate::equipment::Equipment) -> &'static dyn $crate::Kernels {
                $(all.dots.push(Box::leak(Box::new($dot(self))));)*
                $(all.strips.push(Box::leak(Box::new($strip::<_, $width>(self))));)*
                $(all.tiles.push(Box::leak(Box::new($tile::<_, $($size),+>(self))));)+
                equip!(@end self, all $(, $lower)?)
            }

            $(
                #[inline(always)]
                fn matrix_kernel(self) -> Option<&'static dyn $crate::product::TileKernel> {
                    Some(Box::leak(Box::new($crate::product::matrix::MatrixTiles(self, $unit?))))
                }
            )?
        }
    )+};
    (@end $token:ident, $all:ident) => { Box::leak(Box::new($crate::Tiered($token, $all))) };
    (@end $token:ident, $all:ident, $lower:ident) => { <$lower as ggml_fat_tiers::Token>::within($token).equip($all) };
}

use equip;

equip! {
    PortableTier: [WideDots, SharedDots, IntegerDots, FloatDots] [ByteStrips<2>]
        [IntegerTiles<3, 4>, Bf16Tiles<3, 8>, RoundedTiles<3, 4>, FloatTiles<3, 8>] with Some(PortableMatrices);
}
