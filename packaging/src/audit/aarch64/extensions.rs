//! Which extension of ARMv8.0 an instruction belongs to.
//!
//! Those that older cores take for no-ops, such as `bti` and `paciasp`, count as the baseline. SVE2 counts as SVE.

use ggml_fat_tiers::{Feature, Tier};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    /// The baseline's loads for atomic operations, which compilers do without once they have [`Lse`](Self::Lse).
    Exclusive,
    /// Reading what the CPU is, which Linux emulates.
    Id,
    Bf16,
    Crc,
    Crypto,
    Cssc,
    DotProd,
    Fcma,
    Fhm,
    Fp16,
    FrintTs,
    I8mm,
    JsConv,
    Lse,
    Mops,
    Pauth,
    Rcpc,
    Rdm,
    Sme,
    Sve,
}

/// The bits that an encoding fixes, and their values.
type Encoding = (u32, u32);

/// Each extension's encodings. The first that matches counts.
#[rustfmt::skip]
const ENCODINGS: &[(Option<Extension>, &[Encoding])] = {
    &[
        // Converting a half to a wider float.
        (None, &[(0xffff_7c00, 0x1ee2_4000)]),
        (Some(Extension::Exclusive), &[(0x3fe0_0000, 0x0840_0000)]),
        (Some(Extension::Id), &[(0xffff_f800, 0xd538_0000)]),
        (Some(Extension::Sve), &[(0x1e00_0000, 0x0400_0000)]),
        (Some(Extension::Sme), &[(0x9e00_0000, 0x8000_0000), (0xffff_f8ff, 0xd503_407f)]),
        (Some(Extension::DotProd), &[(0x9fe0_fc00, 0x0e80_9400), (0x9fc0_f400, 0x0f80_e000)]),
        (Some(Extension::I8mm), &[(0xdfe0_f400, 0x4e80_a400), (0xbfe0_fc00, 0x0e80_9c00), (0xbf40_f400, 0x0f00_f000)]),
        (Some(Extension::Bf16), &[
            (0xbf60_fc00, 0x2e40_fc00), (0xffe0_fc00, 0x6e40_ec00), (0xbf40_f400, 0x0f40_f000), (0xbfff_fc00, 0x0ea1_6800),
            (0xffff_fc00, 0x1e63_4000),
        ]),
        (Some(Extension::Fp16), &[
            (0x9f60_c400, 0x0e40_0400), (0xdf60_c400, 0x5e40_0400), (0x9f7e_0c00, 0x0e78_0800), (0xdf7e_0c00, 0x5e78_0800),
            (0x9fc0_3400, 0x0f00_1000), (0xdfc0_3400, 0x5f00_1000), (0xbf7f_cc00, 0x0e30_c800), (0xff7f_cc00, 0x5e30_c800),
            (0x5ec0_0000, 0x1ec0_0000), (0xbff8_fc00, 0x0f00_fc00), (0x9ff0_e400, 0x0f10_e400), (0xdff0_e400, 0x5f10_e400),
        ]),
        (Some(Extension::Fhm), &[
            (0xbf60_fc00, 0x0e20_ec00), (0xbf60_fc00, 0x2e20_cc00), (0xbfc0_b400, 0x0f80_0000), (0xbfc0_b400, 0x2f80_8000),
        ]),
        (Some(Extension::Rdm), &[
            (0xbf20_f400, 0x2e00_8400), (0xff20_f400, 0x7e00_8400), (0xbf00_d400, 0x2f00_d000), (0xff00_d400, 0x7f00_d000),
        ]),
        (Some(Extension::Fcma), &[(0xbf20_e400, 0x2e00_c400), (0xbf20_ec00, 0x2e00_e400), (0xbf00_9400, 0x2f00_1000)]),
        (Some(Extension::Rcpc), &[(0x3fff_fc00, 0x38bf_c000), (0x3f20_0c00, 0x1900_0000)]),
        (Some(Extension::Lse), &[(0x3f20_0c00, 0x3820_0000), (0x3fa0_7c00, 0x08a0_7c00), (0xbfa0_7c00, 0x0820_7c00)]),
        (Some(Extension::Mops), &[(0x3b20_0c00, 0x1900_0400)]),
        (Some(Extension::Crc), &[(0x7fe0_e000, 0x1ac0_4000)]),
        (Some(Extension::Crypto), &[
            (0xffff_cc00, 0x4e28_4800), (0xbfe0_fc00, 0x0ee0_e000), (0xffe0_8c00, 0x5e00_0000), (0xffff_cc00, 0x5e28_0800),
            (0xff00_0000, 0xce00_0000),
        ]),
        (Some(Extension::Pauth), &[
            (0xffff_0000, 0xdac1_0000), (0xffe0_fc00, 0x9ac0_3000), (0xfe1f_f800, 0xd61f_0800), (0xff20_0400, 0xf820_0400),
        ]),
        (Some(Extension::JsConv), &[(0xffff_fc00, 0x1e7e_0000)]),
        (Some(Extension::FrintTs), &[(0xffbe_7c00, 0x1e28_4000), (0x9fbf_ec00, 0x0e21_e800)]),
        (Some(Extension::Cssc), &[
            (0x7fff_f800, 0x5ac0_1800), (0x7fff_fc00, 0x5ac0_2000), (0x7fe0_f000, 0x1ac0_6000), (0x7ff0_0000, 0x11c0_0000),
        ]),
    ]
};

impl Extension {
    /// `None` for most of the baseline.
    pub fn of(word: u32) -> Option<Self> {
        ENCODINGS.iter().find(|(_, encodings)| encodings.iter().any(|&(mask, value)| word & mask == value))?.0
    }

    /// The feature of the tiers that it is, if any.
    pub fn feature(self) -> Option<Feature> {
        match self {
            Self::DotProd => Some(Feature::DotProd),
            Self::Fp16 => Some(Feature::Fp16),
            Self::I8mm => Some(Feature::I8mm),
            Self::Sme => Some(Feature::Sme),
            Self::Sve => Some(Feature::Sve),
            _ => None,
        }
    }

    /// Upstream compiles a tier for the version of the architecture in its name, and that brings `companions`.
    pub fn is_within(self, tier: &Tier, companions: bool) -> bool {
        use Extension::{Bf16, Crc, Exclusive, Fcma, Fhm, FrintTs, Id, JsConv, Lse, Pauth, Rcpc, Rdm};
        let features = if companions { tier.upstream_features() } else { tier.features };
        match self {
            Exclusive | Id => true,
            Crc | Lse | Rdm => companions && features.has(Feature::DotProd),
            Bf16 | Fcma | Fhm | FrintTs | JsConv | Pauth | Rcpc => companions && features.has(Feature::I8mm),
            _ => self.feature().is_some_and(|feature| features.has(feature)),
        }
    }
}
