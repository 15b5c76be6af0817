//! `ggml-fat export-ops`: a model's or a program's operators as a case file.

mod gguf;
mod record;
mod transformer;

use crate::error::{Error, Result};
use crate::files::numbering::Version;
use crate::files::{self, Entry, native, upstream};
use crate::print;
use ggml_fat_platform::child;
use ggml_fat_reference::DType;
use std::ffi::OsString;
use std::path::PathBuf;

/// The flags of `ggml-fat export-ops`.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct ExportArgs {
    /// A GGUF model of the llama, qwen2, qwen3 or qwen3moe architecture; only its header is read
    #[arg(group = "source")]
    model: Option<PathBuf>,
    /// A ggml program to run and record, with its arguments; it must load our variants
    #[arg(last = true, group = "source", value_name = "PROGRAM")]
    program: Vec<OsString>,
    /// A case file to convert
    #[arg(long, value_name = "FILE", group = "source")]
    test_file: Option<PathBuf>,
    /// The case file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The format to write
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// The ggml version whose operator numbers upstream's format holds
    #[arg(long, value_name = "VERSION", required_if_eq("format", "upstream"))]
    ggml_version: Option<Version>,
    /// For a model: the tokens in its cache, rounded up to a multiple of 256
    #[arg(short, long, value_name = "N", default_value_t = 4096, value_parser = 1..=1 << 24)]
    ctx_size: i64,
    /// For a model: the tokens in a batch of the prompt
    #[arg(short, long, value_name = "N", default_value_t = 512, value_parser = 1..=1 << 24)]
    ubatch_size: i64,
    /// For a model: the type of its cache
    #[arg(long, value_name = "TYPE", default_value = "f16", value_parser = dtype)]
    cache_type: DType,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Ours, which names its operators
    #[default]
    Native,
    /// That of test-backend-ops --test-file
    Upstream,
}

fn dtype(name: &str) -> Result<DType, &'static str> {
    DType::named(name).ok_or("write one of ggml's types, such as f16 or q8_0")
}

/// Runs `ggml-fat export-ops`.
pub fn export_ops(args: &ExportArgs) -> Result<()> {
    files::check_writable(&args.output)?;
    let mut inputs =
        args.model.iter().chain(&args.test_file).map(AsRef::as_ref).chain(args.program.iter().map(AsRef::as_ref));
    if let Ok(output) = args.output.canonicalize()
        && inputs.any(|input: &std::path::Path| input.canonicalize().is_ok_and(|input| input == output))
    {
        return Err(Error::Usage(format!("{} is an input; give -o another name", args.output.display())));
    }
    if let Some(model) = &args.model {
        let context = (args.ctx_size as usize).next_multiple_of(256);
        let batch =
            transformer::Batch { tokens: context.min(args.ubatch_size as usize), context, cache: args.cache_type };
        return write(args, &files::merge(transformer::cases(model, batch)?.into_iter().map(once)));
    }
    if let Some(path) = &args.test_file {
        // When writing upstream's format, the flag is about the output.
        let version = args.ggml_version.filter(|_| args.format == Format::Native);
        return write(args, &files::merge(files::read(path, version)?));
    }
    let (entries, status) = record::run(&args.program, files::folder_of(&args.output))?;
    write(args, &entries)?;
    print(&record::where_time_went(&entries))?;
    if status.success() {
        return Ok(());
    }
    Err(Error::Failed(format!(
        "{} {}, so the recording may be partial",
        args.program[0].display(),
        child::ending(status)
    )))
}

fn once(case: ggml_fat_reference::Case) -> Entry {
    Entry { count: 1, ..case.into() }
}

fn write(args: &ExportArgs, entries: &[Entry]) -> Result<()> {
    let numbering = args.ggml_version.filter(|_| args.format == Format::Upstream).map(Version::numbering);
    let mut lines = Vec::new();
    for entry in entries {
        let line = |()| numbering.as_ref().map_or_else(|| Ok(native::line(entry)), |n| upstream::line(&entry.case, n));
        match files::check(&entry.case).and_then(line) {
            Ok(line) => lines.push(line + "\n"),
            Err(why) => eprintln!("ggml-fat: left out {}: {why}", native::line(entry)),
        }
    }
    if lines.is_empty() {
        return Err(Error::Failed("there is no case to write".into()));
    }
    let text = if numbering.is_some() { String::new() } else { native::header() } + &lines.concat();
    files::write_whole(&args.output, text.as_bytes()).map_err(Error::io("write", &args.output))?;
    eprintln!("ggml-fat: wrote {} cases to {}", lines.len(), args.output.display());
    Ok(())
}
