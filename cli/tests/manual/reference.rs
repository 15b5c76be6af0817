//! Makes `docs/commands.md` from `--help`.

use crate::PROGRAM;
use anyhow::{Result, ensure};
use ggml_fat_support::{Run, root};
use std::process::Command;

const INTRODUCTION: &str = "\
# Command reference

Use this page to look up a command or a flag. It is generated from `ggml-fat --help` and the help of each command.
The exit status is 0 on success, 1 if the job or a check failed, and 2 for bad usage.
";

/// The commands that a page of help lists. Each starts a line under a heading, and none of the other lists do so with a
/// word of small letters but the examples.
fn commands(help: &str) -> impl Iterator<Item = &str> {
    let names = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| name.starts_with(|c: char| c.is_ascii_lowercase()) && !["ggml-fat", "help"].contains(name))
}

fn sections(words: &[&str]) -> Result<String> {
    let mut command = Command::new(PROGRAM);
    // The help shows the values of variables.
    command.env_clear().args(&words[1..]).arg("--help");
    let help = command.passes()?.stdout;
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let level = "#".repeat(words.len().max(2));
    let mut text = format!("\n{level} {}\n\n```text\n{}\n```\n", words.join(" "), lines.join("\n"));
    for name in commands(&help) {
        text += &sections(&[words, &[name]].concat())?;
    }
    Ok(text)
}

pub fn is_current() -> Result<()> {
    let (path, text) = (root().join("docs/commands.md"), INTRODUCTION.to_owned() + &sections(&["ggml-fat"])?);
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs_err::write(&path, &text)?;
    }
    let advice = "UPDATE_MANUAL=1 cargo test -p ggml-fat --test manual reference";
    ensure!(fs_err::read_to_string(&path)? == text, "docs/commands.md is stale. Run: {advice}");
    Ok(())
}
