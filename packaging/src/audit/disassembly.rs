//! A binary's functions, with the extensions that each uses and the functions that it calls.

use super::elf::Elf;
use iced_x86::{CpuidFeature, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use object::LittleEndian as Le;
use object::elf::{self, SectionHeader64};
use object::read::elf::{FileHeader, Rela, SectionHeader};
use std::collections::{BTreeMap, BTreeSet};

/// The first use of an extension in a function.
#[derive(Clone, Copy)]
pub struct Use {
    pub feature: CpuidFeature,
    pub mnemonic: Mnemonic,
    pub address: u64,
}

#[derive(Default)]
pub struct Function {
    /// Demangled; empty if the file is stripped.
    pub name: String,
    pub uses: Vec<Use>,
    /// The addresses that it calls or jumps to, outside itself.
    pub calls: Vec<u64>,
    /// Code addresses that it loads, perhaps to call them.
    pub mentions: Vec<u64>,
    /// Some of it does not decode, so it is probably data.
    pub is_garbled: bool,
}

pub struct Code {
    /// By start. Each reaches to the next, so every executable byte belongs to one.
    pub functions: BTreeMap<u64, Function>,
    /// The functions that run when the file is opened or closed.
    pub start_up: Vec<u64>,
    /// Whether it asks glibc or the compiler's runtime about the CPU.
    pub asks_runtime: bool,
}

impl Function {
    pub fn has(&self, feature: CpuidFeature) -> bool {
        self.uses.iter().any(|used| used.feature == feature)
    }

    fn read(&mut self, bytes: &[u8], start: u64, slots: &BTreeMap<u64, u64>) {
        let (mut decoder, mut instruction) =
            (Decoder::with_ip(64, bytes, start, DecoderOptions::NONE), Instruction::new());
        while decoder.can_decode() {
            let at = decoder.position();
            decoder.decode_out(&mut instruction);
            if instruction.is_invalid() {
                self.is_garbled |= bytes[at..].iter().any(|&byte| byte != 0);
                continue;
            }
            let mnemonic = instruction.mnemonic();
            // Compilers write `rep bsf` for any CPU, and it decodes as `tzcnt`.
            for &feature in instruction.cpuid_features().iter().filter(|_| mnemonic != Mnemonic::Tzcnt) {
                if !self.has(feature) {
                    self.uses.push(Use { feature, mnemonic, address: instruction.ip() });
                }
            }
            let slot = instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address());
            let through_slot = slot.and_then(|slot| slots.get(&slot));
            match instruction.flow_control() {
                FlowControl::IndirectCall | FlowControl::IndirectBranch => self.calls.extend(through_slot),
                FlowControl::Call | FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                    let target = instruction.near_branch_target();
                    self.calls.extend((target.wrapping_sub(start) >= bytes.len() as u64).then_some(target));
                }
                _ => self.mentions.extend(through_slot),
            }
        }
    }
}

impl Code {
    pub fn read(elf: &Elf) -> object::Result<Self> {
        let dynamic = elf.symbols(elf::SHT_DYNSYM)?;
        let asks_runtime = dynamic.iter().any(|symbol| {
            [&b"__cpu_model"[..], b"__cpu_indicator_init", b"__x86_get_cpu_feature_leaf"].contains(&symbol.name)
        });
        // What the dynamic linker will write into each pointer that leads back into this file.
        let mut slots = BTreeMap::new();
        for section in elf.sections.iter() {
            for relocation in section.rela(Le, elf.data)?.map_or(&[][..], |(relocations, _)| relocations) {
                let base = match relocation.r_type(Le, false) {
                    elf::R_X86_64_RELATIVE => Some(0),
                    _ => dynamic.get(relocation.r_sym(Le, false) as usize).and_then(|symbol| symbol.address),
                };
                slots.extend(
                    base.map(|base| (relocation.r_offset(Le), base.wrapping_add_signed(relocation.r_addend(Le)))),
                );
            }
        }

        let mut names: BTreeMap<u64, &[u8]> = unwind_starts(elf)?.map(|start| (start, &b""[..])).collect();
        names.insert(elf.header.e_entry(Le), b"");
        for symbol in elf.symbols(elf::SHT_SYMTAB)?.iter().chain(&dynamic).filter(|symbol| symbol.is_function) {
            names.extend(symbol.address.map(|address| (address, symbol.name)));
        }

        let mut code = Self { functions: BTreeMap::new(), start_up: Vec::new(), asks_runtime };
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
            b".plt" | b".plt.sec" => starts.extend((base..end).step_by(16)),
            b".plt.got" => starts.extend((base..end).step_by(section.sh_entsize(Le).max(8) as usize)),
            _ => {}
        }
        for (&start, &next) in starts.iter().zip(starts.iter().skip(1)) {
            let name = String::from_utf8_lossy(names.get(&start).copied().unwrap_or_default());
            let mut function =
                Function { name: format!("{:#}", rustc_demangle::demangle(&name)), ..Function::default() };
            function.read(&bytes[(start - base) as usize..(next - base) as usize], start, slots);
            self.functions.insert(start, function);
        }
        Ok(())
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = u64> {
        self.functions.iter().filter(move |(_, function)| function.name == name).map(|(&start, _)| start)
    }

    /// The functions at these addresses, and all that they call directly.
    pub fn reached_from(&self, addresses: impl Iterator<Item = u64>) -> BTreeSet<u64> {
        let (mut reached, mut pending) = (BTreeSet::new(), addresses.collect::<Vec<_>>());
        while let Some(address) = pending.pop() {
            if let Some((&start, function)) = self.functions.range(..=address).next_back()
                && reached.insert(start)
            {
                pending.extend(&function.calls);
            }
        }
        reached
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
