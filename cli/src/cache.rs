//! `ggml-fat cache`: look after the installed packages.

use crate::output::{note, print, print_json};
use ggml_fat_packaging::{Cache, Package, PruneOptions, plain};
use indicatif::{DecimalBytes, HumanDuration};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    cache: Location,
    /// Print the packages as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Location {
    /// The cache's folder [default: ggml-fat in ~/.cache, or on Windows in %LOCALAPPDATA%]
    #[arg(long, value_name = "DIR", env = "GGML_FAT_CACHE", global = true)]
    cache: Option<PathBuf>,
}

impl Location {
    pub fn open(&self) -> ggml_fat_packaging::Result<Cache> {
        self.cache.as_deref().map_or_else(Cache::user, Cache::new)
    }
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the packages, most recently used first
    List,
    /// Hash every file, and report those that are changed, missing or extra
    Verify,
    /// Remove the packages that are not pinned, recently used, running, or the newest from their path or URL
    Prune {
        /// Spare what was used within this many days
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        keep_days: u32,
        /// Remove even the newest package from each path or URL
        #[arg(long)]
        including_newest: bool,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Keep a package from being pruned
    Pin {
        /// Its folder, or the start of its id
        package: String,
    },
    /// Let a package be pruned again
    Unpin {
        /// Its folder, or the start of its id
        package: String,
    },
}

fn label(package: &Package) -> String {
    let tier = package.id.split_once('-').map(|(_, tier)| format!(" (only {tier})")).unwrap_or_default();
    format!("{:.12}  {}{tier}", package.id, plain(&package.name))
}

fn describe(package: &Package) -> String {
    let age = (SystemTime::UNIX_EPOCH + Duration::from_secs(package.last_used)).elapsed().unwrap_or_default();
    let pinned = if package.pinned { ", pinned" } else { "" };
    format!("{}: {}, used {} ago{pinned}", label(package), DecimalBytes(package.bytes), HumanDuration(age))
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (cache, mut rows, mut is_damaged) = (args.cache.open()?, Vec::<(Value, String)>::new(), false);
    match &args.action {
        Action::List => {
            for package in cache.list()? {
                rows.push((serde_json::to_value(&package)?, describe(&package)));
            }
        }
        Action::Verify => {
            for (package, damage) in cache.verify()? {
                let mut json = serde_json::to_value(&package)?;
                json["damage"] = serde_json::to_value(&damage)?;
                let verdict = if damage.is_empty() { "intact" } else { "damaged; install it again to repair it" };
                let head = format!("{}: {verdict}", label(&package));
                rows.push((json, damage.iter().fold(head, |text, damage| format!("{text}\n  {damage}"))));
                is_damaged |= !damage.is_empty();
            }
        }
        &Action::Prune { keep_days, including_newest, dry_run } => {
            let mut options = PruneOptions::default();
            (options.keep, options.dry_run) = (Duration::from_hours(24 * u64::from(keep_days)), dry_run);
            options.including_newest = including_newest;
            for pruned in cache.prune(&options)? {
                let gone = || if dry_run { "would be removed" } else { "removed" }.into();
                let fate = pruned.spared.map_or_else(gone, |why| format!("kept, {}", String::from(why)));
                rows.push((serde_json::to_value(&pruned)?, format!("{}: {fate}", label(&pruned.package))));
            }
        }
        Action::Pin { package } | Action::Unpin { package } => {
            cache.set_pinned(package, matches!(args.action, Action::Pin { .. }))?;
            return Ok(ExitCode::SUCCESS);
        }
    }
    if args.json {
        print_json(&json!({ "packages": rows.into_iter().map(|(json, _)| json).collect::<Value>() }), &[])?;
    } else if rows.is_empty() {
        note("The cache is empty");
    } else {
        rows.iter().try_for_each(|(_, line)| print(line))?;
    }
    Ok(if is_damaged { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
