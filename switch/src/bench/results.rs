//! What `bench` measured, and the advice that follows from it.

use super::{Attention, Engine, Split};
use crate::child::{Computing, Pass};
use serde::Serialize;
use std::path::PathBuf;

/// The least gain for which a setting other than the usual one is advised. Each is timed once.
const MARGIN: f64 = 0.05;

/// One side's medians.
#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    /// The library that was timed.
    #[serde(flatten)]
    pub computing: Computing,
    /// The prompt's [units](Engine) in a second, or an embedding model's embeddings.
    pub prompt: f64,
    /// Tokens in a second, in all sequences together; none for an embedding model.
    pub generation: Option<f64>,
    /// Resident bytes, with the mapped model.
    pub peak_memory: u64,
    /// Of the generation's text; none in an ollama that has no llama.cpp library.
    pub perplexity: Option<f64>,
}

/// The least and the greatest gain of any round.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs, reason = "they are those of the figures")]
pub struct Spread {
    pub prompt: [f64; 2],
    pub generation: Option<[f64; 2]>,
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
    pub generation: Option<f64>,
}

/// Our speed with one kind of attention.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "they are those of the figures")]
pub struct Trial {
    #[serde(flatten)]
    pub attention: Attention,
    pub prompt: f64,
    pub generation: Option<f64>,
    pub perplexity: Option<f64>,
}

/// What was measured.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs, reason = "the options and the types say what these are")]
pub struct Bench {
    pub cpu: String,
    /// The devices beside the CPU that the model could use.
    pub gpus: Vec<String>,
    /// The GPU backends that the program has, and that could not be timed.
    pub untimed_backends: Vec<String>,
    pub engine: Engine,
    /// Whether the engine ran inside ollama.
    pub is_ollama: bool,
    pub model: PathBuf,
    pub threads: usize,
    pub rounds: usize,
    pub depth: usize,
    pub sequences: usize,
    pub split: Split,
    pub before: Figures,
    pub after: Figures,
    pub spread: Spread,
    pub agreement: Agreement,
    /// The least cosine between the two sides' embeddings of one text.
    pub cosine: Option<f64>,
    /// If other programs disturbed a pass each time that it was tried, the most CPUs that they kept busy.
    pub busy: Option<f64>,
    /// The chosen tier with each number of threads, fewest first; empty if a number was asked for.
    pub scaling: Vec<Setting>,
    pub settings: Vec<Setting>,
    pub trials: Vec<Trial>,
}

/// The geometric mean of two speeds, so that neither outweighs the other.
fn merit(prompt: f64, generation: Option<f64>) -> f64 {
    generation.map_or(prompt, |generation| (prompt * generation).sqrt())
}

fn highest<T>(all: impl IntoIterator<Item = T>, worth: impl Fn(&T) -> f64) -> Option<T> {
    all.into_iter().max_by(|a, b| worth(a).total_cmp(&worth(b)))
}

impl Bench {
    /// The tier and the threads with the best of both speeds.
    pub fn best(&self) -> Option<&Setting> {
        highest(&self.settings, |it| merit(it.prompt, it.generation))
    }

    /// What to give the program for the best that was seen. None if the machine was too busy to tell.
    pub fn flags(&self) -> Option<String> {
        let favour = |is_usual: bool| if is_usual { 1.0 + MARGIN } else { 1.0 };
        let threads = |speed: fn(&Setting) -> f64| {
            highest(&self.scaling, |it| speed(it) * favour(it.threads == self.threads))
                .map_or(self.threads, |it| it.threads)
        };
        let (reading, writing) = (threads(|it| it.prompt), threads(|it| it.generation.unwrap_or(it.prompt)));
        let both = threads(|it| merit(it.prompt, it.generation));
        let mut flags = match self.engine {
            _ if self.busy.is_some() => return None,
            _ if self.is_ollama => return Some(format!("PARAMETER num_thread {both}")),
            Engine::Llama => vec![format!("-t {writing} -tb {reading}")],
            _ => vec![format!("-t {both}")],
        };
        // A cache of 8 bits must not cost accuracy that shows even in so short a text.
        let is_faithful =
            |it: &&Trial| it.perplexity.zip(self.after.perplexity).is_none_or(|(own, usual)| own < 1.03 * usual);
        let worth = |it: &&Trial| merit(it.prompt, it.generation) * favour(it.attention == Attention::ALL[0]);
        flags.extend(highest(self.trials.iter().filter(is_faithful), worth).map(|it| it.attention.flags().into()));
        flags.extend(self.split.gpu_layers.map(|layers| format!("-ngl {layers}")));
        flags.extend(self.split.cpu_expert_layers.map(|layers| format!("--n-cpu-moe {layers}")));
        flags.extend(
            self.split.cpu_only.then(|| if self.engine == Engine::Whisper { "-ng" } else { "-dev none" }.into()),
        );
        flags.extend((self.sequences > 1).then(|| format!("-np {}", self.sequences)));
        Some(flags.join(" "))
    }
}

fn median(all: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let mut all: Vec<_> = all.collect::<Option<_>>()?;
    all.sort_by(f64::total_cmp);
    Some(f64::midpoint(*all.get(all.len() / 2)?, all[(all.len() - 1) / 2]))
}

impl Figures {
    pub(super) fn of(passes: &[Pass]) -> Self {
        let median = |figure: fn(&Pass) -> Option<f64>| median(passes.iter().map(figure));
        Self {
            computing: passes[0].computing.clone(),
            prompt: median(|pass| Some(pass.measured.prompt)).unwrap_or_default(),
            generation: median(|pass| pass.measured.generation),
            peak_memory: median(|pass| Some(pass.peak_memory as f64)).unwrap_or_default() as u64,
            perplexity: median(|pass| pass.measured.perplexity),
        }
    }
}

impl Spread {
    pub(super) fn of(before: &[Pass], after: &[Pass]) -> Self {
        let range = |figure: fn(&Pass) -> Option<f64>| {
            let mut gains = before.iter().zip(after).map(|(before, after)| Some(figure(after)? / figure(before)?));
            gains.try_fold([f64::INFINITY, 0.0], |[least, most], gain| {
                gain.map(|it| [least.min(it), f64::max(most, it)])
            })
        };
        Self {
            prompt: range(|pass| Some(pass.measured.prompt)).unwrap_or_default(),
            generation: range(|pass| pass.measured.generation),
        }
    }
}

impl Agreement {
    pub(super) fn of(before: &Pass, after: &Pass) -> Self {
        let pairs = || before.measured.likeliest.iter().zip(&after.measured.likeliest);
        Self { same: pairs().filter(|(a, b)| a == b).count(), of: pairs().count() }
    }
}

/// The least cosine between two lists' vectors. A model that ranks gives one score for each text, and those make one vector.
pub(super) fn least_cosine(a: &[Vec<f32>], b: &[Vec<f32>]) -> Option<f64> {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    let cosine = |a: &[f32], b: &[f32]| dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f64::MIN_POSITIVE);
    if a.first()?.len() == 1 {
        return Some(cosine(&a.concat(), &b.concat()));
    }
    a.iter().zip(b).map(|(a, b)| cosine(a, b)).reduce(f64::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cosine_is_the_worst_texts() {
        let (a, b) = ([vec![1.0, 0.0], vec![3.0, 4.0]], [vec![2.0, 0.0], vec![4.0, 3.0]]);
        assert!((least_cosine(&a, &b).unwrap() - 0.96).abs() < 1e-9);
        assert!((least_cosine(&[vec![3.0], vec![4.0]], &[vec![4.0], vec![3.0]]).unwrap() - 0.96).abs() < 1e-9);
        assert_eq!(least_cosine(&[], &[]), None);
    }
}
