use bytemuck::Pod;
use ggml_fat_engine::{Engine, Error, NoHost, Node, Op, PARAMS, Pool, PoolOptions, Tensor};
use ggml_fat_formats::DType;

/// A contiguous tensor that holds `values`. Its memory is never freed.
pub fn tensor<T: Pod>(dtype: DType, shape: &[usize], values: &[T]) -> Tensor {
    let ne = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(1));
    let memory = vec![0_u64; size_of_val(values).div_ceil(8)].leak();
    bytemuck::cast_slice_mut::<_, u8>(memory)[..size_of_val(values)].copy_from_slice(bytemuck::cast_slice(values));
    let nb = Tensor::packed_strides(dtype, ne);
    // SAFETY: the memory lives for ever, and its size is checked before the view is used.
    let tensor = unsafe { Tensor::new(memory.as_mut_ptr().cast(), dtype, ne.map(|n| n as i64), nb) }.unwrap();
    assert_eq!(tensor.extent(), size_of_val(values));
    tensor
}

/// Floats between -1 and 1 that differ for each seed.
pub fn noise(seed: u32, shape: &[usize]) -> Tensor {
    let value = |i: usize| ((i as f32 + 0.3) * (seed as f32 + 1.7)).sin();
    tensor(DType::F32, shape, &(0..shape.iter().product()).map(value).collect::<Vec<_>>())
}

/// The contents of a tensor made here.
pub fn contents<T: Pod>(tensor: &Tensor) -> Vec<T> {
    // SAFETY: the memory lives for ever, is aligned, and no node is being computed on it.
    unsafe { std::slice::from_raw_parts(tensor.address() as *const T, tensor.extent() / size_of::<T>()) }.to_vec()
}

/// A parameter that holds a float.
pub fn float(value: f32) -> i32 {
    value.to_bits() as i32
}

pub fn node(name: &str, params: &[i32], dst: Tensor, sources: &[Tensor]) -> Node {
    let params = std::array::from_fn::<_, PARAMS, _>(|i| params.get(i).copied().unwrap_or(0));
    let mut node = Node::new(Op::named(name).unwrap(), params, dst);
    sources.iter().enumerate().for_each(|(index, source)| node.set_source(index, *source));
    node
}

/// Computes a node on exactly `threads` threads, however few CPUs there are.
pub fn compute(node: &Node, threads: usize) -> Result<(), Error> {
    let pool = Pool::uncapped(PoolOptions { threads, ..PoolOptions::default() });
    let mut engine = Engine::new(crate::harness::tiers().pop().unwrap());
    engine.compute(std::slice::from_ref(node), &pool, threads, &NoHost).map_err(|failure| failure.error)
}

/// The first floats of a tensor, in another shape.
pub fn shaped(tensor: &Tensor, ne: [usize; 4]) -> Tensor {
    tensor.view(0, DType::F32, ne, Tensor::packed_strides(DType::F32, ne)).unwrap()
}

/// The same elements with two axes exchanged.
pub fn swapped(mut tensor: Tensor, a: usize, b: usize) -> Tensor {
    tensor.ne.swap(a, b);
    tensor.nb.swap(a, b);
    tensor
}

#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32]) {
    let error: f32 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    let size: f32 = expected.iter().map(|value| value.powi(2)).sum();
    assert!(error < 1e-8 * size, "NMSE = {:e}", error / size);
}
