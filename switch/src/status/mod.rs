//! What computes in each ggml on the machine, and whether a switch still holds.

mod places;

use crate::folder::Traces;
use crate::{Computing, Error, Install, Result, Target, examine, remembered, search};
use ggml_fat_platform::usage;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// How a ggml stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Ours computes.
    Switched,
    /// Its own backend computes, and it has not been switched.
    Own,
    /// It was switched, and an upgrade has brought its own backend back.
    Undone,
    /// A file of ours is damaged or gone, so it cannot run.
    Damaged,
    /// The program is gone, and has left something of ours.
    Uninstalled,
    /// It cannot compute, for a cause that is not ours.
    Broken,
    /// Its CPU backend is not a library of its own, and cannot be switched.
    BuiltIn,
    /// The same, but that backend is ours.
    BuiltWithOurs,
}

/// One ggml, or what is left of one.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    /// What to give `use` for it.
    pub target: PathBuf,
    /// The folder of its CPU backend, or the file that has ggml built in.
    pub folder: PathBuf,
    /// How it stands.
    pub state: State,
    /// What computes in it.
    pub computing: Option<Computing>,
    /// Why nothing does.
    pub error: Option<String>,
    /// Its libraries, if they were found.
    #[serde(skip)]
    pub install: Option<Install>,
}

impl Row {
    fn new(target: PathBuf, folder: PathBuf, state: State) -> Self {
        Self { target, folder, state, computing: None, error: None, install: None }
    }
}

/// A row for each ggml of `targets`; with none, for each that was switched, is on `PATH`, or lies in a usual place.
pub fn status(targets: &[PathBuf]) -> Result<Vec<Row>> {
    let switches = if targets.is_empty() { remembered::all() } else { Vec::new() };
    // Other programs may still use the ggml of one that is gone.
    let switched = switches.iter().map(|switch| if switch.target.exists() { &switch.target } else { &switch.folder });
    let mut names: Vec<_> = switched.chain(targets).cloned().collect();
    if targets.is_empty() {
        names.extend(places::all());
    }
    let mut seen = BTreeSet::new();
    names.retain(|name| seen.insert(name.clone()));
    let mut found = Vec::new();
    for target in in_parallel(&names, |name| Target::find(name)) {
        // A usual place may be empty, or closed to this user.
        found.extend(target.map(Some).or_else(|error| if targets.is_empty() { Ok(None) } else { Err(error) })?);
    }
    let mut rows = rows_of(&found);
    for switch in switches {
        if !rows.iter().any(|row| row.folder == switch.folder) {
            rows.extend(remains(switch.target, switch.folder));
        }
    }
    rows.sort_by(|a, b| (&a.target, &a.folder).cmp(&(&b.target, &b.folder)));
    Ok(rows)
}

/// The targets' rows. A ggml that several share has one, under the first.
pub fn rows_of(targets: &[Target]) -> Vec<Row> {
    let mut seen = BTreeSet::new();
    let installs = targets.iter().flat_map(|target| target.installs.iter().map(move |install| (target, install)));
    let installs: Vec<_> = installs.filter(|(_, install)| seen.insert(install.folder().to_owned())).collect();
    let mut rows = in_parallel(&installs, |(target, install)| examined(target, install));
    for target in targets {
        let others = target.switched_folders().filter(|&folder| seen.insert(folder.into()));
        rows.extend(others.filter_map(|folder| remains(target.path.clone(), folder.into())));
        let (file, state) = match target.installs() {
            Err(Error::Static(file) | Error::Undivided(file)) => (file, State::BuiltIn),
            Err(Error::BuiltWithOurs(file)) => (file, State::BuiltWithOurs),
            _ => continue,
        };
        // A program's neighbours are other programs.
        let is_its = target.program.is_none() || target.is_part(&file) || !search::stem(&file).is_empty();
        rows.extend((is_its && seen.insert(file.clone())).then(|| Row::new(target.path.clone(), file, state)));
    }
    rows
}

fn examined(target: &Target, install: &Install) -> Row {
    let (outcome, was_switched) = (examine(install), target.switched.contains(install.folder()));
    let state = match &outcome {
        Ok(computing) if computing.tier.is_some() => State::Switched,
        Ok(_) if was_switched => State::Undone,
        Ok(_) => State::Own,
        Err(_) if Traces::of(install.folder()).is_ok_and(|traces| traces.are_damaged()) => State::Damaged,
        Err(_) => State::Broken,
    };
    let (error, row) =
        (outcome.as_ref().err().map(Error::to_string), Row::new(target.path.clone(), install.folder().into(), state));
    Row { computing: outcome.ok(), error, install: Some(install.clone()), ..row }
}

/// The row for a folder that was switched, and in which no ggml is found now. None if it is part of one that the target
/// does not reach.
fn remains(target: PathBuf, folder: PathBuf) -> Option<Row> {
    let traces = Traces::of(&folder).ok()?;
    let state =
        if traces.are_damaged() { State::Damaged } else { traces.are_abandoned().then_some(State::Uninstalled)? };
    Some(Row::new(target, folder, state))
}

/// Maps the items on a thread for each CPU, and keeps their order.
fn in_parallel<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let next = AtomicUsize::new(0);
    let claims = || std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < items.len());
    let worker = || claims().map(|index| (index, work(&items[index]))).collect::<Vec<_>>();
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..usage::cpus().min(items.len())).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
