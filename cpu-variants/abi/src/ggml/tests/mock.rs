//! A stand-in for ggml, with its own numbering. It knows the tables' layouts as plain word numbers.

use crate::ggml::Host;
use crate::ggml::types::{Handle, Tensor, TypeTraits};
use ggml_fat_formats::DType;
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};

const OPERATORS: [&CStr; 16] = [
    c"NONE",
    c"VIEW",
    c"CONCAT",
    c"WARP",
    c"UNARY",
    c"ADD",
    c"GET_ROWS",
    c"MUL_MAT",
    c"MUL_MAT_ID",
    c"CPY",
    c"CUSTOM",
    c"SSM_SCAN",
    c"GATED_DELTA_NET",
    c"SQR",
    c"ROPE",
    c"ARGSORT",
];
/// The unary kinds.
pub(super) const KINDS: [&CStr; 3] = [c"WOBBLE", c"RELU", c"NEG"];
/// A type that only this host knows: signed bytes that count quarters.
pub(super) const QUARTERS: u32 = 77;
/// The function of a `CUSTOM` node that stands for an extension.
pub(super) const EXTENSION: i32 = 1;
/// What this host's quantisers write.
pub(super) const HOSTS_BYTE: u8 = 0x5a;

/// A build of ggml.
#[derive(Clone, Copy)]
pub(super) struct Build {
    pub version: &'static CStr,
    /// Symbols that it has besides those we call.
    pub markers: &'static [&'static CStr],
    /// The word of a backend that holds `graph_compute`.
    pub compute_word: usize,
    /// How far past its usual place a tensor's name lies.
    pub name_shift: usize,
    /// The words that it adds to a backend's table, to a device's, and to a device's properties.
    pub added: [usize; 3],
}

pub(super) const OLDEST: Build =
    Build { version: c"0.9.4-dev", markers: &[], compute_word: 11, name_shift: 0, added: [0; 3] };
pub(super) const NEWEST: Build = Build {
    version: c"1.1.1",
    markers: &[c"ggml_build_forward_select", c"ggml_backend_tensor_set_2d_async", c"ggml_backend_buft_alloc_buffer_n"],
    compute_word: 13,
    ..OLDEST
};
pub(super) const FORK: Build = Build { markers: &[c"ggml_mul_mat_i8_tensorwise"], ..OLDEST };
pub(super) const OLLAMA: Build = Build {
    version: c"",
    markers: &[c"ggml_backend_sched_get_attempted_buffer_size", c"ggml_backend_sched_reserve_size"],
    added: [3, 1, 4],
    ..OLDEST
};

thread_local! {
    static BUILD: Cell<Build> = const { Cell::new(OLDEST) };
    pub(super) static LOG: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

impl Build {
    /// Makes this the calling thread's ggml.
    pub(super) fn host(self) -> Result<Host, String> {
        BUILD.set(self);
        Host::new(&|name: &CStr| if self.markers.contains(&name) { Some(NonNull::dangling()) } else { symbol(name) })
    }
}

/// A word of a table, as whatever the caller knows it to be.
pub(super) fn word<T: Copy>(table: Handle, index: usize) -> T {
    unsafe { table.cast::<usize>().add(index).cast::<T>().read() }
}

/// A contiguous tensor with no data yet.
pub(super) fn tensor(op: &CStr, dtype: u32, ne: [i64; 4], sources: &[&Tensor]) -> &'static mut Tensor {
    let traits = type_traits(dtype);
    let row = (ne[0] / traits.block_len) as usize * traits.block_bytes;
    Box::leak(Box::new(Tensor {
        dtype,
        buffer: ptr::null_mut(),
        ne,
        nb: [traits.block_bytes, row, row * ne[1] as usize, row * (ne[1] * ne[2]) as usize],
        op: OPERATORS.iter().position(|&name| name == op).unwrap() as u32,
        params: [0; 16],
        flags: 0,
        src: std::array::from_fn(|index| sources.get(index).map_or(ptr::null(), |&source| source)),
        view_src: ptr::null(),
        view_offset: 0,
        data: ptr::null_mut(),
        name: std::array::from_fn(|index| *b"it's\tme".get(index).unwrap_or(&0)),
    }))
}

extern "C" fn type_traits(number: u32) -> &'static TypeTraits {
    unsafe extern "C" fn from_quarters(bytes: *const c_void, floats: *mut f32, len: i64) {
        (0..len as usize).for_each(|i| unsafe { *floats.add(i) = f32::from(*bytes.cast::<i8>().add(i)) / 4.0 });
    }
    unsafe extern "C" fn quantize(_: *const f32, bytes: *mut c_void, len: i64) {
        unsafe { bytes.cast::<u8>().write_bytes(HOSTS_BYTE, DType::Q4_K.row_bytes(len as usize)) };
    }
    let known = DType::from_number(number);
    Box::leak(Box::new(TypeTraits {
        name: std::ffi::CString::new(known.map_or("quarters", DType::name)).unwrap().into_raw(),
        block_len: known.map_or(1, DType::block_len) as i64,
        interleave: 0,
        block_bytes: known.map_or(1, DType::block_bytes),
        is_quantized: true,
        to_float: (number == QUARTERS).then_some(from_quarters),
        from_float: (known == Some(DType::Q4_K)).then_some(quantize),
    }))
}

type Call<R> = extern "C" fn(Handle, Handle) -> R;

macro_rules! exports {
    ($name:expr; $($symbol:ident($($argument:ident: $type:ty),*) -> $output:ty $body:block)*) => {
        match $name {
            $(stringify!($symbol) => {
                extern "C" fn $symbol($($argument: $type),*) -> $output $body
                $symbol as Handle
            })*
            "get_type_traits" => type_traits as Handle,
            _ => ptr::null_mut(),
        }
    };
}

fn symbol(name: &CStr) -> Option<NonNull<c_void>> {
    NonNull::new(exports! { name.to_str().ok()?.strip_prefix("ggml_")?;
        version() -> *const c_char { BUILD.get().version.as_ptr() }
        tensor_overhead() -> usize { 368 }
        log_internal(_level: c_int, _format: Handle, line: *const c_char) -> () {
            LOG.with_borrow_mut(|log| log.push(unsafe { CStr::from_ptr(line) }.to_string_lossy().into()));
        }
        op_name(op: u32) -> *const c_char { OPERATORS[op as usize].as_ptr() }
        op_desc(node: &Tensor) -> *const c_char {
            let name = OPERATORS[node.op as usize];
            if name == c"UNARY" { KINDS[node.params[0] as usize] } else { name }.as_ptr()
        }
        ext_op_get(node: &Tensor) -> usize { usize::from(node.params[0] == EXTENSION) }
        quantize_init() -> () {}
        graph_n_nodes(graph: &&[&Tensor]) -> c_int { graph.len() as c_int }
        graph_node(graph: &&[&Tensor], index: c_int) -> *const Tensor { graph[index as usize] }
        init() -> usize { 1 }
        free() -> () {}
        new_tensor_2d(_context: Handle, dtype: u32, columns: i64, rows: i64) -> *mut Tensor {
            tensor(c"NONE", dtype, [columns, rows, 1, 1], &[])
        }
        concat(_context: Handle, a: &Tensor, b: &Tensor, axis: c_int) -> *mut Tensor {
            let node = tensor(c"CONCAT", a.dtype, [a.ne[0], a.ne[1] + b.ne[1], 1, 1], &[a, b]);
            node.params[0] = axis;
            node
        }
        get_name(node: &Tensor) -> *const u8 { &raw const node.name[BUILD.get().name_shift] }
        set_output(node: &mut Tensor) -> () { node.flags |= 2 }
        backend_cpu_buffer_type() -> usize { 1 }
        backend_cpu_buffer_from_ptr(memory: Handle) -> Handle { memory }
        backend_buft_is_host(buffer_type: usize) -> bool { buffer_type == 1 }
        backend_buffer_free() -> () {}
        backend_tensor_alloc(buffer: Handle, node: &mut Tensor, data: Handle) -> () { (node.buffer, node.data) = (buffer, data) }
        backend_tensor_set(node: &Tensor, from: Handle, offset: usize, len: usize) -> () {
            unsafe { node.data.byte_add(offset).copy_from(from, len) }
        }
        backend_get_device(backend: Handle) -> usize { word(backend, BUILD.get().compute_word + 4 + BUILD.get().added[0]) }
        backend_graph_plan_compute(backend: Handle, plan: Handle) -> c_int {
            word::<Call<c_int>>(backend, BUILD.get().compute_word - 1)(backend, plan)
        }
        backend_dev_backend_reg(device: Handle) -> usize { word(device, 15 + BUILD.get().added[1]) }
        backend_dev_supports_buft(device: Handle, asked: Handle) -> bool { word::<Call<bool>>(device, 10)(device, asked) }
        backend_dev_get_props(_device: Handle, properties: *mut usize) -> () {
            unsafe { properties.write_bytes(0, 7 + BUILD.get().added[2]) }
        }
        backend_reg_get_proc_address(registry: Handle, name: Handle) -> usize { word::<Call<usize>>(registry, 4)(registry, name) }
    })
}
