//! Computing with a variant, from C.

use crate::boundary::{array, array_mut, null, pointer, status, string};
use crate::choose::Handle;
use ggml_fat_loader::api::{MAX_SOURCES, Node, PARAMS, Status, Tensor};
use ggml_fat_loader::{Context, DType, Error, Layout};
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::{array::from_fn, ptr};

fn dtype(number: u32) -> Result<DType, Error> {
    DType::from_number(number).ok_or_else(|| Error::Unsupported(format!("there is no type number {number}")))
}

#[unsafe(no_mangle)]
extern "C" fn ggml_fat_context_new(handle: Option<&Handle>, threads: u32) -> *mut Context {
    pointer(|| Ok(Box::into_raw(Box::new(handle.ok_or_else(|| null("variant"))?.variant.context(threads as usize)?))))
}

#[unsafe(no_mangle)]
extern "C" fn ggml_fat_context_free(_: Option<Box<Context>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_fat_type(name: *const c_char) -> u32 {
    // SAFETY: the header's contract.
    unsafe { string(name) }.and_then(|name| DType::named(name.to_str().ok()?)).map_or(u32::MAX, DType::number)
}

#[unsafe(no_mangle)]
extern "C" fn ggml_fat_row_size(number: u32, count: usize) -> usize {
    dtype(number).and_then(|dtype| Layout::contiguous(dtype, &[count])?.bytes()).unwrap_or(0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_fat_quantize(
    context: Option<&mut Context>,
    number: u32,
    values: *const f32,
    count: usize,
    bytes: *mut u8,
    size: usize,
) -> Status {
    status(|| {
        // SAFETY: the header's contract.
        let (values, bytes) = unsafe { (array("values", values, count)?, array_mut("bytes", bytes, size)?) };
        context.ok_or_else(|| null("context"))?.quantize(dtype(number)?, values, bytes)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_fat_dequantize(
    context: Option<&mut Context>,
    number: u32,
    bytes: *const u8,
    size: usize,
    values: *mut f32,
    count: usize,
) -> Status {
    status(|| {
        // SAFETY: the header's contract.
        let (bytes, values) = unsafe { (array("bytes", bytes, size)?, array_mut("values", values, count)?) };
        context.ok_or_else(|| null("context"))?.dequantize(dtype(number)?, bytes, values)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ggml_fat_matrix(
    tensor: Option<&mut MaybeUninit<Tensor>>,
    number: u32,
    columns: usize,
    rows: usize,
    data: *mut c_void,
    size: usize,
) -> Status {
    status(|| {
        let layout = Layout::contiguous(dtype(number)?, &[columns, rows])?;
        let (Layout { dtype, ne, nb }, need) = (layout, layout.bytes()?);
        if need > size {
            return Err(Error::Invalid(format!("{rows} rows of {columns} {dtype} take {need} bytes, not {size}")));
        }
        tensor.ok_or_else(|| null("tensor"))?.write(Tensor { data, size, dtype: number, ne, nb });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_fat_compute(
    context: Option<&mut Context>,
    op: *const c_char,
    params: *const i32,
    param_count: usize,
    dst: Option<&Tensor>,
    sources: *const *const Tensor,
    source_count: usize,
) -> Status {
    status(|| {
        if param_count > PARAMS || source_count > MAX_SOURCES {
            return Err(Error::Invalid(format!("a node has at most {PARAMS} parameters and {MAX_SOURCES} sources")));
        }
        // SAFETY: the header's contract.
        let (op, params, sources) =
            unsafe { (string(op), array("params", params, param_count)?, array("sources", sources, source_count)?) };
        let node = Node {
            op: op.ok_or_else(|| null("op"))?.as_ptr(),
            params: from_fn(|index| params.get(index).copied().unwrap_or(0)),
            dst: *dst.ok_or_else(|| null("dst"))?,
            src: from_fn(|index| sources.get(index).copied().unwrap_or(ptr::null())),
        };
        // SAFETY: the header's contract covers the tensors, and the variant checks each view against its size.
        unsafe { context.ok_or_else(|| null("context"))?.compute_raw(&[node]) }
    })
}
