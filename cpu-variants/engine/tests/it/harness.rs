//! Runs the reference's cases through the engine.

use ggml_fat_engine::{Engine, Kernels, NoHost, Node, Op, Pool, PoolOptions, Result, Tensor};
use ggml_fat_reference::{Case, Operand};

pub use ggml_fat_every_tier::{matrix_tiers, tiers};

/// The result's bytes, for a case that overwrites no source.
pub fn compute(
    case: &Case,
    inputs: &[impl AsRef<[u8]>],
    kernels: &'static dyn Kernels,
    threads: usize,
) -> Result<Vec<u8>> {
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
            node.set_source(index, view(source, inputs[index].as_ref().as_ptr())?);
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
    let expected = case.expect(inputs);
    for &kernels in tiers {
        let name = format!("{}({}) on {}", case.op, case.describe(), kernels.tier());
        let [one, many] =
            [1, 5].map(|n| compute(case, inputs, kernels, n).unwrap_or_else(|why| panic!("{name}: {why}")));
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
