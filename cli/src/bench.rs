//! `ggml-fat bench`: before and after, on the user's own model.

use crate::kit;
use crate::output::{Meter, print, print_json};
use ggml_fat_switch::{Bench, BenchOptions, Engine, Figures, Setting, Target, bench};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// A program, its name on PATH, a folder, or a Python, conda or npm environment
    target: PathBuf,
    /// A GGUF language model, or a whisper.cpp model
    #[arg(short, long, value_name = "FILE")]
    model: PathBuf,
    /// Time only this number of threads [default: one for each core, and a table of other numbers]
    #[arg(short, long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How often to run each side
    #[arg(short, long, value_name = "N", default_value = "3")]
    rounds: NonZeroUsize,
    /// Also time each tier and number of threads, and name the best
    #[arg(long)]
    tiers: bool,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let options =
        BenchOptions { model: args.model.clone(), threads: args.threads, rounds: args.rounds, tiers: args.tiers };
    let meter = Meter::default();
    let outcome = bench(&Target::find(&args.target)?, &kit::find()?, &options, &|event| meter.show(&event));
    meter.clear();
    let bench = outcome?;
    if args.json {
        print_json(&bench, &[("best", serde_json::to_value(bench.best())?)])?;
    } else {
        print(markdown(&bench))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// A file's name as Markdown text. Its folder is left out, since the table is for pasting in public.
fn name(file: &Path) -> String {
    let escape = |c: char| match c {
        '\\' | '|' | '*' | '`' | '[' | '<' | '&' | '~' => format!("\\{c}"),
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    };
    file.file_name().unwrap_or_default().to_string_lossy().chars().map(escape).collect()
}

fn markdown(bench: &Bench) -> String {
    let Bench { cpu, before, after, threads, rounds, agreement, .. } = bench;
    let prompt = if bench.engine == Engine::Whisper { "Encoder, seconds of sound/s" } else { "Prompt, tokens/s" };
    let engine = if bench.engine == Engine::Ollama { " in ollama's own engine" } else { "" };
    let row = |title: &str, digits: usize, figure: fn(&Figures) -> f64| {
        let (before, after) = (figure(before), figure(after));
        format!("| {title} | {before:.digits$} | {after:.digits$} | {:.2} |", after / before)
    };
    let (blas, ggml) = (if before.computing.blas { " and BLAS" } else { "" }, &before.computing.ggml);
    let [release, tier] = [&after.computing.release, &after.computing.tier].map(|text| text.as_deref().unwrap_or(""));
    let mut lines = vec![
        format!("{}{engine} on {cpu}; ggml {ggml}, threads: {threads}, medians of {rounds}\n", name(&bench.model)),
        format!("| | {}{blas} | ggml-fat {release}, {tier} | Ratio |", name(&before.computing.library)),
        "|---|--:|--:|--:|".into(),
        row(prompt, 1, |figures| figures.prompt),
        row("Generation, tokens/s", 1, |figures| figures.generation),
        row("Peak memory, MiB", 0, |figures| figures.peak_memory as f64 / f64::from(1 << 20)),
    ];
    lines.extend(after.perplexity.map(|_| row("Perplexity", 2, |figures| figures.perplexity.unwrap_or_default())));
    lines.push(format!("\nBoth find the same token the likeliest in {} of {} steps.", agreement.same, agreement.of));
    if let Some(first) = bench.scaling.first() {
        lines.push(format!(
            "\n| Threads | {prompt} | Speed-up | Generation, tokens/s | Speed-up |\n|--:|--:|--:|--:|--:|"
        ));
        lines.extend(bench.scaling.iter().map(|Setting { threads, prompt, generation, .. }| {
            let (reading, writing) = (prompt / first.prompt, generation / first.generation);
            format!("| {threads} | {prompt:.1} | {reading:.2} | {generation:.1} | {writing:.2} |")
        }));
    }
    if let Some(best) = bench.best() {
        lines.push(format!("\n| Tier | Threads | {prompt} | Generation, tokens/s |\n|---|--:|--:|--:|"));
        let settings = bench.settings.iter();
        lines.extend(
            settings.map(|it| format!("| {} | {} | {:.1} | {:.1} |", it.tier, it.threads, it.prompt, it.generation)),
        );
        lines.push(format!("\nBest: `GGML_CPU_VARIANT={}`, threads: {}", best.tier, best.threads));
    }
    lines.join("\n")
}
