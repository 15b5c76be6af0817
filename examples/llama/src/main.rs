//! Continues a prompt: `cargo run -- MODEL.gguf PROMPT`. Cargo tells the program where llama.cpp's libraries are.

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::{LlamaModel, params::LlamaModelParams};
use llama_cpp_2::sampling::LlamaSampler;
use std::error::Error;
use std::io::Write;
use std::process::ExitCode;

const NEW_TOKENS: usize = 16;

fn generate(model: &str, prompt: &str) -> Result<(), Box<dyn Error>> {
    // This comes first: llama.cpp loads backends by itself if it finds none registered.
    let loaded = ggml_fat_loader::Loader::new().register()?;
    eprintln!("running on {}", loaded.variant.path().display());

    let mut backend = LlamaBackend::init()?;
    backend.void_logs();
    let model = LlamaModel::load_from_file(&backend, model, &LlamaModelParams::default())?;
    let mut context = model.new_context(&backend, LlamaContextParams::default())?;
    let (vocab, mut sampler) = (model.vocab(), LlamaSampler::greedy());

    let mut pending = vocab.tokenize(prompt.as_bytes(), true, false);
    print!("{prompt}");
    for _ in 0..NEW_TOKENS {
        context.decode(&mut LlamaBatch::get_one(&pending)?)?;
        let token = sampler.sample(&context, -1);
        if vocab.is_eog(token) {
            break;
        }
        std::io::stdout().write_all(&vocab.token_to_piece(token, false, None))?;
        pending = vec![token];
    }
    println!();
    Ok(())
}

fn main() -> ExitCode {
    let [model, prompt] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        eprintln!("usage: llama-example MODEL.gguf PROMPT");
        return ExitCode::from(2);
    };
    if let Err(error) = generate(model, prompt) {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
