//! The table of aarch64's tiers.

use crate::Feature::{self, DotProd, Fp16, I8mm, Sme, Sve, Sve2};
use crate::tier::tiers;
use crate::{Features, Tier};

tiers! {
    "aarch64" AARCH64_OURS;
    Armv80 ARMV80_TIER "armv8.0_1" "neon";
    Armv82 ARMV82_TIER "armv8.2_2" "neon,dotprod,fp16";
    Armv86 ARMV86_TIER "armv8.6_1" "neon,dotprod,fp16,i8mm";
}

/// The tiers that only upstream builds.
pub(crate) const AARCH64_UPSTREAM_ONLY: &[&Tier] = &[
    &Tier { name: "armv8.2_1", features: ARMV80_TIER.features.with(DotProd) },
    &Tier { name: "armv8.2_3", features: ARMV82_TIER.features.with(Sve) },
    &Tier { name: "armv8.6_2", features: ARMV86_TIER.features.with(Sve).with(Sve2) },
    &Tier { name: "armv9.2_1", features: ARMV86_TIER.features.with(Sve).with(Sme) },
    &Tier { name: "armv9.2_2", features: ARMV86_TIER.features.with(Sve).with(Sve2).with(Sme) },
];

/// The features that add to upstream's score: 2 for the first, and for each later one twice as much.
pub(crate) const AARCH64_WEIGHTS: &[Feature] = &[DotProd, Fp16, Sve, I8mm, Sve2, Sme];
