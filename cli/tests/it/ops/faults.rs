//! What the runner does about faulty libraries, and about runs that prove nothing.

use super::Scratch;

#[test]
fn a_wrong_result_a_crash_and_a_hang_each_fail_their_own_case() {
    let scratch = Scratch::new();
    scratch.cases(&[8, 101, 8, 102, 8, 103, 8]);
    let outcome = scratch.planted("--test-file cases.txt --timeout 3 --output json").expect(1, &[]);
    assert_eq!(outcome.column("status"), ["passed", "failed", "passed", "failed", "passed", "failed", "passed"]);
    let messages = outcome.column("message");
    for (index, cause) in [(1, " > "), (3, "crashed with signal 6"), (5, "timed out after 3 s")] {
        assert!(messages[index].as_str().unwrap().contains(cause), "{messages:?}");
    }
}

#[test]
fn stray_writes_stray_reads_and_missing_writes_are_caught() {
    let scratch = Scratch::new();
    scratch.cases(&[104, 105, 106, 107, 109]);
    let gapped = "--case 'SQR dst=f32:108,2,1,1:4,512,1024,1024 src0=f32:108,2'";
    let causes =
        ["byte 1 after the result", "byte 1 before the result", "wrote to source 0", "signal 11", "NaN", "in a gap"];
    scratch.planted(&format!("--test-file cases.txt {gapped}")).expect(1, &causes).expect(1, &["0/6 tests passed"]);
}

#[test]
fn a_crash_under_perf_costs_one_cell() {
    let scratch = Scratch::new();
    scratch.cases(&[102, 8]);
    let outcome = scratch.planted(r#"perf --dir "$REAL" -b x64 --test-file cases.txt --time 0.01 --output json"#);
    assert_eq!(outcome.column("status"), ["failed", "passed"]);
    assert_eq!(outcome.expect(1, &[]).json()["backends"][1]["passed"], true);
}

#[test]
fn a_run_in_which_nothing_ran_fails() {
    let scratch = Scratch::new();
    scratch.ops("-p no-such-text").expect(1, &["no case is selected"]);
    scratch.ops("-o NO_SUCH_OP").expect(2, &["--list-ops"]);
    scratch.sh("ggml-fat ops --dir .").expect(1, &["holds no libggml-cpu-"]);
    scratch.planted("-b sse42 -o SQR").expect(1, &["Backend sse42: FAIL"]);
    scratch.cases(&[110]);
    scratch.planted("--test-file cases.txt").expect(1, &["not supported [x64]", "no case ran"]);
    scratch.write("libggml-cpu-x64.so", &std::fs::read(super::VARIANTS.join("libggml-cpu-x64.so")).unwrap()[..9000]);
    scratch.sh("ggml-fat ops --dir . -o SQR").expect(1, &["Not loaded", "0/1 backends passed"]);
}

#[test]
fn an_unsupported_case_fails_only_on_request() {
    let scratch = Scratch::new();
    scratch.cases(&[8, 110]);
    scratch.planted("--test-file cases.txt").expect(0, &["1/1 tests passed", "1 not supported"]);
    scratch.planted("--test-file cases.txt --require-support").expect(1, &["1/2 tests passed"]);
    scratch.planted("support --test-file cases.txt").expect(0, &["): SUPPORTED", "): NOT SUPPORTED"]);
}

#[test]
fn a_library_is_not_its_own_reference_unless_told_so() {
    let scratch = Scratch::new();
    scratch.cases(&[101]);
    scratch.planted("--test-file cases.txt").expect(1, &["0/1 tests passed"]);
    scratch.planted(r#"--test-file cases.txt --reference "$PLANTED""#).expect(0, &["1/1 tests passed"]);
    scratch.planted(r#"--test-file cases.txt --reference "$REAL""#).expect(1, &["0/1 tests passed", "0 hits"]);
    scratch.ops(r#"--test-file cases.txt --reference "$PLANTED""#).expect(1, &["0/1 tests passed", "1 hits"]);
}

#[test]
fn a_failure_is_replayed_by_its_command_and_by_its_report() {
    let scratch = Scratch::new();
    scratch
        .write("cases.txt", "ggml-fat-ops 1\nSQR dst=f32:8 src0=f32:8\nSQR dst=f32:101 src0=f32:101 name=it's $(a)\n");
    let first = scratch.planted("--test-file cases.txt --seed 7 --output json --report first.json").expect(1, &[]);
    let message = first.column("message").remove(1);
    let replay = first.err.lines().find_map(|line| line.trim().strip_prefix("replay: ")).unwrap();
    assert_eq!(scratch.sh(&format!("{replay} --output json")).column("message"), std::slice::from_ref(&message));
    assert_eq!(
        scratch.planted("--rerun-failed first.json --output json").column("message"),
        std::slice::from_ref(&message)
    );
    assert_ne!(scratch.planted("--rerun-failed first.json --seed 8 --output json").column("message"), [message]);
    scratch.ops("--rerun-failed first.json --report second.json").expect(0, &["1/1 tests passed"]);
    scratch.ops("--rerun-failed second.json").expect(0, &["nothing failed"]);
    scratch.write("later.json", r#"{"version": 2}"#);
    scratch.ops("--rerun-failed later.json").expect(1, &["has version 2"]);
}

#[test]
fn verdicts_and_their_order_do_not_depend_on_the_workers() {
    let scratch = Scratch::new();
    scratch.cases(&[1 << 20, 101, 8, 102, 9, 104, 1 << 18, 110, 10, 11]);
    let rows = |jobs: &str| {
        let outcome = scratch.sh(&format!(r#"{jobs} --dir "$PLANTED" --test-file cases.txt --no-cache --output json"#));
        (["case", "status", "message", "error"].map(|name| outcome.column(name)), outcome.json()["workers"].clone())
    };
    let (alone, _) = rows("ggml-fat ops -j 1");
    assert_eq!(rows("GGML_FAT_JOBS=3 ggml-fat ops"), (alone.clone(), 3.into()));
    assert_eq!(rows("GGML_FAT_JOBS=3 ggml-fat ops -j 5"), (alone.clone(), 5.into()));
    assert_eq!(rows("ggml-fat ops -j -1").0, alone);
    scratch.ops("-j 0").expect(2, &["-1 for every CPU"]);
    scratch.ops("--test-file cases.txt -j 2 -t 6").expect(0, &["workers: 2; threads in each: 3"]);
}

#[test]
fn a_bad_cache_costs_time_only() {
    let scratch = Scratch::new();
    scratch.cases(&[8, 101]);
    let run = |flags: &str, summary| {
        scratch.planted(&format!("--test-file cases.txt {flags}")).expect(1, &["1/2 tests", summary])
    };
    run("", "not used; 0 hits, 2 computed, 2 stored");
    run("", "cache: used; 2 hits, 0 computed");
    run("--seed 1 --cache other", "0 hits");
    scratch.sh("cd cache/ggml-fat-ops && set -- * && cp $1 $2 && truncate -s 20 $1").expect(0, &[]);
    run("", "0 hits, 2 computed, 2 stored");
    run("--seed 1", "0 hits");
    run("--cache cases.txt/folder", "0 stored in cases.txt/folder (cannot write");
    run("--no-cache", "cache: off");
}
