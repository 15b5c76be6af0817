//! `ggml-fat status`: every ggml program here, and what computes in each.

use crate::output::{print, print_json, print_prose, word};
use crate::table::Table;
use dunce::simplified;
use ggml_fat_switch::{Row, State, status};
use serde_json::json;
use std::collections::BTreeSet;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ggml-fat status            look on PATH, and in the usual places
  ggml-fat status .venv      look only in one environment")]
pub struct Args {
    /// Programs, folders or environments [default: all that were switched, are on PATH, or lie where conda, Python, npm,
    /// Homebrew, ollama and LM Studio keep them]
    targets: Vec<PathBuf>,
    /// Print the rows as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let rows = status(&args.targets)?;
    if args.json {
        return print_json(&json!({}), &[("programs", serde_json::to_value(rows)?)]).map(|()| ExitCode::SUCCESS);
    }
    if rows.is_empty() {
        let advice = if args.targets.is_empty() { " To look elsewhere, name a program or a folder." } else { "" };
        return print_prose(&format!("No ggml program was found.{advice}"), "").map(|()| ExitCode::SUCCESS);
    }
    let mut table = Table::new(&["Computes with", "ggml", "Program"]);
    for row in &rows {
        let version = row.computing.as_ref().map_or("", |computing| &computing.ggml);
        // A target with several is told apart by the folders.
        let is_one_of_several = rows.iter().filter(|other| other.target == row.target).count() > 1;
        table.row([computes(row), version.into(), short(if is_one_of_several { &row.folder } else { &row.target })]);
    }
    print(table.aligned())?;
    advise(&rows, args.targets.is_empty()).map(|()| ExitCode::SUCCESS)
}

fn computes(row: &Row) -> String {
    match row.state {
        State::Switched => {
            format!("ggml-fat, {}", row.computing.as_ref().and_then(|it| it.tier.as_deref()).unwrap_or_default())
        }
        State::Own => "its own backend".into(),
        State::Undone => "its own: undone by an upgrade".into(),
        State::Damaged => "nothing: our file is damaged".into(),
        State::Uninstalled => "nothing: uninstalled".into(),
        State::Broken => "nothing: it fails".into(),
        State::BuiltIn => "its own, built in".into(),
        State::BuiltWithOurs => "ggml-fat, built in".into(),
    }
}

fn short(path: &Path) -> String {
    match std::env::home_dir().and_then(|home| Some(simplified(path).strip_prefix(home).ok()?.to_owned())) {
        Some(rest) => format!("~{MAIN_SEPARATOR}{}", rest.display()),
        None => simplified(path).display().to_string(),
    }
}

fn advise(rows: &[Row], is_everything: bool) -> anyhow::Result<()> {
    let advice = [
        (&[State::Undone, State::Damaged][..], "To mend what was undone or damaged:", "use", ""),
        (&[State::Own], "To switch the others:", "use", ""),
        (&[State::Uninstalled], "To clear what uninstalled programs left:", "use", " --undo"),
        (&[State::Broken], "To see why one fails:", "probe", ""),
    ];
    for (states, purpose, command, flag) in advice {
        let rows = rows.iter().filter(|row| states.contains(&row.state));
        let targets: BTreeSet<_> = rows.map(|row| if flag.is_empty() { &row.target } else { &row.folder }).collect();
        if !targets.is_empty() {
            print(format_args!("\n{purpose}"))?;
        }
        // What is left of a program that is gone may have no name to give.
        if is_everything && command == "use" && (targets.len() > 1 || targets.iter().any(|it| !it.exists())) {
            print("  ggml-fat use --all")?;
        } else {
            targets.iter().try_for_each(|target| print(format_args!("  ggml-fat {command} {}{flag}", word(target))))?;
        }
    }
    Ok(())
}
