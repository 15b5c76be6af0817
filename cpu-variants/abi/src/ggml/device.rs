//! `struct ggml_backend_reg` and its one `struct ggml_backend_device`.

use super::backend::Backend;
use super::buffers::{PackedType, Usage};
use super::translate::{self, Cause};
use super::types::{CPU_DEVICE as CPU, DeviceProps, Handle, Level, OllamaProps, Tensor};
use super::{Host, services};
use crate::guarded;
use ggml_fat_engine::{self as engine, Error, Kernels, Node, PARAMS};
use ggml_fat_platform::ram;
use ggml_fat_sys::tables::{DeviceTable, RegistryTable};
use ggml_fat_tiers::{Cpu, Tier};
use std::ffi::{CString, c_char, c_int};
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

/// Renames the device, so that a host's `--device` or `-b` can tell it from another CPU backend.
const NAME_VARIABLE: &str = "GGML_FAT_DEVICE_NAME";

/// The host's part, then ours.
#[repr(C)]
pub(super) struct Registry {
    pub table: RegistryTable<Self, Device>,
    pub device: OnceLock<&'static Device>,
    pub features: services::Features,
}

/// The host's part, then ours.
#[repr(C)]
pub(super) struct Device {
    pub table: DeviceTable<Registry, Self>,
    registry: &'static Registry,
    pub host: Host,
    pub kernels: &'static dyn Kernels,
    pub name: CString,
    description: CString,
}

static DEVICES: Mutex<Vec<&'static Device>> = Mutex::new(Vec::new());

/// The registry for a host. Each ggml in the process gets its own, which is never freed.
pub(crate) fn register(host: Host, tier: &Tier, kernels: &'static dyn Kernels) -> Handle {
    let mut devices = DEVICES.lock().unwrap_or_else(PoisonError::into_inner);
    let device = devices.iter().copied().find(|device| device.host.is(&host)).unwrap_or_else(|| {
        let device = Device::leak(host, tier, kernels);
        PackedType::leak(device).map(|packed| device.host.packed.set(packed));
        devices.push(device);
        device
    });
    ptr::from_ref(device.registry).cast_mut().cast()
}

impl Device {
    fn leak(host: Host, tier: &Tier, kernels: &'static dyn Kernels) -> &'static Self {
        super::profile::TIER.get_or_init(|| tier.name);
        let registry = Box::leak(Box::new(Registry {
            table: RegistryTable {
                api_version: host.dialect.api_version,
                get_name: registry_name,
                get_device_count,
                get_device,
                get_proc_address: Some(services::get_proc_address),
                context: 0,
            },
            device: OnceLock::new(),
            features: services::Features::of(if kernels.has_matrix_unit() { tier.extended() } else { tier }),
        }));
        let name = std::env::var(NAME_VARIABLE).ok().filter(|name| !name.is_empty());
        registry.device.get_or_init(|| {
            Box::leak(Box::new(Self {
                table: DeviceTable {
                    get_name,
                    get_description,
                    get_memory,
                    get_type,
                    get_props,
                    init_backend,
                    get_buffer_type,
                    get_host_buffer_type: 0,
                    buffer_from_host_ptr,
                    supports_op,
                    supports_buft,
                    offload_op: 0,
                    events: [0; 3],
                    ending: std::array::from_fn(|word| {
                        (word == host.dialect.last_device_slots()).then_some(&*registry)
                    }),
                },
                registry,
                host,
                kernels,
                name: CString::new(name.as_deref().unwrap_or("CPU")).unwrap_or_default(),
                description: CString::new(Cpu::brand()).unwrap_or_default(),
            }))
        })
    }

    /// What `pick` gives for the first device that it gives anything for.
    pub fn find<T>(pick: impl FnMut(&'static Self) -> Option<T>) -> Option<T> {
        DEVICES.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().find_map(pick)
    }

    /// If a host asks whether a weight may be packed, the answer. A host that only measures a model has weights without data
    /// too, but it has marked their buffers, and their nodes are judged as any others.
    fn would_pack(&self, node: &Tensor) -> Option<bool> {
        let (host, packed) = (&self.host, self.host.packed()?);
        let is_asked =
            |source: &Tensor| source.data.is_null() && packed.holds(source) && !host.is_for(source, Usage::Weights);
        let index = (0..node.src.len()).find(|&index| node.source(index).is_some_and(is_asked))?;
        let is_product = matches!(translate::operator(host, node), Ok(Some((op, _))) if op.is_product());
        Some(index == 0 && is_product && packed.admits(node.source(0)?))
    }

    fn check<'a>(&self, from: &'a Tensor) -> Result<(), Cause<'a>> {
        let Some(operator) = translate::operator(&self.host, from)? else { return Ok(()) };
        let mut node = Node::new(operator.0, [0; PARAMS], engine::Tensor::EMPTY);
        translate::translate(&self.host, from, operator, &mut node)?;
        match node.check() {
            Err(Error::Unsupported(_)) if places_weights(from) => Ok(()),
            outcome => Ok(outcome?),
        }
    }
}

/// Whether a host only asks where a weight may live. It then lends the weight an empty buffer and makes the rest of the
/// node up, with sizes and even an operator that the model never uses. A refusal would stop the model from loading.
fn places_weights(node: &Tensor) -> bool {
    let mut sources = (0..node.src.len()).filter_map(|index| node.source(index));
    sources.any(|source| !source.buffer.is_null() && source.data.is_null() && !source.ne.contains(&0))
}

/// Hosts look their CPU backend up by this name.
extern "C" fn registry_name(_: &Registry) -> *const c_char {
    c"CPU".as_ptr()
}

extern "C" fn get_device_count(_: &Registry) -> usize {
    1
}

extern "C" fn get_device(registry: &Registry, index: usize) -> Option<&'static Device> {
    registry.device.get().copied().filter(|_| index == 0)
}

extern "C" fn get_name(device: &Device) -> *const c_char {
    device.name.as_ptr()
}

extern "C" fn get_description(device: &Device) -> *const c_char {
    device.description.as_ptr()
}

unsafe extern "C" fn get_memory(_: &Device, free: *mut usize, total: *mut usize) {
    // SAFETY: the host passes two places to write.
    unsafe { (*free, *total) = (ram::called_free(), ram::total()) };
}

extern "C" fn get_type(_: &Device) -> c_int {
    CPU
}

unsafe extern "C" fn get_props(device: &Device, properties: Handle) {
    if device.host.dialect.ollama {
        // SAFETY: the host has cleared the properties, and they have this size.
        let properties = unsafe { &mut *properties.cast::<OllamaProps>() };
        (properties.name, properties.description) = (device.name.as_ptr(), device.description.as_ptr());
        (properties.memory_free, properties.memory_total, properties.kind) = (ram::called_free(), ram::total(), CPU);
        properties.capabilities = [false, false, true, false];
        return;
    }
    // SAFETY: the host has cleared the properties, and they are at least as large as ours. Setting fields one by one
    // leaves the padding clear, where a later host may have more capabilities.
    let properties = unsafe { &mut *properties.cast::<DeviceProps>() };
    (properties.name, properties.description) = (device.name.as_ptr(), device.description.as_ptr());
    (properties.memory_free, properties.memory_total) = (ram::called_free(), ram::total());
    (properties.kind, properties.device_id) = (CPU, ptr::null());
    properties.capabilities = [false, false, true, false, true, false];
}

extern "C" fn init_backend(device: &'static Device, _options: *const c_char) -> Handle {
    guarded(ptr::null_mut(), || Backend::create(device))
}

extern "C" fn get_buffer_type(device: &Device) -> Handle {
    // SAFETY: it returns a constant.
    unsafe { (device.host.call.backend_cpu_buffer_type)() }
}

unsafe extern "C" fn buffer_from_host_ptr(device: &Device, memory: Handle, size: usize, _largest: usize) -> Handle {
    // SAFETY: the host's own arguments go back to it.
    unsafe { (device.host.call.backend_cpu_buffer_from_ptr)(memory, size) }
}

unsafe extern "C" fn supports_buft(device: &Device, buffer_type: Handle) -> bool {
    device.host.packed().is_some_and(|packed| packed.is(buffer_type))
        // SAFETY: the host's own argument goes back to it.
        || unsafe { (device.host.call.backend_buft_is_host)(buffer_type) }
}

/// A host whose CPU backend declines a node may abort without naming it, so each new reason is logged.
extern "C" fn supports_op(device: &Device, node: &Tensor) -> bool {
    guarded(false, || {
        if let Some(answer) = device.would_pack(node) {
            return answer;
        }
        let Err(cause) = device.check(node) else { return true };
        let level = match cause {
            Cause::Engine(Error::Unsupported(_)) | Cause::Extension => Level::Debug,
            _ => Level::Warning,
        };
        let host = &device.host;
        host.log_once(level, &format!("{} is not supported: {}", host.operator_name(node), cause.describe(host)));
        false
    })
}
