//! Reading and writing runs of a row as floats, whatever their type and stride.

use super::Context;
use crate::error::{Error, Result};
use crate::tensors::{At, Output, Tensor};
use ggml_fat_formats::DType;

impl Context<'_> {
    /// Reads `out.len()` elements along a row from `at` on, whatever the type and stride. For a quantised type they
    /// must be whole blocks.
    #[inline]
    pub fn read(&self, from: &Tensor, at: At, out: &mut [f32]) {
        let dtype = from.dtype;
        if from.has_packed_rows() {
            self.kernels.decode(dtype, from.bytes(from.offset(at), dtype.row_bytes(out.len())), out);
        } else {
            read_strided(from, at, out);
        }
    }

    /// Like [`read`](Self::read), but borrows the tensor's own floats where it can, and leaves `buffer` alone.
    #[inline]
    pub fn borrow<'b>(&self, from: &Tensor<'b>, at: At, buffer: &'b mut [f32]) -> &'b [f32] {
        from.floats(at, buffer.len()).unwrap_or_else(|| {
            self.read(from, at, buffer);
            buffer
        })
    }

    /// Writes `values` along a row from `at` on, whatever the type and stride.
    #[inline]
    pub fn write(&self, to: &mut Output, at: At, values: &[f32]) -> Result {
        if !to.has_packed_rows() {
            return self.write_strided(to, at, values);
        }
        let (start, from, dtype) = (to.address() + to.offset(at), values.as_ptr().addr(), to.dtype);
        let is_apart = start + dtype.row_bytes(values.len()) <= from || from + size_of_val(values) <= start;
        assert!(is_apart, "values that lie where they go");
        // SAFETY: only `values` is read before the borrow ends, and that lies elsewhere.
        self.encode(dtype, values, unsafe { to.overwrite(at, values.len()) })
    }

    /// Lets `fill` compute `buffer.len()` elements of an output: straight into it if it lends them, else into `buffer`, which is
    /// written once `fill` has returned. So `fill` may borrow sources even if the output is in place.
    #[inline]
    pub fn produce(&self, dst: &mut Output, at: At, buffer: &mut [f32], fill: impl FnOnce(&mut [f32])) -> Result {
        if let Some(out) = dst.floats_mut(at, buffer.len()) {
            fill(out);
            return Ok(());
        }
        fill(buffer);
        self.write(dst, at, buffer)
    }

    fn encode(&self, dtype: DType, values: &[f32], bytes: &mut [u8]) -> Result {
        // A cache may be `IQ4_NL`, so the kernels make that type's choices themselves.
        if dtype.quantizer_is_search() && dtype != DType::IQ4_NL && (self.quantizer)(dtype, values, bytes) {
            return Ok(());
        }
        if !dtype.can_quantize() {
            return Err(Error::Unsupported("a result type that has a quantiser"));
        }
        self.kernels.encode(dtype, values, bytes);
        Ok(())
    }

    fn write_strided(&self, to: &mut Output, [i0, i1, i2, i3]: At, values: &[f32]) -> Result {
        let dtype = to.dtype;
        for (i, block) in (i0..).step_by(dtype.block_len()).zip(values.chunks(dtype.block_len())) {
            if dtype.is_quantized() {
                // SAFETY: a quantised tensor has no floats, so `values` lies elsewhere, and nothing else is read.
                self.encode(dtype, block, unsafe { to.overwrite([i, i1, i2, i3], block.len()) })?;
            } else {
                to.set_f32([i, i1, i2, i3], block[0]);
            }
        }
        Ok(())
    }
}

fn read_strided(from: &Tensor, [i0, i1, i2, i3]: At, out: &mut [f32]) {
    let dtype = from.dtype;
    if dtype.is_quantized() {
        for (i, block) in (i0..).step_by(dtype.block_len()).zip(out.chunks_mut(dtype.block_len())) {
            dtype.dequantize(from.bytes(from.offset([i, i1, i2, i3]), dtype.block_bytes()), block);
        }
    } else {
        for (i, value) in (i0..).zip(out) {
            *value = from.get_f32([i, i1, i2, i3]);
        }
    }
}
