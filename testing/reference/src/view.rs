//! Reading and writing a tensor's bytes as `f64`.

use crate::{DType, Operand};
use ggml_fat_formats::float::f16_to_f32;
use std::array::from_fn;

/// A tensor with its data.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub layout: Operand,
    bytes: &'a [u8],
}

impl<'a> View<'a> {
    #[track_caller]
    pub fn new(layout: Operand, bytes: &'a [u8]) -> Self {
        assert!(bytes.len() >= layout.bytes(), "a buffer of {} bytes cannot hold {layout:?}", bytes.len());
        Self { layout, bytes }
    }

    /// One element. For a quantised type this decodes a whole block, so prefer [`row`](Self::row).
    #[inline]
    pub fn at(&self, [i0, i1, i2, i3]: [usize; 4]) -> f64 {
        let Operand { dtype, nb, .. } = self.layout;
        let bytes = &self.bytes[self.layout.row_offset([i1, i2, i3]) + dtype.blocks(i0) * nb[0]..];
        match dtype {
            DType::F32 => f32::from_le_bytes(first(bytes)).into(),
            DType::F16 => f16_to_f32(u16::from_le_bytes(first(bytes))).into(),
            DType::F64 => f64::from_le_bytes(first(bytes)),
            DType::I32 => i32::from_le_bytes(first(bytes)).into(),
            DType::I64 => i64::from_le_bytes(first(bytes)) as f64,
            _ => in_block(dtype, bytes, i0 % dtype.block_len()),
        }
    }

    /// One element of the tensor repeated without end along every axis.
    #[inline]
    pub fn repeated(&self, i: [usize; 4]) -> f64 {
        let ne = self.layout.ne;
        self.at(from_fn(|axis| if i[axis] < ne[axis] { i[axis] } else { i[axis] % ne[axis] }))
    }

    /// The element that is `n`th in order.
    pub fn nth(&self, n: usize) -> f64 {
        self.at(self.layout.nth(n))
    }

    /// An element that is an index; `None` if it is negative.
    pub fn index(&self, i: [usize; 4]) -> Option<usize> {
        usize::try_from(self.at(i) as i64).ok()
    }

    pub fn row(&self, row @ [i1, i2, i3]: [usize; 3]) -> Vec<f64> {
        let Operand { dtype, ne, nb } = self.layout;
        if nb[0] != dtype.block_bytes() || !fits_f32(dtype) {
            return (0..ne[0]).map(|i0| self.at([i0, i1, i2, i3])).collect();
        }
        let mut values = vec![0.0; ne[0]];
        dtype.dequantize(&self.bytes[self.layout.row_offset(row)..][..dtype.row_bytes(ne[0])], &mut values);
        values.into_iter().map(f64::from).collect()
    }

    pub fn rows(&self) -> impl Iterator<Item = Vec<f64>> {
        let count = if self.layout.ne[0] == 0 { 0 } else { self.layout.rows() };
        (0..count).map(|n| self.row(self.layout.nth_row(n)))
    }

    /// Every element, in order.
    pub fn all(&self) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.layout.elements());
        self.rows().for_each(|row| values.extend(row));
        values
    }
}

/// Whether every value of the type is also an `f32`.
pub fn fits_f32(dtype: DType) -> bool {
    !matches!(dtype, DType::F64 | DType::I32 | DType::I64)
}

fn first<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("the buffer holds its layout")
}

fn in_block(dtype: DType, bytes: &[u8], index: usize) -> f64 {
    let mut values = [0.0; 256];
    dtype.dequantize(&bytes[..dtype.block_bytes()], &mut values[..dtype.block_len()]);
    values[index].into()
}

/// Encodes whole blocks, with no gaps. Integers truncate toward zero.
pub fn encode(dtype: DType, values: &[f64]) -> Vec<u8> {
    match dtype {
        DType::F64 => values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        DType::I32 => values.iter().flat_map(|&value| (value as i32).to_le_bytes()).collect(),
        DType::I64 => values.iter().flat_map(|&value| (value as i64).to_le_bytes()).collect(),
        _ => {
            let mut bytes = vec![0; dtype.row_bytes(values.len())];
            dtype.quantize(&values.iter().map(|&value| value as f32).collect::<Vec<_>>(), &mut bytes);
            bytes
        }
    }
}

/// What whole blocks of `values` read as, once stored in the type.
pub fn round_trip(dtype: DType, values: &[f64]) -> Vec<f64> {
    View::new(Operand::contiguous(dtype, [values.len(), 1, 1, 1]), &encode(dtype, values)).row([0; 3])
}
