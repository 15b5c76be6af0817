//! Timing a model in an ollama before 0.30, which has its engines built in.
//!
//! Its server starts a runner for each model, and talks to that over the loopback address. So does this module, with
//! no server: nothing is imported, and the user's models, settings and port are left alone.

use crate::child::{self, Computing, Job, Measured, PROMPT, Pass, Route, STEPS, TEXT, TEXTS, Task, Watch};
use crate::folder::Traces;
use crate::search::is_ggml;
use crate::target::files_in;
use crate::{Engine, Error, Install, Result, Target};
use fs_err::File;
use ggml_fat_platform::files::cannot;
use ggml_fat_platform::{launch, names, redirect, usage};
use reqwest::StatusCode;
use reqwest::blocking::Client;
use serde::Deserialize;
use serde_json::{Value, json};
use std::env;
use std::io::{self, BufRead, BufReader, Read};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// The architectures that both engines know and that ollama gives to llama.cpp, unless [`OWN_ENGINE`] is set.
const LEFT_TO_LLAMA: [&str; 3] = ["gemma2", "llama", "qwen2"];
const OWN_ENGINE: &str = "OLLAMA_NEW_ENGINE";

type Prepare<'a> = &'a dyn Fn(&mut Command) -> Result<()>;
type Outcome<T> = std::result::Result<T, String>;

pub(crate) fn is_program(file: &Path) -> bool {
    file.ends_with(names::program("ollama")) && file.is_file()
}

/// The target's ollama, after the ggml that it loads its backends with.
pub(crate) fn find(target: &Target) -> Option<(&Install, PathBuf)> {
    let install =
        target.installs.iter().find(|install| install.registry.is_none() && install.folder().ends_with("ollama"))?;
    let root = install.folder().ancestors().nth(2)?;
    let program = [root.join("bin"), root.into()].map(|folder| folder.join(names::program("ollama")));
    Some((install, program.into_iter().find(|file| is_program(file))?))
}

/// The names of the folders in which ollama has a backend for a GPU. Only its server knows how to split a model for one.
pub(crate) fn gpu_backends(install: &Install) -> Vec<String> {
    let folders = install.folder().read_dir().into_iter().flatten().flatten();
    let stocked = folders.filter(|folder| files_in(&folder.path()).iter().any(|file| is_ggml(file)));
    stocked.map(|folder| folder.file_name().to_string_lossy().into_owned()).collect()
}

/// One pass, on the engine that ollama would choose.
pub(crate) fn time(install: &Install, job: &Job, prepare: Prepare) -> Result<Pass> {
    if !redirect::IS_POSSIBLE && !Traces::exist(install.folder()) {
        let fault = "can be timed on this system only after `ggml-fat use`".into();
        return Err(Error::Unusable { path: job.library.clone(), fault });
    }
    let computing: Computing = child::ask(install, Route::AsInstalled, Task::Product, prepare)?;
    let is_left = architecture(&job.model).is_some_and(|name| LEFT_TO_LLAMA.contains(&name.as_str()));
    let is_asked = env::var(OWN_ENGINE).is_ok_and(|value| !["", "0", "f", "false"].contains(&&*value.to_lowercase()));
    let own = (is_asked || !is_left).then(|| Runner::start(install, job, Engine::Ollama, prepare)).transpose()?;
    // As in ollama, a model that its own engine cannot take goes to llama.cpp.
    let (runner, pass) = if let Some(own) = own.filter(|own| own.load(job, i32::from(!is_left)).is_ok()) {
        let pass = own.pass(job, Engine::Ollama, computing);
        (own, pass)
    } else {
        const AUTOMATIC: i32 = -1;
        let llama = Runner::start(install, job, Engine::Llama, prepare)?;
        let pass = llama.load(job, AUTOMATIC).and_then(|()| llama.pass(job, Engine::Llama, computing));
        (llama, pass)
    };
    let log = runner.stop();
    let pass = pass.map_err(|failure| Error::Child(child::explain(failure, &log)))?;
    // Given no backend that it can load, ollama takes a built-in one, and says nothing.
    let name = pass.computing.library.file_name().unwrap_or_default().to_string_lossy();
    let names_it =
        |line: &str| line.ends_with(&*name) && ["computing with", "loaded CPU"].iter().any(|it| line.contains(it));
    if !log.lines().any(names_it) {
        return Err(Error::Child(child::explain(format!("ollama did not load {name}"), &log)));
    }
    Ok(pass)
}

/// A GGUF file's `general.architecture`.
fn architecture(model: &Path) -> Option<String> {
    /// The key, and the number of the type of strings.
    const KEY: &[u8] = b"general.architecture\x08\0\0\0";
    let start = start_of(model)?;
    let (len, rest) = start[memchr::memmem::find(&start, KEY)? + KEY.len()..].split_first_chunk()?;
    String::from_utf8(rest.get(..u64::from_le_bytes(*len) as usize)?.into()).ok()
}

/// Whether a GGUF file says how to pool, which is how ollama knows an embedding model.
fn embeds(model: &Path) -> bool {
    let key = format!("{}.pooling_type", architecture(model).unwrap_or_default());
    start_of(model).is_some_and(|start| memchr::memmem::find(&start, key.as_bytes()).is_some())
}

/// Enough to hold all keys, which may follow the largest vocabulary.
fn start_of(model: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    File::open(model).ok()?.take(32 << 20).read_to_end(&mut start).ok().map(|_| start)
}

/// One line of a completion: a piece of text, or at the end the counts, with their times in nanoseconds.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Piece {
    content: String,
    done: bool,
    prompt_eval_count: f64,
    prompt_eval_duration: f64,
    eval_count: f64,
    eval_duration: f64,
}

struct Runner {
    process: Child,
    client: Client,
    port: u16,
    log: Option<JoinHandle<String>>,
}

/// It takes no proxy from the environment, and waits for as long as a model computes.
#[allow(deprecated, reason = "ring lacks post-quantum exchange, which plain HTTP does not need")]
fn client() -> io::Result<Client> {
    // The runner speaks plain HTTP, but no client can be made without settings for TLS.
    let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(rustls::RootCertStore::empty());
    let builder = Client::builder().tls_backend_preconfigured(tls.with_no_client_auth());
    builder.no_proxy().timeout(None).build().map_err(io::Error::other)
}

impl Runner {
    /// Returns once the runner says that the port is its own.
    fn start(install: &Install, job: &Job, engine: Engine, prepare: Prepare) -> Result<Self> {
        let free = TcpListener::bind(("127.0.0.1", 0)).and_then(|listener| listener.local_addr());
        let port = free.map_err(cannot("find a port for", &job.library))?.port();
        let client = client().map_err(cannot("talk to", &job.library))?;
        let mut command = Command::new(&job.library);
        command.arg("runner").args((engine == Engine::Ollama).then_some("--ollama-engine"));
        command.arg("--model").arg(&job.model).args(["--port", &port.to_string()]);
        // A GPU's backend lies in a folder below this one, and is not looked for.
        command.env("OLLAMA_LIBRARY_PATH", install.folder()).env_remove("OLLAMA_DEBUG");
        // Its own backends find their base library only by this.
        let others = env::var_os(names::LIBRARY_PATH_VARIABLE).filter(|others| !others.is_empty());
        let folders = [install.folder().into()].into_iter().chain(others.iter().flat_map(env::split_paths));
        let folders =
            env::join_paths(folders).map_err(io::Error::other).map_err(cannot("hand ollama", install.folder()))?;
        command.env(names::LIBRARY_PATH_VARIABLE, folders);
        prepare(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()))?;
        let mut runner = Self {
            process: launch::spawn_dependent(&mut command).map_err(cannot("run", &job.library))?,
            client,
            port,
            log: None,
        };
        let lines = runner.process.stderr.take().into_iter().flat_map(|log| BufReader::new(log).split(b'\n'));
        let mut lines = lines.map_while(|line| Some(String::from_utf8_lossy(&line.ok()?).into_owned() + "\n"));
        let mut log = String::new();
        if !lines.by_ref().inspect(|line| log += line).any(|line| line.contains("Server listening on")) {
            return Err(Error::Child(child::explain("ollama's runner did not start".into(), &log)));
        }
        runner.log = Some(thread::spawn(move || log + &lines.collect::<String>()));
        Ok(runner)
    }

    /// Ends it, and gives its log.
    fn stop(mut self) -> String {
        let log = self.log.take();
        drop(self);
        log.and_then(|log| log.join().ok()).unwrap_or_default()
    }

    fn ask(&self, what: &str, body: Option<Value>) -> Outcome<String> {
        let url = format!("http://127.0.0.1:{}/{what}", self.port);
        let request = body.map_or_else(|| self.client.get(&url), |body| self.client.post(&url).body(body.to_string()));
        let answer = request.send().and_then(|answer| Ok((answer.status(), answer.text()?)));
        match answer.map_err(|cause| format!("ollama's runner ended: {cause}"))? {
            (StatusCode::OK, text) => Ok(text.trim().into()),
            (_, text) => Err(format!("ollama's runner said: {}", text.trim())),
        }
    }

    fn load(&self, job: &Job, flash_attention: i32) -> Outcome<()> {
        const COMMIT: u32 = 2;
        const READY: u32 = 0;
        const LOADING: u32 = 3;
        let field =
            |answer: String, name: &str| serde_json::from_str::<Value>(&answer).unwrap_or_default()[name].take();
        let request = json!({
            "Operation": COMMIT, "Parallel": 1, "BatchSize": 512, "KvSize": 512, "UseMmap": true,
            "NumThreads": job.threads, "FlashAttention": flash_attention,
        });
        if field(self.ask("load", Some(request))?, "Success") != true {
            return Err("ollama has too little memory for the model".into());
        }
        loop {
            match field(self.ask("health", None)?, "status") {
                status if status == READY => return Ok(()),
                status if status == LOADING => thread::sleep(Duration::from_millis(50)),
                _ => return Err("ollama cannot load the model".into()),
            }
        }
    }

    /// The likeliest tokens after the words, with the counts. The runner keeps what it has read of them before.
    fn complete(&self, words: &[&str], tokens: usize) -> Outcome<Piece> {
        let options = json!({ "num_predict": tokens, "top_k": 1, "top_p": 1, "typical_p": 1, "repeat_penalty": 1 });
        let answer = self.ask("completion", Some(json!({ "Prompt": words.join(" "), "Options": options })))?;
        let mut pieces: Vec<Piece> = answer.lines().map_while(|line| serde_json::from_str(line).ok()).collect();
        let last = pieces.pop().filter(|last| last.done).ok_or("ollama wrote no text")?;
        Ok(Piece { content: pieces.into_iter().map(|piece| piece.content).collect(), ..last })
    }

    /// The runner takes text, so the prompt and the steps are counted in words.
    fn pass(&self, job: &Job, engine: Engine, computing: Computing) -> Outcome<Pass> {
        let (text, watch) = (TEXT.to_string_lossy(), Watch::start(Some(&self.process)));
        let words: Vec<_> = text.split_whitespace().collect();
        let measured = if embeds(&job.model) { self.embed(&words) } else { self.write(&words) }?;
        let peak_memory = usage::peak_memory_of(&self.process);
        Ok(Pass { engine, computing, measured, peak_memory, gpus: Vec::new(), others: watch.others() })
    }

    fn embed(&self, words: &[&str]) -> Outcome<Measured> {
        /// About as many tokens as llama.cpp's library is given.
        const WORDS: usize = PROMPT * 3 / 4;
        let embed = |first: usize| {
            let answer = self.ask("embedding", Some(json!({ "content": words[first..][..WORDS].join(" ") })))?;
            let vector = serde_json::from_str::<Value>(&answer).unwrap_or_default()["embedding"].take();
            serde_json::from_value(vector).map_err(|_| String::from("ollama gave no embedding"))
        };
        // This reads the weights from the disk, which is not what is being timed.
        embed(TEXTS)?;
        let (started, embeddings) = (Instant::now(), (0..TEXTS).map(embed).collect::<Outcome<_>>()?);
        Ok(Measured { prompt: TEXTS as f64 / started.elapsed().as_secs_f64(), embeddings, ..Measured::default() })
    }

    /// The runner gives no logits, and so no perplexity.
    fn write(&self, words: &[&str]) -> Outcome<Measured> {
        // This reads the weights from the disk, which is not what is being timed.
        self.complete(&["One"], 2)?;
        let read = self.complete(&words[..PROMPT], 1)?;
        let step = |step| Ok(self.complete(&words[..PROMPT + step], 1)?.content);
        let likeliest = (1..=STEPS).map(step).collect::<Outcome<_>>()?;
        // The first token comes with the prompt.
        let written = self.complete(&words[..=PROMPT + STEPS], STEPS + 1)?;
        if written.eval_count < 2.0 {
            return Err("the model ended the text at once, so its writing cannot be timed".into());
        }
        Ok(Measured {
            prompt: 1e9 * read.prompt_eval_count / read.prompt_eval_duration,
            generation: Some(1e9 * (written.eval_count - 1.0) / written.eval_duration),
            likeliest,
            ..Measured::default()
        })
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_architecture_is_read_only_from_a_whole_string() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (len, expected) in [(5, Some("qwen3")), (u64::MAX, None)] {
            let bytes = [&b"GGUF....general.architecture\x08\0\0\0"[..], &len.to_le_bytes(), b"qwen3moe"].concat();
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(architecture(file.path()).as_deref(), expected);
        }
    }
}
