//! Runs the reference's cases through the engine.

use ggml_fat_engine::{Engine, Kernels, NoHost, Node, Op, Packer, Pool, PoolOptions, Result, Storage, Tensor};
use ggml_fat_reference::{Case, Operand};

pub use ggml_fat_every_tier::{matrix_tiers, tiers};

/// The result's bytes, for a case that overwrites no source. A product's first source is weights.
pub fn compute(
    case: &Case,
    inputs: &[impl AsRef<[u8]>],
    kernels: &'static dyn Kernels,
    threads: usize,
) -> Result<Vec<u8>> {
    let is_product = Op::named(&case.op).unwrap().is_product();
    compute_stored(case, inputs, if is_product { Storage::Weights } else { Storage::Data }, kernels, threads)
}

/// The same with source 0 in some `storage`. It is packed here.
pub fn compute_stored(
    case: &Case,
    inputs: &[impl AsRef<[u8]>],
    storage: Storage,
    kernels: &'static dyn Kernels,
    threads: usize,
) -> Result<Vec<u8>> {
    let mut first = Vec::new();
    if let Some(weights) = case.src[0].filter(|_| storage == Storage::Packed) {
        first.resize(weights.bytes(), 0);
        Packer::new(kernels, weights.dtype, weights.ne[0]).unwrap().write(
            &mut first,
            0,
            inputs[0].as_ref(),
            &|_| (),
        )?;
    }
    let view = |operand: &Operand, data: *const u8| {
        // SAFETY: each buffer has its operand's size and outlives the node, and only the result's is written.
        unsafe { Tensor::new(data.cast_mut().cast(), operand.dtype, operand.ne.map(|n| n as i64), operand.nb) }
    };
    // All ones is NaN, so an element that is not written cannot pass.
    let mut result = vec![0xff; case.dst.bytes()];
    let mut node = Node::new(Op::named(&case.op).unwrap(), case.params, view(&case.dst, result.as_mut_ptr())?);
    for (index, source) in case.src.iter().enumerate() {
        if let Some(source) = source {
            assert_eq!(inputs[index].as_ref().len(), source.bytes());
            let data = if index == 0 && !first.is_empty() { &first } else { inputs[index].as_ref() };
            node.set_source(
                index,
                view(source, data.as_ptr())?.stored_as(if index == 0 { storage } else { Storage::Data }),
            );
        }
    }
    let pool = Pool::uncapped(PoolOptions { threads, poll: 0, ..PoolOptions::default() });
    Engine::new(kernels).compute(&[node], &pool, threads, &NoHost).map_err(|failure| failure.error)?;
    Ok(result)
}

/// Asserts that every tier's normalised mean squared error is within `limit`, and that threads change no bit.
pub fn check(case: &Case, inputs: &[Vec<u8>], limit: f64) {
    check_on(&tiers(), case, inputs, limit);
}

/// The same for some tiers.
pub fn check_on(tiers: &[&'static dyn Kernels], case: &Case, inputs: &[Vec<u8>], limit: f64) {
    check_with(tiers, case, inputs, limit, |kernels, threads| compute(case, inputs, kernels, threads));
}

/// The same for any way to `compute` on so many threads.
pub fn check_with(
    tiers: &[&'static dyn Kernels],
    case: &Case,
    inputs: &[Vec<u8>],
    limit: f64,
    compute: impl Fn(&'static dyn Kernels, usize) -> Result<Vec<u8>>,
) {
    let expected = case.expect(inputs);
    for &kernels in tiers {
        let name = format!("{}({}) on {}", case.op, case.describe(), kernels.tier());
        let [one, many] = [1, 5].map(|n| compute(kernels, n).unwrap_or_else(|why| panic!("{name}: {why}")));
        let error = case.compare(&expected, &one).unwrap_or_else(|why| panic!("{name}: {why}"));
        assert!(error <= limit, "{name}: NMSE = {error:e}");
        assert!(one == many, "{name}: the result depends on the threads");
    }
}

/// A valid case's seeded inputs.
pub fn inputs(case: &Case) -> Vec<Vec<u8>> {
    case.validate().unwrap();
    case.inputs(1)
}
