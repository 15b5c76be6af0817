//! Keeping an audited program's own allocator from calling itself for ever.
//!
//! Under an auditor, glibc does not set a library's thread-local variables aside as each thread starts, but allocates
//! them when they are first used. If that library is the allocator, as conda-forge's jemalloc is, the allocation needs
//! those very variables. glibc does set them aside for a library that has a relocation which asks for their fixed offset,
//! so such an allocator is given one, in memory, before it is relocated.

use libc::Elf64_Sym as Symbol;
use std::ffi::{CStr, c_char, c_uint};
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_GNU_HASH: usize = 0x6fff_fef5;
/// The kinds of relocation that give a thread-local variable's module, and its fixed offset.
const KINDS: [u32; 2] = if cfg!(target_arch = "x86_64") { [16, 18] } else { [1028, 1030] };

/// Whether the libraries that the program starts with are all loaded. A later one cannot be its allocator.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// The public start of glibc's `link_map`.
#[repr(C)]
pub struct LinkMap {
    base: usize,
    /// The path by which it was opened; empty for the program.
    pub name: *const c_char,
    dynamic: *mut [usize; 2],
}

/// `Elf64_Rela`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: isize,
}

/// `la_activity`.
pub fn note_activity(activity: c_uint) {
    const CONSISTENT: c_uint = 0;
    HAS_STARTED.fetch_or(activity == CONSISTENT, Relaxed);
}

/// `la_objopen`.
///
/// # Safety
/// The linker has mapped the library, and has not relocated it.
pub unsafe fn note_library(library: &LinkMap) {
    // SAFETY: the caller's promise. The program's own variables are always set aside.
    unsafe {
        if !HAS_STARTED.load(Relaxed) && *library.name != 0 && library.defines(c"malloc") == Some(true) {
            library.fix_its_variables();
        }
    }
}

impl LinkMap {
    /// The value of an entry of the dynamic section.
    unsafe fn entry(&self, tag: usize) -> Option<*mut usize> {
        // SAFETY: the section ends with a tag of 0.
        unsafe {
            let entries = (0..usize::MAX).take_while(|_| !self.dynamic.is_null()).map(|index| self.dynamic.add(index));
            entries.take_while(|&it| (*it)[0] != 0).find(|&it| (*it)[0] == tag).map(|it| &raw mut (*it)[1])
        }
    }

    /// A table. The linker turns its offset into an address unless the section is read-only, and then this gives none.
    unsafe fn table<T>(&self, tag: usize) -> Option<*const T> {
        // SAFETY: the entry is inside the section.
        let address = unsafe { *self.entry(tag)? };
        (address >= self.base).then(|| std::ptr::with_exposed_provenance(address))
    }

    /// Looks a name up in the GNU hash table: four words, a filter, the buckets, and each defined symbol's hash.
    unsafe fn defines(&self, name: &CStr) -> Option<bool> {
        let hash = name.to_bytes().iter().fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the linker itself reads these tables in this way.
        unsafe {
            let (words, symbols) = (self.table::<u32>(DT_GNU_HASH)?, self.table::<Symbol>(DT_SYMTAB)?);
            let (names, word) = (self.table::<c_char>(DT_STRTAB)?, |index: usize| *words.add(index) as usize);
            let (buckets, first, start) = (word(0), word(1), 4 + 2 * word(2));
            let mut index = word(start + (hash as usize).checked_rem(buckets)?);
            while index >= first.max(1) {
                let symbol = &*symbols.add(index);
                if symbol.st_shndx != 0 && CStr::from_ptr(names.add(symbol.st_name as usize)) == name {
                    return Some(true);
                }
                let is_last = word(start + buckets + index - first) & 1 == 1;
                index = if is_last { 0 } else { index + 1 };
            }
        }
        Some(false)
    }

    /// Points the library at a copy of its relocations with one more, whose result goes to a word that no one reads.
    unsafe fn fix_its_variables(&self) -> Option<()> {
        // SAFETY: the tables have these sizes. The section can be written, since the linker has just written addresses
        // into it, and is protected only once the library has been relocated. The copy is never freed.
        unsafe {
            let (start, size, symbols) =
                (self.entry(DT_RELA)?, self.entry(DT_RELASZ)?, self.table::<Symbol>(DT_SYMTAB)?);
            let all = slice::from_raw_parts(self.table::<Relocation>(DT_RELA)?, *size / size_of::<Relocation>());
            let is_own = |it: &&Relocation| it.symbol == 0 || (*symbols.add(it.symbol as usize)).st_shndx != 0;
            let variable = all.iter().filter(|it| it.kind == KINDS[0]).find(is_own)?;
            let offset = Box::into_raw(Box::new(0_usize)).expose_provenance().wrapping_sub(self.base);
            let copy = [all, &[Relocation { offset, kind: KINDS[1], ..*variable }]].concat().leak();
            (*start, *size) = (copy.as_ptr().expose_provenance(), size_of_val(copy));
        }
        Some(())
    }
}
