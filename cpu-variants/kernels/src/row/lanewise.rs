//! The operations that treat every lane alike, on one vector or on two at once.
//!
//! An exponential is a long chain of dependent steps. Two chains written side by side ran 1.4 times as fast on Zen 3
//! as one after the other, and four ran slower.

use ggml_fat_simd::Floats;

/// Two vectors of `S`, as one.
#[derive(Clone, Copy)]
pub struct Pair<S>(pub S);

macro_rules! lanewise {
    ($($name:ident($($arg:ident),*))*) => {
        /// The part of [`Floats`] that elementary functions need.
        pub trait Lanewise: Copy {
            type V: Copy;
            fn splat(self, x: f32) -> Self::V;
            $(fn $name(self $(, $arg: Self::V)*) -> Self::V;)*
        }

        impl<S: Floats> Lanewise for S {
            type V = S::F;
            #[inline(always)]
            fn splat(self, x: f32) -> S::F {
                Floats::splat(self, x)
            }
            $(#[inline(always)]
            fn $name(self $(, $arg: S::F)*) -> S::F {
                Floats::$name(self $(, $arg)*)
            })*
        }

        impl<S: Floats> Lanewise for Pair<S> {
            type V = [S::F; 2];
            #[inline(always)]
            fn splat(self, x: f32) -> Self::V {
                [Floats::splat(self.0, x); 2]
            }
            $(#[inline(always)]
            fn $name(self $(, $arg: Self::V)*) -> Self::V {
                [Floats::$name(self.0 $(, $arg[0])*), Floats::$name(self.0 $(, $arg[1])*)]
            })*
        }
    };
}

lanewise! {
    add(a, b) sub(a, b) mul(a, b) div(a, b) mul_add(a, b, c) min(a, b) max(a, b) abs(a)
    if_less(a, b, then, otherwise) low_bits_to_exponent(a)
}
