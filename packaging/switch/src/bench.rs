//! Timing a model before and after, with no file changed, whether or not the program has been switched.

use crate::child::{self, Computing, Job, Pass, Route, Task};
use crate::error::IoContext;
use crate::mirror::Mirror;
use crate::search::stem;
use crate::target::files_in;
use crate::{Backend, Error, Install, Kit, Result, Target, binary, ollama};
use ggml_fat_packaging::{Event, Progress};
use ggml_fat_platform::{redirect, usage};
use ggml_fat_tiers::{Cpu, OURS, Overrides, Tier};
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What runs a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    /// llama.cpp. Its prompt is measured in tokens.
    Llama,
    /// whisper.cpp. Its prompt is the encoder's sound, measured in seconds.
    Whisper,
    /// The engine that ollama has besides llama.cpp. Its prompt is measured in tokens.
    Ollama,
}

/// How to time.
#[derive(Clone, Debug)]
pub struct BenchOptions {
    /// A GGUF language model, or a whisper.cpp model.
    pub model: PathBuf,
    /// By default, one for each core.
    pub threads: Option<NonZeroUsize>,
    /// How often each side runs.
    pub rounds: NonZeroUsize,
    /// Whether to time the other tiers too.
    pub tiers: bool,
}

/// One side's medians.
#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    /// The library that was timed.
    #[serde(flatten)]
    pub computing: Computing,
    /// The prompt's [units](Engine) in a second.
    pub prompt: f64,
    /// Tokens in a second.
    pub generation: f64,
    /// Resident bytes, with the mapped model.
    pub peak_memory: u64,
    /// Of the generation's text; none in an ollama that has no llama.cpp library.
    pub perplexity: Option<f64>,
}

/// How often both sides found the same token the likeliest.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Agreement {
    /// The steps where they did.
    pub same: usize,
    /// All steps.
    pub of: usize,
}

/// The speed of one tier with one number of threads.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    /// The tier's name.
    pub tier: String,
    /// The number of threads.
    pub threads: usize,
    /// As in [`Figures`].
    pub prompt: f64,
    /// As in [`Figures`].
    pub generation: f64,
}

/// What was measured.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the options and the types say what these are")]
pub struct Bench {
    pub cpu: String,
    pub engine: Engine,
    pub model: PathBuf,
    pub threads: usize,
    pub rounds: usize,
    pub before: Figures,
    pub after: Figures,
    pub agreement: Agreement,
    /// The chosen tier with each number of threads, fewest first; empty if a number was asked for.
    pub scaling: Vec<Setting>,
    pub settings: Vec<Setting>,
}

impl Bench {
    /// The setting with the highest product of its two speeds, so that neither outweighs the other.
    pub fn best(&self) -> Option<&Setting> {
        self.settings.iter().max_by(|a, b| (a.prompt * a.generation).total_cmp(&(b.prompt * b.generation)))
    }
}

impl Engine {
    fn of(model: &Path) -> Result<Self> {
        let mut magic = Vec::new();
        File::open(model).and_then(|file| file.take(4).read_to_end(&mut magic)).cannot("read", model)?;
        match &*magic {
            b"GGUF" => Ok(Self::Llama),
            b"lmgg" => Ok(Self::Whisper),
            _ => Err(Error::Unusable {
                path: model.into(),
                fault: "is neither a GGUF file nor a whisper.cpp model".into(),
            }),
        }
    }

    /// The first ggml that has this engine's library, and that library; or else the same for an ollama.
    fn find(self, target: &Target) -> Result<(&Install, PathBuf)> {
        let name = if self == Self::Llama { "llama" } else { "whisper" };
        let is_engine =
            |file: &PathBuf| stem(file).starts_with(name) && binary::exports(file, &format!("{name}_decode"));
        let found = target.installs()?.iter().find_map(|install| {
            let beside = files_in(install.registry.as_ref()?.parent()?);
            Some((install, target.linked.iter().cloned().chain(beside).find(is_engine)?))
        });
        let found = found.or_else(|| ollama::find(target).filter(|_| self == Self::Llama));
        let fault = format!("has no shared {name}.cpp library to run this model with; time it under `ggml-fat run`");
        found.ok_or_else(|| Error::Unusable { path: target.path.clone(), fault })
    }
}

/// Runs the model on the program's own CPU backend and on the kit in turn, each time in a new process.
pub fn bench(target: &Target, kit: &Kit, options: &BenchOptions, progress: Progress) -> Result<Bench> {
    let engine = Engine::of(&options.model)?;
    let (install, library) = engine.find(target)?;
    install.check(target, kit)?;
    let (threads, rounds) = (options.threads.map_or_else(usage::cores, usize::from), options.rounds.get());
    let job = Job { engine, library, model: options.model.clone(), threads };
    let counts = options.threads.map_or_else(|| thread_counts(threads, usage::cpus()), |_| vec![threads]);
    let grid = if options.tiers { grid(kit, &counts, threads) } else { Vec::new() };
    let (done, total) = (Cell::new(0), (2 * rounds + counts.len() - 1 + grid.len()) as u64);
    let pass = |what: String, side: Option<&Kit>, job: &Job, prepare: &dyn Fn(&mut Command) -> Result<()>| {
        progress(Event::Step { step: "bench", message: format!("[{}/{total}] {what}", done.get() + 1) });
        progress(Event::Progress { done: done.replace(done.get() + 1), total: Some(total) });
        one_pass(install, side, job.clone(), prepare).map_err(|cause| Error::Child(format!("{what}: {cause}")))
    };
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        before.push(pass("The program's own backend".into(), None, &job, &|command| {
            without_ours(command);
            Ok(())
        })?);
        after.push(pass("ggml-fat".into(), Some(kit), &job, &|command| kit.serve(command))?);
        for (pass, is_ours) in [(&before[0], false), (&after[0], true)] {
            if pass.computing.tier.is_some() != is_ours {
                let fault = "computed in place of the library that was to be timed".into();
                return Err(Error::Unusable { path: pass.computing.library.clone(), fault });
            }
        }
    }
    let (engine, pairs) = (after[0].engine, || before[0].likeliest.iter().zip(&after[0].likeliest));
    let agreement = Agreement { same: pairs().filter(|(a, b)| a == b).count(), of: pairs().count() };
    let (mut before, after) = (Figures::of(&before), Figures::of(&after));
    // In a switched program it was loaded from where the original is kept.
    if let Backend::Linked(file) = &install.backend {
        before.computing.library.clone_from(file);
    }
    let time = |tier: &str, threads: usize| {
        let force = |command: &mut Command| kit.serve(command.env(Overrides::FORCE, tier));
        let timed = pass(format!("{tier}, threads: {threads}"), Some(kit), &Job { threads, ..job.clone() }, &force)?;
        Ok(Setting { tier: tier.into(), threads, prompt: timed.prompt, generation: timed.generation })
    };
    let tier = after.computing.tier.clone().unwrap_or_default();
    let known = Setting { tier: tier.clone(), threads, prompt: after.prompt, generation: after.generation };
    let scaling = counts.iter().filter(|_| counts.len() > 1);
    let scaling = scaling.map(|&count| if count == threads { Ok(known.clone()) } else { time(&tier, count) });
    let scaling = scaling.collect::<Result<_>>()?;
    let settings = grid.into_iter().map(|(tier, count)| time(tier.name, count)).collect::<Result<_>>()?;
    Ok(Bench {
        cpu: Cpu::brand(),
        engine,
        model: job.model,
        threads,
        rounds,
        before,
        after,
        agreement,
        scaling,
        settings,
    })
}

/// Runs the job in a child, on the kit, or with none on the backend that the program came with.
fn one_pass(
    install: &Install,
    kit: Option<&Kit>,
    job: Job,
    prepare: &dyn Fn(&mut Command) -> Result<()>,
) -> Result<Pass> {
    if ollama::is_program(&job.library) {
        return ollama::time(install, &job, prepare);
    }
    if redirect::IS_POSSIBLE {
        let route = install.original().filter(|_| kit.is_none()).map_or(Route::AsInstalled, Route::After);
        return child::ask(install, route, Task::Model(job), prepare);
    }
    let mirror = Mirror::new(install, kit)?;
    let job = Job { library: mirror.of(&job.library)?, ..job };
    child::ask(&mirror.install(install)?, Route::AsInstalled, Task::Model(job), prepare)
}

/// Rules out every tier of ours, so that a ggml which loads its backends takes its own.
fn without_ours(command: &mut Command) {
    let tiers: Vec<_> = OURS.iter().map(|tier| tier.name).collect();
    command.env(Overrides::DISABLE, tiers.join(",")).env_remove(Overrides::FORCE);
}

/// The powers of two below the number of cores, that number, and the number of CPUs.
fn thread_counts(cores: usize, cpus: usize) -> Vec<usize> {
    let powers = (0..usize::BITS).map(|power| 1 << power).take_while(|&count| count < cores);
    powers.chain([cores]).chain((cpus > cores).then_some(cpus)).collect()
}

/// Each tier that may run here, with those of `counts` that could be the best: a third of the `usual` and more.
fn grid(kit: &Kit, counts: &[usize], usual: usize) -> Vec<(&'static Tier, usize)> {
    let counts = counts.iter().filter(move |&&count| 3 * count >= usual);
    let overrides = Overrides::from_env().unwrap_or_default();
    let tiers = kit.tiers.iter().rev().filter(|tier| Cpu::current().runs(tier) && overrides.excludes(tier).is_none());
    tiers.flat_map(|&tier| counts.clone().map(move |&count| (tier, count))).collect()
}

impl Figures {
    fn of(passes: &[Pass]) -> Self {
        let median = |figure: fn(&Pass) -> f64| {
            let mut all: Vec<_> = passes.iter().map(figure).collect();
            all.sort_by(f64::total_cmp);
            f64::midpoint(all[(all.len() - 1) / 2], all[all.len() / 2])
        };
        Self {
            computing: passes[0].computing.clone(),
            prompt: median(|pass| pass.prompt),
            generation: median(|pass| pass.generation),
            peak_memory: median(|pass| pass.peak_memory as f64) as u64,
            perplexity: passes[0].perplexity.map(|_| median(|pass| pass.perplexity.unwrap_or_default())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::thread_counts;

    #[test]
    fn the_thread_counts_double_up_to_the_cores_and_end_with_the_cpus() {
        assert_eq!(thread_counts(1, 1), [1]);
        assert_eq!(thread_counts(8, 8), [1, 2, 4, 8]);
        assert_eq!(thread_counts(12, 24), [1, 2, 4, 8, 12, 24]);
    }
}
