use ggml_fat_tiers::table::{ARMV80_TIER, ARMV82_TIER, ARMV86_TIER};
use ggml_fat_tiers::{Arch, Cpu, Feature, Lack, Tier};

#[test]
fn scores_are_upstreams() {
    let mut scores: Vec<_> = Tier::all_of(Arch::Aarch64).map(|tier| format!("{tier} {}", tier.score())).collect();
    scores.sort();
    assert_eq!(
        scores.join(", "),
        "armv8.0_1 1, armv8.2_1 3, armv8.2_2 7, armv8.2_3 15, armv8.6_1 31, armv8.6_2 63, armv9.2_1 95, armv9.2_2 127"
    );
}

#[test]
fn the_matrix_tier_needs_no_sve_and_no_tier_runs_on_the_other_architecture() {
    let cpu = Cpu { features: ARMV82_TIER.features, xcr0: 0 };
    assert_eq!(cpu.check(ARMV86_TIER), Err(Lack::Absent(Feature::I8mm)));
    assert!(Cpu { features: cpu.features.with(Feature::I8mm), ..cpu }.runs(ARMV86_TIER));
    assert_eq!(Cpu::current().runs(ARMV80_TIER), Arch::HOST == Arch::Aarch64);
    assert_eq!(Tier::named("armv8.0_1").is_some(), Tier::named("x64").is_none());
}

#[test]
#[cfg(target_arch = "aarch64")]
fn detection_agrees_with_the_standard_library() {
    macro_rules! agree {
        ($($name:tt)*) => {$(
            let ours = Cpu::current().usable().has(Feature::named($name).unwrap());
            assert_eq!(ours, std::arch::is_aarch64_feature_detected!($name), $name);
        )*};
    }
    agree!("neon" "dotprod" "fp16" "sve" "i8mm" "sve2");
}

#[test]
#[cfg(target_arch = "aarch64")]
fn a_hosts_flush_to_zero_is_lifted_and_put_back() {
    use std::hint::black_box;
    // SAFETY: the mode is this thread's own, and only `halved` computes under it.
    let set = |mode: u64| unsafe { std::arch::asm!("msr fpcr, {}", in(reg) mode) };
    let halved = || black_box(black_box(f32::MIN_POSITIVE) * black_box(0.5)).to_bits();
    set(1 << 24);
    let found = (ggml_fat_tiers::with_default_float_mode(halved), halved());
    set(0);
    assert_eq!(found, (1 << 22, 0));
}
