//! Walking rows a vector at a time, with a last partial vector that gets the same arithmetic as the rest.

use ggml_fat_simd::Floats;

/// The most lanes a vector has.
const MAX_LANES: usize = 16;

#[inline(always)]
fn load_all<S: Floats, const N: usize>(s: S, rows: &[&[f32]; N], at: usize) -> [S::F; N] {
    let mut vectors = [s.splat(0.0); N];
    for i in 0..N {
        vectors[i] = s.load(&rows[i][at..]);
    }
    vectors
}

/// Loads fewer than a vector's values, and fills the other lanes with `padding`.
#[inline(always)]
fn load_part<S: Floats>(s: S, part: &[f32], padding: f32) -> S::F {
    let mut lanes = [padding; MAX_LANES];
    lanes[..part.len()].copy_from_slice(part);
    s.load(&lanes)
}

#[inline(always)]
fn load_parts<S: Floats, const N: usize>(s: S, rows: &[&[f32]; N], padding: f32) -> [S::F; N] {
    let mut vectors = [s.splat(0.0); N];
    for i in 0..N {
        vectors[i] = load_part(s, rows[i], padding);
    }
    vectors
}

/// Loads the last `count` values of each row, fewer than a vector's, and fills the other lanes with `padding`.
#[inline(always)]
fn load_ends<S: Floats, const N: usize>(s: S, rows: &[&[f32]; N], count: usize, padding: f32) -> [S::F; N] {
    const PLACES: [f32; MAX_LANES] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
    let Some(last) = rows[0].len().checked_sub(S::LANES) else { return load_parts(s, rows, padding) };
    let mut vectors = load_all(s, rows, last);
    for vector in &mut vectors {
        *vector = s.if_less(s.load(&PLACES), s.splat(PLACES[S::LANES - count]), s.splat(padding), *vector);
    }
    vectors
}

/// `out = f(rows, out)`, lane by lane.
#[inline(always)]
pub fn map<S: Floats, const N: usize>(s: S, rows: [&[f32]; N], out: &mut [f32], f: impl Fn([S::F; N], S::F) -> S::F) {
    let len = out.len();
    for row in rows {
        assert!(row.len() == len, "rows differ in length");
    }
    if len < S::LANES {
        if len > 0 {
            let mut lanes = [0.0; MAX_LANES];
            s.store(f(load_parts(s, &rows, 1.0), load_part(s, out, 1.0)), &mut lanes);
            out.copy_from_slice(&lanes[..len]);
        }
        return;
    }
    // The last vector may overlap the one before, so it is computed while `out` is still unchanged.
    let (mut at, last) = (0, len - S::LANES);
    let end = f(load_all(s, &rows, last), s.load(&out[last..]));
    while at < last {
        s.store(f(load_all(s, &rows, at), s.load(&out[at..])), &mut out[at..]);
        at += S::LANES;
    }
    s.store(end, &mut out[last..]);
}

/// Folds `rows` into four independent accumulators that begin as `start`. Lanes past the end hold `padding`.
#[inline(always)]
pub fn fold<S: Floats, const N: usize>(
    s: S,
    rows: [&[f32]; N],
    padding: f32,
    start: f32,
    f: impl Fn(S::F, [S::F; N]) -> S::F,
) -> [S::F; 4] {
    let len = rows[0].len();
    for row in rows {
        assert!(row.len() == len, "rows differ in length");
    }
    let (mut folded, mut at) = ([s.splat(start); 4], 0);
    while len - at >= 4 * S::LANES {
        let mut parts = rows;
        for part in &mut parts {
            *part = &part[at..][..4 * S::LANES];
        }
        for i in 0..4 {
            folded[i] = f(folded[i], load_all(s, &parts, i * S::LANES));
        }
        at += 4 * S::LANES;
    }
    while len - at >= S::LANES {
        folded[0] = f(folded[0], load_all(s, &rows, at));
        at += S::LANES;
    }
    if at < len {
        folded[1] = f(folded[1], load_ends(s, &rows, len - at, padding));
    }
    folded
}

/// The sum of all lanes of four accumulators.
#[inline(always)]
pub fn total<S: Floats>(s: S, [a, b, c, d]: [S::F; 4]) -> f32 {
    s.sum(s.add(s.add(a, b), s.add(c, d)))
}
