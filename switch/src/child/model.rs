//! One timed pass over a model: a prompt, then single tokens.

use super::ggml::{Ggml, open};
use super::{Computing, llama, whisper};
use crate::{Attention, Engine, Split};
use ggml_fat_platform::{c_path, usage};
use serde::{Deserialize, Serialize};
use std::ffi::CStr;
use std::path::PathBuf;
use std::process::Child;
use std::time::{Duration, Instant};

/// The tokens of a language model's prompt.
pub(crate) const PROMPT: usize = 128;
/// The tokens that are then given one at a time.
pub(crate) const STEPS: usize = 32;
/// How many texts of `PROMPT` tokens an embedding model is given, at least.
pub(crate) const TEXTS: usize = 8;
/// What the model reads. It has more than `PROMPT + STEPS` words, so any tokeniser makes enough of it.
pub(crate) const TEXT: &CStr =
    c"The ferry leaves the mainland at seven in the morning and reaches the island a little \
    before nine. Most of the passengers are people who work there, and they spend the crossing asleep or drinking \
    coffee by the windows. In summer they are joined by walkers, who stand on the deck in the wind and take pictures \
    of the lighthouse. The island has one road, one school and two shops. The road runs from the harbour in the south \
    to a long beach in the north, and it takes about three hours to walk from one end to the other. There are no \
    trees, because the storms in winter are too strong for them, but the grass is good and there are many more sheep \
    than people. Fifty years ago almost every family owned a boat. Today only four of them still go out to fish, and \
    the others make their living from visitors. The last ferry goes back at six in the evening, and anyone who misses \
    it has to find a bed for the night and wait until the next day.";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub engine: Engine,
    /// The engine's library, or the ollama that has it built in.
    pub library: PathBuf,
    pub model: PathBuf,
    pub threads: usize,
    /// The tokens that each sequence has before its prompt.
    pub depth: usize,
    pub sequences: usize,
    pub split: Split,
    /// None leaves it to the engine.
    pub attention: Option<Attention>,
}

/// What a model gave.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Measured {
    /// Tokens, seconds of sound, or embeddings, in a second.
    pub prompt: f64,
    /// Tokens in a second; none for an embedding model.
    pub generation: Option<f64>,
    /// The likeliest token after each step, by its number or its text.
    pub likeliest: Vec<String>,
    pub perplexity: Option<f64>,
    pub embeddings: Vec<Vec<f32>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pass {
    pub engine: Engine,
    pub computing: Computing,
    pub measured: Measured,
    pub peak_memory: u64,
    pub gpus: Vec<String>,
    /// How many CPUs other programs kept busy meanwhile.
    pub others: f64,
}

/// Measures how much of the machine goes to other programs than this one and its child.
pub(crate) struct Watch<'a>(Instant, Duration, Option<&'a Child>);

impl<'a> Watch<'a> {
    pub fn start(child: Option<&'a Child>) -> Self {
        Self(Instant::now(), Self::others_time(child), child)
    }

    fn others_time(child: Option<&Child>) -> Duration {
        let own = usage::time_of(None) + child.map_or(Duration::ZERO, |child| usage::time_of(Some(child)));
        usage::busy_time().saturating_sub(own)
    }

    /// In CPUs, since the start.
    pub fn others(&self) -> f64 {
        /// Each of the counts may be short by a tick of the system's clock.
        const ERROR: Duration = Duration::from_millis(30);
        Self::others_time(self.2).saturating_sub(self.1 + ERROR).div_duration_f64(self.0.elapsed())
    }
}

pub(super) fn time(ggml: &Ggml, job: &Job) -> Result<Pass, String> {
    if job.split.cpu_only {
        ggml.keep_to_the_cpu();
    }
    let (file, library, watch) =
        (c_path::encode(&job.model).unwrap_or_default(), open(&job.library)?, Watch::start(None));
    let measured = match job.engine {
        Engine::Llama => llama::measure(ggml, library, &file, job)?,
        Engine::Whisper => whisper::measure(library, &file, job)?,
        Engine::Ollama => return Err("ollama's engine is no library".into()),
    };
    let (others, peak_memory) = (watch.others(), usage::peak_memory());
    Ok(Pass { engine: job.engine, computing: ggml.describe(), measured, peak_memory, gpus: ggml.gpus(), others })
}

/// A loaded model that writes text, ready for its prompt.
pub(super) trait Writer {
    fn prompt(&mut self) -> Result<(), String>;
    /// Reads one more token in each sequence. Gives the first one's logits, and the token that its text has next.
    fn step(&mut self, index: usize) -> Result<(&[f32], i32), String>;
}

/// The text's own tokens are given, not the model's choices, so that two backends' predictions can be compared. The
/// prompt has `size` in the unit of [`Measured::prompt`].
pub(super) fn write(model: &mut impl Writer, size: usize, sequences: usize) -> Result<Measured, String> {
    let started = Instant::now();
    model.prompt()?;
    let prompt = size as f64 / started.elapsed().as_secs_f64();
    let (mut seconds, mut predictions) = (0.0, Vec::new());
    for index in 0..STEPS {
        let started = Instant::now();
        let (logits, next) = model.step(index)?;
        seconds += started.elapsed().as_secs_f64();
        predictions.push(predict(logits, next as usize).ok_or("the model's logits are not numbers")?);
    }
    Ok(Measured {
        prompt,
        generation: Some((STEPS * sequences) as f64 / seconds),
        likeliest: predictions.iter().map(|(token, _)| token.to_string()).collect(),
        perplexity: Some((-predictions.iter().map(|(_, chance)| chance).sum::<f64>() / STEPS as f64).exp()),
        embeddings: Vec::new(),
    })
}

/// The likeliest token, and the logarithm of the probability of `next`.
fn predict(logits: &[f32], next: usize) -> Option<(usize, f64)> {
    let (likeliest, &top) = logits.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
    let total: f64 = logits.iter().map(|&logit| f64::from(logit - top).exp()).sum();
    Some((likeliest, f64::from(logits.get(next)? - top) - total.ln())).filter(|(_, chance)| chance.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prediction_is_the_softmax_and_never_a_nan() {
        let (likeliest, chance) = predict(&[0.0, 3_f32.ln(), f32::NEG_INFINITY], 0).unwrap();
        assert_eq!(likeliest, 1);
        assert!((chance.exp() - 0.25).abs() < 1e-6);
        assert!(predict(&[0.0, f32::NAN], 0).is_none() && predict(&[0.0, -f32::NAN], 0).is_none());
    }

    #[test]
    fn the_text_is_long_enough_for_any_tokeniser() {
        assert!(TEXT.to_str().unwrap().split_whitespace().count() > PROMPT + STEPS);
    }
}
