//! ELF files.

use super::Binary;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, ReadRef, StringTable};

impl Binary {
    pub(super) fn parse<'a>(data: impl ReadRef<'a>, wanted: impl Fn(&Self) -> bool) -> Option<Self> {
        let header = FileHeader64::<Le>::parse(data)
            .ok()
            .filter(|header| header.e_machine(Le).0 == ggml_fat_tiers::Arch::HOST.elf_machine())?;
        let (sections, mut binary) = (header.sections(Le, data).ok()?, Self::default());
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let dynamic = sections.dynamic_table(Le, data).ok()?;
        for entry in &dynamic {
            match entry.tag {
                elf::DT_NEEDED => binary.needed.push(text(dynamic.string(entry).ok()?)),
                elf::DT_SONAME => binary.own_name = Some(text(dynamic.string(entry).ok()?)),
                _ => {}
            }
        }
        let symbols = wanted(&binary).then(|| sections.symbols(Le, data, elf::SHT_DYNSYM).ok())??;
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
}

/// A copy of a library with another name of its own. None if that is longer than the present one.
pub fn renamed(library: &[u8], name: &str) -> Option<Vec<u8>> {
    let old = Binary::parse(library, |_| true)?.own_name.filter(|old| old.len() >= name.len())?;
    let (start, mut copy) = (memchr::memmem::find(library, old.as_bytes())?, library.to_vec());
    copy[start..][..old.len()].fill(0);
    copy[start..][..name.len()].copy_from_slice(name.as_bytes());
    Binary::parse(&*copy, |_| true)?.own_name.is_some_and(|new| new == name).then_some(copy)
}
