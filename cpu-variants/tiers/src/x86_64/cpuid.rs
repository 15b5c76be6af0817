//! Reading the facts about this CPU.

use crate::{Caches, Cpu, Family, Feature};
use std::arch::x86_64::{__cpuid, __cpuid_count, _xgetbv};

impl Cpu {
    pub(crate) fn read() -> Self {
        const OSXSAVE: u32 = 1 << 27;
        let leaf1 = __cpuid(1);
        let leaf7 = (__cpuid(0).eax >= 7).then(|| __cpuid_count(7, 0));
        let eax7_sub1 = leaf7.filter(|leaf| leaf.eax >= 1).map_or(0, |_| __cpuid_count(7, 1).eax);
        let [ebx7, ecx7, edx7] = leaf7.map_or([0; 3], |leaf| [leaf.ebx, leaf.ecx, leaf.edx]);
        let bits = [
            (Feature::Sse2, leaf1.edx, 26),
            (Feature::Sse3, leaf1.ecx, 0),
            (Feature::Ssse3, leaf1.ecx, 9),
            (Feature::Sse41, leaf1.ecx, 19),
            (Feature::Sse42, leaf1.ecx, 20),
            (Feature::Avx, leaf1.ecx, 28),
            (Feature::F16c, leaf1.ecx, 29),
            (Feature::Fma, leaf1.ecx, 12),
            (Feature::Avx2, ebx7, 5),
            (Feature::Bmi2, ebx7, 8),
            (Feature::AvxVnni, eax7_sub1, 4),
            (Feature::Avx512F, ebx7, 16),
            (Feature::Avx512Cd, ebx7, 28),
            (Feature::Avx512Vl, ebx7, 31),
            (Feature::Avx512Dq, ebx7, 17),
            (Feature::Avx512Bw, ebx7, 30),
            (Feature::Avx512Vbmi, ecx7, 1),
            (Feature::Avx512Vnni, ecx7, 11),
            (Feature::Avx512Bf16, eax7_sub1, 5),
            (Feature::AmxTile, edx7, 24),
            (Feature::AmxInt8, edx7, 25),
            (Feature::AmxBf16, edx7, 22),
        ];
        // SAFETY: OSXSAVE says that XGETBV exists and is enabled.
        let xcr0 = if leaf1.ecx & OSXSAVE == 0 { 0 } else { unsafe { _xgetbv(0) } };
        let reported = bits.into_iter().filter(|(_, word, bit)| word >> bit & 1 == 1);
        Self { features: reported.map(|(feature, ..)| feature).collect(), xcr0 }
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

impl Family {
    pub(crate) fn read() -> Self {
        let signature = __cpuid(1).eax;
        match &__cpuid(0).ebx.to_le_bytes() {
            b"Genu" => Self::Intel,
            b"Auth" if (signature >> 8 & 0xf) + (signature >> 20 & 0xff) >= 0x1a => Self::Zen5,
            _ => Self::Amd,
        }
    }

    /// AMD's cores have had two that multiply and two more that add since Zen 3, which brought VAES.
    pub(crate) fn has_four_integer_pipes() -> bool {
        Self::current() != Self::Intel && __cpuid(0).eax >= 7 && __cpuid_count(7, 0).ecx >> 9 & 1 == 1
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
