//! `ggml-fat use`: switch an installed program to ggml-fat, or put it back.

use crate::kit;
use crate::output::{complain, note, print, print_prose, word};
use anyhow::Context;
use dunce::simplified;
use ggml_fat_switch::{
    Backend, Change, Computing, Error, Hooks, Install, Kit, State, Target, mend, plan, status, switch, undo,
};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// What lines up under the text after a label.
pub const INDENT: &str = "          ";

#[derive(clap::Args)]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
#[command(after_help = "Examples:
  ggml-fat use llama-server          switch a program on PATH
  ggml-fat use .venv                 switch whatever an environment has
  ggml-fat use llama-server --undo   put every file back
  ggml-fat use --all                 switch all that `ggml-fat status` lists")]
pub struct Args {
    /// A program, its name on PATH, a folder, or a Python, conda or npm environment
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    target: Option<PathBuf>,
    /// Act on all that `status` lists, and clear what uninstalled programs left
    #[arg(long)]
    all: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Put every file back
    #[arg(long)]
    undo: bool,
    /// Add nothing to conda, Python or systemd that switches the program again after an upgrade
    #[arg(long, conflicts_with = "undo")]
    no_hooks: bool,
}

/// What has happened so far. Each ggml stands alone, so one that fails does not stop the next.
#[derive(Default)]
struct Tally {
    changed: bool,
    switched: bool,
    failed: bool,
    /// Several targets may reach one folder.
    folders: BTreeSet<PathBuf>,
}

impl Tally {
    fn attempt(&mut self, job: impl FnOnce(&mut Self) -> anyhow::Result<()>) {
        if let Err(error) = job(self) {
            complain(&error);
            self.failed = true;
        }
    }

    fn list(&mut self, changes: &[Change], args: &Args) -> anyhow::Result<()> {
        self.changed |= !changes.is_empty();
        changes.iter().try_for_each(|change| list(change, args.dry_run))
    }

    fn put_back(&mut self, folder: &Path, args: &Args) {
        self.attempt(|tally| tally.list(&undo(folder, args.dry_run)?, args));
    }

    /// Switches each ggml of a target.
    fn switch_all(&mut self, name: &Path, args: &Args) -> anyhow::Result<()> {
        let (mut target, mut mended) = (Target::find(name)?, Vec::new());
        for folder in target.switched_folders() {
            self.attempt(|_| Ok(mend(folder, args.dry_run).map(|changes| mended.extend(changes))?));
        }
        self.list(&mended, args)?;
        if !mended.is_empty() && args.dry_run {
            return print("It would then be switched anew.");
        } else if !mended.is_empty() {
            target = Target::find(name)?;
        }
        let (installs, kit) = match target.installs() {
            Err(ours @ Error::BuiltWithOurs(_)) => return print_prose(&format!("{ours}."), ""),
            installs => (installs?, kit::find()?),
        };
        for install in installs {
            if self.folders.insert(install.folder().into()) {
                self.attempt(|tally| tally.switch_one(&target, install, &kit, args));
            }
        }
        Ok(())
    }

    fn switch_one(&mut self, target: &Target, install: &Install, kit: &Kit, args: &Args) -> anyhow::Result<()> {
        let hooks = if args.no_hooks { Hooks::Omit } else { Hooks::Make };
        print(heading(install))?;
        if args.dry_run {
            return self.list(&plan(target, install, kit, hooks)?, args);
        }
        let done = switch(target, install, kit, hooks)?;
        self.switched |= !done.changes.is_empty();
        self.list(&done.changes, args)?;
        if done.turned_blas_off {
            print_prose("BLAS:     turned off, since it would take the prompts away from ggml-fat", INDENT)?;
        }
        print(format_args!("proved:   {}", computes(&done.computing)))
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut tally = Tally::default();
    match &args.target {
        Some(name) if args.undo => {
            Target::find(name)?.switched_folders().for_each(|folder| tally.put_back(folder, args));
        }
        Some(name) => tally.switch_all(name, args)?,
        None => {
            let mut names = BTreeSet::new();
            for row in status(&[])? {
                match row.state {
                    State::BuiltIn | State::BuiltWithOurs => {}
                    State::Uninstalled => tally.put_back(&row.folder, args),
                    _ if args.undo => tally.put_back(&row.folder, args),
                    _ if names.insert(row.target.clone()) => tally.attempt(|tally| tally.switch_all(&row.target, args)),
                    _ => {}
                }
            }
        }
    }
    let closing = match &args.target {
        _ if tally.switched => {
            "Programs that start from now on use ggml-fat. `ggml-fat bench` shows the gain, and --undo puts them back."
                .into()
        }
        _ if tally.changed || tally.failed => String::new(),
        Some(name) if args.undo => format!("nothing to undo: {} has not been switched", name.display()),
        None if args.undo => "nothing to undo: no program is switched".into(),
        None if tally.folders.is_empty() => "No ggml program was found. Name one: `ggml-fat use PROGRAM`.".into(),
        _ => "Nothing was left to do: it is switched already.".into(),
    };
    if !closing.is_empty() {
        print_prose(&closing, "")?;
    }
    Ok(if tally.failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// What a hook runs. The keeper has its library beside it, and never builds one.
pub fn keep(root: &Path, home: &Path, folder: &Path) -> anyhow::Result<ExitCode> {
    let kit = Kit::at(&std::env::current_exe().context("cannot find this program")?.with_file_name(""))?;
    let switched = ggml_fat_switch::keep(root, home, folder, &kit);
    let switched =
        switched.with_context(|| format!("an upgrade undid the switch; `ggml-fat use {}` tries again", word(root)))?;
    for folder in switched {
        note(format_args!("ggml-fat: switched {} again after an upgrade", simplified(&folder).display()));
    }
    Ok(ExitCode::SUCCESS)
}

fn list(change: &Change, dry_run: bool) -> anyhow::Result<()> {
    let (would, did, file, remark) = match change {
        Change::Add(file) => ("add", "added", file, String::new()),
        Change::Replace(file) => ("replace", "replaced", file, "keeping the original beside it".into()),
        Change::Update(file) => ("update", "updated", file, String::new()),
        Change::Hook(file, when) => {
            ("add", "added", file, format!("a hook that switches again after an upgrade; it runs {when}"))
        }
        Change::Remove(file) => ("remove", "removed", file, String::new()),
        Change::Restore(file) => ("restore", "restored", file, String::new()),
        Change::Recover(file) => {
            ("put back", "put back", file, "a whole library, but no record of its hash was left".into())
        }
        Change::Leave(file) => ("leave", "left", file, "which has been upgraded or removed since".into()),
    };
    let verb = if dry_run { format!("would {would}:") } else { format!("{did}:") };
    print(format_args!("{verb:<9} {}", simplified(file).display()))?;
    if remark.is_empty() { Ok(()) } else { print_prose(&format!("{INDENT}{remark}"), INDENT) }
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
