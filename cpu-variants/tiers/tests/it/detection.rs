use ggml_fat_tiers::table::{ALDERLAKE_TIER, HASWELL_TIER, SKYLAKEX_TIER, SSE42_TIER, ZEN4_TIER};
use ggml_fat_tiers::{Arch, Cpu, Feature, Lack, Tier, Token, table, with_every_token};

#[test]
fn scores_are_upstreams() {
    let ours = [1, 5, 21, 23, 64, 128, 192, 1216, 1472, 1984];
    assert_eq!(Tier::ours(Arch::X86_64).iter().map(|tier| tier.score()).collect::<Vec<_>>(), ours);
    for (name, score) in [("piledriver", 24), ("cannonlake", 448), ("cooperlake", 1728), ("sapphirerapids", 4032)] {
        assert_eq!(Tier::named_anywhere(name).unwrap().score(), score, "{name}");
    }
}

#[test]
fn a_tier_that_needs_more_scores_more() {
    for (low, high) in Tier::all().flat_map(|low| Tier::all().map(move |high| (low, high))) {
        assert!(low == high || !high.features.contains(low.features) || high.score() > low.score(), "{low}, {high}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn detection_agrees_with_the_standard_library() {
    macro_rules! agree {
        ($($name:tt)*) => {$(
            let ours = Cpu::current().usable().has(Feature::named($name).unwrap());
            assert_eq!(ours, is_x86_feature_detected!($name), $name);
        )*};
    }
    agree! {
        "sse2" "sse3" "ssse3" "sse4.1" "sse4.2" "avx" "f16c" "fma" "avx2" "bmi2" "avxvnni" "avx512f" "avx512cd"
        "avx512vl" "avx512dq" "avx512bw" "avx512vbmi" "avx512vnni" "avx512bf16"
    }
}

#[test]
fn a_token_exists_only_where_its_tier_runs() {
    macro_rules! check {
        ($($token:ident)*) => {$(
            let entered = table::$token::detect().map(|token| token.enter(|| 7));
            assert_eq!(entered, Cpu::current().runs(table::$token::TIER).then_some(7), stringify!($token));
        )*};
    }
    with_every_token!(check);
}

#[test]
fn registers_that_the_system_does_not_save_rule_a_tier_out() {
    let with = |xcr0| Cpu { features: ZEN4_TIER.features, xcr0 };
    assert_eq!(with(0).check(SSE42_TIER), Ok(()));
    assert_eq!(with(0).check(HASWELL_TIER), Err(Lack::Disabled(Feature::Avx)));
    assert_eq!(with(0x3).check(HASWELL_TIER), Err(Lack::Disabled(Feature::Avx)));
    assert_eq!(with(0x7).check(HASWELL_TIER), Ok(()));
    for partial in [0x7, 0x67, 0xa7, 0xc7] {
        assert_eq!(with(partial).check(SKYLAKEX_TIER), Err(Lack::Disabled(Feature::Avx512F)));
    }
    assert_eq!(with(0xe7).check(ZEN4_TIER), Ok(()));
    assert_eq!(with(0xe7).check(ALDERLAKE_TIER), Err(Lack::Absent(Feature::AvxVnni)));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn amx_needs_its_tier_its_registers_and_the_users_leave() {
    let wanted = |features, xcr0, disabled| {
        let overrides = ggml_fat_tiers::Overrides::parse("", "", disabled).unwrap();
        ggml_fat_tiers::Amx::is_wanted(Cpu { features, xcr0 }, &overrides)
    };
    let all = ZEN4_TIER.extended().features;
    assert!(wanted(all, 0x6_00e7, "amx-int8"));
    assert!(!wanted(all, 0xe7, "") && !wanted(all, 0x2_00e7, ""));
    assert!(all.iter().all(|lacking| !wanted(all.without(lacking), 0x6_00e7, "")));
    assert!(["amx", "AMX_BF16", "amx-tile"].into_iter().all(|disabled| !wanted(all, 0x6_00e7, disabled)));
}
