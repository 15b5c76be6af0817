//! The loader: its settings, and the walk from folders to one open variant.

use crate::report::{Candidate, Folder};
use crate::select::admit;
use crate::{Cpu, Error, Overrides, Report, Tier, Variant, Verdict, elf, search, select};
use ggml_fat_tiers::OURS;
use std::path::{Path, PathBuf};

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
    quiet: bool,
}

/// What the winner is wanted for.
#[derive(Clone, Copy)]
enum Goal {
    /// Computing with no ggml.
    Kernels,
    /// A report in which every file that could run has been opened.
    Survey,
}

impl Loader {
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

    /// Keeps warnings off stderr. They are still in the report.
    pub fn quiet(mut self, quiet: bool) -> Self {
        self.quiet = quiet;
        self
    }

    /// Opens the best variant for computing with no ggml. Files that rank below it are checked but not opened.
    pub fn load(&self) -> Result<Loaded, Error> {
        self.conclude(Goal::Kernels)
    }

    /// Opens and scores every variant that could run, ours or upstream's, and closes them again. Finding none is
    /// not an error here: the report says why.
    pub fn probe(&self) -> Result<Report, Error> {
        Ok(self.walk(Goal::Survey)?.1)
    }

    fn conclude(&self, goal: Goal) -> Result<Loaded, Error> {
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

    fn walk(&self, goal: Goal) -> Result<(Option<Variant>, Report), Error> {
        let (cpu_name, cpu) = (Cpu::brand(), Cpu::current());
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

    fn judge_folder(&self, path: PathBuf, goal: Goal, overrides: &Overrides, report: &mut Report) -> Option<Variant> {
        let (files, problem) = match search::candidates(&path) {
            Ok(files) if files.is_empty() => (files, Some("holds no libggml-cpu-<tier>.so".into())),
            Ok(files) => (files, None),
            Err(cause) => (Vec::new(), Some(format!("cannot be read: {cause}"))),
        };
        let (mut winner, mut variant) = (None, None);
        for (path, tier) in files {
            let mut judge = || {
                elf::check(&path).map_err(Verdict::Damaged)?;
                let tier = tier.ok_or(Verdict::UnknownTier)?;
                admit(report.cpu, overrides, tier)?;
                if winner.is_none() || matches!(goal, Goal::Survey) {
                    variant.get_or_insert(self.open(&path, tier, goal)?);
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

    fn open(&self, path: &Path, tier: &'static Tier, goal: Goal) -> Result<Variant, Verdict> {
        let variant = Variant::map(path, tier)?;
        match goal {
            Goal::Kernels if variant.api().is_none() => return Err(Verdict::NeedsGgml),
            Goal::Kernels => drop(variant.context(1).map_err(|_| Verdict::Unloadable("failed to initialise".into()))?),
            Goal::Survey if variant.own_score() == 0 => {
                return Err(Verdict::Unloadable("scores 0, so it refuses this CPU or this process's ggml".into()));
            }
            Goal::Survey => {}
        }
        Ok(variant)
    }
}

/// What a user should hear of, once there is a winner. `named` are the folders that someone asked for.
fn warnings(report: &Report, overrides: &Overrides, named: &[PathBuf]) -> Vec<String> {
    let Some((winner, selected)) = report.winner().zip(report.selected()) else { return Vec::new() };
    let passed_over = report.folders.iter().filter(|folder| winner.path.parent() != Some(&folder.path));
    let folders = passed_over.filter(|folder| named.contains(&folder.path)).map(|Folder { path, problem }| {
        let problem = problem.as_deref().unwrap_or("has no usable variant");
        format!("{} names {}, which {problem}", search::PATH, path.display())
    });
    let faulty = report.candidates.iter().filter(|file| file.verdict.is_fault());
    let mut warnings: Vec<_> =
        folders.chain(faulty.map(|file| format!("{} {}", file.path.display(), file.verdict))).collect();
    let above = |tier: &&Tier| tier.score() > selected.score();
    if let Some(best) = select(report.cpu, overrides, OURS).filter(above) {
        let cause = report.candidates.iter().rfind(|file| file.tier == Some(best));
        let cause = cause.map_or_else(|| "is missing".into(), |file| file.verdict.to_string());
        warnings.push(format!("using {selected}, but this CPU could run {best}: {} {cause}", best.file_name()));
    }
    let enabled = Cpu { xcr0: u64::MAX, ..report.cpu };
    if let Some((best, Err(lack))) = select(enabled, overrides, OURS).map(|best| (best, report.cpu.check(best))) {
        warnings.push(format!("using {selected}, but this CPU has the instructions for {best}: it {lack}"));
    }
    warnings
}
