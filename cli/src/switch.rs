//! `ggml-fat use`: switch an installed program to the variants, or put it back.

use crate::kit;
use crate::output::{note, print};
use dunce::simplified;
use ggml_fat_switch::{Backend, Change, Computing, Install, Target, plan, switch, undo};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A program, its name on PATH, a folder, or a Python, conda or npm environment
    target: PathBuf,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Put every file back
    #[arg(long)]
    undo: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let target = Target::find(&args.target)?;
    let outcomes: Vec<_> = if args.undo {
        target.switched_folders().map(|folder| report(put_back(folder, args.dry_run))).collect()
    } else {
        let (installs, kit) = (target.installs()?, kit::find()?);
        let one = |install| {
            print(heading(install))?;
            if args.dry_run {
                return list(&plan(&target, install, &kit)?, true);
            }
            let (changes, computing) = switch(&target, install, &kit)?;
            list(&changes, false)?;
            print(format_args!("proved:   {}", computes(&computing)))
        };
        installs.iter().map(|install| report(one(install))).collect()
    };
    if outcomes.is_empty() {
        print(format_args!("nothing to undo: {} has not been switched", args.target.display()))?;
    } else if !args.undo && !args.dry_run && outcomes.contains(&true) {
        print(
            "Programs that start from now on use ggml-fat. `ggml-fat bench` shows the gain, and --undo puts them back.",
        )?;
    }
    Ok(if outcomes.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Each ggml stands alone, so one that fails does not stop the next.
fn report(outcome: anyhow::Result<()>) -> bool {
    outcome.inspect_err(|error| note(format_args!("ggml-fat: {error:#}"))).is_ok()
}

fn put_back(folder: &Path, dry_run: bool) -> anyhow::Result<()> {
    list(&undo(folder, dry_run)?, dry_run)
}

fn list(changes: &[Change], dry_run: bool) -> anyhow::Result<()> {
    changes.iter().try_for_each(|change| {
        let (would, did, file, remark) = match change {
            Change::Add(file) => ("add", "added", file, ""),
            Change::Replace(file) => ("replace", "replaced", file, ", keeping the original"),
            Change::Remove(file) => ("remove", "removed", file, ""),
            Change::Restore(file) => ("restore", "restored", file, ""),
            Change::Leave(file) => ("leave", "left", file, ", which has been upgraded or removed since"),
        };
        let verb = if dry_run { format!("would {would}:") } else { format!("{did}:") };
        print(format_args!("{verb:<9} {}{remark}", simplified(file).display()))
    })
}

/// Names a ggml, and how it gets its CPU backend.
pub fn heading(install: &Install) -> String {
    let (how, what) = match &install.backend {
        Backend::Linked(file) => ("is linked to", file),
        Backend::Loaded(folder) => ("loads its backends from", folder),
    };
    format!(
        "ggml:     {}\n          {how} {}",
        simplified(install.registry.as_ref().unwrap_or(&install.base)).display(),
        simplified(what).display()
    )
}

/// Says whose library computes.
pub fn computes(computing: &Computing) -> String {
    let whose = match (&computing.release, &computing.tier) {
        (Some(release), Some(tier)) => format!("ggml-fat {release}, tier {tier}"),
        _ => "the program's own backend".into(),
    };
    let blas = if computing.blas { "\n          but a BLAS backend takes the large matrix products" } else { "" };
    format!(
        "ggml {} computes with {whose}\n          in {}{blas}",
        computing.ggml,
        simplified(&computing.library).display()
    )
}
