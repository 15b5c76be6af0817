//! Which libraries a run takes, and how their workers are started.

use crate::error::{Error, Result};
use crate::options::{Choice, OpsArgs};
use crate::process::{Launch, Worker};
use crate::protocol::{Refusal, Setup};
use crate::report::Section;
use ggml_fat_platform::{child, names};
use ggml_fat_tiers::{Cpu, Tier};
use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The library of ggml that has its tensors.
const BASE: &str = "ggml-base";

/// A library to run, with its empty part of the report.
pub(crate) struct Subject {
    pub section: Section,
    pub folder: PathBuf,
    pub launch: Launch,
}

/// Starts workers with one run's settings.
pub(crate) struct Launcher<'a> {
    pub args: &'a OpsArgs,
    pub threads: usize,
    pub seed: u64,
}

impl Launcher<'_> {
    /// The libraries that `choices` pick from each folder, best tier first, each tried once in a worker. One that was
    /// named and cannot run has a problem; one that merely lies there is skipped.
    pub fn subjects(&self, folders: &[PathBuf], choices: &[Choice]) -> Result<Vec<Subject>> {
        let all = choices.is_empty() || choices.contains(&Choice::All);
        let mut subjects = Vec::new();
        for (index, folder) in folders.iter().enumerate() {
            let present = tiers_in(folder)?;
            let mut wants_best = choices.contains(&Choice::Best);
            for tier in best_first(Tier::all()) {
                let named = choices.contains(&Choice::Tier(tier));
                if !(named || (all || wants_best) && present.contains(&tier)) {
                    continue;
                }
                let mut subject = self.try_out(folder, tier, false)?;
                let section = &mut subject.section;
                if index > 0 {
                    section.name = format!("{tier}@{}", index + 1);
                }
                if named {
                    section.problem = section.problem.take().or(section.skipped.take());
                }
                wants_best &= section.skipped.is_some();
                if all || section.skipped.is_none() {
                    subjects.push((Reverse(tier.score()), subject));
                }
            }
        }
        subjects.sort_by_key(|(score, _)| *score);
        Ok(subjects.into_iter().map(|(_, subject)| subject).collect())
    }

    /// The best library in `folder`, to stand in for the reference.
    pub fn reference(&self, folder: &Path) -> Result<Subject> {
        for tier in tiers_in(folder)? {
            let subject = self.try_out(folder, tier, true)?;
            if let Some(problem) = &subject.section.problem {
                return Err(Error::Failed(format!("the reference is of no use: {problem}")));
            }
            if subject.section.skipped.is_none() {
                return Ok(subject);
            }
        }
        Err(Error::Failed(format!("no variant in {} can run here, so it cannot be the reference", folder.display())))
    }

    fn try_out(&self, folder: &Path, tier: &'static Tier, is_reference: bool) -> Result<Subject> {
        let library = std::path::absolute(folder.join(tier.file_name())).map_err(Error::io("find", folder))?;
        let launch = self.launch(&library, is_reference)?;
        let mut section = Section::new(tier, &library);
        // Under a wrapper, only the worker knows what CPU it has.
        let lack = Cpu::current().check(tier).err().filter(|_| self.args.wrap.is_none());
        match lack.map_or_else(|| Worker::new(&launch).start(), |lack| Err(Refusal::Unrunnable(lack.to_string()))) {
            Ok(description) => section.description = description,
            Err(Refusal::Unrunnable(why)) => section.skipped = Some(why),
            Err(Refusal::Broken(why)) => section.problem = Some(why),
        }
        Ok(Subject { section, folder: folder.into(), launch })
    }

    fn launch(&self, library: &Path, is_reference: bool) -> Result<Launch> {
        let args = self.args;
        let chosen = args.ggml.as_deref().filter(|_| !is_reference);
        let base = match chosen {
            Some(folder) => {
                let absent = || Error::Failed(format!("{} holds no {}", folder.display(), names::library(BASE)));
                Some(base_near(folder).ok_or_else(absent)?)
            }
            None => library.parent().and_then(base_near),
        };
        let mut command =
            child::own_command().map_err(|cause| Error::Failed(format!("cannot find ggml-fat: {cause}")))?;
        if let Some(runtime) = base.as_deref().and_then(Path::parent).and_then(child::with_runtime_in) {
            command.splice(..command.len().saturating_sub(1), runtime);
        }
        let wrapper = shlex::split(args.wrap.as_deref().unwrap_or_default());
        let wrapper = wrapper.ok_or_else(|| Error::Usage("--wrap has an unclosed quote".into()))?;
        command.splice(..0, wrapper.into_iter().map(OsString::from));
        let setup = Setup {
            library: library.into(),
            base: base.map(Into::into),
            through_ggml: chosen.is_some(),
            is_reference,
            tight: args.wrap.is_none(),
            threads: self.threads,
            seed: self.seed,
            cache: args.cache().map(Into::into),
        };
        Ok(Launch { command, setup, limit: args.timeout, plans: None })
    }
}

fn best_first(tiers: impl Iterator<Item = &'static Tier>) -> Vec<&'static Tier> {
    let mut tiers: Vec<_> = tiers.collect();
    tiers.sort_by_key(|tier| Reverse(tier.score()));
    tiers
}

fn tiers_in(folder: &Path) -> Result<Vec<&'static Tier>> {
    folder.read_dir().map_err(Error::io("read the folder", folder))?;
    let tiers = best_first(Tier::all().filter(|tier| folder.join(tier.file_name()).symlink_metadata().is_ok()));
    if tiers.is_empty() {
        return Err(Error::Failed(format!("{} holds no {}", folder.display(), names::library("ggml-cpu-<tier>"))));
    }
    Ok(tiers)
}

/// The libggml-base in a folder or up to two levels above it, as in Debian's `ggml/backends0`.
fn base_near(folder: &Path) -> Option<PathBuf> {
    let is_base = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        names::library_stem(&name).is_some_and(|name| name.starts_with(BASE)) && path.is_file()
    };
    let within = |folder: &Path| folder.read_dir().ok()?.flatten().map(|entry| entry.path()).filter(is_base).min();
    folder.canonicalize().ok()?.ancestors().take(3).find_map(within)
}
