//! The built-in cases on the shipped libraries.

use super::Scratch;
use ggml_fat_tiers::{Cpu, OURS};
use std::io::Write;

#[test]
fn the_built_in_suite_passes_on_every_tier_that_runs_here() {
    let (run, skipped): (Vec<_>, Vec<_>) = OURS.iter().partition(|tier| Cpu::current().runs(tier));
    let names = |tiers: &[&&ggml_fat_tiers::Tier]| tiers.iter().map(|tier| tier.name).collect::<Vec<_>>().join(", ");
    // Unlike eprintln, this is not captured.
    writeln!(std::io::stderr(), "built-in suite: runs on [{}]; SKIPS [{}]", names(&run), names(&skipped)).unwrap();

    let threads = 2 * std::thread::available_parallelism().unwrap().get();
    let line = format!(r#"ggml-fat ops --dir "$REAL" -j -1 -t {threads} --require-support --output json"#);
    let outcome = Scratch::new().sh(&line);
    assert_eq!(outcome.code, 0, "{}", outcome.err);
    let report = outcome.json();
    for tier in run {
        let section = report["backends"].as_array().unwrap().iter().find(|section| section["tier"] == tier.name);
        let rows = section.unwrap()["results"].as_array().unwrap();
        assert!(rows.len() > 1000 && rows.iter().all(|row| row["status"] == "passed"), "{tier}");
    }
}

#[test]
fn both_profiles_cover_every_operator_that_has_data_to_check() {
    for profile in ["full", "small"] {
        let shown =
            Scratch::new().sh(&format!("ggml-fat ops --show-coverage --profile {profile}")).expect(0, &["✓ MUL_MAT\n"]);
        let variant = ggml_fat_loader::Variant::open(super::VARIANTS.join("libggml-cpu-x64.so")).unwrap();
        // These call a function of the host's, which a case cannot hold.
        let mut operators = variant.operators();
        operators.retain(|op| !op.contains("CUSTOM") && !shown.out.contains(&format!("✓ {op}\n")));
        assert_eq!(operators, [""; 0], "{profile}");
    }
}

#[test]
fn perf_shows_libraries_side_by_side() {
    let scratch = Scratch::new();
    scratch.cases(&[64, 4096]);
    let flags = "perf --test-file cases.txt --time 0.01 --rounds 2";
    scratch.ops(flags).expect(0, &[" runs - ", " us/run - ", " kB/run - "]);
    let both = scratch.ops(&format!(r#"{flags} --dir "$REAL" --report times.json"#));
    let both = both.expect(0, &["| x64@2", "Total of 2 cases", "Geometric mean"]);
    assert_eq!(both.out.lines().filter(|line| line.contains("SQR(") && line.matches(" us ").count() == 2).count(), 2);
    let report: serde_json::Value = serde_json::from_str(&scratch.read("times.json")).unwrap();
    assert!(report["backends"][1]["results"][1]["timing"]["runs"].as_u64().unwrap() >= 2);
}

#[test]
fn perf_names_the_kernel_of_each_product() {
    let scratch = Scratch::new();
    let product = |columns| format!("MUL_MAT dst=f32:64,{columns} src0=q4_0:256,64 src1=f32:256,{columns}");
    scratch.write("cases.txt", format!("ggml-fat-ops 1\n{}\n{}\nSQR dst=f32:8 src0=f32:8\n", product(1), product(64)));
    let flags = "perf --test-file cases.txt --time 0.01 --rounds 1";
    let kernels = scratch.ops(&format!("{flags} --output json")).column("kernels");
    assert!(kernels[0] != kernels[1] && kernels[2] == serde_json::json!([]), "{kernels:?}");
    let [few, many] = [0, 1].map(|case| kernels[case][0].as_str().unwrap());
    scratch.ops(flags).expect(0, &[&format!(" - kernel={few}\n"), &format!(" - kernel={many}\n")]);
    let both = scratch.ops(&format!(r#"{flags} --dir "$REAL""#)).expect(0, &[]);
    assert!(both.out.lines().any(|line| line.matches(&format!("| {many}")).count() == 2), "{}", both.out);
}

#[test]
#[ignore = "needs a folder of upstream's variants, named by GGML_FAT_TEST_UPSTREAM"]
fn upstream_is_tested_in_every_weight_layout_and_serves_as_the_reference() {
    let scratch = Scratch::new();
    let case = "--case 'MUL_MAT dst=f32:64,8 src0=q4_0:256,64 src1=f32:256,8'";
    let line = format!(r#"ggml-fat ops --dir "$GGML_FAT_TEST_UPSTREAM" -b haswell --output json {case}"#);
    scratch.sh(&line).expect(0, &["upstream's ggml", "also in CPU_REPACK"]);
    scratch.ops(&format!(r#"--reference "$GGML_FAT_TEST_UPSTREAM" {case}"#)).expect(0, &["1/1 tests passed"]);
}
