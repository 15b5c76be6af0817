//! The facts about a CPU, and reading them from this one.

use super::feature::Word;
use crate::{Caches, Feature, Features};
use std::arch::x86_64::{__cpuid, __cpuid_count, _xgetbv};

/// All that decides which tiers a machine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// What CPUID reports.
    pub features: Features,
    /// The register state that the operating system saves; 0 when it has XSAVE off.
    pub xcr0: u64,
}

impl Cpu {
    pub(crate) fn read() -> Self {
        const OSXSAVE: u32 = 1 << 27;
        let leaf1 = __cpuid(1);
        let leaf7 = (__cpuid(0).eax >= 7).then(|| __cpuid_count(7, 0));
        let leaf7_sub1 = leaf7.filter(|leaf| leaf.eax >= 1).map(|_| __cpuid_count(7, 1));
        let reported = |feature: &Feature| {
            let (word, bit) = feature.cpuid_bit();
            let word = match word {
                Word::Leaf1Ecx => leaf1.ecx,
                Word::Leaf1Edx => leaf1.edx,
                Word::Leaf7Ebx => leaf7.map_or(0, |leaf| leaf.ebx),
                Word::Leaf7Ecx => leaf7.map_or(0, |leaf| leaf.ecx),
                Word::Leaf7Edx => leaf7.map_or(0, |leaf| leaf.edx),
                Word::Leaf7Sub1Eax => leaf7_sub1.map_or(0, |leaf| leaf.eax),
            };
            word >> bit & 1 == 1
        };
        // SAFETY: OSXSAVE says that XGETBV exists and is enabled.
        let xcr0 = if leaf1.ecx & OSXSAVE == 0 { 0 } else { unsafe { _xgetbv(0) } };
        Self { features: Feature::ALL.iter().copied().filter(reported).collect(), xcr0 }
    }

    /// Whether the operating system saves the registers that `feature` uses.
    pub(crate) fn has_enabled(self, feature: Feature) -> bool {
        let state = feature.state().xcr0_mask();
        self.xcr0 & state == state
    }

    /// This machine's brand string, such as "AMD EPYC".
    pub fn brand() -> String {
        if __cpuid(0x8000_0000).eax < 0x8000_0004 {
            return "x86-64".into();
        }
        let words = (0x8000_0002..=0x8000_0004).map(__cpuid).flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]);
        let bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).take_while(|&byte| byte != 0).collect();
        String::from_utf8_lossy(&bytes).trim().into()
    }
}

/// The CPUs that one row of tuned numbers serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// AMD's, and any that are not Intel's.
    Amd,
    /// Intel's.
    Intel,
}

impl Family {
    pub(crate) fn read() -> Self {
        if __cpuid(0).ebx.to_le_bytes() == *b"Genu" { Self::Intel } else { Self::Amd }
    }
}

impl Caches {
    /// Intel lists its caches in leaf 4 and AMD in leaf 0x8000001d, in the same form.
    pub(crate) fn size(level: u32) -> Option<usize> {
        const INSTRUCTION_CACHE: u32 = 2;
        [0x8000_001d_u32, 4].into_iter().filter(|&leaf| __cpuid(leaf & 0x8000_0000).eax >= leaf).find_map(|leaf| {
            let mut caches = (0..8).map(|index| __cpuid_count(leaf, index)).take_while(|cache| cache.eax & 31 != 0);
            let cache = caches.find(|cache| cache.eax >> 5 & 7 == level && cache.eax & 31 != INSTRUCTION_CACHE)?;
            let (ways, partitions, line) = (cache.ebx >> 22, cache.ebx >> 12 & 0x3ff, cache.ebx & 0xfff);
            [ways, partitions, line, cache.ecx].iter().try_fold(1_usize, |size, &n| size.checked_mul(n as usize + 1))
        })
    }
}
