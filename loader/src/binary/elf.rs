//! ELF files. The linker maps a short file, and dies of SIGBUS when it touches the missing part.

use ggml_fat_tiers::Arch;
use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{LittleEndian as Le, ReadCache, ReadRef};
use std::fs::File;

type Header = FileHeader64<Le>;

pub(super) fn check(data: &ReadCache<File>, size: u64) -> Result<(), String> {
    let reaches = |range| super::holds(size, range);
    if !data.read_bytes_at(0, size.min(4)).is_ok_and(|start| elf::ELFMAG.starts_with(start)) {
        return Err("is not an ELF library".into());
    }
    reaches((0, size_of::<Header>() as u64))?;
    let header =
        Header::parse(data).ok().filter(|it| it.is_little_endian() && it.e_machine(Le).0 == Arch::HOST.elf_machine());
    let header = header.ok_or_else(|| format!("is not built for {}", Arch::HOST))?;
    if header.e_type(Le) != elf::ET_DYN {
        return Err("is an ELF file, but not a shared library".into());
    }
    let table = |start, count: u16, entry: u16| (start, u64::from(count) * u64::from(entry));
    // Linkers put the section table last, so this catches a cut anywhere.
    reaches(table(header.e_shoff(Le), header.e_shnum(Le), header.e_shentsize(Le)))?;
    reaches(table(header.e_phoff(Le), header.e_phnum(Le), header.e_phentsize(Le)))?;
    let segments = header.program_headers(Le, data).map_err(|cause| format!("is damaged: {cause}"))?;
    segments.iter().try_for_each(|segment| reaches(segment.file_range(Le)))?;
    // A download that reserved its space and then stopped has the right length, and zeros at the end.
    let first = segments.iter().find_map(|segment| segment.dynamic(Le, data).ok()??.first());
    if first.is_none_or(|entry| entry.tag(Le) == elf::DT_NULL) {
        return Err("is damaged: its dynamic section is missing or blank".into());
    }
    Ok(())
}

pub(super) fn needed(data: &ReadCache<File>) -> Option<Vec<String>> {
    let table = Header::parse(data).and_then(|header| header.sections(Le, data)?.dynamic_table(Le, data)).ok()?;
    let names = table.iter().filter(|entry| entry.tag == elf::DT_NEEDED).filter_map(|entry| table.string(entry).ok());
    Some(names.map(|name| String::from_utf8_lossy(name).into_owned()).collect())
}
