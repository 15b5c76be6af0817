//! Converting rows, and the type traits that ggml exposes for its tests. They use the chosen tier's vectors.

use crate::{choice, host};
use ggml_fat_formats::DType;
use ggml_fat_kernels::Kernels;
use ggml_fat_sys::types::{CpuTraits, Dot, FromFloat};
use ggml_fat_tiers::with_default_float_mode;
use std::ffi::{c_int, c_void};
use std::slice;
use std::sync::OnceLock;

/// More type numbers than any ggml has.
const TYPES: usize = 256;
/// Elements that a product decodes at a time: whole blocks of any type.
const CHUNK: usize = 1024;

/// The type that a product takes its second row in. Some callers assume upstream's choice, so it is ours too.
fn partner(dtype: DType) -> DType {
    match dtype {
        DType::Q4_1 | DType::Q5_1 | DType::Q8_1 => DType::Q8_1,
        _ if dtype.block_len() == DType::Q8_K.block_len() => DType::Q8_K,
        _ if dtype.is_quantized() => DType::Q8_0,
        _ => dtype,
    }
}

fn with_kernels<T>(work: impl FnOnce(&dyn Kernels) -> T) -> T {
    let choice = choice::get().unwrap_or_else(|| host::stop(host::NO_BACKEND));
    with_default_float_mode(|| work(choice.kernels))
}

unsafe fn encode(dtype: DType, values: *const f32, bytes: *mut u8, len: i64) {
    let Ok(len @ 1..) = usize::try_from(len) else { return };
    let size = dtype.row_bytes(len);
    let overlap = values.addr() < bytes.addr() + size && bytes.addr() < values.addr() + 4 * len;
    // SAFETY: the caller passes rows of `len` elements. If they share memory, the values are copied first.
    with_kernels(|kernels| unsafe {
        let copy = overlap.then(|| slice::from_raw_parts(values, len).to_vec());
        let values = copy.as_deref().unwrap_or_else(|| slice::from_raw_parts(values, len));
        kernels.encode(dtype, values, slice::from_raw_parts_mut(bytes, size));
    });
}

unsafe fn decode(dtype: DType, bytes: *const u8, values: *mut f32, len: i64) {
    let Ok(len @ 1..) = usize::try_from(len) else { return };
    // SAFETY: the caller passes two rows of `len` elements.
    let rows = unsafe { (slice::from_raw_parts(bytes, dtype.row_bytes(len)), slice::from_raw_parts_mut(values, len)) };
    with_kernels(|kernels| kernels.decode(dtype, rows.0, rows.1));
}

unsafe fn dot(dtype: DType, x: *const u8, y: *const u8, len: usize) -> f32 {
    with_kernels(|kernels| {
        let (mut left, mut right, mut sum) = ([0.0; CHUNK], [0.0; CHUNK], 0.0);
        for start in (0..len).step_by(CHUNK) {
            let count = CHUNK.min(len - start);
            for (dtype, row, values) in [(dtype, x, &mut left), (partner(dtype), y, &mut right)] {
                // SAFETY: the caller passes rows of `len` elements.
                let bytes = unsafe { slice::from_raw_parts(row.add(dtype.row_bytes(start)), dtype.row_bytes(count)) };
                kernels.decode(dtype, bytes, &mut values[..count]);
            }
            sum += f64::from(kernels.dot(&left[..count], &right[..count]));
        }
        sum as f32
    })
}

/// C's function pointers carry no type, so each type has functions of its own.
fn functions<const NUMBER: u32>() -> (FromFloat, Dot) {
    const fn dtype(number: u32) -> DType {
        DType::from_number(number).expect("only known types are listed")
    }
    unsafe extern "C" fn from_float<const NUMBER: u32>(values: *const f32, bytes: *mut c_void, len: i64) {
        // SAFETY: the caller's promise.
        unsafe { encode(const { dtype(NUMBER) }, values, bytes.cast(), len) }
    }
    unsafe extern "C" fn product<const NUMBER: u32>(
        len: c_int,
        sum: *mut f32,
        _: usize,
        x: *const u8,
        _: usize,
        y: *const u8,
        _: usize,
        _rows: c_int,
    ) {
        // SAFETY: the caller's promise. The traits allow one row at a time, so the strides are not needed.
        unsafe { *sum = dot(const { dtype(NUMBER) }, x, y, len.max(0) as usize) }
    }
    (from_float::<NUMBER>, product::<NUMBER>)
}

fn functions_of(dtype: DType) -> Option<(FromFloat, Dot)> {
    macro_rules! of {
        ($($name:ident)*) => {
            match dtype {
                $(DType::$name => Some(functions::<{ DType::$name.number() }>()),)*
                _ => None,
            }
        };
    }
    of!(F32 F16 BF16 I32 Q1_0 Q2_0 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K IQ1_S IQ1_M IQ2_XXS
        IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ4_NL IQ4_XS TQ1_0 TQ2_0 MXFP4 NVFP4)
}

/// A type that we do not know, or that a fork has renumbered, gets only the host's quantiser.
unsafe fn traits_of(number: u32) -> CpuTraits {
    // SAFETY: the caller passes one of its host's types.
    let (dtype, hosts) = unsafe { host::get().type_numbered(number) };
    let Some((dtype, (own, dot))) = dtype.zip(dtype.and_then(functions_of)) else {
        return CpuTraits { from_float: hosts, ..CpuTraits::default() };
    };
    // The host's quantisers for the grid types work only after `ggml_quantize_init`, so upstream lists none.
    let is_grid = dtype.name().starts_with("iq") && !dtype.name().starts_with("iq4");
    // Where scales are found by a search, the host's finds better ones. Otherwise ours writes the same bytes.
    let from_float = (!is_grid).then(|| hosts.filter(|_| dtype.quantizer_is_search()).unwrap_or(own));
    let is_for_weights = !dtype.is_integer() && ![DType::Q8_1, DType::Q8_K].contains(&dtype);
    CpuTraits { from_float, dot: is_for_weights.then_some(dot), dot_type: partner(dtype).number(), rows: 1 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_get_type_traits_cpu(number: u32) -> Option<&'static CpuTraits> {
    static ALL: [OnceLock<CpuTraits>; TYPES] = [const { OnceLock::new() }; TYPES];
    // SAFETY: the caller's promise.
    Some(ALL.get(number as usize)?.get_or_init(|| unsafe { traits_of(number) }))
}

macro_rules! conversions {
    ($($function:ident = $convert:ident($dtype:ident, $from:ty, $to:ty);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $function(from: *const $from, to: *mut $to, len: i64) {
            // SAFETY: the caller's promise.
            unsafe { $convert(DType::$dtype, from, to, len) }
        }
    )*};
}

conversions! {
    ggml_cpu_fp32_to_fp32 = encode(F32, f32, u8);
    ggml_cpu_fp32_to_i32 = encode(I32, f32, u8);
    ggml_cpu_fp32_to_fp16 = encode(F16, f32, u8);
    ggml_cpu_fp32_to_bf16 = encode(BF16, f32, u8);
    ggml_cpu_fp16_to_fp32 = decode(F16, u8, f32);
    ggml_cpu_bf16_to_fp32 = decode(BF16, u8, f32);
}
