//! The one-dimensional transforms of Winograd's F(4, 3), at the points 0, 1, -1, 2, -2 and infinity.

use super::{Lines, Transform};
use crate::{enter, inlined};
use ggml_fat_simd::{Floats, Isa};

pub fn transform<T: Isa>(isa: T, kind: Transform, from: Lines<&[f32]>, to: Lines<&mut [f32]>, shape: [usize; 2]) {
    let s = isa.floats();
    match kind {
        Transform::Image => enter!(isa, apply(s, from, to, shape, inlined!(|d| image(s, d)))),
        Transform::Filter => enter!(isa, apply(s, from, to, shape, inlined!(|g| filter(s, g)))),
        Transform::Result => enter!(isa, apply(s, from, to, shape, inlined!(|m| result(s, m)))),
    }
}

#[inline(always)]
fn image<S: Floats>(s: S, d: [S::F; 6]) -> [S::F; 6] {
    let (even1, odd1) = (s.mul_add(d[2], s.splat(-4.0), d[4]), s.mul_add(d[1], s.splat(-4.0), d[3]));
    let (even2, odd2) = (s.sub(d[4], d[2]), s.sub(d[3], d[1]));
    [
        s.mul_add(s.sub(d[2], d[0]), s.splat(-4.0), even2),
        s.add(even1, odd1),
        s.sub(even1, odd1),
        s.mul_add(odd2, s.splat(2.0), even2),
        s.mul_add(odd2, s.splat(-2.0), even2),
        s.mul_add(odd2, s.splat(-4.0), s.sub(d[5], d[3])),
    ]
}

#[inline(always)]
fn filter<S: Floats>(s: S, g: [S::F; 3]) -> [S::F; 6] {
    let even1 = s.mul(s.add(g[0], g[2]), s.splat(-1.0 / 6.0));
    let even2 = s.mul_add(g[0], s.splat(1.0 / 24.0), s.mul(g[2], s.splat(1.0 / 6.0)));
    [
        s.mul(g[0], s.splat(0.25)),
        s.mul_add(g[1], s.splat(-1.0 / 6.0), even1),
        s.mul_add(g[1], s.splat(1.0 / 6.0), even1),
        s.mul_add(g[1], s.splat(1.0 / 12.0), even2),
        s.mul_add(g[1], s.splat(-1.0 / 12.0), even2),
        g[2],
    ]
}

#[inline(always)]
fn result<S: Floats>(s: S, m: [S::F; 6]) -> [S::F; 4] {
    let (even1, odd1, even2, odd2) = (s.add(m[1], m[2]), s.sub(m[1], m[2]), s.add(m[3], m[4]), s.sub(m[3], m[4]));
    [
        s.add(s.add(m[0], even1), even2),
        s.mul_add(odd2, s.splat(2.0), odd1),
        s.mul_add(even2, s.splat(4.0), even1),
        s.mul_add(odd2, s.splat(8.0), s.add(odd1, m[5])),
    ]
}

#[inline(always)]
fn apply<S: Floats, const IN: usize, const OUT: usize>(
    s: S,
    from: Lines<&[f32]>,
    Lines { floats: to, stride, step }: Lines<&mut [f32]>,
    [len, repeats]: [usize; 2],
    f: impl Fn([S::F; IN]) -> [S::F; OUT],
) {
    let vectors = len / S::LANES;
    for repeat in 0..repeats {
        let mut inputs = [from.floats; IN];
        for i in 0..IN {
            inputs[i] = &from.floats[repeat * from.step + i * from.stride..][..vectors * S::LANES];
        }
        let out = &mut to[repeat * step..];
        for vector in 0..vectors {
            let (at, mut values) = (vector * S::LANES, [s.splat(0.0); IN]);
            for i in 0..IN {
                values[i] = s.load(&inputs[i][at..at + S::LANES]);
            }
            let values = f(values);
            for i in 0..OUT {
                s.store(values[i], &mut out[i * stride + at..]);
            }
        }
    }
}
