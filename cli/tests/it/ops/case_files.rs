//! Reading case files, and choosing among their cases.

use super::Scratch;

/// In ggml 0.27's numbers: a product with a permuted source, a norm with a space in its name, and attention.
const UPSTREAM: &str = "\
29 0 5 3 2 1 0 2 1 32 5 2 1 2 128 64 640 0 32 3 2 1 4 128 384 768 kq
25 0 16 2 1 1 1 925353388 1 0 16 2 1 1 4 64 128 128 norm (view)
74 0 32 2 1 1 4 1040187392 0 0 10 3 0 32 1 2 1 4 256 128 256 1 32 8 1 1 2 64 512 512 1 32 8 1 1 2 64 512 512 -
";

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let scratch = Scratch::new();
    scratch.write("clean.txt", UPSTREAM);
    scratch.sh("ggml-fat export-ops --test-file clean.txt -o native.txt").expect(0, &["wrote 3 cases"]);
    let clean = scratch.ops("--test-file clean.txt --output csv").expect(0, &["name=norm (view),", "nb[2,128,64,640]"]);
    for text in [UPSTREAM.to_owned(), scratch.read("native.txt")] {
        let windows = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n  \r\n"));
        let wide = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [windows.into_bytes(), wide, text.trim_end().into()] {
            scratch.write("saved.txt", bytes);
            assert_eq!(scratch.ops("--test-file saved.txt --output csv").out, clean.out);
        }
    }
}

#[test]
fn upstreams_numbers_are_inferred_only_where_one_reading_fits() {
    let scratch = Scratch::new();
    scratch.write("old.txt", UPSTREAM);
    scratch
        .sh("ggml-fat export-ops --test-file old.txt -o new.txt --format upstream --ggml-version 1.1")
        .expect(0, &[]);
    assert!(scratch.read("new.txt").starts_with("28 "));
    let names = ["MUL_MAT", "RMS_NORM", "FLASH_ATTN_EXT"];
    assert_eq!(scratch.ops("--test-file new.txt --output json").column("op"), names);
    scratch.ops("--test-file new.txt --ggml-version 0.27").expect(1, &["new.txt, line 1: ", "ggml 0.27"]);
    scratch.write("either.txt", "7 0 4 1 1 1 0 2 0 4 1 1 1 4 16 16 16 0 4 1 1 1 4 16 16 16 -");
    scratch.ops("--test-file either.txt").expect(1, &["line 1: this is DIV in ggml 1.1 but MUL in", "--ggml-version"]);
    scratch.ops("--test-file either.txt --ggml-version 0.27").expect(0, &["  MUL(type=f32,"]);
}

#[test]
fn a_bad_file_names_its_line_and_the_cause() {
    let scratch = Scratch::new();
    scratch.ops("--test-file absent.txt").expect(1, &["cannot read absent.txt"]);
    for (text, cause) in [
        ("", "holds no cases"),
        ("\n25 0 16 2 1", "line 2: the line ends where a size should be"),
        ("25 0 -16 2 1 1 0 0", "line 1: `-16` is not a valid size"),
        ("25 99 16 2 1 1 0 0", "line 1: there is no type 99"),
        ("25 0 16 2 1 1 99", "line 1: 99 parameters are more than the 16"),
        ("SQR dst=f32:8 src0=f32:8", "line 1: not a case file"),
        ("ggml-fat-ops 2", "line 1: the format's version is `2`"),
        ("ggml-fat-ops 1\n\nSQUARE dst=f32:8", "line 3: unknown operator `SQUARE`"),
        ("ggml-fat-ops 1\nSQR dst=f33:8", "line 2: dst: unknown type `f33`"),
        ("ggml-fat-ops 1\nMUL_MAT dst=f32:4,1 src0=f32:32,4 src1=f32:33", "line 2: impossible MUL_MAT: "),
        ("ggml-fat-ops 1\nSQR dst=f32:99999999999,99999999999 src0=f32:99999999999,99999999999", "line 2: impossible"),
    ] {
        scratch.write("bad.txt", text);
        scratch.ops("--test-file bad.txt").expect(1, &["bad.txt", cause]);
    }
}

#[test]
fn a_case_past_the_memory_limit_is_refused_and_the_rest_run() {
    let scratch = Scratch::new();
    scratch.cases(&[8, 1 << 30, 9]);
    let line = r#"ulimit -v 2000000; ggml-fat ops --dir "$REAL" -b x64 --test-file cases.txt --memory 64M"#;
    scratch.sh(line).expect(1, &["cases.txt, line 3 needs ", "the limit is 64.0 MiB", "2/3 tests passed"]);
}

#[test]
fn filters_and_shards_pick_cases() {
    let scratch = Scratch::new();
    scratch.write("cases.txt", UPSTREAM);
    let picked =
        |flags: &str| scratch.ops(&format!("support --test-file cases.txt --output json {flags}")).column("op");
    assert_eq!(picked("-o rms_norm,'MUL_.*'"), ["MUL_MAT", "RMS_NORM"]);
    assert_eq!(picked(r"-p 'ne=\[(16|32),'"), ["RMS_NORM", "FLASH_ATTN_EXT"]);
    let whole = "RMS_NORM(name=norm (view),type=f32,ne=[16,2,1,1],op_params=[0:925353388],sources=f32[16,2,1,1])";
    assert_eq!(picked(&format!("-o '{whole},MUL_MAT(name=other),FLASH_ATTN_EXT'")), ["RMS_NORM", "FLASH_ATTN_EXT"]);
    assert_eq!(picked("--shard 1/2"), ["MUL_MAT", "FLASH_ATTN_EXT"]);
    assert_eq!(picked("--shard 2/2"), ["RMS_NORM"]);
    scratch.ops("--shard 0/2").expect(2, &["from 1 to N"]);
    scratch.sh("ggml-fat ops --list-ops").expect(0, &["GGML operations:\n  ABS\n", "\nTotal: "]);
}
