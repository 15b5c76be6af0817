//! Reading the facts about this CPU from the kernel's hardware capabilities.

use crate::{Caches, Cpu, Family, Feature};
use ggml_fat_platform::aarch64::{cache_size, capabilities};
use std::arch::asm;

/// Each feature, with the word of the capabilities that reports it and the bits that must all be set.
const BITS: &[(Feature, usize, u64)] = &[
    (Feature::Neon, 0, 1 << 0 | 1 << 1),
    (Feature::DotProd, 0, 1 << 20),
    (Feature::Fp16, 0, 1 << 9 | 1 << 10),
    (Feature::Sve, 0, 1 << 22),
    (Feature::I8mm, 1, 1 << 13),
    (Feature::Sve2, 1, 1 << 1),
    (Feature::Sme, 1, 1 << 23),
];

/// In the first word: the kernel answers a program that reads the ID registers.
const ID_REGISTERS: u64 = 1 << 11;

/// The cores of common boards and servers, by their implementer and part number.
const CORES: &[(u64, u64, &str)] = &[
    (0x41, 0xd03, "Cortex-A53"),
    (0x41, 0xd05, "Cortex-A55"),
    (0x41, 0xd08, "Cortex-A72"),
    (0x41, 0xd0b, "Cortex-A76"),
    (0x41, 0xd0c, "Neoverse N1"),
    (0x41, 0xd40, "Neoverse V1"),
    (0x41, 0xd49, "Neoverse N2"),
    (0x41, 0xd4f, "Neoverse V2"),
    (0xc0, 0xac3, "AmpereOne"),
];

impl Cpu {
    pub(crate) fn read() -> Self {
        let words = capabilities();
        let reported = BITS.iter().filter(|&&(_, word, bits)| words[word] & bits == bits);
        Self { features: reported.map(|&(feature, ..)| feature).collect(), xcr0: 0 }
    }

    /// The name of the core that runs the caller, such as "Neoverse N1".
    pub fn brand() -> String {
        if capabilities()[0] & ID_REGISTERS == 0 {
            return "aarch64".into();
        }
        let id: u64;
        // SAFETY: the kernel emulates the read.
        unsafe { asm!("mrs {}, midr_el1", out(reg) id, options(nomem, nostack, preserves_flags)) };
        let (implementer, part) = (id >> 24 & 0xff, id >> 4 & 0xfff);
        let known = CORES.iter().find(|core| (core.0, core.1) == (implementer, part));
        known.map_or_else(|| format!("aarch64 (implementer {implementer:#x}, part {part:#x})"), |core| core.2.into())
    }
}

impl Family {
    /// Arm's cores differ, and the kernel does not say.
    pub(crate) fn has_four_integer_pipes() -> bool {
        false
    }

    pub(crate) fn read() -> Self {
        Self::Arm
    }
}

impl Caches {
    pub(crate) fn size(level: u32) -> Option<usize> {
        cache_size(level)
    }
}
