//! A language model, through the host's llama.cpp.

use super::functions;
use super::ggml::{Ggml, Handle};
use super::model::{Model, Opaque, PROMPT, STEPS, TEXT};
use ggml_fat_platform::library::Library;
use std::ffi::{CStr, c_char, c_int};
use std::{ptr, slice};

functions!(Functions, "llama_" {
    backend_init();
    model_default_params() -> Opaque;
    model_load_from_file(*const c_char, Opaque) -> Handle;
    model_get_vocab(Handle) -> Handle;
    vocab_n_tokens(Handle) -> i32;
    tokenize(Handle, *const c_char, i32, *mut i32, i32, bool, bool) -> i32;
    context_default_params() -> Opaque;
    init_from_model(Handle, Opaque) -> Handle;
    set_n_threads(Handle, i32, i32);
    attach_threadpool(Handle, Handle, Handle);
    batch_get_one(*const i32, i32) -> Opaque;
    decode(Handle, Opaque) -> i32;
    get_logits_ith(Handle, i32) -> *const f32;
    get_memory(Handle) -> Handle;
    memory_clear(Handle, bool);
});

pub(super) struct Llama {
    call: Functions,
    context: Handle,
    vocabulary: usize,
    prompt: Vec<i32>,
}

impl Llama {
    fn decode(&self, tokens: &[i32]) -> Result<&[f32], String> {
        // SAFETY: the tokens outlive the call, and the logits last until the next one.
        unsafe {
            let status =
                (self.call.decode)(self.context, (self.call.batch_get_one)(tokens.as_ptr(), tokens.len() as i32));
            let logits = if status == 0 { (self.call.get_logits_ith)(self.context, -1) } else { ptr::null() };
            if logits.is_null() {
                return Err("llama.cpp gave no logits; the model must be one that writes text".into());
            }
            Ok(slice::from_raw_parts(logits, self.vocabulary))
        }
    }
}

impl Model for Llama {
    const PROMPT_SIZE: f64 = PROMPT as f64;

    fn load(ggml: &Ggml, library: &'static Library, file: &CStr, threads: c_int) -> Result<(Self, Vec<i32>), String> {
        let call = Functions::find(library)?;
        let made = |handle: Handle| (!handle.is_null()).then_some(handle).ok_or("llama.cpp cannot load the model");
        let (mut prompt, len) = (vec![0; 2 * TEXT.count_bytes()], TEXT.count_bytes() as i32);
        // SAFETY: the calls follow llama.cpp's order, each handle is checked, and the buffer's length is given.
        unsafe {
            (call.backend_init)();
            let model = made((call.model_load_from_file)(file.as_ptr(), (call.model_default_params)()))?;
            let words = (call.model_get_vocab)(model);
            if (call.tokenize)(words, TEXT.as_ptr(), len, prompt.as_mut_ptr(), 2 * len, true, false)
                <= (PROMPT + STEPS) as i32
            {
                return Err("the model's tokeniser cannot read English text".into());
            }
            let context = made((call.init_from_model)(model, (call.context_default_params)()))?;
            (call.set_n_threads)(context, threads, threads);
            (call.attach_threadpool)(context, ggml.thread_pool(threads)?, ptr::null_mut());
            let (rest, vocabulary) = (prompt.split_off(PROMPT), (call.vocab_n_tokens)(words) as usize);
            let llama = Self { call, context, vocabulary, prompt };
            // This reads the weights from the disk, which is not what is being timed.
            llama.decode(&llama.prompt[..2])?;
            (llama.call.memory_clear)((llama.call.get_memory)(context), true);
            Ok((llama, rest))
        }
    }

    fn prompt(&mut self) -> Result<(), String> {
        self.decode(&self.prompt).map(drop)
    }

    fn step(&mut self, token: i32) -> Result<&[f32], String> {
        self.decode(&[token])
    }
}
