//! Where a PE file's functions lie, and which of them run as it is opened.

use super::{Pe, exports};
use crate::Result;
use crate::audit::Tables;
use crate::audit::code::{Code, Function};
use fs_err::File;
use object::{LittleEndian as Le, Object, ObjectSection, ObjectSymbol, ReadCache, SectionKind, SymbolKind, pe};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Decodes the file's functions. The inner error says how the file is damaged.
pub fn read_code(path: &Path) -> Result<object::Result<Code>> {
    let data = ReadCache::new(File::open(path)?);
    Ok(Pe::parse(&data).and_then(|file| code(&file, &slots(&file)?)))
}

/// As [`read_code`], with the file's data.
pub fn read_tables(path: &Path) -> Result<object::Result<Tables>> {
    let data = ReadCache::new(File::open(path)?);
    Ok(Pe::parse(&data).and_then(|file| {
        let (slots, mut sections) = (slots(&file)?, BTreeMap::new());
        for section in file.sections().filter(|section| section.kind() != SectionKind::Text) {
            sections.insert(section.address(), section.data()?.to_vec());
        }
        Ok(Tables::new(code(&file, &slots)?, sections, slots, file.symbols().map(|symbol| symbol.address())))
    }))
}

/// The value of each pointer that leads back into the file.
fn slots(file: &Pe) -> object::Result<BTreeMap<u64, u64>> {
    let (sections, mut slots) = (file.section_table(), BTreeMap::new());
    for block in file.data_directories().relocation_blocks(file.data(), &sections)?.into_iter().flatten() {
        for at in block?.filter(|it| it.typ == pe::IMAGE_REL_BASED_DIR64).map(|it| it.virtual_address) {
            let stored = sections.pe_data_containing(file.data(), at);
            let stored = stored.and_then(|(bytes, start)| bytes.get((at - start) as usize..)?.first_chunk());
            let address = file.relative_address_base().wrapping_add(at.into());
            slots.extend(stored.map(|bytes| (address, u64::from_le_bytes(*bytes))));
        }
    }
    Ok(slots)
}

fn code(file: &Pe, slots: &BTreeMap<u64, u64>) -> object::Result<Code> {
    let absolute = |relative: u32| file.relative_address_base().wrapping_add(relative.into());
    let mut names = BTreeMap::from([(file.entry(), &b""[..])]);
    // The unwinder's table has each function's start, its end, and one more word. A leaf is in the gap between two.
    if let Some(table) = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION) {
        for row in table.data(file.data(), &file.section_table())?.as_chunks::<12>().0 {
            names.extend(row.as_chunks().0[..2].iter().map(|&edge| (absolute(u32::from_le_bytes(edge)), &b""[..])));
        }
    }
    for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
        names.insert(symbol.address(), symbol.name_bytes()?);
    }
    names.extend(exports(file)?.into_iter().filter_map(|(name, address)| Some((address?, name))));

    let mut code = Code {
        arch: ggml_fat_tiers::Arch::X86_64,
        functions: BTreeMap::new(),
        start_up: vec![file.entry()],
        asks_runtime: false,
    };
    if let Some(directory) = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_TLS) {
        let field = absolute(directory.virtual_address.get(Le))
            .wrapping_add(std::mem::offset_of!(pe::ImageTlsDirectory64, address_of_call_backs) as u64);
        let entries = slots.get(&field).into_iter().flat_map(|&list| (list..=u64::MAX).step_by(8));
        code.start_up.extend(entries.map_while(|entry| slots.get(&entry)));
    }
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        let (bytes, base) = (section.data()?, section.address());
        let end = base.saturating_add(bytes.len() as u64);
        let starts: BTreeSet<u64> = names.range(base..end).map(|(&start, _)| start).chain([base, end]).collect();
        for (&start, &next) in starts.iter().zip(starts.iter().skip(1)) {
            let mut function = Function::called(names.get(&start).copied().unwrap_or_default());
            function.read_x86_64(&bytes[(start - base) as usize..(next - base) as usize], start, slots);
            // Visual C++ keeps its tables of jumps among the code, and GNU ld its lists of constructors.
            if function.is_garbled && !function.name.contains("::") {
                function.uses.clear();
            }
            code.functions.insert(start, function);
        }
    }
    code.assume_windows();
    if file.symbols().next().is_none() {
        code.find_dispatchers();
    }
    Ok(code)
}
