//! ELF files. The linker maps a short file, and dies of SIGBUS when it touches the missing part.

use super::{Binary, text};
use ggml_fat_tiers::Arch;
use object::elf::{self, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, ReadCache, ReadRef, StringTable};
use std::fs::File;

type Header = FileHeader64<Le>;

/// Says what is wrong with a file of `size` bytes, unless it is a whole shared library for this machine.
pub fn check(data: &ReadCache<File>, size: u64) -> Result<(), String> {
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

/// Whether the file is for this machine's architecture.
pub fn is_native(data: &ReadCache<File>) -> bool {
    Header::parse(data).is_ok_and(|header| header.e_machine(Le).0 == Arch::HOST.elf_machine())
}

/// Reads a file for any 64-bit architecture.
pub fn parse<'a>(data: impl ReadRef<'a>, with_symbols: bool) -> object::Result<Binary> {
    let header = Header::parse(data)?;
    let (sections, mut binary) = (header.sections(Le, data)?, Binary::default());
    let (dynamic, mut paths) = (sections.dynamic_table(Le, data)?, [None, None]);
    for entry in &dynamic {
        match entry.tag {
            elf::DT_NEEDED => binary.needed.push(text(dynamic.string(entry)?)),
            elf::DT_SONAME => binary.own_name = Some(text(dynamic.string(entry)?)),
            elf::DT_RUNPATH => paths[0] = Some(text(dynamic.string(entry)?)),
            elf::DT_RPATH => paths[1] = Some(text(dynamic.string(entry)?)),
            elf::DT_FLAGS_1 => binary.is_program = entry.val & elf::DF_1_PIE.0 != 0,
            _ => {}
        }
    }
    binary.run_path_is_inherited = paths[0].is_none();
    // glibc ignores a run path that is empty as a whole.
    let path = paths.into_iter().flatten().next().filter(|path| !path.is_empty());
    binary.run_path = path.iter().flat_map(|path| path.split(':')).map(String::from).collect();

    let segments = header.program_headers(Le, data)?;
    let of_kind = |kind| segments.iter().filter(move |segment| segment.p_type(Le) == kind);
    binary.linker = segments.iter().find_map(|it| it.interpreter(Le, data).ok()?).map(|linker| text(linker).into());
    binary.is_program |= header.e_type(Le) == elf::ET_EXEC || binary.linker.is_some() && binary.own_name.is_none();
    binary.greatest_page = of_kind(elf::PT_LOAD).map(|segment| segment.p_align(Le)).min();
    binary.thread_local_bytes =
        of_kind(elf::PT_TLS).next().map_or(0, |it| it.p_memsz(Le).saturating_add(it.p_align(Le)));

    let symbols = with_symbols.then(|| sections.symbols(Le, data, elf::SHT_DYNSYM)).transpose()?;
    if let Some(symbols) = symbols.filter(|symbols| !symbols.is_empty()) {
        let names: StringTable = StringTable::new(sections.section(symbols.string_section())?.data(Le, data)?);
        for symbol in symbols.iter().filter(|symbol| !symbol.is_local()) {
            let set = match (symbol.is_undefined(Le), symbol.is_weak()) {
                (false, false) => &mut binary.exports,
                (false, true) => &mut binary.weak_exports,
                (true, false) => &mut binary.imports,
                (true, true) => continue,
            };
            set.insert(text(symbol.name(Le, names)?));
        }
    }
    Ok(binary)
}

/// A copy of a library with another name of its own. None if that is longer than the present one.
pub fn renamed(library: &[u8], name: &str) -> Option<Vec<u8>> {
    let old = parse(library, false).ok()?.own_name.filter(|old| old.len() >= name.len().max(1))?;
    let (start, mut copy) = (library.windows(old.len()).position(|bytes| bytes == old.as_bytes())?, library.to_vec());
    copy[start..][..old.len()].fill(0);
    copy[start..][..name.len()].copy_from_slice(name.as_bytes());
    parse(&*copy, false).ok()?.own_name.is_some_and(|new| new == name).then_some(copy)
}
