//! A speech model, through the host's whisper.cpp. Its prompt is the encoder's window of sound.

use super::functions;
use super::model::{self, Job, Measured, STEPS, TEXT, Writer};
use super::parameters::Opaque;
use ggml_fat_platform::library::Library;
use ggml_fat_sys::types::Handle;
use std::ffi::{CStr, c_char, c_int};
use std::slice;

const SAMPLES_PER_SECOND: usize = 16_000;

functions!(Functions, "whisper_" {
    context_default_params() -> Opaque;
    init_from_file_with_params(*const c_char, Opaque) -> Handle;
    n_vocab(Handle) -> c_int;
    token_sot(Handle) -> i32;
    tokenize(Handle, *const c_char, *mut i32, c_int) -> c_int;
    pcm_to_mel(Handle, *const f32, c_int, c_int) -> c_int;
    encode(Handle, c_int, c_int) -> c_int;
    decode(Handle, *const i32, c_int, c_int, c_int) -> c_int;
    get_logits(Handle) -> *const f32;
});

struct Whisper {
    call: Functions,
    context: Handle,
    threads: c_int,
    tokens: Vec<i32>,
}

fn succeeded(status: c_int) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("whisper.cpp failed with status {status}")) }
}

pub(super) fn measure(library: &'static Library, file: &CStr, job: &Job) -> Result<Measured, String> {
    const WINDOW_SECONDS: usize = 30;
    model::write(&mut Whisper::load(library, file, job.threads as c_int)?, WINDOW_SECONDS, 1)
}

impl Whisper {
    fn load(library: &'static Library, file: &CStr, threads: c_int) -> Result<Self, String> {
        let call = Functions::find(library)?;
        // A rising tone. The encoder does the same work whatever it hears.
        let tone = |sample: usize| (0.05 * sample as f32 + 1e-6 * (sample as f32).powi(2)).sin() / 4.0;
        let sound: Vec<_> = (0..5 * SAMPLES_PER_SECOND).map(tone).collect();
        let mut tokens = vec![0; TEXT.count_bytes() + 1];
        // SAFETY: the context is checked, and each buffer's length is given.
        unsafe {
            let context = (call.init_from_file_with_params)(file.as_ptr(), (call.context_default_params)());
            if context.is_null() {
                return Err("whisper.cpp cannot load the model".into());
            }
            succeeded((call.pcm_to_mel)(context, sound.as_ptr(), sound.len() as c_int, threads))?;
            tokens[0] = (call.token_sot)(context);
            if (call.tokenize)(context, TEXT.as_ptr(), tokens[1..].as_mut_ptr(), TEXT.count_bytes() as c_int)
                < STEPS as c_int
            {
                return Err("the model's tokeniser cannot read English text".into());
            }
            Ok(Self { call, context, threads, tokens })
        }
    }
}

impl Writer for Whisper {
    fn prompt(&mut self) -> Result<(), String> {
        // SAFETY: the context has its sound.
        succeeded(unsafe { (self.call.encode)(self.context, 0, self.threads) })
    }

    fn step(&mut self, index: usize) -> Result<(&[f32], i32), String> {
        let (call, context) = (&self.call, self.context);
        // SAFETY: one token is given, and its logits last until the next call.
        unsafe {
            succeeded((call.decode)(context, &raw const self.tokens[index], 1, index as c_int, self.threads))?;
            Ok((
                slice::from_raw_parts((call.get_logits)(context), (call.n_vocab)(context) as usize),
                self.tokens[index + 1],
            ))
        }
    }
}
