//! CSV and SQL, with the columns of `test-backend-ops`.

use super::{Report, Row, Section, Status, Timing};
use crate::options::Mode;

const TABLE: &str = "test_backend_ops";
const COLUMNS: [(&str, &str); 16] = [
    ("test_time", "TEXT"),
    ("build_commit", "TEXT"),
    ("backend_name", "TEXT"),
    ("op_name", "TEXT"),
    ("op_params", "TEXT"),
    ("test_mode", "TEXT"),
    ("supported", "INTEGER"),
    ("passed", "INTEGER"),
    ("error_message", "TEXT"),
    ("time_us", "REAL"),
    ("flops", "REAL"),
    ("bandwidth_gb_s", "REAL"),
    ("memory_kb", "INTEGER"),
    ("n_runs", "INTEGER"),
    ("device_description", "TEXT"),
    ("backend_reg_name", "TEXT"),
];
const CSV_COLUMNS: [&str; 7] =
    ["backend_name", "op_name", "op_params", "test_mode", "supported", "error_message", "backend_reg_name"];
/// Upstream's CSV has no times. Ours adds them at the end, for `perf`.
const CSV_TIMES: [&str; 5] = ["time_us", "flops", "bandwidth_gb_s", "memory_kb", "n_runs"];

fn values(report: &Report, section: &Section, row: &Row) -> [String; 16] {
    let passed = row.status == Status::Passed;
    let timing = row.timing.unwrap_or(Timing { runs: 0, time_us: 0.0, flops: 0.0, bandwidth_gb_s: 0.0, memory_kb: 0 });
    let message = match (report.mode, row.status) {
        (Mode::Support, Status::Passed) => "yes",
        (Mode::Support, Status::Unsupported) => "no",
        (_, Status::Passed) => "",
        (_, Status::Unsupported) => "not supported",
        _ => &row.message,
    };
    [
        report.time.clone(),
        section.description.clone(),
        section.name.clone(),
        row.op.clone(),
        row.params.clone(),
        report.mode.name().into(),
        u8::from(row.supported).to_string(),
        u8::from(passed).to_string(),
        message.into(),
        format!("{:.6}", timing.time_us),
        format!("{:.6}", timing.flops),
        format!("{:.6}", timing.bandwidth_gb_s),
        timing.memory_kb.to_string(),
        timing.runs.to_string(),
        report.cpu.clone(),
        "CPU".into(),
    ]
}

fn records(report: &Report) -> impl Iterator<Item = [String; 16]> {
    report.backends.iter().flat_map(move |section| section.results.iter().map(move |row| values(report, section, row)))
}

/// A user's text always follows words of ours in its cell, so a spreadsheet cannot take it for a formula.
pub(super) fn csv(report: &Report) -> String {
    let names = || CSV_COLUMNS.iter().chain(CSV_TIMES.iter().filter(|_| report.mode == Mode::Perf));
    let picks: Vec<usize> = names().filter_map(|name| COLUMNS.iter().position(|(column, _)| column == name)).collect();
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    for record in [COLUMNS.map(|(name, _)| name.into())].into_iter().chain(records(report)) {
        writer.write_record(picks.iter().map(|&index| &record[index])).expect("every record has the same columns");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("text is written to memory")).into_owned()
}

pub(super) fn sql(report: &Report) -> String {
    let declarations = COLUMNS.map(|(name, kind)| format!("  {name} {kind}")).join(",\n");
    let names = COLUMNS.map(|(name, _)| name).join(", ");
    let insert = |record: [String; 16]| {
        let values = record.map(|text| format!("'{}'", text.replace('\'', "''"))).join(", ");
        format!("INSERT INTO {TABLE} ({names}) VALUES ({values});\n")
    };
    format!(
        "CREATE TABLE IF NOT EXISTS {TABLE} (\n{declarations}\n);\n\n{}",
        records(report).map(insert).collect::<String>()
    )
}
