//! What the products of this architecture need beyond the common primitives: above all, signed times signed bytes.
//!
//! Stable Rust has no intrinsics for `sdot` and `smmla`. Sums wrap. No byte of an operand called `x` may be -128.

#[allow(clippy::wildcard_imports, reason = "the module is a list of intrinsics")]
use std::arch::aarch64::*;

use super::neon::{F, I};
use super::on_bits;
use crate::{Ints, Neon, has};
use bytemuck::cast;
use ggml_fat_tiers::{Feature, Token};
use std::arch::asm;

/// Runs an instruction of an extension that adds to `$sums`.
macro_rules! accumulate {
    ($extension:literal, $instruction:literal, $sums:expr, $a:expr, $b:expr $(, $lane:expr)?) => {{
        let mut sums: I = $sums;
        asm!(
            concat!(".arch_extension ", $extension),
            $instruction,
            inout(vreg) sums,
            in(vreg) $a,
            in(vreg) $b,
            $(const $lane,)?
            options(pure, nomem, nostack, preserves_flags),
        );
        sums
    }};
}

/// Like [`methods!`](crate::methods), for those of no trait.
macro_rules! own_methods {
    ($($(#[$doc:meta])* fn $name:ident $(<const $n:ident>)? ($this:ident $(, $arg:ident: $type:ty)*) -> $output:ty $body:block)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name $(<const $n: usize>)? ($this $(, $arg: $type)*) -> $output {
            // SAFETY: NEON is baseline, `self` holds the token of a tier that has what `has!` finds, and memory is
            // reached through references.
            unsafe { $body }
        }
    )*};
}

impl<T: Token> Neon<T> {
    /// Whether the tier has `sdot`.
    pub const DOT: bool = T::TIER.features.has(Feature::DotProd);
    /// Whether it has `smmla`, and so [`add_matrices`](Self::add_matrices).
    pub const MATRIX: bool = T::TIER.features.has(Feature::I8mm);

    own_methods! {
        /// Adds the sixteen products of bytes to the lanes of `sums`, each to a lane of the unit's choice.
        fn add_products(self, sums: I, a: I, x: I) -> I {
            if has!(DotProd) {
                return accumulate!("dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b", sums, a, x);
            }
            let (a, x) = (cast(a), cast(x));
            cast(vpadalq_s16(cast(sums), vmlal_high_s8(vmull_s8(vget_low_s8(a), vget_low_s8(x)), a, x)))
        }

        /// For each `j`, adds to each lane of `sums[v]` the products of its four bytes in `a[j][v]` with those in lane
        /// `j` of `x`. `small` promises that no byte of `a` has a magnitude above 32.
        fn add_by_lanes<const V>(self, sums: [I; V], a: [[I; V]; 4], x: I, small: bool) -> [I; V] {
            let (mut sums, mut parts) = (sums, [[vdupq_n_s16(0); 2]; V]);
            macro_rules! lanes {
                ($($j:literal)*) => {$(for v in 0..V {
                    if has!(DotProd) {
                        sums[v] = accumulate!("dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[{3}]", sums[v], a[$j][v], x, $j);
                        continue;
                    }
                    let (a, x, [low, high]) = (cast(a[$j][v]), cast(vdupq_laneq_u32::<$j>(x)), parts[v]);
                    parts[v] = [vmlal_s8(low, vget_low_s8(a), vget_low_s8(x)), vmlal_high_s8(high, a, x)];
                    if !small || $j == 3 {
                        sums[v] = cast(vpadalq_s16(cast(sums[v]), vpaddq_s16(parts[v][0], parts[v][1])));
                        parts[v] = [vdupq_n_s16(0); 2];
                    }
                })*};
            }
            lanes!(0 1 2 3);
            sums
        }

        /// Each operand is two rows of eight bytes. Adds the products of row `i` of `x` with row `j` of `a` to lane
        /// `2 * i + j`. It panics unless the tier has [`MATRIX`](Self::MATRIX).
        fn add_matrices(self, sums: I, x: I, a: I) -> I {
            if has!(I8mm) {
                return accumulate!("i8mm", "smmla {0:v}.4s, {1:v}.16b, {2:v}.16b", sums, x, a);
            }
            unreachable!("{} has no matrix multiply", T::TIER)
        }

        /// Lane `n` is the sum of the lanes of `a[n]`.
        fn totals(self, a: [I; 4]) -> I {
            // The optimiser would regroup these sums, and each would then take three instructions.
            self.pin(vpaddq_u32(self.pin(vpaddq_u32(a[0], a[1])), self.pin(vpaddq_u32(a[2], a[3]))))
        }

        /// `a * b + c`, in 32-bit lanes.
        fn mul_add32(self, a: I, b: I, c: I) -> I { vmlaq_u32(c, a, b) }

        /// `[a0, b0, a1, b1]` and `[a2, b2, a3, b3]`.
        fn zip32(self, a: I, b: I) -> [I; 2] { [vzip1q_u32(a, b), vzip2q_u32(a, b)] }

        /// The low halves of `a` and `b`, and their high halves.
        fn zip64(self, a: I, b: I) -> [I; 2] { [on_bits!(vzip1q_u64(a, b)), on_bits!(vzip2q_u64(a, b))] }

        /// Each lane of `a`, in every lane of a vector. Multiplying by one of them takes no instruction more.
        fn lanes(self, a: F) -> [F; 4] {
            [vdupq_laneq_f32::<0>(a), vdupq_laneq_f32::<1>(a), vdupq_laneq_f32::<2>(a), vdupq_laneq_f32::<3>(a)]
        }

        /// Lane `n` is the greatest magnitude in `a[n]`, or NaN if there is one.
        fn peaks(self, a: [[F; 8]; 4]) -> F {
            let mut peaks = [vdupq_n_f32(0.0); 4];
            for n in 0..4 {
                let (mut most, mut least) = (a[n][0], a[n][0]);
                for i in 1..8 {
                    (most, least) = (vmaxq_f32(most, a[n][i]), vminq_f32(least, a[n][i]));
                }
                peaks[n] = vmaxq_f32(vabsq_f32(most), vabsq_f32(least));
            }
            vpmaxq_f32(vpmaxq_f32(peaks[0], peaks[1]), vpmaxq_f32(peaks[2], peaks[3]))
        }

        /// Rounds sixteen floats to signed bytes, ties to even, saturating. A NaN gives 0.
        fn round_to_bytes(self, a: [F; 4]) -> I {
            let low = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(a[0])), vcvtnq_s32_f32(a[1]));
            let high = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(a[2])), vcvtnq_s32_f32(a[3]));
            cast(vqmovn_high_s16(vqmovn_s16(low), high))
        }

        /// `a`, computed here and no later, which frees the registers of its operands.
        fn settle(self, a: F) -> F {
            let mut a = a;
            asm!("/* {0:v} */", inout(vreg) a, options(nomem, nostack, preserves_flags));
            a
        }

        /// The two vectors in `from`, by a load that stays where it is written. That keeps the vector pipes free, which
        /// copying them from other registers would not.
        fn reload(self, from: &[u32; 8]) -> [I; 2] {
            let (first, second);
            asm!(
                "ldp {0:q}, {1:q}, [{2}]",
                out(vreg) first,
                out(vreg) second,
                in(reg) from.as_ptr(),
                options(readonly, nostack, preserves_flags),
            );
            [first, second]
        }
    }

    /// Lane `n` is the sum of the signed bytes of `a[n]`.
    #[inline(always)]
    pub fn byte_totals(self, mut a: [I; 4]) -> I {
        for a in &mut a {
            *a = self.add_products(self.splat32(0), *a, self.splat8(1));
        }
        self.totals(a)
    }
}
