//! The extra buffer type, in which weights are packed as they are loaded.
//!
//! A buffer is one of the host's own CPU buffers, with other functions in its table. A tensor in it is packed if its type and
//! shape allow, and lies as in a file if not, so nothing has to be remembered about it. The tables of buffers grow
//! between ggml's versions, so their slots are found by looking at the host's own.

use super::Host;
use super::budget::{Budget, Room};
use super::device::Device;
use super::names::Type;
pub(super) use super::types::Usage;
use super::types::{Handle, Level, Tensor};
use crate::guarded;
use ggml_fat_engine::Packer;
use ggml_fat_formats::DType;
use ggml_fat_platform::model_memory;
use ggml_fat_sys::imports;
use ggml_fat_sys::imports::Symbols;
use std::ffi::{c_char, c_int, c_void};
use std::{ptr, slice};

imports!(optional struct Calls {
    backend_buft_alloc_buffer,
    backend_buft_get_device,
    backend_buffer_free,
    backend_buffer_get_base,
    backend_buffer_get_type,
    backend_buffer_get_usage,
});

/// Set to 0, it leaves every weight where the host has it.
const PACK_VARIABLE: &str = "GGML_FAT_PACK";
/// The name by which llama.cpp asks about an output matrix that is also the embeddings.
const TIED: &[u8] = b"token_embd.weight\0";
/// More words than any host's table has.
const WORDS: usize = 32;
/// The alignment of tensors: that of a cache line, so that no vector lies across two.
const ALIGNMENT: usize = 64;

/// The host's functions for buffers.
pub(super) struct Buffers {
    call: Calls,
}

/// The words of the host's tables that we fill.
#[derive(Clone, Copy)]
struct Slots {
    /// In a buffer type: its name, allocation, alignment and whether it is the host's memory. Then its device.
    of_type: [usize; 5],
    /// In a buffer: free, base, fill, set, get, copy and clear. Then its type.
    of_buffer: [usize; 8],
}

impl Buffers {
    pub fn find(symbols: impl Symbols) -> Option<Self> {
        Calls::find(symbols).ok().map(|call| Self { call })
    }

    /// Whether the host has said that a tensor's buffer is for some use.
    #[inline]
    pub fn is_for(&self, tensor: &Tensor, usage: Usage) -> bool {
        // SAFETY: a tensor's buffer is null or the host's.
        !tensor.buffer.is_null() && unsafe { (self.call.backend_buffer_get_usage)(tensor.buffer) } == usage as c_int
    }

    /// The host's CPU buffers fill only the slots that they need, in an order that has never changed. If they fill others
    /// too, those may read or write a tensor in ways that we do not know.
    fn slots(&self, host: &Host) -> Option<Slots> {
        fn filled<const N: usize>(table: Handle, end: usize) -> Option<[usize; N]> {
            // SAFETY: the table has at least `end` words.
            let is_filled = |&word: &usize| unsafe { *table.cast::<usize>().add(word) } != 0;
            (0..end.min(WORDS))
                .filter(is_filled)
                .chain([end])
                .collect::<Vec<_>>()
                .try_into()
                .ok()
                .filter(|_| end < WORDS)
        }
        // SAFETY: each getter reads one word of its argument, which shows the length of the table before that word.
        unsafe {
            let mut numbers: [usize; 2 * WORDS] = std::array::from_fn(|word| word);
            let (numbers, plain) = (numbers.as_mut_ptr().cast(), (host.call.backend_cpu_buffer_type)());
            let of_type = filled(plain, (self.call.backend_buft_get_device)(numbers).addr())?;
            let buffer = Some((self.call.backend_buft_alloc_buffer)(plain, 1)).filter(|buffer| !buffer.is_null())?;
            let of_buffer = filled(buffer, (self.call.backend_buffer_get_type)(numbers).addr());
            (self.call.backend_buffer_free)(buffer);
            Some(Slots { of_type, of_buffer: of_buffer? })
        }
    }
}

/// `struct ggml_backend_buffer_type`, then what is ours.
#[repr(C)]
pub(super) struct PackedType {
    words: [usize; WORDS + 2],
    slots: Slots,
    device: &'static Device,
    budget: Budget,
    /// What `get_extra_bufts` gives: this type, then null.
    list: [usize; 2],
}

impl PackedType {
    /// The device's extra buffer type, unless the tier packs nothing or the host's tables are not understood.
    pub fn leak(device: &'static Device) -> Option<&'static Self> {
        // ollama's fork allocates buffers in a way of its own.
        let is_wanted = !device.host.dialect.ollama && std::env::var_os(PACK_VARIABLE).is_none_or(|value| value != "0");
        device.kernels.strip_rows(DType::Q4_0, 256).filter(|_| is_wanted)?;
        let Some(slots) = device.host.buffers.as_ref()?.slots(&device.host) else {
            device
                .host
                .log(Level::Warning, "weights are not packed: this ggml's buffers are not as this release expects");
            return None;
        };
        let this = Box::leak(Box::new(Self { words: [0; _], slots, device, budget: Budget::default(), list: [0; 2] }));
        let values = [name as *const (), allocate as _, alignment as _, ptr::null(), ptr::from_ref(device).cast()];
        for (word, value) in slots.of_type.into_iter().zip(values) {
            this.words[word] = value as usize;
        }
        this.list[0] = ptr::from_mut(this) as usize;
        Some(this)
    }

    pub fn list(&self) -> &usize {
        &self.list[0]
    }

    pub fn is(&self, buffer_type: Handle) -> bool {
        ptr::eq(self, buffer_type.cast())
    }

    /// Whether a tensor is in a buffer of this type.
    #[inline]
    pub fn holds(&self, tensor: &Tensor) -> bool {
        self.holds_buffer(tensor.owner().buffer)
    }

    #[inline]
    pub fn holds_buffer(&self, buffer: Handle) -> bool {
        // SAFETY: a buffer is null or a host's, and this is the word of its type in this host.
        !buffer.is_null() && self.is(unsafe { *buffer.cast::<Handle>().add(self.slots.of_buffer[7]) })
    }

    /// The type of the tensor that `tensor` is, or is a view of, if that lies packed.
    #[inline]
    pub fn packed_type(&self, tensor: &Tensor) -> Option<DType> {
        let owner = Some(tensor.owner()).filter(|_| self.holds(tensor))?;
        let Type::Known(dtype) = self.device.host.type_of(owner) else { return None };
        let [depth, rows] = [owner.ne[0] as usize, owner.ne[1] as usize];
        (Packer::packs(self.device.kernels, dtype, [depth, rows]) && owner.nb[1] == dtype.row_bytes(depth))
            .then_some(dtype)
    }

    /// Answers a host that asks whether `weights` may live in this type of buffer, to be multiplied.
    pub fn admits(&self, weights: &Tensor) -> bool {
        let bytes = weights.nb[3].saturating_mul(weights.ne[3] as usize);
        let line = "weights stay mapped, not packed, since the model would leave too little memory free";
        // Looking tokens up needs the file's rows, so a packed copy of tied embeddings would hold them in memory twice.
        self.packed_type(weights).is_some()
            && !weights.name.starts_with(TIED)
            && (self.budget.admits(weights.name, bytes, Room::now) || {
                self.device.host.log_once(Level::Info, line);
                false
            })
    }

    /// The rows in a strip of a packed tensor.
    pub fn strip_rows(&self, dtype: DType, owner: &Tensor) -> usize {
        self.device.kernels.strip_rows(dtype, owner.ne[0] as usize).unwrap_or(1)
    }

    /// If the tensor is packed: its packer, all of its owner's bytes, and its own offset in those.
    fn opened(&self, tensor: &Tensor) -> Option<(Packer, *mut [u8], usize)> {
        let (owner, dtype) = (tensor.owner(), self.packed_type(tensor)?);
        let bytes = ptr::slice_from_raw_parts_mut(owner.data.cast(), owner.nb[3] * owner.ne[3] as usize);
        Some((
            Packer::new(self.device.kernels, dtype, owner.ne[0] as usize)?,
            bytes,
            tensor.data.addr() - owner.data.addr(),
        ))
    }

    /// Fills `plain` with a tensor's bytes from `offset` on, as a file would have them.
    ///
    /// # Safety
    /// The tensor has those bytes, and nothing is writing its owner.
    pub unsafe fn read(&self, tensor: &Tensor, offset: usize, plain: &mut [u8]) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.opened(tensor) {
                Some((packer, packed, start)) => packer.read(&*packed, start + offset, plain),
                None => plain.copy_from_slice(slice::from_raw_parts(tensor.data.byte_add(offset).cast(), plain.len())),
            }
        }
    }

    /// Undoes [`read`](Self::read). If `plain` is a mapped file's, its pages are given back as they are packed.
    ///
    /// # Safety
    /// The tensor has those bytes, and nothing else is using its owner.
    pub unsafe fn write(&self, tensor: &Tensor, offset: usize, plain: &[u8]) {
        let Some((packer, packed, start)) = self.opened(tensor) else {
            // SAFETY: the caller's promise.
            return unsafe { tensor.data.byte_add(offset).copy_from(plain.as_ptr().cast(), plain.len()) };
        };
        let file = model_memory::Mapped::of(plain);
        let used = |part: &[u8]| file.iter().for_each(|file| file.give_back(part));
        // SAFETY: the caller's promise.
        packer.write(unsafe { &mut *packed }, start + offset, plain, &used).expect("packing cannot fail");
        file.into_iter().for_each(model_memory::Mapped::retire);
    }
}

extern "C" fn name(_: &PackedType) -> *const c_char {
    // Upstream's name for its own, which users give to `--override-tensor`.
    c"CPU_REPACK".as_ptr()
}

extern "C" fn alignment(_: &PackedType) -> usize {
    ALIGNMENT
}

extern "C" fn allocate(this: &PackedType, size: usize) -> Handle {
    let (host, [_, _, fill, set, get, copy, _, buffer_type]) = (&this.device.host, this.slots.of_buffer);
    let Some(Buffers { call }) = &host.buffers else { return ptr::null_mut() };
    this.budget.allocated();
    // SAFETY: the buffer is new, and the words are those that `slots` found in one like it.
    unsafe {
        let buffer = (call.backend_buft_alloc_buffer)((host.call.backend_cpu_buffer_type)(), size);
        if !buffer.is_null() {
            model_memory::prefer_large_pages((call.backend_buffer_get_base)(buffer).cast(), size);
            let values =
                [fill_tensor as *const (), set_tensor as _, get_tensor as _, ptr::null(), ptr::from_ref(this).cast()];
            for (word, value) in [fill, set, get, copy, buffer_type].into_iter().zip(values) {
                buffer.cast::<*const ()>().add(word).write(value);
            }
        }
        buffer
    }
}

/// Runs `work` with the type of one of our buffers. The host has no way to hear of a failure, and must not go on without
/// its weights.
fn with_type(buffer: Handle, work: impl FnOnce(&PackedType)) {
    let done = guarded(false, || {
        Device::find(|device| device.host.packed().filter(|it| it.holds_buffer(buffer))).map(work).is_some()
    });
    if !done {
        std::process::abort();
    }
}

unsafe extern "C" fn set_tensor(buffer: Handle, tensor: &Tensor, data: *const c_void, offset: usize, size: usize) {
    // SAFETY: the host has checked the range, and passes that many bytes.
    with_type(buffer, |this| unsafe { this.write(tensor, offset, slice::from_raw_parts(data.cast(), size)) });
}

unsafe extern "C" fn get_tensor(buffer: Handle, tensor: &Tensor, data: *mut c_void, offset: usize, size: usize) {
    // SAFETY: as above.
    with_type(buffer, |this| unsafe { this.read(tensor, offset, slice::from_raw_parts_mut(data.cast(), size)) });
}

unsafe extern "C" fn fill_tensor(buffer: Handle, tensor: &Tensor, value: u8, offset: usize, size: usize) {
    // SAFETY: the host has checked the range.
    with_type(buffer, |this| unsafe { this.write(tensor, offset, &vec![value; size]) });
}
