//! Transcribes a mono WAV file of 16 kHz: `CMAKE_PROJECT_INCLUDE=$(ggml-fat cmake) cargo run -- MODEL.bin FILE.wav`.
//!
//! Nothing here names ggml-fat. The variable gives whisper.cpp's build our CPU backend.

use std::error::Error;
use whisper_rs::{FullParams, SamplingStrategy, WhisperContext, WhisperContextParameters};

fn main() -> Result<(), Box<dyn Error>> {
    let [model, sound] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: whisper-example MODEL.bin FILE.wav".into());
    };
    let samples = hound::WavReader::open(sound)?.into_samples::<i16>();
    let samples = samples.map(|sample| Ok(f32::from(sample?) / 32768.0)).collect::<hound::Result<Vec<_>>>()?;

    let mut state = WhisperContext::new_with_params(model, WhisperContextParameters::default())?.create_state()?;
    state.full(FullParams::new(SamplingStrategy::Greedy { best_of: 1 }), &samples)?;
    for segment in state.as_iter() {
        println!("{segment}");
    }
    Ok(())
}
