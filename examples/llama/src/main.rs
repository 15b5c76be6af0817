//! Continues a prompt: `CMAKE_PROJECT_INCLUDE=$(ggml-fat cmake) cargo run -- MODEL.gguf PROMPT`.
//!
//! Nothing here names ggml-fat. The variable gives llama.cpp's build our CPU backend.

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
    let backend = LlamaBackend::init()?;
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
