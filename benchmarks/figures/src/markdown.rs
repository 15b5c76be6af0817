//! Results as Markdown.

use crate::comparison::{Comparison, Machine, Ratio, Row, Run};
use crate::store::Origin;
use crate::summary::{self, FAMILIES, WORKS};
use anyhow::{Result, ensure};
use serde::Deserialize;

pub const COLUMNS: [&str; 7] = ["Run", "Ours", "Upstream", "Other peer", "Memory", "Over upstream", "Over fastest"];

/// Figures from some other program than `benchmarks/compare`. The page that shows them gives the method.
#[derive(Deserialize)]
pub struct Table {
    #[serde(flatten)]
    origin: Origin,
    cpu: String,
    /// How many columns, from the left, say what was measured.
    labels: usize,
    columns: Vec<String>,
    rows: Vec<Vec<String>>,
}

pub fn line(cells: &[impl AsRef<str>]) -> String {
    format!("| {} |\n", cells.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(" | "))
}

pub fn table(columns: &[impl AsRef<str>], labels: usize, rows: &[Vec<String>]) -> String {
    let rule: String = (0..columns.len()).map(|column| if column < labels { "---|" } else { "--:|" }).collect();
    format!("{}|{rule}\n{}", line(columns), rows.iter().map(|row| line(row)).collect::<String>())
}

pub fn cells(row: &Row) -> Vec<String> {
    let ratio = |Ratio { median, lowest, highest }| format!("{median:.2} ({lowest:.2} to {highest:.2})");
    vec![
        row.subject.name.clone(),
        format!("{:.1}", row.ours),
        format!("{:.1}", row.upstream),
        row.other.map_or("-".into(), |speed| format!("{speed:.1}")),
        format!("{:.2}", row.memory),
        ratio(row.over_upstream),
        ratio(row.over_fastest),
    ]
}

pub fn headline(comparison: &Comparison) -> String {
    let columns = ["Work", "Against ggml's own backend", "Against the fastest peer", "Its weakest and strongest case"];
    table(&columns, 1, &summary::headline(comparison))
}

/// The families that have a row on some CPU.
pub fn families(comparisons: &[Comparison]) -> String {
    let has_row = |name: &str| comparisons.iter().flat_map(Comparison::rows).any(|row| row.subject.model == name);
    let measured = FAMILIES.into_iter().filter(|family| has_row(family.0));
    let rows: Vec<_> = measured.map(|(name, model)| vec![format!("`{name}`"), model.into()]).collect();
    table(&["Name", "Has the shape of"], 2, &rows)
}

fn describe(run: &Run) -> String {
    let peers: Vec<_> = run.peers.iter().map(|(name, version)| format!("{name} {version}").trim().to_owned()).collect();
    let mut rounds: Vec<_> = run.rows.iter().map(|row| row.rounds).collect();
    rounds.sort_unstable();
    rounds.dedup();
    let rounds = rounds.iter().map(usize::to_string).collect::<Vec<_>>().join(" or ");
    let plural = if rounds == "1" { "" } else { "s" };
    format!("{}, in {rounds} round{plural}, against {}.\n", run.origin, peers.join(" and "))
}

/// A CPU's heading, its means and all of its rows.
pub fn section(comparison: &Comparison) -> String {
    let Some((newest, earlier)) = comparison.runs.split_last() else { return String::new() };
    let mark = |index: usize| "†".repeat(earlier.len() - index);
    let mut rows = Vec::new();
    for (index, run) in comparison.runs.iter().enumerate() {
        rows.extend(run.rows.iter().map(|row| (row, mark(index))));
    }
    rows.sort_by_key(|(row, _)| {
        let Row { subject, .. } = row;
        let work = WORKS.iter().position(|work| work.0 == row.work()).unwrap_or(WORKS.len());
        let family = FAMILIES.iter().position(|family| family.0 == subject.model).unwrap_or(FAMILIES.len());
        // By length first, so that a batch of 16 follows one of 8.
        (work, family, &subject.model, subject.name.len(), &subject.name)
    });
    let marked = |(row, mark): (&Row, String)| {
        let mut cells = cells(row);
        cells[0] += &mark;
        cells
    };
    let rows: Vec<_> = rows.into_iter().map(marked).collect();

    let Machine { cpu, tier, threads, .. } = &comparison.machine;
    let mut parts =
        vec![format!("### {cpu}\n\nThe {tier} tier ran on {threads} threads. It was measured {}", describe(newest))];
    for (index, run) in earlier.iter().enumerate().rev() {
        parts.push(format!("The rows marked {} were measured {}", mark(index), describe(run)));
    }
    parts.extend((!summary::headline(comparison).is_empty()).then(|| headline(comparison)));
    parts.push(table(&COLUMNS, 1, &rows));
    parts.join("\n")
}

impl Table {
    pub fn markdown(&self) -> Result<String> {
        let Self { origin, cpu, labels, columns, rows } = self;
        for row in rows {
            ensure!(row.len() == columns.len(), "the row {row:?} does not have {} cells", columns.len());
        }
        Ok(format!("{}\nThis was measured on {cpu}, {origin}.\n", table(columns, *labels, rows)))
    }
}

#[test]
fn rows_of_an_earlier_run_are_marked_with_its_commit() {
    use crate::comparison::tests::comparison;
    let mut kept = comparison("first", &[("batch of 16 gemma", 2, 1), ("prompt gemma", 2, 1)]);
    kept.merge(comparison("second", &[("batch of 2 gemma", 3, 1)])).unwrap();
    let text = section(&kept);
    assert!(text.contains("It was measured on today at commit second"), "{text}");
    assert!(text.contains("marked † were measured on today at commit first"), "{text}");
    let names: Vec<_> = text.lines().filter_map(|line| line.split(" | ").find(|it| it.contains("gemma"))).collect();
    assert_eq!(names, ["| prompt gemma†", "| batch of 2 gemma", "| batch of 16 gemma†"]);
}
