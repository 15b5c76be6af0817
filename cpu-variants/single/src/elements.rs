//! Reading and writing single elements of a tensor.

use crate::Handle;
use crate::host::{self, stop};
use ggml_fat_formats::DType;
use std::ffi::c_int;
use std::slice;

/// One of the host's tensors.
#[repr(transparent)]
struct Tensor(ggml_fat_sys::types::Tensor);

impl Tensor {
    /// The position of the element that comes `index`th, the first dimension being the fastest.
    fn position(&self, mut index: i64) -> [i64; 4] {
        self.0.ne.map(|len| {
            let along = index % len.max(1);
            index /= len.max(1);
            along
        })
    }

    fn element(&self, position: [i64; 4]) -> (DType, *mut u8) {
        let Some(dtype) = DType::from_number(self.0.dtype).filter(|dtype| !dtype.is_quantized()) else {
            stop("a single element of a quantised tensor cannot be read or written");
        };
        if self.0.data.is_null() {
            stop("an element of a tensor that has no data cannot be read or written");
        }
        let offset: isize =
            position.iter().zip(self.0.nb).map(|(&along, stride)| along as isize * stride as isize).sum();
        (dtype, self.0.data.cast::<u8>().wrapping_offset(offset))
    }

    /// An `f64` holds both of the types that callers ask for.
    unsafe fn get(&self, position: [i64; 4]) -> f64 {
        let ((dtype, element), mut value) = (self.element(position), [0.0]);
        // SAFETY: the caller vouches for the position.
        unsafe {
            if dtype == DType::I32 {
                return element.cast::<i32>().read_unaligned().into();
            }
            dtype.dequantize(slice::from_raw_parts(element, dtype.block_bytes()), &mut value);
        }
        value[0].into()
    }

    unsafe fn set(&self, position: [i64; 4], value: f64) {
        let (dtype, element) = self.element(position);
        // SAFETY: the caller vouches for the position.
        let bytes = unsafe { slice::from_raw_parts_mut(element, dtype.block_bytes()) };
        if dtype.is_integer() {
            // As in C, a narrow integer keeps the low bits.
            bytes.copy_from_slice(&(value as i64).to_le_bytes()[..dtype.block_bytes()]);
        } else {
            dtype.quantize(&[value as f32], bytes);
        }
    }

    unsafe fn fill(&self, value: f64) -> &Self {
        // SAFETY: each position is inside the tensor.
        (0..self.0.ne.iter().product()).for_each(|index| unsafe { self.set(self.position(index), value) });
        self
    }
}

macro_rules! accessors {
    ($type:ty, $dtype:ident: $new:ident, $fill:ident, $get_1d:ident, $set_1d:ident, $get_nd:ident, $set_nd:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $new(context: Handle, value: $type) -> *const Tensor {
            // SAFETY: the caller passes a context, and ggml aborts if that is full.
            unsafe { (*host::get().new_scalar(context, DType::$dtype).cast::<Tensor>()).fill(value.into()) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $fill(tensor: &Tensor, value: $type) -> &Tensor {
            // SAFETY: the caller vouches for the tensor.
            unsafe { tensor.fill(value.into()) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $get_1d(tensor: &Tensor, index: c_int) -> $type {
            // SAFETY: the caller vouches for the tensor.
            unsafe { tensor.get(tensor.position(index.into())) as $type }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $set_1d(tensor: &Tensor, index: c_int, value: $type) {
            // SAFETY: the caller vouches for the tensor.
            unsafe { tensor.set(tensor.position(index.into()), value.into()) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $get_nd(tensor: &Tensor, i0: c_int, i1: c_int, i2: c_int, i3: c_int) -> $type {
            // SAFETY: the caller vouches for the position.
            unsafe { tensor.get([i0, i1, i2, i3].map(i64::from)) as $type }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $set_nd(tensor: &Tensor, i0: c_int, i1: c_int, i2: c_int, i3: c_int, value: $type) {
            // SAFETY: the caller vouches for the position.
            unsafe { tensor.set([i0, i1, i2, i3].map(i64::from), value.into()) }
        }
    };
}

accessors!(f32, F32: ggml_new_f32, ggml_set_f32, ggml_get_f32_1d, ggml_set_f32_1d, ggml_get_f32_nd, ggml_set_f32_nd);
accessors!(i32, I32: ggml_new_i32, ggml_set_i32, ggml_get_i32_1d, ggml_set_i32_1d, ggml_get_i32_nd, ggml_set_i32_nd);
