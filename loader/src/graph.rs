//! A matrix product on one of upstream's variants, which computes only through its libggml-base.

use crate::product::{Product, Work};
use crate::{Error, Variant};
use ggml_fat_sys::imports;
use ggml_fat_sys::types::InitParams;
use std::ptr;

imports!(struct Functions {
    init,
    free,
    new_tensor_2d,
    get_data,
    mul_mat,
    new_graph,
    build_forward_expand,
    backend_cpu_init,
    backend_cpu_set_n_threads,
    backend_graph_compute,
    backend_free,
});

/// Room for three tensors' headers and a graph of ggml's default size.
const OVERHEAD: usize = 1 << 20;

/// Prepares `product` on one thread, and gives `work` a function that computes it. Returns the last result.
pub(crate) fn run(variant: &Variant, product: &Product, work: Work<'_>) -> Result<Vec<f32>, Error> {
    let call = Functions::find(variant.library()).map_err(Error::Failed)?;
    let Product { dtype, depth, rows, columns, ref weights, ref input } = *product;
    let mut output = vec![0.0_f32; rows * columns];
    let size = OVERHEAD + weights.len() + size_of_val(&input[..]) + size_of_val(&output[..]);
    // SAFETY: the context has room for the three tensors, each copy is of its tensor's size, and the context and the
    // backend are freed after their last use.
    unsafe {
        let backend = (call.backend_cpu_init)();
        if backend.is_null() {
            return Err(Error::Failed("it failed to initialise".into()));
        }
        (call.backend_cpu_set_n_threads)(backend, 1);
        let context = (call.init)(InitParams { size, memory: ptr::null_mut(), no_alloc: false });
        let a = (call.new_tensor_2d)(context, dtype.number(), depth as i64, rows as i64);
        let b = (call.new_tensor_2d)(context, crate::DType::F32.number(), depth as i64, columns as i64);
        ptr::copy_nonoverlapping(weights.as_ptr(), (call.get_data)(a).cast(), weights.len());
        ptr::copy_nonoverlapping(input.as_ptr(), (call.get_data)(b).cast(), input.len());
        let (result, graph) = ((call.mul_mat)(context, a, b), (call.new_graph)(context));
        (call.build_forward_expand)(graph, result);
        let outcome = work(&mut || match (call.backend_graph_compute)(backend, graph) {
            0 => Ok(()),
            status => Err(Error::Failed(format!("its graph ended with status {status}"))),
        });
        ptr::copy_nonoverlapping((call.get_data)(result).cast(), output.as_mut_ptr(), output.len());
        (call.free)(context);
        (call.backend_free)(backend);
        outcome.map(|()| output)
    }
}
