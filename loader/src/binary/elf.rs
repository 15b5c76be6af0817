//! ELF files. The linker maps a short file, and dies of SIGBUS when it touches the missing part.

use super::{Binary, text};
use ggml_fat_tiers::Arch;
use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, ReadCache, ReadRef, StringTable};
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

pub(super) fn parse<'a>(data: impl ReadRef<'a>, with_symbols: bool) -> Option<Binary> {
    let header = Header::parse(data).ok().filter(|header| header.e_machine(Le).0 == Arch::HOST.elf_machine())?;
    let (sections, mut binary) = (header.sections(Le, data).ok()?, Binary::default());
    let dynamic = sections.dynamic_table(Le, data).ok()?;
    for entry in &dynamic {
        match entry.tag {
            elf::DT_NEEDED => binary.needed.push(text(dynamic.string(entry).ok()?)),
            elf::DT_SONAME => binary.own_name = Some(text(dynamic.string(entry).ok()?)),
            _ => {}
        }
    }
    for segment in header.program_headers(Le, data).ok()? {
        if let Ok(Some(linker)) = segment.interpreter(Le, data) {
            binary.linker = Some(text(linker).into());
        } else if segment.p_type(Le) == elf::PT_TLS {
            binary.thread_local_bytes = segment.p_memsz(Le).saturating_add(segment.p_align(Le));
        }
    }
    if !with_symbols {
        return Some(binary);
    }
    let symbols = sections.symbols(Le, data, elf::SHT_DYNSYM).ok()?;
    if !symbols.is_empty() {
        let names: StringTable =
            StringTable::new(sections.section(symbols.string_section()).ok()?.data(Le, data).ok()?);
        for symbol in symbols.iter().filter(|symbol| !symbol.is_local() && !symbol.is_weak()) {
            let set = if symbol.is_undefined(Le) { &mut binary.imports } else { &mut binary.exports };
            set.insert(text(symbol.name(Le, names).ok()?));
        }
    }
    Some(binary)
}

/// A copy of a library with another name of its own. None if that is longer than the present one.
pub fn renamed(library: &[u8], name: &str) -> Option<Vec<u8>> {
    let old = parse(library, false)?.own_name.filter(|old| old.len() >= name.len().max(1))?;
    let (start, mut copy) = (library.windows(old.len()).position(|bytes| bytes == old.as_bytes())?, library.to_vec());
    copy[start..][..old.len()].fill(0);
    copy[start..][..name.len()].copy_from_slice(name.as_bytes());
    parse(&*copy, false)?.own_name.is_some_and(|new| new == name).then_some(copy)
}
