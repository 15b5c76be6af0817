//! Where an ELF file's functions lie, and which of them run as it is opened.

use super::Elf;
use crate::Result;
use crate::audit::code::{Code, Function};
use crate::audit::{Tables, aarch64};
use fs_err::File;
use ggml_fat_tiers::Arch;
use object::LittleEndian as Le;
use object::elf::{self, SectionHeader64};
use object::read::elf::{FileHeader, Rela, SectionHeader};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Decodes the file's functions. The inner error says how the file is damaged.
pub fn read_code(path: &Path) -> Result<object::Result<Code>> {
    let data = object::ReadCache::new(File::open(path)?);
    Ok(Elf::parse(&data).and_then(|elf| Code::of_elf(&elf)))
}

/// As [`read_code`], with the file's data.
pub fn read_tables(path: &Path) -> Result<object::Result<Tables>> {
    let data = object::ReadCache::new(File::open(path)?);
    Ok(Elf::parse(&data).and_then(|elf| elf.tables()))
}

impl Elf<'_> {
    fn tables(&self) -> object::Result<Tables> {
        let mut sections = BTreeMap::new();
        for section in self.sections.iter().filter(|section| section.sh_type(Le) == elf::SHT_PROGBITS) {
            let flags = section.sh_flags(Le);
            if flags.contains(elf::SHF_ALLOC) && !flags.contains(elf::SHF_EXECINSTR) {
                sections.insert(section.sh_addr(Le), section.data(Le, self.data)?.to_vec());
            }
        }
        let symbols = self.symbols(elf::SHT_SYMTAB)?.into_iter().chain(self.symbols(elf::SHT_DYNSYM)?);
        Ok(Tables::new(Code::of_elf(self)?, sections, self.slots()?, symbols.filter_map(|symbol| symbol.address)))
    }

    /// What the dynamic linker will write into each pointer that leads back into this file.
    fn slots(&self) -> object::Result<BTreeMap<u64, u64>> {
        let dynamic = self.symbols(elf::SHT_DYNSYM)?;
        let mut slots = BTreeMap::new();
        for section in self.sections.iter() {
            for relocation in section.rela(Le, self.data)?.map_or(&[][..], |(relocations, _)| relocations) {
                let base = match relocation.r_type(Le, false) {
                    elf::R_X86_64_RELATIVE | elf::R_AARCH64_RELATIVE => Some(0),
                    _ => dynamic.get(relocation.r_sym(Le, false) as usize).and_then(|symbol| symbol.address),
                };
                slots.extend(
                    base.map(|base| (relocation.r_offset(Le), base.wrapping_add_signed(relocation.r_addend(Le)))),
                );
            }
        }
        Ok(slots)
    }
}

impl Code {
    fn of_elf(elf: &Elf) -> object::Result<Self> {
        let dynamic = elf.symbols(elf::SHT_DYNSYM)?;
        let arch = if elf.header.e_machine(Le) == elf::EM_AARCH64 { Arch::Aarch64 } else { Arch::X86_64 };
        // The compilers' atomic routines call `__getauxval`, which says nothing of the rest of a file.
        let questions: &[&[u8]] = match arch {
            Arch::X86_64 => &[b"__cpu_model", b"__cpu_indicator_init", b"__x86_get_cpu_feature_leaf"],
            Arch::Aarch64 => &[b"getauxval", b"__aarch64_cpu_features"],
        };
        let asks_runtime = dynamic.iter().any(|symbol| questions.contains(&symbol.name));
        let slots = elf.slots()?;

        let mut names: BTreeMap<u64, &[u8]> = unwind_starts(elf)?.map(|start| (start, &b""[..])).collect();
        names.insert(elf.header.e_entry(Le), b"");
        for symbol in elf.symbols(elf::SHT_SYMTAB)?.iter().chain(&dynamic).filter(|symbol| symbol.is_function) {
            names.extend(symbol.address.map(|address| (address, symbol.name)));
        }

        let mut code = Self { arch, functions: BTreeMap::new(), start_up: Vec::new(), asks_runtime };
        for section in elf.sections.iter() {
            let address = section.sh_addr(Le);
            if [elf::SHT_INIT_ARRAY, elf::SHT_FINI_ARRAY].contains(&section.sh_type(Le)) {
                for (index, stored) in (0..).zip(section.data(Le, elf.data)?.as_chunks().0) {
                    let relocated = slots.get(&address.wrapping_add(8 * index));
                    code.start_up.push(relocated.copied().unwrap_or(u64::from_le_bytes(*stored)));
                }
            } else if section.sh_flags(Le).contains(elf::SHF_EXECINSTR) {
                code.read_section(elf, section, &names, &slots)?;
            }
        }
        Ok(code)
    }

    fn read_section(
        &mut self,
        elf: &Elf,
        section: &SectionHeader64<Le>,
        names: &BTreeMap<u64, &[u8]>,
        slots: &BTreeMap<u64, u64>,
    ) -> object::Result<()> {
        let (bytes, base) = (section.data(Le, elf.data)?, section.sh_addr(Le));
        let end = base.saturating_add(bytes.len() as u64);
        let mut starts: BTreeSet<u64> = names.range(base..end).map(|(&start, _)| start).chain([base, end]).collect();
        match elf.sections.section_name(Le, section)? {
            b".init" | b".fini" => self.start_up.push(base),
            // Each stub is a function that calls through one slot.
            b".plt" if self.arch == Arch::Aarch64 => {
                let ends = (base..end).step_by(4).zip(bytes.as_chunks().0);
                starts.extend(
                    ends.filter(|(_, word)| **word == aarch64::STUB_END.to_le_bytes())
                        .map(|(at, _)| end.min(at.saturating_add(4))),
                );
            }
            b".plt" | b".plt.sec" => starts.extend((base..end).step_by(16)),
            b".plt.got" => starts.extend((base..end).step_by(section.sh_entsize(Le).max(8) as usize)),
            _ => {}
        }
        for (&start, &next) in starts.iter().zip(starts.iter().skip(1)) {
            let mut function = Function::called(names.get(&start).copied().unwrap_or_default());
            let bytes = &bytes[(start - base) as usize..(next - base) as usize];
            match self.arch {
                Arch::X86_64 => function.read_x86_64(bytes, start, slots),
                Arch::Aarch64 => function.read_aarch64(bytes, start, slots),
            }
            self.functions.insert(start, function);
        }
        Ok(())
    }
}

/// The functions in the unwinder's search table, which stripping leaves in place.
fn unwind_starts<'a>(elf: &Elf<'a>) -> object::Result<impl Iterator<Item = u64> + use<'a>> {
    let section = elf.sections.section_by_name(Le, b".eh_frame_hdr").map(|(_, section)| section);
    let base = section.map_or(0, |section| section.sh_addr(Le));
    // Linkers write one form: version 1, a 4-byte pointer and count, then pairs of offsets from the table's start.
    let pairs = match section.map(|section| section.data(Le, elf.data)).transpose()? {
        Some([1, 0x1b, 0x03, 0x3b, _, _, _, _, _, _, _, _, pairs @ ..]) => pairs,
        _ => &[],
    };
    Ok(pairs
        .as_chunks()
        .0
        .iter()
        .step_by(2)
        .map(move |&start| base.wrapping_add_signed(i32::from_le_bytes(start).into())))
}
