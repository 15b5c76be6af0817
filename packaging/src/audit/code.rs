//! A binary's functions, with the extensions that each uses and the functions that it calls.

use super::aarch64::Extension;
use ggml_fat_tiers::{Arch, Feature};
use iced_x86::{CpuidFeature, Mnemonic};
use std::collections::{BTreeMap, BTreeSet};

/// An extension, and an instruction that needs it.
#[derive(Clone, Copy)]
pub enum Instruction {
    X86_64(CpuidFeature, Mnemonic),
    /// The instruction is known by its word.
    Aarch64(Extension, u32),
}

impl Instruction {
    pub fn arch(self) -> Arch {
        match self {
            Self::X86_64(..) => Arch::X86_64,
            Self::Aarch64(..) => Arch::Aarch64,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::X86_64(_, mnemonic) => format!("{mnemonic:?}"),
            Self::Aarch64(_, word) => format!("{word:08x}"),
        }
    }

    pub fn extension(self) -> String {
        match self {
            Self::X86_64(feature, _) => format!("{feature:?}"),
            Self::Aarch64(extension, _) => format!("{extension:?}"),
        }
    }

    /// The feature of the tiers that it needs, if any.
    pub fn feature(self) -> Option<Feature> {
        match self {
            Self::X86_64(feature, _) => super::x86_64::tier_feature(feature),
            Self::Aarch64(extension, _) => extension.feature(),
        }
    }

    fn shares_extension(self, other: Self) -> bool {
        match (self, other) {
            (Self::X86_64(a, _), Self::X86_64(b, _)) => a == b,
            (Self::Aarch64(a, _), Self::Aarch64(b, _)) => a == b,
            _ => false,
        }
    }
}

/// The first use of an extension in a function.
#[derive(Clone, Copy)]
pub struct Use {
    pub instruction: Instruction,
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
    /// The addresses that it reads, writes or takes.
    pub refers_to: Vec<u64>,
    /// Those of them that it stores to.
    pub sets: Vec<u64>,
    /// Some of it does not decode, so it is probably data.
    pub is_garbled: bool,
    /// It belongs to a C runtime that is linked in, and chooses its instructions by what that found of the CPU.
    pub dispatches: bool,
}

impl Function {
    /// One with this symbol, before its code is read.
    pub fn called(symbol: &[u8]) -> Self {
        Self { name: format!("{:#}", rustc_demangle::demangle(&String::from_utf8_lossy(symbol))), ..Self::default() }
    }

    pub fn has(&self, is_wanted: impl Fn(Instruction) -> bool) -> bool {
        self.uses.iter().any(|used| is_wanted(used.instruction))
    }

    /// Whether it reads what features the CPU has.
    pub fn asks_cpu(&self) -> bool {
        self.has(|it| {
            matches!(it, Instruction::X86_64(CpuidFeature::CPUID, _) | Instruction::Aarch64(Extension::Id, _))
        })
    }

    /// Records an instruction, if it is the first of its extension.
    pub fn note(&mut self, instruction: Instruction, address: u64) {
        if !self.has(|earlier| earlier.shares_extension(instruction)) {
            self.uses.push(Use { instruction, address });
        }
    }
}

pub struct Code {
    pub arch: Arch,
    /// By start. Each reaches to the next, so every executable byte belongs to one.
    pub functions: BTreeMap<u64, Function>,
    /// The functions that run when the file is opened or closed.
    pub start_up: Vec<u64>,
    /// Whether it asks glibc or the compiler's runtime about the CPU.
    pub asks_runtime: bool,
}

impl Code {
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
