//! `ggml_cpu_has_*`: what the chosen tier was compiled for.

use crate::host;
use ggml_fat_sys::service;
use ggml_fat_sys::types::Feature;
use std::ffi::{CStr, c_int};

/// The value that the backend gives a feature, or 0 if it does not list it.
fn feature(name: &CStr) -> c_int {
    let Some(served) = host::first() else { return 0 };
    // SAFETY: the service gives a static list that ends in nulls.
    let value = unsafe { Feature::value_of(host::service(service::backend_get_features)(served.registry()), name) };
    value.and_then(|value| value.parse().ok()).unwrap_or(0)
}

macro_rules! features {
    ($($function:ident = $name:literal,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $function() -> c_int {
            feature($name)
        }
    )*};
}

features! {
    ggml_cpu_has_sse3 = c"SSE3",
    ggml_cpu_has_ssse3 = c"SSSE3",
    ggml_cpu_has_avx = c"AVX",
    ggml_cpu_has_avx_vnni = c"AVX_VNNI",
    ggml_cpu_has_avx2 = c"AVX2",
    ggml_cpu_has_bmi2 = c"BMI2",
    ggml_cpu_has_f16c = c"F16C",
    ggml_cpu_has_fma = c"FMA",
    ggml_cpu_has_avx512 = c"AVX512",
    ggml_cpu_has_avx512_vbmi = c"AVX512_VBMI",
    ggml_cpu_has_avx512_vnni = c"AVX512_VNNI",
    ggml_cpu_has_avx512_bf16 = c"AVX512_BF16",
    ggml_cpu_has_amx_int8 = c"AMX_INT8",
    ggml_cpu_has_neon = c"NEON",
    ggml_cpu_has_arm_fma = c"ARM_FMA",
    ggml_cpu_has_fp16_va = c"FP16_VA",
    ggml_cpu_has_dotprod = c"DOTPROD",
    ggml_cpu_has_matmul_int8 = c"MATMUL_INT8",
    ggml_cpu_has_sve = c"SVE",
    ggml_cpu_get_sve_cnt = c"SVE_CNT",
    ggml_cpu_has_sme = c"SME",
    ggml_cpu_has_sme2 = c"SME2",
    ggml_cpu_has_riscv_v = c"RISCV_V",
    ggml_cpu_get_rvv_vlen = c"RVV_VLEN",
    ggml_cpu_has_vsx = c"VSX",
    ggml_cpu_has_vxe = c"VXE",
    ggml_cpu_has_wasm_simd = c"WASM_SIMD",
    ggml_cpu_has_llamafile = c"LLAMAFILE",
}
