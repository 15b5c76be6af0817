//! A language model or an embedding model, through the host's llama.cpp.

use super::functions;
use super::ggml::Ggml;
use super::model::{self, Job, Measured, PROMPT, STEPS, TEXT, TEXTS, Writer};
use super::parameters::{Opaque, Override};
use ggml_fat_platform::library::Library;
use ggml_fat_sys::types::Handle;
use std::ffi::{CStr, CString, c_char};
use std::ops::Range;
use std::time::Instant;
use std::{ptr, slice};

/// The most tokens that llama.cpp takes in one call, unless it is told otherwise.
const MAX_BATCH: usize = 2048;
/// How much further on in the text each sequence starts, so that no two ask for the same experts.
const SHIFT: usize = 13;
/// `LLAMA_POOLING_TYPE_RANK`, which gives a score and no vector.
const RANK: i32 = 4;

/// `llama_batch`.
#[repr(C)]
struct Batch {
    len: i32,
    tokens: *const i32,
    embeddings: *const f32,
    positions: *const i32,
    sequence_counts: *const i32,
    sequences: *const *const i32,
    outputs: *const bool,
}

functions!(Functions, "llama_" {
    backend_init();
    model_default_params() -> Opaque;
    model_load_from_file(*const c_char, Opaque) -> Handle;
    model_get_vocab(Handle) -> Handle;
    model_n_embd(Handle) -> i32;
    vocab_n_tokens(Handle) -> i32;
    tokenize(Handle, *const c_char, i32, *mut i32, i32, bool, bool) -> i32;
    context_default_params() -> Opaque;
    init_from_model(Handle, Opaque) -> Handle;
    free(Handle);
    set_n_threads(Handle, i32, i32);
    attach_threadpool(Handle, Handle, Handle);
    pooling_type(Handle) -> i32;
    set_embeddings(Handle, bool);
    decode(Handle, Batch) -> i32;
    synchronize(Handle);
    get_logits_ith(Handle, i32) -> *const f32;
    get_embeddings_ith(Handle, i32) -> *const f32;
    get_embeddings_seq(Handle, i32) -> *const f32;
    get_memory(Handle) -> Handle;
    memory_clear(Handle, bool);
});

struct Llama<'a> {
    call: Functions,
    job: &'a Job,
    model: Handle,
    context: Handle,
    /// The text, which is read round and round.
    tokens: Vec<i32>,
}

pub(super) fn measure(ggml: &Ggml, library: &'static Library, file: &CStr, job: &Job) -> Result<Measured, String> {
    let mut llama = Llama::load(ggml, library, file, job)?;
    llama.make_context(ggml, 0)?;
    // SAFETY: the context lives. Only a model that writes has a memory and no pooling.
    if unsafe { (llama.call.pooling_type)(llama.context) > 0 || (llama.call.get_memory)(llama.context).is_null() } {
        return llama.embed(ggml);
    }
    // This reads the weights from the disk and has a GPU compile its kernels, which is not what is being timed.
    llama.read(0..if ggml.gpus().is_empty() { 2 } else { PROMPT })?;
    llama.forget();
    llama.read(0..job.depth)?;
    model::write(&mut llama, PROMPT * job.sequences, job.sequences)
}

impl<'a> Llama<'a> {
    fn load(ggml: &Ggml, library: &'static Library, file: &CStr, job: &'a Job) -> Result<Self, String> {
        let call = Functions::find(library)?;
        let layers: Vec<_> = (0..job.split.cpu_expert_layers.unwrap_or(0).min(1024)).map(|it| it.to_string()).collect();
        let pattern = CString::new(format!(r"blk\.({})\.ffn_\w+exps", layers.join("|"))).unwrap_or_default();
        // The model keeps these.
        let overrides = Box::leak(Box::new([
            Override { pattern: pattern.into_raw(), buffer_type: ggml.cpu_buffer_type() },
            Override { pattern: ptr::null(), buffer_type: ptr::null_mut() },
        ]));
        let (mut tokens, len) = (vec![0; 2 * TEXT.count_bytes()], TEXT.count_bytes() as i32);
        // SAFETY: the calls follow llama.cpp's order, the model is checked, and the buffer's length is given.
        unsafe {
            (call.backend_init)();
            let mut parameters = (call.model_default_params)();
            if job.split.gpu_layers.is_some() || !layers.is_empty() {
                parameters.set_split(
                    job.split.gpu_layers,
                    if layers.is_empty() { ptr::null() } else { overrides.as_ptr() },
                )?;
            }
            let model = (call.model_load_from_file)(file.as_ptr(), parameters);
            if model.is_null() {
                return Err(failure(ggml, "load the model"));
            }
            let count = (call.tokenize)(
                (call.model_get_vocab)(model),
                TEXT.as_ptr(),
                len,
                tokens.as_mut_ptr(),
                2 * len,
                true,
                false,
            );
            if count <= (PROMPT + STEPS) as i32 {
                return Err("the model's tokeniser cannot read English text".into());
            }
            tokens.truncate(count as usize);
            Ok(Self { call, job, model, context: ptr::null_mut(), tokens })
        }
    }

    /// Makes a context in place of any other, with room for `batch` tokens at once.
    fn make_context(&mut self, ggml: &Ggml, batch: usize) -> Result<(), String> {
        let (call, job, threads) = (&self.call, self.job, self.job.threads as i32);
        let size = job.depth.saturating_add(PROMPT + STEPS).checked_next_multiple_of(256).unwrap_or(usize::MAX);
        // SAFETY: the old context is not used again, and the new one is checked.
        unsafe {
            let mut parameters = (call.context_default_params)();
            parameters.set_sizes(size.saturating_mul(job.sequences), batch, job.sequences)?;
            job.attention.map_or(Ok(()), |attention| parameters.set_attention(attention))?;
            (call.free)(self.context);
            self.context = (call.init_from_model)(self.model, parameters);
            if self.context.is_null() {
                return Err(failure(ggml, "make the context"));
            }
            (call.set_n_threads)(self.context, threads, threads);
            (call.attach_threadpool)(self.context, ggml.thread_pool(threads), ptr::null_mut());
        }
        Ok(())
    }

    /// The prompt of the first sequence is the start of the text, at any depth.
    fn token(&self, sequence: usize, position: usize) -> i32 {
        let len = self.tokens.len();
        self.tokens[(position + SHIFT * sequence + len - self.job.depth % len) % len]
    }

    /// Gives the model these tokens, each with its sequence, its position, and whether its result is wanted.
    fn decode(&self, items: &[(i32, i32, i32, bool)]) -> Result<(), String> {
        let (tokens, positions): (Vec<_>, Vec<_>) = items.iter().map(|item| (item.0, item.2)).unzip();
        let (sequences, outputs): (Vec<_>, Vec<_>) = items.iter().map(|item| (&raw const item.1, item.3)).unzip();
        let counts = vec![1; items.len()];
        let batch = Batch {
            len: items.len() as i32,
            tokens: tokens.as_ptr(),
            embeddings: ptr::null(),
            positions: positions.as_ptr(),
            sequence_counts: counts.as_ptr(),
            sequences: sequences.as_ptr(),
            outputs: outputs.as_ptr(),
        };
        // SAFETY: each array has the batch's length, and outlives the call. A GPU is waited for.
        let status = unsafe { ((self.call.decode)(self.context, batch), (self.call.synchronize)(self.context)).0 };
        if status == 0 { Ok(()) } else { Err(format!("llama.cpp failed with status {status}")) }
    }

    /// Has every sequence read its tokens at `positions`.
    fn read(&self, positions: Range<usize>) -> Result<(), String> {
        let item = |sequence, at| (self.token(sequence, at), sequence as i32, at as i32, at + 1 == positions.end);
        let items: Vec<_> =
            (0..self.job.sequences).flat_map(|it| positions.clone().map(move |at| item(it, at))).collect();
        items.chunks(MAX_BATCH).try_for_each(|batch| self.decode(batch))
    }

    fn forget(&self) {
        // SAFETY: the context lives, and llama.cpp takes a memory that is null.
        unsafe { (self.call.memory_clear)((self.call.get_memory)(self.context), true) };
    }

    fn embed(&mut self, ggml: &Ggml) -> Result<Measured, String> {
        let sequences = self.job.sequences;
        if self.job.depth > 0 {
            return Err("an embedding model reads each text by itself, so it has no depth".into());
        }
        self.make_context(ggml, PROMPT * sequences)?;
        let (call, context) = (&self.call, self.context);
        // SAFETY: the context lives, and a vector has at least the model's width unless it is a score.
        let (pooling, width) = unsafe {
            (call.set_embeddings)(context, true);
            ((call.pooling_type)(context), (call.model_n_embd)(self.model) as usize)
        };
        let embed = |first: usize| {
            let item = |it: usize, at| (self.token(first + it, at), it as i32, at as i32, true);
            self.forget();
            self.decode(&(0..sequences).flat_map(|it| (0..PROMPT).map(move |at| item(it, at))).collect::<Vec<_>>())?;
            // SAFETY: as above; the vector is copied before the next call.
            let vector = |it: i32| unsafe {
                let last = (it + 1) * PROMPT as i32 - 1;
                let start = if pooling > 0 {
                    (call.get_embeddings_seq)(context, it)
                } else {
                    (call.get_embeddings_ith)(context, last)
                };
                (!start.is_null())
                    .then(|| slice::from_raw_parts(start, if pooling == RANK { 1 } else { width }).to_vec())
            };
            let vectors = (0..sequences as i32).map(vector).collect::<Option<Vec<_>>>();
            let vectors = vectors.filter(|vectors| vectors.iter().flatten().all(|value| value.is_finite()));
            vectors.ok_or_else(|| String::from("llama.cpp gave no embeddings that are numbers"))
        };
        // This reads the weights from the disk, which is not what is being timed.
        embed(0)?;
        let started = Instant::now();
        let embeddings = (0..TEXTS).step_by(sequences).map(embed).collect::<Result<Vec<_>, _>>()?.concat();
        Ok(Measured {
            prompt: embeddings.len() as f64 / started.elapsed().as_secs_f64(),
            embeddings,
            ..Measured::default()
        })
    }
}

fn failure(ggml: &Ggml, what: &str) -> String {
    let advice = if ggml.gpus().is_empty() { "" } else { "; if the GPU is too small, give -ngl or --n-cpu-moe" };
    format!("llama.cpp cannot {what}{advice}")
}

impl Writer for Llama<'_> {
    fn prompt(&mut self) -> Result<(), String> {
        self.read(self.job.depth..self.job.depth + PROMPT)
    }

    fn step(&mut self, index: usize) -> Result<(&[f32], i32), String> {
        let position = self.job.depth + PROMPT + index;
        self.read(position..position + 1)?;
        // SAFETY: the logits have the vocabulary's size, and last until the next call.
        unsafe {
            let logits = (self.call.get_logits_ith)(self.context, 0);
            if logits.is_null() {
                return Err("llama.cpp gave no logits; the model must write text or give embeddings".into());
            }
            let vocabulary = (self.call.vocab_n_tokens)((self.call.model_get_vocab)(self.model));
            Ok((slice::from_raw_parts(logits, vocabulary as usize), self.token(0, position + 1)))
        }
    }
}
