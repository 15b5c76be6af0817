//! Converting rows, and the type traits that ggml exposes for its tests. All of this is scalar code: graphs use none.

use crate::host::Host;
use ggml_fat_loader::DType;
use std::ffi::{CStr, c_char, c_int};
use std::slice;
use std::sync::OnceLock;

/// More type numbers than any ggml has.
const TYPES: usize = 256;
/// Elements that a product decodes at a time: whole blocks of any type.
const CHUNK: usize = 256;

type FromFloat = unsafe extern "C" fn(*const f32, *mut u8, i64);
type Dot = unsafe extern "C" fn(c_int, *mut f32, usize, *const u8, usize, *const u8, usize, c_int);

/// `struct ggml_type_traits`.
#[repr(C)]
pub(crate) struct HostTraits {
    name: *const c_char,
    sizes: [i64; 3],
    is_quantized: bool,
    to_float: usize,
    from_float: Option<FromFloat>,
}

/// `struct ggml_type_traits_cpu`.
#[repr(C)]
#[derive(Default)]
struct Traits {
    from_float: Option<FromFloat>,
    dot: Option<Dot>,
    dot_type: u32,
    rows: i64,
}

/// The type that a product takes its second row in. Some callers assume upstream's choice, so it is ours too.
fn partner(dtype: DType) -> DType {
    match dtype {
        DType::Q4_1 | DType::Q5_1 | DType::Q8_1 => DType::Q8_1,
        _ if dtype.block_len() == DType::Q8_K.block_len() => DType::Q8_K,
        _ if dtype.is_quantized() => DType::Q8_0,
        _ => dtype,
    }
}

unsafe fn encode(dtype: DType, values: *const f32, bytes: *mut u8, len: i64) {
    if let Ok(len @ 1..) = usize::try_from(len) {
        // SAFETY: the caller passes rows of `len` elements. They may be the same memory, so the values are copied first.
        unsafe {
            let values = slice::from_raw_parts(values, len).to_vec();
            dtype.quantize(&values, slice::from_raw_parts_mut(bytes, dtype.row_bytes(len)));
        }
    }
}

unsafe fn decode(dtype: DType, bytes: *const u8, values: *mut f32, len: i64) {
    if let Ok(len @ 1..) = usize::try_from(len) {
        // SAFETY: the caller passes two rows of `len` elements.
        unsafe {
            dtype
                .dequantize(slice::from_raw_parts(bytes, dtype.row_bytes(len)), slice::from_raw_parts_mut(values, len));
        }
    }
}

unsafe fn dot(dtype: DType, x: *const u8, y: *const u8, len: usize) -> f32 {
    let (mut left, mut right, mut sum) = ([0.0; CHUNK], [0.0; CHUNK], 0.0);
    for start in (0..len).step_by(CHUNK) {
        let count = CHUNK.min(len - start);
        for (dtype, row, values) in [(dtype, x, &mut left), (partner(dtype), y, &mut right)] {
            // SAFETY: the caller passes rows of `len` elements.
            unsafe { decode(dtype, row.add(dtype.row_bytes(start)), values.as_mut_ptr(), count as i64) };
        }
        sum += left[..count].iter().zip(right).map(|(&a, b)| f64::from(a) * f64::from(b)).sum::<f64>();
    }
    sum as f32
}

/// C's function pointers carry no type, so each type has functions of its own.
fn functions<const NUMBER: u32>() -> (FromFloat, Dot) {
    const fn dtype(number: u32) -> DType {
        DType::from_number(number).expect("only known types are listed")
    }
    unsafe extern "C" fn from_float<const NUMBER: u32>(values: *const f32, bytes: *mut u8, len: i64) {
        // SAFETY: the caller's promise.
        unsafe { encode(const { dtype(NUMBER) }, values, bytes, len) }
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

impl Traits {
    /// A type that the variants do not know, or that a fork has renumbered, gets only the host's quantiser.
    unsafe fn of(number: u32) -> Self {
        // SAFETY: the caller passes one of its host's types, whose traits are static.
        let host = unsafe { &*(Host::get().call.get_type_traits)(number) };
        // SAFETY: a name is static text.
        let name = (!host.name.is_null()).then(|| unsafe { CStr::from_ptr(host.name) }.to_bytes());
        let dtype = DType::from_number(number).filter(|dtype| Some(dtype.name().as_bytes()) == name);
        let Some((dtype, (own, dot))) = dtype.zip(dtype.and_then(functions_of)) else {
            return Self { from_float: host.from_float, ..Self::default() };
        };
        // The host's quantisers for the grid types work only after `ggml_quantize_init`, so upstream lists none.
        let is_grid = dtype.name().starts_with("iq") && !dtype.name().starts_with("iq4");
        let from_float = (!is_grid).then(|| host.from_float.unwrap_or(own));
        let is_for_weights = !dtype.is_integer() && ![DType::Q8_1, DType::Q8_K].contains(&dtype);
        Self { from_float, dot: is_for_weights.then_some(dot), dot_type: partner(dtype).number(), rows: 1 }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_get_type_traits_cpu(number: u32) -> Option<&'static Traits> {
    static ALL: [OnceLock<Traits>; TYPES] = [const { OnceLock::new() }; TYPES];
    // SAFETY: the caller's promise.
    Some(ALL.get(number as usize)?.get_or_init(|| unsafe { Traits::of(number) }))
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
