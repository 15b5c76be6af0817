//! What the commands say is so: in odd layouts, on a busy machine, and beside a GPU.

use crate::install::{DEBIAN_LIBRARIES, Install, LLAMA, knows_paris};
use anyhow::{Result, ensure};
use ggml_fat_hosts::{command, models, shell, words};
use ggml_fat_support::{Run, debian, files, tools};
use regex_lite::Regex;
use serde_json::Value;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Debian's ggml has lost the folder of backends that is compiled into it, and they lie where it does not look.
pub fn backends_that_are_out_of_reach_are_named_and_replaced() -> Result<()> {
    let install = Install::debian()?;
    let folder = install.path(DEBIAN_LIBRARIES).join("ggml");
    for backend in files::list(files::find(&folder, "backends", "")?)? {
        fs_err::rename(&backend, install.path("usr/libexec").join(files::name(&backend)))?;
    }
    files::remove(folder)?;
    install.refuses("finds no CPU backend", install.fat(&["probe", "llama-completion"]))?;
    knows_paris(&words![install.fat_words(); "run", "--", "llama-completion"])?;
    install.switch("llama-completion".as_ref())?;
    knows_paris(&words![install.enter; "llama-completion"])
}

pub fn run_works_with_another_allocator() -> Result<()> {
    let (install, jemalloc) = (Install::of(LLAMA)?, tools::conda("jemalloc", &["libjemalloc"])?);
    let preload = words!["env", format!("LD_PRELOAD={}/lib/libjemalloc.so.2", jemalloc.display())];
    let (run, program) = (words![install.fat_words(); "run", "--"], words![install.path("bin/llama-completion")]);
    knows_paris(&[&preload[..], &run, &program].concat())?;
    knows_paris(&[run, preload, program].concat())
}

/// The root of one namespace gives a copy of the program a capability, and an ordinary user of the next one runs it.
pub fn run_refuses_a_program_with_capabilities() -> Result<()> {
    debian::need(&["setcap:libcap2-bin"])?;
    let install = Install::of(LLAMA)?;
    let (program, fat) = (install.path("bin/locked"), install.fat_words());
    fs_err::copy(install.path("bin/llama-completion"), &program)?;
    command!("unshare --map-root-user setcap cap_ipc_lock+ep {program}").passes()?;
    install.refuses("has file capabilities", command!("unshare --map-user=1000 {fat...} run -- {program} --version"))
}

/// Runs `bench`, whose report must satisfy `holds`.
fn bench(install: &Install, model: &Path, flags: &str, holds: impl Fn(&Value) -> Option<bool>) -> Result<()> {
    let command = install.fat(&["bench", "--rounds", "1", "--json", "--model"]).args([model, &install.tree]);
    let report: Value = serde_json::from_str(&command.args(flags.split(' ')).passes()?.stdout)?;
    ensure!(holds(&report) == Some(true), "the report is {report:#}");
    Ok(())
}

pub fn bench_takes_an_embedding_model() -> Result<()> {
    let (install, model) = (Install::of(LLAMA)?, models::smollm2("Q4_K_M")?);
    let (tree, embeds) = (&install.tree, install.scratch.join("embeds.gguf"));
    command!("{tree}/bin/llama-quantize --override-kv llama.pooling_type=int:1 {model} {embeds} COPY").passes()?;
    bench(&install, &embeds, "--quick -np 2", |it| {
        Some(
            it["cosine"].as_f64()? > 0.99
                && it["after"].get("generation")?.is_null()
                && it["after"].get("perplexity")?.is_null(),
        )
    })
}

/// The text comes round again, so a model that has really read it knows what follows.
pub fn bench_reads_its_text_at_depth_in_several_sequences() -> Result<()> {
    bench(&Install::of(LLAMA)?, &models::smollm2("Q4_K_M")?, "--depth 256 --parallel 2", |it| {
        let is_busy = it.get("busy")?.is_number();
        let has_tried =
            it["trials"].as_array().is_some_and(|trials| trials.len() == 3) && it["flags"].to_string().contains("-fa");
        Some(it["after"]["perplexity"].as_f64()? < 2.0 && (is_busy || has_tried))
    })
}

pub fn bench_gives_no_verdict_on_a_busy_machine() -> Result<()> {
    let (install, model, is_over) = (Install::of(LLAMA)?, models::smollm2("Q4_K_M")?, AtomicBool::new(false));
    let started = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism()?.get() {
            scope.spawn(|| {
                while !is_over.load(Relaxed) && started.elapsed() < Duration::from_secs(200) {
                    std::hint::spin_loop();
                }
            });
        }
        let outcome = install.fat(&["bench", "--rounds", "1", "--model"]).args([&model, &install.tree]).passes();
        is_over.store(true, Relaxed);
        outcome?.says("No verdict").map(drop)
    })
}

/// Mesa's Vulkan driver computes on the CPU, but to ggml it is a GPU.
pub fn bench_uses_a_gpu_unless_told_not_to() -> Result<()> {
    let driver = || files::find("/usr/share/vulkan/icd.d", "lvp", ".json");
    if driver().is_err() {
        debian::need(&["mesa-vulkan-drivers"])?;
    }
    let (install, model) = (Install::of(LLAMA)?, models::smollm2("Q4_K_M")?);
    shell().set_var("VK_DRIVER_FILES", driver()?);
    shell().set_var("GGML_VK_VISIBLE_DEVICES", "0");
    bench(&install, &model, "--quick -ngl 2 --n-cpu-moe 1", |it| {
        Some(it["gpus"][0].as_str()?.contains("llvmpipe") && it["agreement"]["same"].as_u64()? > 24)
    })?;
    bench(&install, &model, "--quick --cpu-only", |it| Some(it["gpus"].as_array()?.is_empty()))
}

pub fn profile_counts_every_graph() -> Result<()> {
    let (install, model) = (Install::of(LLAMA)?, models::smollm2("Q4_K_M")?);
    let (tree, fat, trace) = (&install.tree, install.fat_words(), install.scratch.join("trace"));
    let profile =
        command!("env {fat...} profile --trace {trace} -- {tree}/bin/llama-bench -m {model} -p 128 -n 32 -r 1");
    let table = profile.passes()?.says("| Generation, graphs: 33 ")?.stdout;
    ensure!(Regex::new(r"(?m)^\| Feed-forward .*% of (memory|arithmetic)")?.is_match(&table), "{table}");
    let trace: Value = serde_json::from_slice(&fs_err::read(trace)?)?;
    ensure!(trace["traceEvents"].as_array().is_some_and(|events| events.len() > 33 * 30), "the trace lacks stages");
    install.refuses("computed no graph", install.fat(&["profile", "--", "true"]))
}
