//! Reading x86-64 instructions.

use super::code::{self, Code, Function};
use ggml_fat_tiers::{Feature, Tier};
use iced_x86::{CpuidFeature as Cpuid, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use std::collections::{BTreeMap, BTreeSet};

/// What any x86-64 runs, with the extensions whose instructions older CPUs treat as no-ops.
#[rustfmt::skip]
const BASELINE: &[Cpuid] = &[
    Cpuid::INTEL8086, Cpuid::INTEL186, Cpuid::INTEL286, Cpuid::INTEL386, Cpuid::INTEL486, Cpuid::X64, Cpuid::CPUID,
    Cpuid::FPU, Cpuid::FPU287, Cpuid::FPU387, Cpuid::CMOV, Cpuid::CX8, Cpuid::MMX, Cpuid::SSE, Cpuid::SSE2,
    Cpuid::FXSR, Cpuid::CLFSH, Cpuid::TSC, Cpuid::SYSCALL, Cpuid::MULTIBYTENOP, Cpuid::PAUSE, Cpuid::PREFETCHW,
    Cpuid::CET_IBT, Cpuid::CET_SS,
];

/// The feature of the tiers that an extension is, if any.
pub fn tier_feature(feature: Cpuid) -> Option<Feature> {
    Feature::named_in(ggml_fat_tiers::Arch::X86_64, &format!("{feature:?}"))
}

/// Whether a tier has an instruction. Its `companions` are what C compilers take for granted with its features.
pub fn is_within(feature: Cpuid, mnemonic: Mnemonic, tier: &Tier, companions: bool) -> bool {
    let has = |feature| tier.features.has(feature);
    match feature {
        feature if BASELINE.contains(&feature) => true,
        // Detection itself needs this one, once CPUID has offered it.
        _ if mnemonic == Mnemonic::Xgetbv => true,
        Cpuid::POPCNT | Cpuid::CMPXCHG16B => companions && has(Feature::Sse42),
        Cpuid::BMI1 | Cpuid::LZCNT | Cpuid::MOVBE => companions && has(Feature::Avx2),
        feature => tier_feature(feature).is_some_and(has),
    }
}

impl Code {
    /// Forgets the extensions that every CPU has on which Windows 10 starts. Rust takes them for granted there.
    pub fn assume_windows(&mut self) {
        for function in self.functions.values_mut() {
            function.uses.retain(|used| {
                !matches!(used.instruction, code::Instruction::X86_64(Cpuid::SSE3 | Cpuid::CMPXCHG16B, _))
            });
        }
    }

    /// With AVX on, a compiler writes no SSE at all; a file that dispatches has plenty.
    pub fn is_mostly_avx(&self) -> bool {
        let with = |features: [Cpuid; 2]| {
            let uses =
                |instruction| matches!(instruction, code::Instruction::X86_64(one, _) if features.contains(&one));
            self.functions.values().filter(|function| function.has(uses)).count()
        };
        with([Cpuid::AVX, Cpuid::AVX2]) > 2 * with([Cpuid::SSE, Cpuid::SSE2])
    }

    /// Marks the functions that read a variable which was set from `CPUID`, as Visual C++'s `memcpy` does.
    pub fn find_dispatchers(&mut self) {
        let detectors = self.functions.values().filter(|function| function.asks_cpu());
        let found: BTreeSet<u64> = detectors.flat_map(|function| &function.sets).copied().collect();
        for function in self.functions.values_mut() {
            function.dispatches = function.refers_to.iter().any(|address| found.contains(address));
        }
    }
}

impl Function {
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
                self.note(code::Instruction::X86_64(feature, mnemonic), instruction.ip());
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
