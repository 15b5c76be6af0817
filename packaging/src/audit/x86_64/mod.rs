//! Reading x86-64 instructions.

mod rules;

pub use rules::{check_app, check_variant};

use super::code::{Code, Function};
use iced_x86::{CpuidFeature, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use std::collections::{BTreeMap, BTreeSet};

/// The first use of an extension in a function.
#[derive(Clone, Copy)]
pub struct Use {
    pub feature: CpuidFeature,
    pub mnemonic: Mnemonic,
    pub address: u64,
}

impl Code {
    /// Forgets the extensions that every CPU has on which Windows 10 starts. Rust takes them for granted there.
    pub fn assume_windows(&mut self) {
        for function in self.functions.values_mut() {
            function.uses.retain(|used| ![CpuidFeature::SSE3, CpuidFeature::CMPXCHG16B].contains(&used.feature));
        }
    }

    /// Marks the functions that read a variable which was set from `CPUID`, as Visual C++'s `memcpy` does.
    pub fn find_dispatchers(&mut self) {
        let detectors = self.functions.values().filter(|function| function.has(CpuidFeature::CPUID));
        let found: BTreeSet<u64> = detectors.flat_map(|function| &function.sets).copied().collect();
        for function in self.functions.values_mut() {
            function.dispatches = function.refers_to.iter().any(|address| found.contains(address));
        }
    }
}

impl Function {
    pub fn has(&self, feature: CpuidFeature) -> bool {
        self.uses.iter().any(|used| used.feature == feature)
    }

    /// Decodes the function at `start`. `slots` has the value of each pointer that leads back into the file.
    pub fn read_x86_64(&mut self, bytes: &[u8], start: u64, slots: &BTreeMap<u64, u64>) {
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
            self.refers_to.extend(slot);
            self.sets.extend(slot.filter(|_| mnemonic == Mnemonic::Mov && instruction.op0_kind() == OpKind::Memory));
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
