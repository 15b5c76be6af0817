//! One timed pass over a model: a prompt, then single tokens.

use super::Computing;
use super::ggml::{Ggml, open};
use crate::Engine;
use ggml_fat_platform::library::Library;
use ggml_fat_platform::{c_path, usage};
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, c_int};
use std::path::PathBuf;
use std::time::Instant;

/// The tokens of a language model's prompt.
pub(crate) const PROMPT: usize = 128;
/// The tokens that are then given one at a time.
pub(crate) const STEPS: usize = 32;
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

/// A struct of parameters that is only taken from the library and handed back. Its fields change from month to month.
/// Every C calling convention returns and passes so large a struct in memory, where spare room at its end is harmless.
#[repr(C)]
pub(super) struct Opaque([std::mem::MaybeUninit<u64>; 128]);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub engine: Engine,
    /// The engine's library, or the ollama that has it built in.
    pub library: PathBuf,
    pub model: PathBuf,
    pub threads: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pass {
    pub engine: Engine,
    pub computing: Computing,
    /// Tokens, or seconds of sound, in a second.
    pub prompt: f64,
    /// Tokens in a second.
    pub generation: f64,
    pub peak_memory: u64,
    /// The likeliest token after each step, by its number or its text.
    pub likeliest: Vec<String>,
    pub perplexity: Option<f64>,
}

/// A loaded model, ready for its prompt.
pub(super) trait Model: Sized {
    /// The prompt's size, in the unit of [`Pass::prompt`].
    const PROMPT_SIZE: f64;

    /// Also gives the tokens that follow the prompt: more than [`STEPS`].
    fn load(ggml: &Ggml, library: &'static Library, model: &CStr, threads: c_int) -> Result<(Self, Vec<i32>), String>;
    fn prompt(&mut self) -> Result<(), String>;
    /// Reads one more token, and gives the logits of the next.
    fn step(&mut self, token: i32) -> Result<&[f32], String>;
}

/// The text's own tokens are given, not the model's choices, so that two backends' predictions can be compared.
pub(super) fn time<M: Model>(ggml: &Ggml, job: &Job) -> Result<Pass, String> {
    ggml.keep_to_the_cpu();
    let file = c_path::encode(&job.model).unwrap_or_default();
    let (mut model, tokens) = M::load(ggml, open(&job.library)?, &file, job.threads as c_int)?;
    let started = Instant::now();
    model.prompt()?;
    let prompt = M::PROMPT_SIZE / started.elapsed().as_secs_f64();
    let (mut seconds, mut predictions) = (0.0, Vec::new());
    for pair in tokens.windows(2).take(STEPS) {
        let started = Instant::now();
        let logits = model.step(pair[0])?;
        seconds += started.elapsed().as_secs_f64();
        predictions.push(predict(logits, pair[1] as usize).ok_or("the model's logits are not numbers")?);
    }
    let (generation, peak_memory) = (predictions.len() as f64 / seconds, usage::peak_memory());
    let likeliest = predictions.iter().map(|(token, _)| token.to_string()).collect();
    let perplexity =
        Some((-predictions.iter().map(|(_, chance)| chance).sum::<f64>() / predictions.len() as f64).exp());
    Ok(Pass { engine: job.engine, computing: ggml.describe(), prompt, generation, peak_memory, likeliest, perplexity })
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
