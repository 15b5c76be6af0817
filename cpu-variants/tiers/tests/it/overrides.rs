use ggml_fat_tiers::table::HASWELL_TIER;
use ggml_fat_tiers::{Cpu, OURS, Overrides};

fn allowed(force: &str, max: &str, disable: &str) -> String {
    let overrides = Overrides::parse(force, max, disable).unwrap();
    OURS.iter().filter(|tier| overrides.excludes(tier).is_none()).map(|tier| tier.name).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_override_narrows_the_choice() {
    assert_eq!(allowed("", "", "").split(' ').count(), OURS.len());
    assert_eq!(allowed("icelake", "", ""), "icelake");
    assert_eq!(allowed("", "piledriver", ""), "x64 sse42 sandybridge ivybridge");
    assert_eq!(allowed("", "", "avx512,avxvnni,sandybridge"), "x64 sse42 ivybridge haswell");
    assert_eq!(allowed("haswell", "ivybridge", ""), "");
}

#[test]
fn sse42_is_the_tier_and_with_a_dot_the_feature() {
    assert_eq!(allowed("", "sandybridge", "sse42"), "x64 sandybridge");
    assert_eq!(allowed("", "sandybridge", "sse4.2"), "x64");
}

#[test]
fn letter_case_and_spacing_do_not_matter() {
    let untidy = Overrides::parse(" Haswell\r", "ZEN4 ", " AVX512_VNNI, ,x64\r\n");
    assert_eq!(untidy.unwrap(), Overrides::parse("haswell", "zen4", "avx512vnni,x64").unwrap());
}

#[test]
fn a_typo_is_refused_with_the_choices() {
    for (values, variable) in
        [(["zen", "", ""], Overrides::FORCE), (["", "zen", ""], Overrides::MAX), (["", "", "zen"], Overrides::DISABLE)]
    {
        let message = Overrides::parse(values[0], values[1], values[2]).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{variable} names \"zen\"")) && message.contains("zen4"), "{message}");
    }
}

#[test]
fn forcing_a_tier_that_would_crash_is_refused_with_the_choices() {
    let haswell = Cpu { features: HASWELL_TIER.features, xcr0: 7 };
    let force = |tier| Overrides::parse(tier, "", "").unwrap().validate(haswell);
    assert_eq!(force("sandybridge"), Ok(()));
    assert_eq!(
        force("skylakex").unwrap_err().to_string(),
        "GGML_CPU_VARIANT forces skylakex, but it needs avx512f, which this CPU lacks; \
         this CPU runs x64, sse42, sandybridge, ivybridge, haswell"
    );
}
