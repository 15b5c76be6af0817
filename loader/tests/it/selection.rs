//! Selection as a function of a CPU's facts.

use crate::support::{says, tier};
use ggml_fat_loader::{Cpu, Overrides, Tier, cpu_named, cpu_names, select};
use ggml_fat_tiers::{Feature, OURS};

/// A CPU, and its pick among our ten, among upstream's fourteen, and among [`SIX`].
const PICKS: &str = "
    k8                  x64         x64            x64
    qemu64,-sse3        x64         x64            x64
    core2               x64         x64            x64
    penryn              x64         x64            x64
    nehalem             sse42       sse42          x64
    goldmont            sse42       sse42          x64
    bulldozer           sandybridge sandybridge    sandybridge
    SandyBridge         sandybridge sandybridge    sandybridge
    jaguar              ivybridge   ivybridge      sandybridge
    ivybridge           ivybridge   ivybridge      sandybridge
    piledriver          ivybridge   piledriver     sandybridge
    Haswell             haswell     haswell        haswell
    Haswell,-xsave      sse42       sse42          x64
    Haswell,-bmi2       ivybridge   piledriver     sandybridge
    Haswell,-fma        ivybridge   ivybridge      sandybridge
    Haswell,-f16c       sandybridge sandybridge    sandybridge
    Haswell,-avx        sse42       sse42          x64
    skylake             haswell     haswell        haswell
    znver1              haswell     haswell        haswell
    znver3              haswell     haswell        haswell
    knl                 haswell     haswell        haswell
    alderlake           alderlake   alderlake      alderlake
    sierraforest        alderlake   alderlake      alderlake
    skylake-avx512      skylakex    skylakex       skylakex
    cannonlake          skylakex    cannonlake     skylakex
    cascadelake         cascadelake cascadelake    skylakex
    cooperlake          cascadelake cooperlake     skylakex
    icelake-server      icelake     icelake        icelake
    tigerlake           icelake     icelake        icelake
    znver4              zen4        zen4           icelake
    znver5              zen4        zen4           icelake
    znver5,-avx512f     alderlake   alderlake      alderlake
    sapphirerapids      zen4        sapphirerapids icelake";
const SIX: [&str; 6] = ["x64", "sandybridge", "haswell", "alderlake", "skylakex", "icelake"];

#[test]
fn each_cpu_gets_its_tier() {
    let (all, six) = (Tier::all().collect::<Vec<_>>(), SIX.map(tier));
    for line in PICKS.trim().lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let pick = |tiers| select(cpu_named(words[0]).unwrap(), &Overrides::default(), tiers).unwrap().name;
        assert_eq!([OURS, &all, &six].map(pick), words[1..], "{}", words[0]);
    }
}

/// Written from the architecture manuals' rule for each feature, not from the table's.
fn is_safe(cpu: Cpu, tier: &Tier) -> bool {
    tier.features.iter().all(|feature| {
        let state = match feature.name() {
            name if name.starts_with("amx") => 0x6_0000,
            name if name.starts_with("avx512") => 0xe6,
            "avx" | "avx2" | "avxvnni" | "fma" | "f16c" => 0x6,
            _ => 0,
        };
        cpu.features.has(feature) && cpu.xcr0 & state == state
    })
}

#[test]
fn under_random_masks_the_pick_is_the_best_that_is_safe() {
    let mut state = 0x2545_f491_4f6c_dd1d_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let (names, all) = (cpu_names().collect::<Vec<_>>(), Tier::all().collect::<Vec<_>>());
    let mut picked = std::collections::HashSet::new();
    for _ in 0..20_000 {
        let mut cpu = cpu_named(names[below(names.len())]).unwrap();
        for _ in 0..below(3) {
            cpu.features = cpu.features.without(Feature::ALL[below(Feature::ALL.len())]);
        }
        cpu.xcr0 &= !(1 << below(24));
        let present: Vec<_> = all.iter().copied().filter(|_| below(4) > 0).collect();
        let max = (below(3) == 0).then(|| all[below(all.len())]);
        let pick = select(cpu, &Overrides { max, ..Overrides::default() }, &present);
        let fit = |tier: &&Tier| is_safe(cpu, tier) && max.is_none_or(|max| tier.score() <= max.score());
        assert_eq!(pick, present.iter().copied().filter(fit).max_by_key(|tier| tier.score()), "{cpu:?} {present:?}");
        picked.insert(pick);
    }
    assert_eq!(picked.len(), all.len() + 1, "every tier, and none, should have come up");
}

#[test]
fn an_unknown_cpu_or_feature_is_refused_with_the_choices() {
    says(cpu_named("pentium9").unwrap_err(), "znver3");
    for wrong in ["haswell,-bmi3", "haswell,bmi2", "haswell,", "haswell,é"] {
        says(cpu_named(wrong).unwrap_err(), "avx512vnni");
    }
}
