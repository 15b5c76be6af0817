//! `ggml-fat pack`: make an archive, and prove that it runs.

use crate::output::{Meter, print, print_json};
use crate::variants::{Variants, tier};
use ggml_fat_builder::Target;
use ggml_fat_packaging::{Config, Flavour, Format, Origin, PackOptions, pack};
use ggml_fat_tiers::Tier;
use indicatif::DecimalBytes;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// What to pack; the other flags replace its keys, or add to its lists of globs [default: ./fat.toml, if there]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The app, as a build folder, an installed folder or an archive; its CPU backend is replaced by ours
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    /// The folder for the archive
    #[arg(long, value_name = "DIR", default_value = "dist")]
    out: PathBuf,
    /// Pack for this Rust target, such as x86_64-pc-windows-gnu [default: this machine's]
    #[arg(long, value_name = "TRIPLE", value_parser = crate::variants::target)]
    target: Option<&'static Target>,
    /// zip, tar.gz, tar.xz or tar.zst [default: zip]
    #[arg(long, value_name = "F")]
    format: Option<Format>,
    /// How hard to compress: 1 to 9, or to 22 for tar.zst [default: 6, or 3 for tar.zst]
    #[arg(long, value_name = "N")]
    level: Option<u32>,
    /// Only these tiers, separated by commas [default: all]
    #[arg(long, value_name = "TIERS", value_delimiter = ',', value_parser = tier)]
    tiers: Vec<&'static Tier>,
    /// Keep the app's own variant for these tiers that we do not build, such as sapphirerapids
    #[arg(long, value_name = "TIERS", value_delimiter = ',', value_parser = tier)]
    keep_tiers: Vec<&'static Tier>,
    /// The app's name
    #[arg(long)]
    name: Option<String>,
    /// The app's version [default: what its build, its name or its libraries say]
    #[arg(long, value_name = "VERSION")]
    app_version: Option<String>,
    /// cpu, rocm, cuda or vulkan [default: cpu]
    #[arg(long, alias = "flavor")]
    flavour: Option<Flavour>,
    /// Whose CPU variants to pack: ggml-fat or upstream [default: ggml-fat]
    #[arg(long, value_name = "WHOSE")]
    variants: Option<Origin>,
    /// Put the ggml-fat program in an app's package, and leave one beside the archive
    #[arg(long)]
    program: bool,
    /// An operator or type of the app's ggml that our variants may lack
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    accept_missing: Vec<String>,
    #[command(flatten)]
    rules: crate::audit::Rules,
    /// Sign with this minisign secret key; its password is in GGML_FAT_SIGN_PASSWORD
    #[arg(long, value_name = "FILE")]
    sign_key: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

fn config(args: &Args) -> anyhow::Result<Config> {
    let file = args.config.as_deref().or(Some(Path::new("fat.toml")).filter(|file| file.exists()));
    let mut config = file.map(Config::load).transpose()?.unwrap_or_default();
    if args.from.is_some() {
        (config.from, config.cmake) = (args.from.clone(), None);
    }
    if !args.tiers.is_empty() {
        config.tiers.clone_from(&args.tiers);
    }
    config.keep_tiers.extend_from_slice(&args.keep_tiers);
    config.name = args.name.clone().or(config.name);
    config.version = args.app_version.clone().or(config.version);
    config.format = args.format.unwrap_or(config.format);
    config.level = args.level.or(config.level);
    config.flavour = args.flavour.unwrap_or(config.flavour);
    config.variants = args.variants.unwrap_or(config.variants);
    config.program = args.program.then_some(true).or(config.program);
    config.glibc = args.rules.glibc.or(config.glibc);
    config.accept_missing.extend_from_slice(&args.accept_missing);
    config.system_libraries.extend_from_slice(&args.rules.system_library);
    config.self_dispatching.extend_from_slice(&args.rules.self_dispatching);
    Ok(config)
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (config, variants, meter) = (config(args)?, Variants::find_for(args.target)?, Meter::default());
    let mut options = PackOptions::default();
    options.out.clone_from(&args.out);
    options.builder = variants.builder.clone();
    options.program.clone_from(&variants.program);
    options.strict = args.rules.strict;
    options.sign_key.clone_from(&args.sign_key);
    options.sign_password = std::env::var("GGML_FAT_SIGN_PASSWORD").ok().filter(|word| !word.is_empty());

    let packed = pack(&config, &options, &|event| meter.show(&event))?;
    let glibc = packed.audit.glibc.map(|glibc| format!(", for glibc {glibc} or newer")).unwrap_or_default();
    meter.line(format_args!("Packed {} in {}{glibc}", packed.audit.tiers.join(", "), DecimalBytes(packed.bytes)));
    if let Some(check) = &packed.check {
        meter.line(format_args!("This machine runs {check}"));
    }
    if args.json { print_json(&packed, &[]) } else { print(packed.archive.display()) }?;
    Ok(ExitCode::SUCCESS)
}
