//! A variant with planted faults, which the tests compile on its own. It passes every call to the real x64 variant,
//! and then misbehaves on a result of floats whose first size is one of those below.

#![allow(dead_code)]

#[path = "../../../../ggml-sys/src/api.rs"]
mod api;

use api::{Api, Context, Entry, Node, Status};
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Entry>;
}

fn real() -> &'static Api {
    static REAL: OnceLock<&Api> = OnceLock::new();
    let path = concat!(env!("REAL_VARIANT"), "\0");
    REAL.get_or_init(|| unsafe { &*dlsym(dlopen(path.as_ptr().cast(), 2), c"ggml_fat_api".as_ptr()).unwrap()(1) })
}

unsafe extern "C" fn compute(context: *mut Context, nodes: *const Node, count: usize) -> Status {
    unsafe {
        let (dst, source) = ((*nodes).dst, *(*nodes).src[0]);
        let (out, input) = (dst.data.cast::<f32>(), source.data.cast::<f32>());
        if dst.ne[0] == 109 {
            return 0;
        }
        let status = (real().compute)(context, nodes, count);
        match dst.ne[0] {
            101 => *out += 1.0 + *input,
            102 => std::process::abort(),
            103 => loop {
                std::thread::park();
            },
            104 => *out.add(104) = 0.0,
            105 => *out.sub(1) = 0.0,
            106 => *input += 1.0,
            107 => *out += 0.0 * input.add(107).read_volatile(),
            108 => *out.add(108) = 0.0,
            _ => {}
        }
        status
    }
}

unsafe extern "C" fn supports(context: *mut Context, node: *const Node) -> Status {
    unsafe { if (*node).dst.ne[0] == 110 { api::status::UNSUPPORTED } else { (real().supports)(context, node) } }
}

#[unsafe(no_mangle)]
extern "C" fn ggml_fat_api(_: u32) -> *const Api {
    Box::leak(Box::new(Api { compute, supports, ..*real() }))
}

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_score() -> c_int {
    1
}

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_init() {}
