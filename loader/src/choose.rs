//! The loader: its settings, and the walk from folders to one open variant.

use crate::host::Host;
use crate::report::{Candidate, Folder};
use crate::select::admit;
use crate::warnings::warnings;
use crate::{Cpu, Error, Overrides, Report, Tier, Variant, Verdict, binary, cpu_named, manifest, search};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

ggml_fat_platform::trial!(trial = self_test);

/// A file that merely fails to load does so again in the parent, where it gets its proper verdict.
fn self_test(file: &Path) -> Result<(), String> {
    Variant::open(file).map_or(Ok(()), |variant| variant.self_test()).map_err(|error| error.to_string())
}

/// The variant that won, and the account of why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The winner.
    pub variant: Variant,
    /// What became of every file.
    pub report: Report,
}

/// How to choose a variant. The `GGML_CPU_*` variables apply on top of what is set here.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    dir: Option<PathBuf>,
    force: String,
    max: String,
    disable: String,
    verify: bool,
    trial: Option<Duration>,
    quiet: bool,
}

/// What the winner is wanted for.
#[derive(Clone, Copy)]
enum Goal<'a> {
    /// Computing with no ggml.
    Kernels,
    /// A report in which every file that could run has been opened.
    Survey,
    /// Serving the ggml in this process.
    Ggml(&'a Host),
    /// A report for another CPU, for which nothing is opened.
    Model(&'a str, Cpu),
}

impl Loader {
    /// A generous limit for a [`trial`](Self::trial), which takes milliseconds.
    pub const TRIAL_LIMIT: Duration = Duration::from_secs(30);

    /// Searches `GGML_FAT_PATH`, beside the executable, beside the library that holds the loader, and `../lib`. The
    /// first folder with a usable variant supplies it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Searches only this folder.
    pub fn dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.dir = Some(folder.into());
        self
    }

    /// Takes this tier or none. `GGML_CPU_VARIANT`, if set, replaces it.
    pub fn force(mut self, tier: &str) -> Self {
        self.force = tier.into();
        self
    }

    /// Takes no tier that scores above this one.
    pub fn max(mut self, tier: &str) -> Self {
        self.max = tier.into();
        self
    }

    /// Rules out tiers and features, separated by commas.
    pub fn disable(mut self, names: &str) -> Self {
        self.disable.extend([",", names]);
        self
    }

    /// Opens only files whose SHA-256 is the one in their package's `ggml-fat-manifest.toml`.
    pub fn verify(mut self, verify: bool) -> Self {
        self.verify = verify;
        self
    }

    /// Tries each variant in a child process before opening it here. One that crashes, computes wrongly or takes
    /// longer than `limit` gives way to the next.
    pub fn trial(mut self, limit: Duration) -> Self {
        self.trial = Some(limit);
        self
    }

    /// Keeps warnings off stderr. They are still in the report.
    pub fn quiet(mut self, quiet: bool) -> Self {
        self.quiet = quiet;
        self
    }

    /// Opens the best variant for computing with no ggml. Files that rank below it are checked but not opened.
    pub fn load(&self) -> Result<Loaded, Error> {
        self.conclude(Goal::Kernels)
    }

    /// Makes the best variant, ours or upstream's, the CPU backend of the shared ggml in this process. Call it before
    /// anything else loads ggml's backends. It happens once: later calls return the first winner.
    pub fn register(&self) -> Result<Loaded, Error> {
        // The host is kept open too, or its registry could be unloaded and forget us.
        static REGISTERED: Mutex<Option<(Loaded, Host)>> = Mutex::new(None);
        let mut registered = REGISTERED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((loaded, _)) = &*registered {
            return Ok(loaded.clone());
        }
        let host = Host::find()?;
        let loaded = self.conclude(Goal::Ggml(&host))?;
        *registered = Some((loaded.clone(), host));
        Ok(loaded)
    }

    /// Opens and scores every variant that could run, ours or upstream's, and closes them again. Finding none is
    /// not an error here: the report says why.
    pub fn probe(&self) -> Result<Report, Error> {
        Ok(self.walk(Goal::Survey)?.1)
    }

    /// What would be chosen on another CPU, given as [`cpu_named`] takes it. Files are checked but not opened.
    pub fn probe_as(&self, cpu: &str) -> Result<Report, Error> {
        Ok(self.walk(Goal::Model(cpu, cpu_named(cpu)?))?.1)
    }

    fn conclude(&self, goal: Goal<'_>) -> Result<Loaded, Error> {
        let (variant, report) = self.walk(goal)?;
        let Some(variant) = variant else { return Err(Error::NoVariant(report.into())) };
        for warning in report.warnings.iter().filter(|_| !self.quiet) {
            // Unlike eprintln, this survives a closed stderr.
            let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("ggml-fat: {warning}\n").as_bytes());
        }
        Ok(Loaded { variant, report })
    }

    fn overrides(&self, cpu: Cpu) -> Result<Overrides, Error> {
        let (mut all, user) = (Overrides::parse(&self.force, &self.max, &self.disable)?, Overrides::from_env()?);
        all.force = user.force.or(all.force);
        all.max = all.max.into_iter().chain(user.max).min_by_key(|tier| tier.score());
        all.disabled_tiers.extend(user.disabled_tiers);
        all.disabled_features = all.disabled_features.iter().chain(user.disabled_features.iter()).collect();
        all.validate(cpu)?;
        Ok(all)
    }

    fn walk(&self, goal: Goal<'_>) -> Result<(Option<Variant>, Report), Error> {
        let (cpu_name, cpu) = match goal {
            Goal::Model(name, cpu) => (name.into(), cpu),
            _ => (Cpu::brand(), Cpu::current()),
        };
        let overrides = self.overrides(cpu)?;
        let mut report = Report { cpu_name, cpu, folders: Vec::new(), candidates: Vec::new(), warnings: Vec::new() };
        let named = self.dir.clone().map_or_else(search::named_folders, |folder| vec![folder]);
        let defaults = self.dir.is_none().then(search::default_folders).into_iter().flatten();
        let mut variant = None;
        for folder in named.iter().cloned().chain(defaults) {
            if report.folders.iter().all(|seen| seen.path != folder) {
                variant = self.judge_folder(folder, goal, &overrides, &mut report);
            }
            if report.winner().is_some() {
                break;
            }
        }
        report.warnings = warnings(&report, &overrides, &named);
        Ok((variant, report))
    }

    fn judge_folder(
        &self,
        path: PathBuf,
        goal: Goal<'_>,
        overrides: &Overrides,
        report: &mut Report,
    ) -> Option<Variant> {
        let (files, problem) = match search::candidates(&path) {
            Ok(files) if files.is_empty() => (files, Some(format!("holds no {}", Tier::file_name_for("<tier>")))),
            Ok(files) => (files, None),
            Err(cause) => (Vec::new(), Some(format!("cannot be read: {cause}"))),
        };
        let (mut winner, mut variant) = (None, None);
        for (path, tier) in files {
            let mut judge = || {
                binary::check(&path).map_err(Verdict::Damaged)?;
                let tier = tier.ok_or(Verdict::UnknownTier)?;
                admit(report.cpu, overrides, tier)?;
                if winner.is_none() || matches!(goal, Goal::Survey | Goal::Model(..)) {
                    let opened = self.open(&path, tier, goal)?;
                    variant = variant.take().or(opened);
                }
                let verdict = winner.map_or(Verdict::Selected, Verdict::Outranked);
                winner.get_or_insert(tier);
                Ok(verdict)
            };
            let (Ok(verdict) | Err(verdict)) = judge();
            report.candidates.push(Candidate { path, tier, verdict });
        }
        report.folders.push(Folder { path, problem });
        variant
    }

    fn open(&self, path: &Path, tier: &'static Tier, goal: Goal<'_>) -> Result<Option<Variant>, Verdict> {
        if self.verify {
            manifest::verify(path).map_err(Verdict::Damaged)?;
        }
        if matches!(goal, Goal::Model(..)) {
            return Ok(None);
        }
        if let Some(limit) = self.trial {
            trial(limit, path).map_err(Verdict::FailedTrial)?;
        }
        let variant = Variant::map(path, tier)?;
        match goal {
            Goal::Kernels if variant.api().is_none() => return Err(Verdict::NeedsGgml),
            Goal::Kernels => drop(variant.context(1).map_err(|_| Verdict::Unloadable("failed to initialise".into()))?),
            Goal::Ggml(host) => host.register(&variant)?,
            Goal::Survey | Goal::Model(..) => variant.check_score()?,
        }
        Ok(Some(variant))
    }
}
