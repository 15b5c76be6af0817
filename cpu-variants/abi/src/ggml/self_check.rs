//! Run-time checks of every layout that we touch, made through the host's own functions.
//!
//! They run in every host, so a fork that keeps a known version number is caught too.

use super::host::Functions;
use super::types::{DeviceProps, Handle, InitParams, OllamaProps, Tensor, text};
use super::versions::{BackendField, Dialect};
use super::{device, types};
use ggml_fat_sys::imports;
use ggml_fat_sys::imports::Symbols;
use std::mem::offset_of;
use std::ptr;

imports!(struct Probes {
    init,
    free,
    tensor_overhead,
    concat,
    get_name,
    set_output,
    backend_tensor_alloc,
    backend_tensor_set,
    backend_buffer_free,
    backend_get_device,
    backend_graph_plan_compute,
    backend_dev_backend_reg,
    backend_dev_supports_buft,
    backend_dev_get_props,
    backend_reg_get_proc_address,
});

pub(super) fn run(symbols: impl Symbols, call: &Functions, dialect: Dialect) -> Result<(), String> {
    let probes = Probes::find(symbols)?;
    let differs = |what: &str| format!("its {what} is not laid out as this release expects");
    tensors(&probes, call).and_then(|()| tables(&probes, dialect)).map_err(differs)
}

fn expect(holds: bool, what: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(what) }
}

/// Makes a node and a buffer through the host, and reads them back as we would.
fn tensors(probes: &Probes, call: &Functions) -> Result<(), &'static str> {
    const F32: u32 = 0;
    const Q8_0: u32 = 8;
    #[repr(align(256))]
    struct Memory([f32; 64]);

    // SAFETY: the calls are valid in any ggml. A tensor is read only once it is known to be large enough, and no
    // pointer read from it is followed.
    unsafe {
        let overhead = (probes.tensor_overhead)();
        expect(overhead >= size_of::<Tensor>(), "tensor")?;
        let context = (probes.init)(InitParams { size: 8 * overhead, memory: ptr::null_mut(), no_alloc: true });
        expect(!context.is_null(), "context")?;
        let (a, b) = ((call.new_tensor_2d)(context, F32, 3, 2), (call.new_tensor_2d)(context, F32, 3, 5));
        let blocks = (call.new_tensor_2d)(context, Q8_0, 32, 1);
        let node = (probes.concat)(context, a, b, 1);
        (probes.set_output)(node);

        let mut memory = Memory([0.0; 64]);
        let (address, values) = ((&raw mut memory.0).cast(), [1.5_f32, -2.0]);
        let buffer = (call.backend_cpu_buffer_from_ptr)(address, size_of::<Memory>());
        (probes.backend_tensor_alloc)(buffer, node, address);
        (probes.backend_tensor_set)(node, values.as_ptr().cast(), 4, size_of_val(&values));

        let seen = &*node;
        let holds = (seen.dtype, (*blocks).dtype, seen.ne, seen.nb) == (F32, Q8_0, [3, 7, 1, 1], [4, 12, 84, 84])
            && (seen.params[..2] == [1, 0] && seen.flags == Tensor::OUTPUT)
            && seen.src[..3] == [a.cast_const(), b.cast_const(), ptr::null()]
            && (seen.buffer, seen.data) == (buffer, address)
            && (probes.get_name)(node) == seen.name.as_ptr().cast()
            && memory.0[1..3] == values
            && text((call.op_name)(seen.op)) == "CONCAT";
        (probes.backend_buffer_free)(buffer);
        (probes.free)(context);
        expect(holds, "tensor")?;

        let traits: *const types::TypeTraits = (call.get_type_traits)(Q8_0);
        let holds = ((*traits).block_len, (*traits).block_bytes) == (32, 34) && text((*traits).name) == "q8_0";
        expect(holds, "table of types")
    }
}

extern "C" fn hit() -> usize {
    1
}

extern "C" fn miss() -> usize {
    0
}

/// Has the host use tables in which every word is a harmless function, and sees which word it takes.
fn tables(probes: &Probes, dialect: Dialect) -> Result<(), &'static str> {
    let (hit, miss) = (hit as *const () as usize, miss as *const () as usize);
    let takes = |word: usize, ask: &dyn Fn(Handle) -> bool| {
        let mut table = [miss; 64];
        table[word] = hit;
        ask(table.as_mut_ptr().cast())
    };
    // SAFETY: each of these host functions reads or calls one word of the table, and the table is far longer than
    // any host's. A function that takes no argument can be called with any.
    unsafe {
        let backend =
            takes(dialect.word(BackendField::Device), &|table| (probes.backend_get_device)(table).addr() == hit)
                && takes(dialect.word(BackendField::PlanCompute), &|table| {
                    (probes.backend_graph_plan_compute)(table, table) == 1
                });
        expect(backend, "backend table")?;

        let registry_word = offset_of!(device::Device, table.ending) / 8 + dialect.last_device_slots();
        let device = takes(registry_word, &|table| (probes.backend_dev_backend_reg)(table).addr() == hit)
            && takes(offset_of!(device::Device, table.supports_buft) / 8, &|table| {
                (probes.backend_dev_supports_buft)(table, table)
            });
        expect(device, "device table")?;

        let registry = takes(offset_of!(device::Registry, table.get_proc_address) / 8, &|table| {
            (probes.backend_reg_get_proc_address)(table, c"".as_ptr()).addr() == 1
        });
        expect(registry, "registry table")?;

        // The host clears the properties before it asks for them, which shows their size.
        let properties = takes(0, &|table| {
            let mut words = [usize::MAX; 64];
            (probes.backend_dev_get_props)(table, words.as_mut_ptr().cast());
            let size = 8 * words.iter().take_while(|&&word| word == 0).count();
            // ollama adds its fields in the middle.
            if dialect.ollama { size == size_of::<OllamaProps>() } else { size >= size_of::<DeviceProps>() }
        });
        expect(properties, "list of device properties")
    }
}
