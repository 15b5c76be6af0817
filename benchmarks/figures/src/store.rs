//! What every file of results has in common: a format version, and the commit that was measured.

use anyhow::{Context as _, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};

pub const FORMAT: u64 = 1;

/// How the code that was measured relates to its commit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Tree {
    /// It was exactly that commit
    Clean,
    /// It had changes that were not committed
    Modified,
    /// The benchmark recorded no commit, and this is the nearest one in the history
    Nearest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Origin {
    /// The commit that was measured
    #[arg(long)]
    pub commit: String,
    /// How the code that was measured relates to that commit
    #[arg(long)]
    pub tree: Tree,
    /// The day of the measurement
    #[arg(long)]
    pub date: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { commit, tree, date } = self;
        match tree {
            Tree::Clean => write!(f, "on {date} at commit {commit}"),
            Tree::Modified => write!(f, "on {date} at commit {commit} with uncommitted changes"),
            Tree::Nearest => write!(f, "on {date} at about commit {commit}"),
        }
    }
}

/// A file's text, whatever an editor did to its start and its line endings.
pub fn text(path: &Path) -> Result<String> {
    Ok(fs_err::read_to_string(path)?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    let format = &serde_json::from_str::<serde_json::Value>(text)?["format"];
    ensure!(*format == FORMAT, "its format is {format}, and only {FORMAT} is known");
    Ok(serde_json::from_str(text)?)
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse(&text(path)?).with_context(|| format!("cannot use {}", path.display()))
}

pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    Ok(fs_err::write(path, serde_json::to_string_pretty(value)? + "\n")?)
}

/// The files of a folder that have this extension, in order.
pub fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths = fs_err::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

#[test]
fn another_format_is_refused() {
    let error = |text| parse::<serde_json::Value>(text).unwrap_err().to_string();
    assert_eq!(error(r#"{"format": 2}"#), "its format is 2, and only 1 is known");
    assert_eq!(error("[]"), "its format is null, and only 1 is known");
}
