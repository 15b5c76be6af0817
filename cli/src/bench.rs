//! `ggml-fat bench`: before and after, on the user's own model.

use crate::kit;
use crate::output::{Meter, print, print_json, print_prose};
use crate::table::{Table, is_for_terminal, literal};
use ggml_fat_packaging::Event;
use ggml_fat_switch::{Bench, BenchOptions, Engine, Figures, Split, Step, Target, bench};
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
#[command(after_help = "Examples:
  ggml-fat bench llama-server -m model.gguf
  ggml-fat bench llama-server -m model.gguf --depth 4096 --parallel 4
  ggml-fat bench llama-server -m experts.gguf -ngl 99 --n-cpu-moe 24")]
pub struct Args {
    /// A program, its name on PATH, a folder, or a Python, conda or npm environment
    target: PathBuf,
    /// A GGUF language or embedding model, or a whisper.cpp model
    #[arg(short, long, value_name = "FILE")]
    model: PathBuf,
    /// Time only this number of threads [default: one for each core, and a table of other numbers]
    #[arg(short, long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How often to run each side
    #[arg(short, long, value_name = "N", default_value = "3")]
    rounds: NonZeroUsize,
    /// Fill the context with this many tokens first
    #[arg(short, long, value_name = "N", default_value = "0")]
    depth: usize,
    /// Run this many sequences at once; also -np
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u16).range(1..=256))]
    parallel: u16,
    /// Put this many layers on the GPU; also -ngl [default: all]
    #[arg(long, alias = "n-gpu-layers", value_name = "N")]
    gpu_layers: Option<u32>,
    /// Keep the experts of this many layers on the CPU; also -ncmoe
    #[arg(long, value_name = "N")]
    n_cpu_moe: Option<u32>,
    /// Leave any GPU out
    #[arg(long, conflicts_with_all = ["gpu_layers", "n_cpu_moe"])]
    cpu_only: bool,
    /// Only compare the two backends; try no other threads, cache types or attention
    #[arg(long)]
    quick: bool,
    /// Also time each tier and number of threads, and name the best
    #[arg(long)]
    tiers: bool,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

/// Turns llama.cpp's long flags with one hyphen, which clap cannot have, into ours.
pub fn respell(words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    const FLAGS: [(&str, &str); 3] = [("-ngl", "--gpu-layers"), ("-ncmoe", "--n-cpu-moe"), ("-np", "--parallel")];
    let mut words: Vec<_> = words.collect();
    if words.get(1).is_some_and(|command| command == "bench") {
        for word in words.iter_mut().take_while(|word| *word != "--") {
            if let Some((_, ours)) = FLAGS.iter().find(|(theirs, _)| word == theirs) {
                *word = ours.into();
            }
        }
    }
    words
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let options = BenchOptions {
        model: args.model.clone(),
        threads: args.threads,
        rounds: args.rounds,
        depth: args.depth,
        sequences: usize::from(args.parallel).try_into()?,
        split: Split { gpu_layers: args.gpu_layers, cpu_expert_layers: args.n_cpu_moe, cpu_only: args.cpu_only },
        advise: !args.quick,
        tiers: args.tiers,
    };
    let meter = Meter::default();
    let show = |Step { done, total, what }| {
        meter.show(&Event::Step { step: "bench", message: format!("[{}/{total}] {what}", done + 1) });
        meter.show(&Event::Progress { done: done as u64, total: Some(total as u64) });
    };
    let outcome = bench(&Target::find(&args.target)?, &kit::find()?, &options, &show);
    meter.clear();
    let bench = outcome?;
    let flags = bench.flags().filter(|_| !args.quick);
    if args.json {
        print_json(&bench, &[("best", serde_json::to_value(bench.best())?), ("flags", flags.into())])?;
    } else {
        report(&bench, flags.as_deref())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A file's name. Its folder is left out, since the report is for pasting in public.
fn name(file: &Path) -> String {
    literal(&file.file_name().unwrap_or_default().to_string_lossy())
}

/// What the first of the two speeds is called: in a sentence, and in a table.
fn reading(bench: &Bench) -> (&'static str, &'static str) {
    match bench.engine {
        _ if bench.after.generation.is_none() => ("embeds", "Embeddings/s"),
        Engine::Whisper => ("encodes", "Encoder, seconds of sound/s"),
        _ => ("reads prompts", "Prompt, tokens/s"),
    }
}

fn verdict(bench: &Bench) -> String {
    if let Some(others) = bench.busy {
        return format!("No verdict: other programs kept {others:.1} CPUs busy. Close them, and run this again.");
    }
    // A gain that some round did not show is no gain.
    let times = |gain: f64, [least, most]: [f64; 2]| match gain {
        _ if (0.97..1.03).contains(&gain) || least < 1.0 && most > 1.0 => "about as fast".into(),
        ..1.0 => format!("only {gain:.2} times as fast"),
        ..1.2 => format!("{gain:.2} times as fast"),
        _ => format!("{gain:.1} times as fast"),
    };
    let Bench { before, after, spread, .. } = bench;
    let writing = after.generation.zip(before.generation).zip(spread.generation);
    let writing = writing.map(|((after, before), spread)| format!(", and generates {}", times(after / before, spread)));
    format!(
        "ggml-fat {} {}{}.",
        reading(bench).0,
        times(after.prompt / before.prompt, spread.prompt),
        writing.unwrap_or_default()
    )
}

/// What was run, and on what.
fn conditions(bench: &Bench) -> String {
    let Bench { cpu, threads, rounds, depth, sequences, split, before, after, .. } = bench;
    let engine = if bench.engine == Engine::Ollama { " in ollama's own engine" } else { "" };
    let mut parts = vec![format!("ggml {}, threads: {threads}", before.computing.ggml)];
    parts.extend((*depth > 0).then(|| format!("depth: {depth}")));
    parts.extend((*sequences > 1).then(|| format!("sequences: {sequences}")));
    let mut text = format!("{}{engine} on {cpu}; {}, medians of {rounds}.", name(&bench.model), parts.join(", "));
    let [release, tier] = [&after.computing.release, &after.computing.tier].map(|text| text.as_deref().unwrap_or(""));
    let blas = if before.computing.blas { " and BLAS" } else { "" };
    text.extend([format!(
        " Before is {}{blas}; after is ggml-fat {release}, {tier}.",
        name(&before.computing.library)
    )]);
    if !bench.gpus.is_empty() {
        let layers = split.gpu_layers.map_or("all layers".into(), |layers| format!("up to {layers} layers"));
        let experts = split.cpu_expert_layers.map(|layers| format!(", less the experts of the first {layers}"));
        let gpus = literal(&bench.gpus.join(" and "));
        text.extend([format!(" Both ran beside {gpus}, which had {layers}{}.", experts.unwrap_or_default())]);
    } else if !bench.untimed_backends.is_empty() {
        let backends = literal(&bench.untimed_backends.join(", "));
        text.extend([format!(
            " ollama's GPU backends ({backends}) were left out: a model that fits a GPU gains nothing."
        )]);
    } else if split.cpu_only {
        text.push_str(" Any GPU was left out.");
    }
    text
}

fn comparison(bench: &Bench) -> Table {
    let mut table = Table::new(&["", ">Before", ">After", ">Ratio", ">Spread"]);
    let mut row = |title: &str, digits: usize, figure: fn(&Figures) -> Option<f64>, spread: Option<[f64; 2]>| {
        let Some((before, after)) = figure(&bench.before).zip(figure(&bench.after)) else { return };
        // On a busy machine a ratio of speeds says more about the other programs.
        let is_known = bench.busy.is_none() || spread.is_none();
        let ratio = if is_known { format!("{:.2}", after / before) } else { "?".into() };
        let spread =
            spread.filter(|_| is_known && bench.rounds > 1).map(|[least, most]| format!("{least:.2} to {most:.2}"));
        table.row([
            title.into(),
            format!("{before:.digits$}"),
            format!("{after:.digits$}"),
            ratio,
            spread.unwrap_or_default(),
        ]);
    };
    row(reading(bench).1, 1, |it| Some(it.prompt), Some(bench.spread.prompt));
    row("Generation, tokens/s", 1, |it| it.generation, bench.spread.generation);
    row("Peak memory, MiB", 0, |it| Some(it.peak_memory as f64 / f64::from(1 << 20)), None);
    row("Perplexity", 2, |it| it.perplexity, None);
    table
}

/// A table of our two speeds in several settings, or of the one that an embedding model has.
fn speeds(bench: &Bench, heading: &str, rows: impl Iterator<Item = (String, f64, Option<f64>)>) -> anyhow::Result<()> {
    let headings = [heading, &format!(">{}", reading(bench).1), ">Generation, tokens/s"];
    let mut table = Table::new(&headings[..2 + usize::from(bench.after.generation.is_some())]);
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return Ok(());
    }
    for (title, prompt, generation) in rows {
        table.row([title, format!("{prompt:.1}")].into_iter().chain(generation.map(|speed| format!("{speed:.1}"))));
    }
    print(format_args!("\n{}", table.render()))
}

fn report(bench: &Bench, flags: Option<&str>) -> anyhow::Result<()> {
    print_prose(&format!("{}\n\n{}\n", verdict(bench), conditions(bench)), "")?;
    print(comparison(bench).render())?;
    let (same, steps) = (bench.agreement.same, bench.agreement.of);
    print(match bench.cosine {
        Some(cosine) => format!("\nThe cosine between the two sides' embeddings is at least {cosine:.5}."),
        None => format!("\nBoth find the same token the likeliest in {same} of {steps} steps."),
    })?;
    speeds(bench, ">Threads", bench.scaling.iter().map(|it| (it.threads.to_string(), it.prompt, it.generation)))?;
    speeds(bench, "Attention", bench.trials.iter().map(|it| (it.attention.flags().into(), it.prompt, it.generation)))?;
    let settings = bench.settings.iter().map(|it| (format!("{}, {}", it.tier, it.threads), it.prompt, it.generation));
    speeds(bench, "Tier, threads", settings)?;
    if let Some(best) = bench.best().filter(|_| bench.busy.is_none()) {
        print(format_args!("\nBest: `GGML_CPU_VARIANT={}`, threads: {}", best.tier, best.threads))?;
    }
    let place = if bench.is_ollama { "For the model's Modelfile" } else { "The flags to paste" };
    let gap = if is_for_terminal() { "\n  " } else { "\n\n    " };
    flags.map_or(Ok(()), |flags| print(format_args!("\n{place}:{gap}{flags}")))
}
