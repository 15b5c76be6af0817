//! PE files. Windows runs a DLL's start-up code even if that is all zeros.

use object::read::pe::{ImageNtHeaders, PeFile64};
use object::{LittleEndian as Le, ReadCache, ReadRef, pe};
use std::fs::File;

/// Linkers set this much aside for the headers.
const HEADERS: u64 = 1024;

pub(super) fn check(data: &ReadCache<File>, size: u64) -> Result<(), String> {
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

pub(super) fn needed(data: &ReadCache<File>) -> Option<Vec<String>> {
    let table = PeFile64::parse(data).ok()?.import_table().ok()??;
    let names = table.descriptors().ok()?.flatten().filter_map(|entry| table.name(entry.name.get(Le)).ok());
    Some(names.map(|name| String::from_utf8_lossy(name).into_owned()).collect())
}
