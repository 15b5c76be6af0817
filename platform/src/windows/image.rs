//! The two things that a variant reads from a PE image's headers, for which it takes no crate.

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use windows_sys::Win32::Foundation::HMODULE;

/// Where the file's first header says that the second lies. The other offsets are from there.
const HEADERS: usize = 0x3c;
/// The number of sections, and the size of the header before their table.
const SECTION_COUNT: usize = 6;
const OPTIONAL_SIZE: usize = 20;
const OPTIONAL: usize = 24;
/// The address and the size of the exports, and the address of the imports.
const EXPORTS: usize = 136;
const IMPORTS: usize = 144;

/// An address in each library that `module` imports from.
///
/// # Safety
/// The module is loaded, and stays so.
pub unsafe fn imported(module: HMODULE) -> Vec<*const c_void> {
    let base = module.cast::<u8>();
    // SAFETY: the system has followed the same offsets to load it.
    unsafe {
        let word = |at: usize| base.add(at).cast::<u32>().read_unaligned() as usize;
        let table = word(word(HEADERS) + IMPORTS);
        // An entry has five words, of which the last leads to the bound addresses.
        let lists = (0..usize::MAX).take_while(|_| table != 0).map(|entry| word(table + 20 * entry + 16));
        lists
            .take_while(|&list| list != 0)
            .map(|list| base.add(list).cast::<*const c_void>().read_unaligned())
            .collect()
    }
}

/// The part of a file that has its exported names; empty if it has none, or is no PE file.
pub fn exported_names(mut file: File) -> io::Result<Vec<u8>> {
    let (mut headers, mut names) = (Vec::new(), Vec::new());
    file.by_ref().take(4096).read_to_end(&mut headers)?;
    let word = |at: usize| Some(u32::from_le_bytes(*headers.get(at..)?.first_chunk()?) as usize);
    let find = || {
        let start = word(HEADERS)?;
        let (address, size) = (word(start + EXPORTS)?, word(start + EXPORTS + 4)?);
        let table = start + OPTIONAL + (word(start + OPTIONAL_SIZE)? & 0xffff);
        // A section has its size at 8, its address at 12, and its place in the file at 20.
        (0..word(start + SECTION_COUNT)? & 0xffff).map(|index| table + 40 * index).find_map(|section| {
            let within = address.checked_sub(word(section + 12)?).filter(|&it| Some(it) < word(section + 8))?;
            Some((word(section + 20)? + within, size.min(32 << 10)))
        })
    };
    if let Some((start, size)) = find() {
        file.seek(SeekFrom::Start(start as u64))?;
        file.take(size as u64).read_to_end(&mut names)?;
    }
    Ok(names)
}
