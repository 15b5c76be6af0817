//! The means that the README and the chart show.

use crate::comparison::{Comparison, Row};

/// Today's model families, by their names in `benchmarks/compare`, and the models whose shapes they have.
pub const FAMILIES: [(&str, &str); 12] = [
    ("experts", "Qwen3-30B-A3B"),
    ("experts-skewed", "Qwen3-30B-A3B, skewed router"),
    ("delta", "Qwen3.5-4B"),
    ("delta-experts", "Qwen3.5-35B-A3B"),
    ("gpt-oss", "gpt-oss-20b"),
    ("latent", "GLM-4.7-Flash"),
    ("gemma", "Gemma 3 1B"),
    ("gemma4", "Gemma 4 26B-A4B"),
    ("nemotron", "Nemotron 3 Nano"),
    ("rwkv", "RWKV-7 1.5B"),
    ("mamba", "Mamba 2"),
    ("shortconv", "LFM2"),
];

/// The first word of a row's name, and what the manual calls that work.
pub const WORKS: [(&str, &str); 3] =
    [("prompt", "Reading a prompt"), ("batch", "Batches of 2 to 16 tokens"), ("generate", "Generating text")];

/// The rows of the families that do this work.
pub fn rows<'a>(comparison: &'a Comparison, work: &'a str) -> impl Iterator<Item = &'a Row> {
    comparison.rows().filter(move |row| row.work() == work && FAMILIES.iter().any(|it| it.0 == row.subject.model))
}

/// The geometric mean, if there are any ratios.
pub fn mean(ratios: impl IntoIterator<Item = f64>) -> Option<f64> {
    let logarithms: Vec<_> = ratios.into_iter().map(f64::ln).collect();
    (!logarithms.is_empty()).then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

/// The README's table. It counts only the rows that had both peers, so that its columns describe the same work.
pub fn headline(comparison: &Comparison) -> Vec<Vec<String>> {
    let line = |(work, title): (&str, &str)| {
        let rows: Vec<_> = rows(comparison, work).filter(|row| row.other.is_some()).collect();
        let fastest = || rows.iter().map(|row| row.over_fastest.median);
        Some(vec![
            title.to_owned(),
            format!("{:.1}", mean(rows.iter().map(|row| row.over_upstream.median))?),
            format!("**{:.2}**", mean(fastest())?),
            format!("{:.2} to {:.2}", fastest().reduce(f64::min)?, fastest().reduce(f64::max)?),
        ])
    };
    WORKS.into_iter().filter_map(line).collect()
}

#[test]
fn the_headline_is_the_geometric_mean_of_the_families_that_had_both_peers() {
    let rows = [("prompt experts", 4, 2), ("prompt gemma", 16, 2), ("prompt mamba", 99, 0), ("prompt dense", 99, 2)];
    let comparison = crate::comparison::tests::comparison("commit", &rows);
    assert_eq!(headline(&comparison), [["Reading a prompt", "8.0", "**4.00**", "2.00 to 8.00"]]);
}
