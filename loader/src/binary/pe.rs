//! PE files. Windows runs a DLL's start-up code even if that is all zeros.

use super::{Binary, text};
use object::read::pe::{ImageNtHeaders, Import, PeFile64};
use object::{LittleEndian as Le, ReadCache, ReadRef, pe};
use std::fs::File;

/// Linkers set this much aside for the headers.
const HEADERS: u64 = 1024;

/// Says what is wrong with a file of `size` bytes, unless it is a whole DLL for this machine.
pub fn check(data: &ReadCache<File>, size: u64) -> Result<(), String> {
    if !data.read_bytes_at(0, size.min(2)).is_ok_and(|start| b"MZ".starts_with(start)) {
        return Err("is not a DLL".into());
    }
    super::holds(size, (0, HEADERS))?;
    let damaged = |cause| format!("is damaged: {cause}");
    let start = pe::ImageDosHeader::parse(data).map_err(damaged)?.nt_headers_offset();
    let header = data.read_at::<pe::ImageFileHeader>(u64::from(start) + 4).ok();
    if header.is_some_and(|header| header.machine.get(Le) != pe::IMAGE_FILE_MACHINE_AMD64) {
        return Err("is not built for x86-64".into());
    }
    let file = PeFile64::parse(data).map_err(damaged)?;
    if !file.nt_headers().file_header().characteristics.get(Le).contains(pe::IMAGE_FILE_DLL) {
        return Err("is a program, not a DLL".into());
    }
    super::holds(size, (0, file.section_table().max_section_file_offset()))?;
    // A download that reserved its space and then stopped has the right length, and zeros at the end. Linkers put the
    // relocations last, and a block of them starts with its address and its size.
    let relocations = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_BASERELOC);
    let relocations = relocations.map(|table| table.data(data, &file.section_table())).transpose().map_err(damaged)?;
    if relocations.is_some_and(|bytes| bytes.starts_with(&[0; 8])) {
        return Err("is damaged: its relocations are blank".into());
    }
    Ok(())
}

/// Whether the file is for x86-64.
pub fn is_native(data: &ReadCache<File>) -> bool {
    PeFile64::parse(data)
        .is_ok_and(|file| file.nt_headers().file_header().machine.get(Le) == pe::IMAGE_FILE_MACHINE_AMD64)
}

/// Reads a 64-bit file. The libraries that it loads only on first use are left out, since it starts without them.
pub fn parse<'a>(data: impl ReadRef<'a>, with_symbols: bool) -> object::Result<Binary> {
    let file = PeFile64::parse(data)?;
    let is_program = !file.nt_headers().file_header().characteristics.get(Le).contains(pe::IMAGE_FILE_DLL);
    let mut binary = Binary { is_program, ..Binary::default() };
    if let Some(table) = file.import_table()? {
        for library in table.descriptors()? {
            let library = library?;
            binary.needed.push(text(table.name(library.name.get(Le))?));
            let Ok(mut thunks) = table.thunks(library.first_thunk.get(Le)) else { continue };
            while with_symbols && let Ok(Some(thunk)) = thunks.next::<pe::ImageNtHeaders64>() {
                if let Ok(Import::Name(_, name)) = table.import::<pe::ImageNtHeaders64>(thunk) {
                    binary.imports.insert(text(name));
                }
            }
        }
    }
    if with_symbols && let Some(table) = file.export_table()? {
        binary.exports = table.exports()?.into_iter().filter_map(|export| export.name.map(text)).collect();
    }
    Ok(binary)
}

/// A copy of a library that can go by another name, as any can: a DLL has no name but its file's.
pub fn renamed(library: &[u8], _name: &str) -> Option<Vec<u8>> {
    Some(library.to_vec())
}
