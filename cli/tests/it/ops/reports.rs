//! The formats of reports.

use super::Scratch;
use ggml_fat_needs::needs;

const NAME: &str = r#"it's "q" <&>'); DROP TABLE test_backend_ops; --"#;

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    let cases = format!("ggml-fat-ops 1\nSQR dst=f32:8 src0=f32:8 name={NAME}\nSQR dst=f32:101 src0=f32:101\n");
    scratch.write("cases.txt", cases);
    scratch
}

#[test]
fn the_console_has_upstreams_lines() {
    let line = "\n  SQR(type=f32,ne=[101,1,1,1],op_params=[],sources=f32[101,1,1,1]): OK\n";
    scratch()
        .ops("--test-file cases.txt")
        .expect(0, &[line, "\n  2/2 tests passed\n  Backend x64: OK\n", "1/1 backends passed\nOK\n"]);
}

#[needs("sqlite3")]
#[test]
fn sql_and_csv_load_in_sqlite_with_quotes_in_a_name() {
    let scratch = scratch();
    scratch.planted("--test-file cases.txt --output sql --report out.csv > out.sql").expect(1, &[]);
    let name = format!("name={NAME},type=f32,");
    let rows = scratch.sh("sqlite3 -bail db < out.sql && sqlite3 db 'SELECT passed, op_params FROM test_backend_ops'");
    rows.expect(0, &[&format!("1|{name}"), "\n0|type=f32,"]);
    scratch
        .sh("sqlite3 -bail db '.import --csv out.csv t' 'SELECT op_name, op_params FROM t'")
        .expect(0, &[&format!("SQR|{name}")]);
    let columns = r#""backend_name","op_name","op_params","test_mode","supported","error_message","backend_reg_name""#;
    assert_eq!(scratch.read("out.csv").lines().next(), Some(columns));
}

#[test]
fn junit_escapes_names_and_counts_failures() {
    let texts = [
        r#"tests="2""#,
        r#"errors="0" failures="1""#,
        "it&apos;s &quot;q&quot; &lt;&amp;&gt;&apos;",
        "<failure message=",
    ];
    scratch().planted("--test-file cases.txt --output junit").expect(1, &texts);
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_the_run() {
    assert_eq!(
        scratch().ops("--test-file cases.txt --report absent/r.json").expect(1, &["cannot write absent/r.json"]).out,
        ""
    );
}
