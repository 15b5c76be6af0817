//! A static `libggml-cpu` that holds every tier. The linker gives it ggml's functions, so its program need export none.
//!
//! A build that loads its backends links this into a module, which ggml then enters as it does any other.

use ggml_fat_single::{Handle, Served, Variant};
use std::ffi::c_int;
use std::sync::OnceLock;

ggml_fat_single::finds_its_ggml!(serve);

fn serve(variant: Variant) -> Option<Served> {
    static SERVED: OnceLock<Option<Served>> = OnceLock::new();
    *SERVED.get_or_init(|| variant.serve_linked())
}

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_score() -> c_int {
    ggml_fat_single::score()
}

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_init() -> Handle {
    ggml_fat_single::registry()
}
