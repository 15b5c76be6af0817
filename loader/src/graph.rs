//! A matrix product on one of upstream's variants, which computes only through its libggml-base.

use crate::product::{Product, Work};
use crate::{Error, Variant};
use std::ffi::{c_int, c_void};
use std::ptr;

type Handle = *mut c_void;

#[repr(C)]
struct InitParams {
    size: usize,
    memory: Handle,
    no_alloc: bool,
}

/// Room for three tensors' headers and a graph of ggml's default size.
const OVERHEAD: usize = 1 << 20;

/// Prepares `product` on one thread, and gives `work` a function that computes it. Returns the last result.
pub(crate) fn run(variant: &Variant, product: &Product, work: Work<'_>) -> Result<Vec<f32>, Error> {
    macro_rules! functions {
        ($($name:ident = $symbol:literal ($($argument:ty),*) $(-> $result:ty)?;)*) => {$(
            // SAFETY: these are the functions' types in ggml's public headers, and `variant` keeps them mapped.
            let $name = unsafe { variant.library().function::<unsafe extern "C" fn($($argument),*) $(-> $result)?>($symbol) };
            let $name = $name.ok_or_else(|| Error::Failed(format!("it has no {}", $symbol.to_string_lossy())))?;
        )*};
    }
    functions! {
        init = c"ggml_init"(InitParams) -> Handle;
        free = c"ggml_free"(Handle);
        matrix = c"ggml_new_tensor_2d"(Handle, u32, i64, i64) -> Handle;
        data = c"ggml_get_data"(Handle) -> Handle;
        mul_mat = c"ggml_mul_mat"(Handle, Handle, Handle) -> Handle;
        new_graph = c"ggml_new_graph"(Handle) -> Handle;
        expand = c"ggml_build_forward_expand"(Handle, Handle);
        new_backend = c"ggml_backend_cpu_init"() -> Handle;
        set_threads = c"ggml_backend_cpu_set_n_threads"(Handle, c_int);
        compute = c"ggml_backend_graph_compute"(Handle, Handle) -> c_int;
        free_backend = c"ggml_backend_free"(Handle);
    }
    let Product { dtype, depth, rows, columns, ref weights, ref input } = *product;
    let mut output = vec![0.0_f32; rows * columns];
    let size = OVERHEAD + weights.len() + size_of_val(&input[..]) + size_of_val(&output[..]);
    // SAFETY: the context has room for the three tensors, each copy is of its tensor's size, and the context and the
    // backend are freed after their last use.
    unsafe {
        let backend = new_backend();
        if backend.is_null() {
            return Err(Error::Failed("it failed to initialise".into()));
        }
        set_threads(backend, 1);
        let context = init(InitParams { size, memory: ptr::null_mut(), no_alloc: false });
        let a = matrix(context, dtype.number(), depth as i64, rows as i64);
        let b = matrix(context, crate::DType::F32.number(), depth as i64, columns as i64);
        ptr::copy_nonoverlapping(weights.as_ptr(), data(a).cast(), weights.len());
        ptr::copy_nonoverlapping(input.as_ptr(), data(b).cast(), input.len());
        let (result, graph) = (mul_mat(context, a, b), new_graph(context));
        expand(graph, result);
        let outcome = work(&mut || match compute(backend, graph) {
            0 => Ok(()),
            status => Err(Error::Failed(format!("its graph ended with status {status}"))),
        });
        ptr::copy_nonoverlapping(data(result).cast(), output.as_mut_ptr(), output.len());
        free(context);
        free_backend(backend);
        outcome.map(|()| output)
    }
}
