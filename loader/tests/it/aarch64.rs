//! Choosing among the aarch64 tiers.

use crate::support::{Folder, says, tier, verdict};
use ggml_fat_loader::{Loader, Overrides, Tier, Variant, cpu_named, select};
use ggml_fat_tiers::OURS;
use std::fs;

#[test]
fn each_cpu_gets_its_tier_among_ours_and_among_upstreams() {
    let all: Vec<_> = Tier::all().collect();
    for (cpu, picks) in [
        ("cortex-a72", ["armv8.0_1", "armv8.0_1"]),
        ("neoverse-n1", ["armv8.2_2", "armv8.2_2"]),
        ("neoverse-n1,-fp16", ["armv8.0_1", "armv8.2_1"]),
        ("ampere1", ["armv8.6_1", "armv8.6_1"]),
        ("neoverse-v1,-i8mm", ["armv8.2_2", "armv8.2_3"]),
        ("graviton4", ["armv8.6_1", "armv8.6_2"]),
    ] {
        let pick = |tiers| select(cpu_named(cpu).unwrap(), &Overrides::default(), tiers).unwrap().name;
        assert_eq!([OURS, &all].map(pick), picks, "{cpu}");
    }
}

#[test]
fn a_name_with_dots_and_an_underscore_opens() {
    let folder = Folder::of(&["armv8.0_1"]);
    assert_eq!(Variant::open(folder.file("armv8.0_1")).unwrap().tier(), tier("armv8.0_1"));
}

#[test]
fn another_architectures_library_is_skipped() {
    let folder = Folder::of(&["armv8.0_1", "armv8.2_2"]);
    let mut bytes = fs::read(folder.file("armv8.2_2")).unwrap();
    bytes[18] = 62;
    fs::write(folder.file("armv8.2_2"), bytes).unwrap();
    let report = Loader::new().dir(folder.path()).quiet(true).probe_as("neoverse-n1").unwrap();
    assert_eq!(report.selected(), Some(tier("armv8.0_1")));
    says(verdict(&report, "armv8.2_2"), "damaged: is not built for aarch64");
}
