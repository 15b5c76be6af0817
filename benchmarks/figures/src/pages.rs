//! Puts the figures into the manual, between `<!-- figures: NAME -->` and `<!-- end of figures -->`.

use crate::comparison::{Comparison, Machine};
use crate::markdown::{self, Table};
use crate::{chart, store};
use anyhow::{Context as _, Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const START: &str = "<!-- figures: ";
const END: &str = "<!-- end of figures -->";

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is two folders deep")
}

/// Has a file for each CPU.
pub fn comparisons_folder() -> PathBuf {
    root().join("benchmarks/results/compare")
}

/// The text with each of its blocks written anew. Their names are added to `used`.
fn fill(mut text: &str, blocks: &BTreeMap<String, String>, used: &mut BTreeSet<String>) -> Result<String> {
    let mut parts = Vec::new();
    while let Some((before, rest)) = text.split_once(&format!("\n{START}")) {
        let (name, rest) = rest.split_once(" -->").context("a comment is not closed")?;
        let block = blocks.get(name).with_context(|| format!("there are no figures named \"{name}\""))?;
        let end = rest.split_once(END).filter(|(old, _)| !old.contains(START));
        (_, text) = end.with_context(|| format!("the figures \"{name}\" are not followed by {END}"))?;
        parts.push(format!("{before}\n{START}{name} -->\n{block}\n{END}"));
        used.insert(name.to_owned());
    }
    Ok(parts.concat() + text)
}

/// The files that differ from what the results give, each with its right text.
pub fn stale() -> Result<Vec<(PathBuf, String)>> {
    let files = store::files(&comparisons_folder(), "json")?;
    let mut comparisons = files.iter().map(|path| store::load(path)).collect::<Result<Vec<Comparison>>>()?;
    comparisons.sort_by_key(|comparison| std::cmp::Reverse(comparison.rows().count()));
    let fullest = comparisons.first().context("no CPU has results")?;
    let Machine { cpu, threads, .. } = &fullest.machine;
    let caption = format!("Each figure is our speed divided by the other's, on {threads} threads of the {cpu}.\n");
    let mut blocks = BTreeMap::from([
        ("headline".to_owned(), format!("{}\n{caption}", markdown::headline(fullest))),
        ("families".to_owned(), markdown::families(&comparisons)),
        ("cpus".to_owned(), comparisons.iter().map(markdown::section).collect::<Vec<_>>().join("\n")),
    ]);
    for path in store::files(&root().join("benchmarks/results/tables"), "json")? {
        let table = store::load::<Table>(&path)?.markdown().with_context(|| format!("in {}", path.display()))?;
        blocks.insert(path.file_stem().unwrap_or_default().display().to_string(), table);
    }

    let (mut wanted, mut used) = (vec![(root().join("docs/performance.svg"), chart::draw(fullest))], BTreeSet::new());
    for path in [store::files(root(), "md")?, store::files(&root().join("docs"), "md")?].concat() {
        let text = fill(&store::text(&path)?, &blocks, &mut used).with_context(|| format!("in {}", path.display()))?;
        wanted.push((path, text));
    }
    for name in blocks.keys() {
        ensure!(used.contains(name), "no page has {START}{name} -->");
    }
    wanted.retain(|(path, text)| store::text(path).ok().as_ref() != Some(text));
    Ok(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_shows_the_results() {
        let paths: Vec<_> = stale().unwrap().into_iter().map(|(path, _)| path).collect();
        assert!(paths.is_empty(), "{paths:?} are stale. Run: cargo run -p ggml-fat-figures -- update");
    }

    #[test]
    fn only_the_text_between_the_marks_is_replaced() {
        let blocks = BTreeMap::from([("a".to_owned(), "new\n".to_owned())]);
        let fill = |text: String| fill(&text, &blocks, &mut BTreeSet::new()).map_err(|error| error.to_string());
        let page = |figures: &str| format!("before\n{START}a -->\n{figures}\n\n{END}\nafter\n");
        assert_eq!(fill(page("old").repeat(2)), Ok(page("new").repeat(2)));
        assert!(fill(page("old").replace("a -->", "b -->")).unwrap_err().contains("no figures named \"b\""));
        assert!(fill(page("old").replace(END, "") + &page("old")).unwrap_err().contains("not followed by"));
    }
}
