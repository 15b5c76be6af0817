//! A case's tensors in memory, with guards around them.

use crate::cache::hash;
use ggml_fat_platform::pages::Pages;
use ggml_fat_reference::{Case, MAX_SOURCES, Operand};
use std::ffi::c_void;
use std::ops::Range;

/// The least room on each side of a tensor. It keeps tensors aligned as ggml does.
const GUARD: usize = 256;
/// Not 0 or NaN in any type, which are what a stray write most often holds.
const GUARD_BYTE: u8 = 0xa5;
/// NaN in every float type, so that a result that was never written cannot pass.
const UNWRITTEN: u8 = 0xff;

struct Guarded {
    pages: Pages,
    data: Range<usize>,
}

impl Guarded {
    /// A `tight` tensor ends at a page that faults, which also catches reads past it.
    fn new(len: usize, tight: bool) -> Result<Self, String> {
        let mut pages = Pages::new(len + 2 * GUARD).map_err(|cause| format!("cannot allocate {len} bytes: {cause}"))?;
        let bytes = pages.bytes_mut();
        let start = if tight { bytes.len() - len } else { GUARD };
        bytes[..start].fill(GUARD_BYTE);
        bytes[start + len..].fill(GUARD_BYTE);
        Ok(Self { pages, data: start..start + len })
    }

    fn bytes(&self) -> &[u8] {
        &self.pages.bytes()[self.data.clone()]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.pages.bytes_mut()[self.data.clone()]
    }

    fn pointer(&self) -> *mut c_void {
        self.pages.pointer().wrapping_add(self.data.start).cast()
    }

    fn check(&self, role: &str) -> Result<(), String> {
        let (bytes, changed) = (self.pages.bytes(), |byte: &u8| *byte != GUARD_BYTE);
        if let Some(distance) = bytes[..self.data.start].iter().rev().position(changed) {
            return Err(format!("wrote out of bounds, at byte {} before {role}", distance + 1));
        }
        match bytes[self.data.end..].iter().position(changed) {
            Some(distance) => Err(format!("wrote out of bounds, at byte {} after {role}", distance + 1)),
            None => Ok(()),
        }
    }
}

pub(crate) struct Buffers {
    /// The sources, then the result unless it overwrites one of them.
    tensors: [Option<Guarded>; MAX_SOURCES + 1],
    result: usize,
}

/// What a kernel must leave as it found it.
pub(crate) struct Snapshot {
    pub sources: [u128; MAX_SOURCES],
    /// The result's buffer, if it has gaps.
    gaps: Option<Vec<u8>>,
}

impl Buffers {
    /// Allocates the tensors of a valid case, and fills its sources.
    pub fn new(case: &Case, seed: u64, tight: bool) -> Result<Self, String> {
        let result = case.overwrites().unwrap_or(MAX_SOURCES);
        let mut tensors = [const { None }; MAX_SOURCES + 1];
        for (index, source) in case.src.iter().enumerate() {
            if let Some(source) = source {
                let buffer = tensors[index].insert(Guarded::new(source.bytes(), tight && index != result)?);
                case.fill(index, seed, buffer.bytes_mut());
            }
        }
        if result == MAX_SOURCES {
            tensors[result].insert(Guarded::new(case.dst.bytes(), false)?).bytes_mut().fill(UNWRITTEN);
        }
        Ok(Self { tensors, result })
    }

    fn bytes(&self, index: usize) -> &[u8] {
        self.tensors[index].as_ref().map_or(&[], Guarded::bytes)
    }

    /// Empty where the case has none.
    pub fn sources(&self) -> [&[u8]; MAX_SOURCES] {
        std::array::from_fn(|index| self.bytes(index))
    }

    pub fn result(&self) -> &[u8] {
        self.bytes(self.result)
    }

    pub fn pointers(&self) -> Pointers {
        let pointer = |index: usize| self.tensors[index].as_ref().map_or(std::ptr::null_mut(), Guarded::pointer);
        Pointers { src: std::array::from_fn(pointer), dst: pointer(self.result) }
    }

    pub fn snapshot(&self, case: &Case) -> Snapshot {
        Snapshot {
            sources: self.sources().map(hash),
            gaps: (!case.dst.is_contiguous()).then(|| self.result().to_vec()),
        }
    }

    /// Says what was written since the snapshot, other than the result.
    pub fn check(&self, case: &Case, before: Snapshot) -> Result<(), String> {
        let updates_sources = case.op.starts_with("OPT_STEP");
        for (index, tensor) in self.tensors.iter().enumerate() {
            let Some(tensor) = tensor else { continue };
            if index == self.result {
                tensor.check("the result")?;
                continue;
            }
            tensor.check(&format!("source {index}"))?;
            if !updates_sources && hash(tensor.bytes()) != before.sources[index] {
                return Err(format!("wrote to source {index}"));
            }
        }
        let Some(mut allowed) = before.gaps else { return Ok(()) };
        for block in blocks(&case.dst) {
            allowed[block.clone()].copy_from_slice(&self.result()[block]);
        }
        match allowed.iter().zip(self.result()).position(|(old, new)| old != new) {
            Some(offset) => Err(format!("wrote out of bounds, in a gap of the result at byte {offset}")),
            None => Ok(()),
        }
    }
}

/// Where a case's tensors lie. The default is all null, for asking about support.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pointers {
    pub src: [*mut c_void; MAX_SOURCES],
    pub dst: *mut c_void,
}

/// The bytes of each element, or of each block of a quantised type.
fn blocks(operand: &Operand) -> impl Iterator<Item = Range<usize>> {
    let Operand { dtype, mut ne, nb } = *operand;
    ne[0] = dtype.blocks(ne[0]);
    (0..ne.iter().product()).map(move |mut rest: usize| {
        let mut start = 0;
        for axis in 0..4 {
            start += rest % ne[axis] * nb[axis];
            rest /= ne[axis];
        }
        start..start + dtype.block_bytes()
    })
}
