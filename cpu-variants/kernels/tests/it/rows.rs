use crate::tiers::runnable;
use ggml_fat_formats::DType;
use ggml_fat_kernels::Kernels;
use ggml_fat_kernels::row::{Binary, Clamping, RANKED, Step, Unary};
use std::f64::consts::{PI, TAU};

/// Every tail of every vector width, and lengths around the unrolled loops and the runs of a long sum.
fn cases() -> impl Iterator<Item = (&'static dyn Kernels, usize)> {
    runnable().flat_map(|kernels| (0..36).chain([63, 64, 65, 131, 2048, 4101]).map(move |len| (kernels, len)))
}

/// Values between -2 and 2 that differ for each seed.
fn noise(seed: u32, len: usize) -> Vec<f32> {
    let scramble = |i: u32| (i.wrapping_mul(0x9e37_79b9) ^ seed << 20).wrapping_mul(0x85eb_ca6b).rotate_left(9);
    (1..=len as u32).map(|i| scramble(i).wrapping_mul(0xc2b2_ae35) as i32 as f32 / 1_073_741_824.0).collect()
}

fn widen(x: &[f32]) -> Vec<f64> {
    x.iter().copied().map(f64::from).collect()
}

/// What a kernel writes to a row that starts as NaN.
fn written(len: usize, kernel: impl FnOnce(&mut [f32])) -> Vec<f32> {
    let mut out = vec![f32::NAN; len];
    kernel(&mut out);
    out
}

#[track_caller]
fn assert_near(kernels: &dyn Kernels, got: &[f32], [relative, absolute]: [f64; 2], exact: impl Fn(usize) -> f64) {
    for (i, &got) in got.iter().enumerate() {
        let exact = exact(i);
        let near = exact.is_finite() && (f64::from(got) - exact).abs() <= relative * exact.abs() + absolute;
        let same = got == exact as f32 || (got.is_nan() && exact.is_nan());
        assert!(near || same, "{}: element {i} is {got:e}, not {exact:e}", kernels.tier());
    }
}

const ROUNDED: [f64; 2] = [0.0, 0.0];
/// A few roundings of terms below 4.
const FEW_TERMS: [f64; 2] = [0.0, 1e-6];

#[test]
fn arithmetic_is_correctly_rounded() {
    type Exact = fn(f64, f64) -> f64;
    let ops: [(_, Exact); 4] = [
        (Binary::Add, |a, b| a + b),
        (Binary::Sub, |a, b| a - b),
        (Binary::Mul, |a, b| a * b),
        (Binary::Div, |a, b| a / b),
    ];
    for (k, len) in cases() {
        let (a, b) = (noise(1, len), noise(2, len));
        for (op, exact) in ops {
            assert_near(k, &written(len, |out| k.binary(op, &a, &b, out)), ROUNDED, |i| {
                exact(a[i].into(), b[i].into())
            });
            let mut changed = a.clone();
            k.binary_in_place(op, &mut changed, &b);
            assert_near(k, &changed, ROUNDED, |i| exact(a[i].into(), b[i].into()));
            assert_near(k, &written(len, |out| k.binary_scalar(op, &a, 3.0, out)), ROUNDED, |i| {
                exact(a[i].into(), 3.0)
            });
        }
    }
}

#[test]
fn combinations_of_rows() {
    for (k, len) in cases() {
        let [a, b, c, d] = [1, 2, 3, 4].map(|seed| noise(seed, len));
        let [wa, wb, wc, wd] = [&a, &b, &c, &d].map(|x| widen(x));
        assert_near(k, &written(len, |out| k.scale(&a, 1.5, -0.25, out)), FEW_TERMS, |i| wa[i] * 1.5 - 0.25);
        assert_near(k, &written(len, |out| k.normalize(&a, 0.25, 1.5, out)), FEW_TERMS, |i| (wa[i] - 0.25) * 1.5);
        let sums = written(len, |out| k.two_products(&a, &b, &c, &d, out));
        assert_near(k, &sums, FEW_TERMS, |i| wa[i] * wb[i] + wc[i] * wd[i]);
        let (mut blended, mut added) = (c.clone(), c.clone());
        k.blend(&mut blended, 0.75, &a, -1.25);
        assert_near(k, &blended, FEW_TERMS, |i| wc[i] * 0.75 - wa[i] * 1.25);
        let mut scaled = c.clone();
        k.scale_in_place(&mut scaled, 1.5, -0.25);
        assert_near(k, &scaled, FEW_TERMS, |i| wc[i] * 1.5 - 0.25);
        let (old, vectors) = ([&c[..], &d[..]].concat(), [&[0.5, 0.25][..], &[1.5, -1.0], &[0.75, -0.5]]);
        let (mut state, mut read) = (old, b.clone());
        k.recur_by_key(vectors, &a, &mut state, &mut read);
        assert_near(k, &read, FEW_TERMS, |i| wb[i] + wc[i] * 0.75 - wd[i] * 0.5);
        assert_near(k, &state[..len], FEW_TERMS, |i| wc[i] * 0.5 + 1.5 * wa[i]);
        assert_near(k, &state[len..], FEW_TERMS, |i| wd[i] * 0.25 - wa[i]);
        let summed = written(len, |out| k.sum_products(&[&a[..], &b].concat(), &[&c[..], &d].concat(), out));
        assert_near(k, &summed, FEW_TERMS, |i| wa[i] * wc[i] + wb[i] * wd[i]);
        k.add_product(&a, &b, &mut added);
        assert_near(k, &added, FEW_TERMS, |i| wc[i] + wa[i] * wb[i]);
        if len % 2 == 0 {
            let turned = written(len, |out| k.rotate_pairs(&a, &b, &c, out));
            assert_near(k, &turned, FEW_TERMS, |i| wa[i] * wb[i] + wa[i ^ 1] * wc[i]);
        }
    }
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The normal distribution function, by its series of positive terms.
fn normal(x: f64) -> f64 {
    let x = x.clamp(-9.0, 9.0);
    let terms = (0..300).scan(x, |term, n| Some(std::mem::replace(term, *term * x * x / f64::from(2 * n + 3))));
    (0.5 + terms.sum::<f64>() * (-x * x / 2.0).exp() / TAU.sqrt()).clamp(0.0, 1.0) * f64::from(u8::from(x > -9.0))
}

fn exact(f: Unary, x: f64) -> f64 {
    match f {
        Unary::Relu => x.max(0.0),
        Unary::Exp => x.exp(),
        Unary::Tanh => x.tanh(),
        Unary::Sigmoid => logistic(x),
        Unary::Silu => x * logistic(x),
        Unary::Gelu => x * logistic(2.0 * (2.0 / PI).sqrt() * (x + 0.044_715 * x.powi(3))),
        Unary::GeluQuick => x * logistic(1.702 * x),
        Unary::GeluErf => x * normal(x),
        Unary::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round(),
        Unary::Trunc => x.trunc(),
    }
}

/// Each function's relative and absolute error.
const FUNCTIONS: [(Unary, [f64; 2]); 13] = [
    (Unary::Relu, ROUNDED),
    (Unary::Exp, [3.6e-7, 2.4e-38]),
    (Unary::Tanh, [1e-6, 0.0]),
    (Unary::Sigmoid, [5e-7, 2.4e-38]),
    (Unary::Silu, [5e-7, 1e-35]),
    (Unary::Gelu, [5e-7, 1e-7]),
    (Unary::GeluQuick, [5e-7, 1e-7]),
    (Unary::GeluErf, [5e-7, 5e-7]),
    (Unary::Softplus, [6e-7, 4.8e-38]),
    (Unary::Floor, [0.0; 2]),
    (Unary::Ceil, [0.0; 2]),
    (Unary::Round, [0.0; 2]),
    (Unary::Trunc, [0.0; 2]),
];

#[test]
fn functions_keep_their_bounds_over_the_whole_range() {
    let extremes = [0.0, 1e-45, 1e-38, 1e-20, 1e-5, 0.3, 87.3, 88.7, 88.8, 104.0, 1e4, 1e19, 1e30, f32::MAX];
    let mut x: Vec<f32> = extremes
        .iter()
        .chain(&[0.499_999_97, 0.5, 1.0, 2.5, 8_388_607.5, 8_388_609.0])
        .flat_map(|&x| [x, -x])
        .collect();
    x.extend([0.5, 4.0, 50.0].iter().flat_map(|scale| noise(7, 3001).into_iter().map(move |x| x * scale)));
    for (f, bounds) in FUNCTIONS {
        let expected: Vec<f64> = x.iter().map(|&x| exact(f, x.into())).collect();
        for k in runnable() {
            assert_near(k, &written(x.len(), |out| k.unary(f, &x, out)), bounds, |i| expected[i]);
        }
    }
}

#[test]
fn functions_take_infinities_and_keep_nan() {
    let x = [f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    for k in runnable() {
        for f in [Unary::Exp, Unary::Tanh, Unary::Sigmoid] {
            assert_near(k, &written(3, |out| k.unary(f, &x, out)), ROUNDED, |i| exact(f, x[i].into()));
        }
        for f in [Unary::Silu, Unary::Gelu, Unary::GeluQuick, Unary::GeluErf] {
            let out = written(3, |out| k.unary(f, &x, out));
            assert!(out[0] == f32::INFINITY && out[2].is_nan(), "{}: {f:?} gives {out:?}", k.tier());
        }
    }
}

#[test]
fn a_value_does_not_depend_on_its_place_in_the_row() {
    for (k, len) in cases().filter(|&(_, len)| len < 100) {
        let (x, gate) = (noise(1, len), noise(2, len));
        for (f, _) in FUNCTIONS {
            let alone = |i: usize| written(1, |out| k.unary(f, &x[i..=i], out))[0];
            assert_near(k, &written(len, |out| k.unary(f, &x, out)), ROUNDED, |i| alone(i).into());
            assert_near(k, &written(len, |out| k.gated(f, &x, &gate, out)), ROUNDED, |i| (alone(i) * gate[i]).into());
        }
    }
}

#[test]
fn clamped_swiglu() {
    for (k, len) in cases() {
        let (x, gate) = (noise(1, len), noise(2, len));
        let out = written(len, |out| k.clamped_swiglu(Clamping { limit: 1.0, slope: 1.5, bias: 0.5 }, &x, &gate, out));
        assert_near(k, &out, FEW_TERMS, |i| {
            let x = f64::from(x[i]).min(1.0);
            x * logistic(1.5 * x) * (f64::from(gate[i]).clamp(-1.0, 1.0) + 0.5)
        });
    }
}

#[test]
fn sines_and_cosines() {
    let turns: Vec<f32> = (-2000..=2000).map(|i| i as f32 / 4000.0).collect();
    for k in runnable() {
        let (mut sin, mut cos) = (turns.clone(), turns.clone());
        k.sin_cos(&turns, 2.0, &mut sin, &mut cos);
        assert_near(k, &sin, [0.0, 6e-7], |i| 2.0 * (TAU * f64::from(turns[i])).sin());
        assert_near(k, &cos, [0.0, 6e-7], |i| 2.0 * (TAU * f64::from(turns[i])).cos());
    }
}

#[test]
fn reductions() {
    for (k, len) in cases() {
        let (a, b) = (noise(1, len), noise(2, len));
        let (wa, wb) = (widen(&a), widen(&b));
        let mut powers = a.clone();
        let got = [k.sum(&a), k.sum_squares(&a, 0.5), k.dot(&a, &b).into(), k.exp_sum(&mut powers, 2.0)];
        let terms = |i: usize| [wa[i], (wa[i] - 0.5).powi(2), wa[i] * wb[i], (wa[i] - 2.0).exp()];
        assert_near(k, &got.map(|x| x as f32), [0.0, 5e-7 * len as f64], |n| (0..len).map(|i| terms(i)[n]).sum());
        assert_near(k, &powers, [6e-7, 0.0], |i| terms(i)[3]);
    }
}

#[test]
fn the_maximum_is_found_anywhere_and_skips_nan() {
    for (k, len) in cases().filter(|&(_, len)| len < 200) {
        assert_eq!(k.max(&vec![f32::NAN; len]), f32::NEG_INFINITY, "{}", k.tier());
        for place in 0..len {
            let mut x: Vec<f32> = (0..len).map(|i| if i % 3 == 0 { f32::NAN } else { -9.0 }).collect();
            x[place] = -5.0;
            assert_eq!(k.max(&x), -5.0, "{}: at {place} of {len}", k.tier());
        }
    }
}

#[test]
fn lesser_values_are_counted_and_the_padding_is_not() {
    for (k, len) in cases().filter(|&(_, len)| len < 200) {
        let values: Vec<_> = noise(1, len.next_multiple_of(RANKED)).iter().map(|x| (8.0 * x).round()).collect();
        let counts = written(values.len(), |out| k.count_less(&values, len, out));
        assert_near(k, &counts[..len], ROUNDED, |i| values[..len].iter().filter(|&&x| x < values[i]).count() as f64);
    }
}

#[test]
fn masked_logits_weigh_exactly_nothing() {
    for (k, len) in cases() {
        let mut x = vec![f32::NEG_INFINITY; len];
        assert_eq!(k.exp_sum(&mut x, f32::MIN), 0.0, "{}", k.tier());
        assert_eq!(x, vec![0.0; len], "{}", k.tier());
    }
}

#[test]
fn weighted_rows_may_overlap() {
    for (k, len) in cases() {
        for stride in [1, len + 3] {
            let (weights, rows, start) = (noise(1, 5), noise(2, 4 * stride + len), noise(3, len));
            let mut out = start.clone();
            k.add_weighted(&weights, &rows, stride, &mut out);
            let term = |row: usize, i: usize| f64::from(weights[row]) * f64::from(rows[row * stride + i]);
            assert_near(k, &out, [0.0, 3e-6], |i| f64::from(start[i]) + (0..5).map(|row| term(row, i)).sum::<f64>());
        }
    }
}

#[test]
fn a_recurrent_step() {
    const ROWS: usize = 7;
    for ((k, len), feeds) in cases().filter(|&(_, len)| len < 200).flat_map(|case| [(case, false), (case, true)]) {
        let [decay, key, query, probe, feed] = [1, 2, 3, 4, 5].map(|seed| noise(seed, len));
        let (values, mut state) = (noise(6, ROWS), noise(7, ROWS * len));
        let dot = |a: &[f32], b: &[f32]| widen(a).iter().zip(widen(b)).map(|(a, b)| a * b).sum::<f64>();
        let (old, feedback) = (state.clone(), feeds.then_some([&probe[..], &feed[..]]));
        let step = Step { decay: &decay, key: &key, query: &query, feedback };
        let out = written(ROWS, |out| k.recur(&step, &values, &mut state, out));
        assert_near(k, &state, [0.0, 2e-5], |cell| {
            let (row, i) = (cell / len, cell % len);
            let reading = if feeds { dot(&old[row * len..][..len], &probe) } else { 0.0 };
            dot(&[old[cell], values[row]], &[decay[i], key[i]]) + reading * f64::from(feed[i])
        });
        assert_near(k, &out, [0.0, 2e-4], |row| dot(&state[row * len..][..len], &query));
    }
}

#[test]
fn q8_0_rounds_ties_to_even_and_decodes_as_the_format_does() {
    // With a greatest magnitude of 127, the first block's scale is 1, and every other value is a tie.
    let mut x: Vec<f32> = (0..32).map(|i| i as f32 * 7.0 - 100.5).collect();
    x[9] = -127.0;
    x.extend([0.0; 32].into_iter().chain([1e-40; 32]).chain(noise(1, 64)));
    for k in runnable() {
        let mut bytes = vec![0xff; DType::Q8_0.row_bytes(x.len())];
        k.encode(DType::Q8_0, &x, &mut bytes);
        let decoded = written(x.len(), |out| k.decode(DType::Q8_0, &bytes, out));
        assert_eq!(decoded, written(x.len(), |out| DType::Q8_0.dequantize(&bytes, out)), "{}", k.tier());
        assert_near(k, &decoded[..96], ROUNDED, |i| x[i].round_ties_even().into());
        assert_near(k, &decoded[96..], [1.0 / 2048.0, 1.0 / 127.0], |i| x[96 + i].into());
    }
}

#[test]
fn every_quantised_type_decodes_as_its_format_does() {
    for dtype in DType::ALL.iter().filter(|dtype| dtype.is_quantized() && dtype.can_quantize()) {
        let mut bytes = vec![0; dtype.row_bytes(512)];
        dtype.quantize(&noise(2, 512), &mut bytes);
        let expected = written(512, |out| dtype.dequantize(&bytes, out));
        for k in runnable() {
            assert_eq!(written(512, |out| k.decode(*dtype, &bytes, out)), expected, "{dtype} on {}", k.tier());
        }
    }
}

#[test]
fn iq4_nl_gives_the_extreme_the_lowest_entry_and_fits_the_scale() {
    use ggml_fat_formats::codebook::IQ4;
    // The first block is the table times -1/4, with a value just on each side of a midpoint. The second has both extremes.
    let mut x: Vec<f32> = (0..64).map(|i| -0.25 * f32::from(IQ4[i % 16])).collect();
    (x[24], x[25], x[32], x[48]) = (-0.25 * 6.99, -0.25 * 7.0, -31.75, 31.75);
    for k in runnable() {
        let mut bytes = vec![0xff; DType::IQ4_NL.row_bytes(96)];
        k.encode(DType::IQ4_NL, &[&x[..], &[0.0; 32]].concat(), &mut bytes);
        let decoded = written(96, |out| k.decode(DType::IQ4_NL, &bytes, out));
        assert!((0..32).all(|i| decoded[i] == x[i % 16]), "{}: {decoded:?}", k.tier());
        assert!(
            decoded[32] < -31.0 && (28.0..31.0).contains(&decoded[48]) && decoded[64..] == [0.0; 32],
            "{}",
            k.tier()
        );
    }
}

#[test]
fn every_e4m3_byte_decodes_as_the_format_does() {
    // Each code comes in a whole vector, and some again in the tail.
    let bytes: Vec<u8> = (0..=255).chain(120..131).collect();
    let bits = |values: Vec<f32>| values.iter().map(|x| (!x.is_nan()).then(|| x.to_bits())).collect::<Vec<_>>();
    let expected = bits(bytes.iter().map(|&code| ggml_fat_formats::float::e4m3_to_f32(code)).collect());
    for k in runnable() {
        assert_eq!(bits(written(bytes.len(), |out| k.decode(DType::F8_E4M3, &bytes, out))), expected, "{}", k.tier());
    }
}

#[test]
fn transposing_moves_any_bits_and_nothing_else() {
    let shapes = [0, 1, 4, 7, 8, 16, 19, 37].into_iter().flat_map(|rows| [0, 1, 4, 6, 12, 17].map(|n| [rows, n]));
    for (k, [rows, columns]) in runnable().flat_map(|k| shapes.clone().map(move |shape| (k, shape))) {
        let (from_stride, to_stride) = (columns + 1, rows + 2);
        // These are signalling NaNs, which any arithmetic would change.
        let from: Vec<f32> = (0..rows * from_stride).map(|i| f32::from_bits(0x7f80_0001 + i as u32)).collect();
        let mut to = vec![0.0; columns * to_stride];
        k.transpose(&from, from_stride, [rows, columns], &mut to, to_stride);
        for (cell, value) in to.iter().enumerate() {
            let (column, row) = (cell / to_stride, cell % to_stride);
            let bits = if row < rows { from[row * from_stride + column].to_bits() } else { 0 };
            assert_eq!(value.to_bits(), bits, "{}: row {row}, column {column} of {rows} x {columns}", k.tier());
        }
    }
}

/// The format leaves the scale free, and in a cache ggml fits it by weighted least squares.
fn refit_iq4_nl(x: &[f32], block: &mut [u8]) {
    let table = ggml_fat_formats::codebook::IQ4.map(f32::from);
    let extreme = x.iter().fold(0.0_f32, |most, &x| if x.abs() > most.abs() { x } else { most });
    if extreme.abs() >= 1e-15 {
        let gain = 1.0 / (extreme / table[0]);
        let code = |i: usize| table.windows(2).filter(|pair| x[i] * gain >= pair[0].midpoint(pair[1])).count();
        let sum = |last: &dyn Fn(usize) -> f32| (0..32).map(|i| x[i] * x[i] * table[code(i)] * last(i)).sum::<f32>();
        let scale = sum(&|i| x[i]) / sum(&|i| table[code(i)]);
        block[..2].copy_from_slice(&ggml_fat_formats::float::f32_to_f16(scale).to_le_bytes());
        (0..16).for_each(|i| block[2 + i] = (code(i) | code(i + 16) << 4) as u8);
    }
}

#[test]
fn the_types_of_a_cache_are_coded_as_their_formats_code_them() {
    let (mut x, steps) = (noise(1, 3200), (0..32_u8).map(|i| f32::from(i) / 2.0 - 8.0));
    x.extend(steps.clone().chain(steps.map(|x| -x)).chain([0.0; 32]).chain([1e-40; 32]).chain([3.0, -3.0].repeat(16)));
    x.extend(noise(2, 32).iter().map(|x| x * 1e-38).chain(noise(3, 32).iter().map(|x| x.abs() * 1e4)));
    for dtype in [DType::Q4_0, DType::Q4_1, DType::Q5_0, DType::Q5_1, DType::IQ4_NL] {
        let mut expected = vec![0; dtype.row_bytes(x.len())];
        dtype.quantize(&x, &mut expected);
        if dtype == DType::IQ4_NL {
            x.chunks(32).zip(expected.chunks_mut(18)).for_each(|(x, block)| refit_iq4_nl(x, block));
        }
        for k in runnable() {
            let mut bytes = vec![0xff; expected.len()];
            k.encode(dtype, &x, &mut bytes);
            assert!(bytes == expected, "{dtype} on {}", k.tier());
            let decoded = written(x.len(), |out| k.decode(dtype, &bytes, out));
            assert!(decoded == written(x.len(), |out| dtype.dequantize(&bytes, out)), "{dtype} on {}", k.tier());
        }
    }
}
