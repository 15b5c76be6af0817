//! Facts about a CPU, and reading them from this one.

use crate::feature::Word;
use crate::{Feature, Features, Tier};
use std::arch::x86_64::{__cpuid, __cpuid_count, _xgetbv};
use std::fmt;
use std::sync::OnceLock;

/// All that decides which tiers a machine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// What CPUID reports.
    pub features: Features,
    /// The register state that the operating system saves; 0 when it has XSAVE off.
    pub xcr0: u64,
}

/// Why a CPU cannot run a tier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    /// CPUID does not report the feature.
    Absent(Feature),
    /// CPUID reports it, but the operating system does not save its registers.
    Disabled(Feature),
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent(feature) => write!(f, "needs {feature}, which this CPU lacks"),
            Self::Disabled(feature) => write!(f, "needs {feature}, which the operating system has not enabled"),
        }
    }
}

impl Cpu {
    /// This machine. CPUID traps to the hypervisor in a VM, so it is read once.
    pub fn current() -> Self {
        static CPU: OnceLock<Cpu> = OnceLock::new();
        *CPU.get_or_init(Self::read)
    }

    fn read() -> Self {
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

    /// Why `feature` cannot be used, if it cannot.
    pub fn lacks(self, feature: Feature) -> Option<Lack> {
        let state = feature.state().xcr0_mask();
        if self.features.has(feature) {
            (self.xcr0 & state != state).then_some(Lack::Disabled(feature))
        } else {
            Some(Lack::Absent(feature))
        }
    }

    /// The features that the CPU has and the system has enabled.
    pub fn usable(self) -> Features {
        self.features.iter().filter(|&feature| self.lacks(feature).is_none()).collect()
    }

    /// The first reason why `tier` cannot run, if there is one.
    pub fn check(self, tier: &Tier) -> Result<(), Lack> {
        tier.features.iter().find_map(|feature| self.lacks(feature)).map_or(Ok(()), Err)
    }

    /// Whether `tier` can run.
    pub fn runs(self, tier: &Tier) -> bool {
        self.check(tier).is_ok()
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

/// One core's cache sizes, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    /// The level 1 data cache.
    pub l1: usize,
    /// The level 2 cache.
    pub l2: usize,
}

impl Caches {
    /// This machine's. Where CPUID does not say, or says something unlikely, these are Haswell's.
    pub fn current() -> Self {
        static CACHES: OnceLock<Caches> = OnceLock::new();
        *CACHES.get_or_init(|| Self {
            l1: Self::size(1).filter(|size| (16 << 10..=256 << 10).contains(size)).unwrap_or(32 << 10),
            l2: Self::size(2).filter(|size| (128 << 10..=32 << 20).contains(size)).unwrap_or(256 << 10),
        })
    }

    /// Intel lists its caches in leaf 4 and AMD in leaf 0x8000001d, in the same form.
    fn size(level: u32) -> Option<usize> {
        const INSTRUCTION_CACHE: u32 = 2;
        [0x8000_001d_u32, 4].into_iter().filter(|&leaf| __cpuid(leaf & 0x8000_0000).eax >= leaf).find_map(|leaf| {
            let mut caches = (0..8).map(|index| __cpuid_count(leaf, index)).take_while(|cache| cache.eax & 31 != 0);
            let cache = caches.find(|cache| cache.eax >> 5 & 7 == level && cache.eax & 31 != INSTRUCTION_CACHE)?;
            let (ways, partitions, line) = (cache.ebx >> 22, cache.ebx >> 12 & 0x3ff, cache.ebx & 0xfff);
            [ways, partitions, line, cache.ecx].iter().try_fold(1_usize, |size, &n| size.checked_mul(n as usize + 1))
        })
    }
}
