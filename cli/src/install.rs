//! `ggml-fat install`: verify an archive, extract it once, and print its folder.

use crate::cache::Location;
use crate::output::{Meter, print, print_json};
use ggml_fat_packaging::{InstallOptions, Installed, Limits, PublicKey, Sha256, Token, install};
use std::process::ExitCode;
use std::time::Duration;

/// A flag would show the token to every user of the machine.
const TOKEN: &str = "GGML_FAT_TOKEN";

#[derive(clap::Args)]
#[command(after_help = format!("For a private asset, put a bearer token in {TOKEN}. Only the source's own host gets it."))]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Args {
    /// The archive's path or HTTP(S) URL
    source: String,
    #[command(flatten)]
    cache: Location,
    /// The archive's hash; with it the network is needed only once, and the package is never pruned
    #[arg(long, value_name = "HEX")]
    sha256: Option<Sha256>,
    /// The minisign public key that must have signed it, in base64 or as a file
    #[arg(long)]
    key: Option<String>,
    /// The signature's path or URL [default: SOURCE.minisig]
    #[arg(long, value_name = "SOURCE", requires = "key")]
    signature: Option<String>,
    /// Keep only this machine's tier and the lowest
    #[arg(long)]
    only_best: bool,
    /// Never use the network
    #[arg(long)]
    offline: bool,
    /// How long a server may stay silent
    #[arg(long, value_name = "SECONDS", default_value_t = InstallOptions::default().timeout.as_secs(),
          value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// How long a server or another installer may keep a cached package waiting
    #[arg(long, value_name = "SECONDS", default_value_t = InstallOptions::default().warm_timeout.as_secs(),
          value_parser = clap::value_parser!(u64).range(1..=86_400))]
    warm_timeout: u64,
    /// How long to wait for another installer when nothing is cached
    #[arg(long, value_name = "SECONDS", default_value_t = InstallOptions::default().lock_timeout.as_secs())]
    lock_timeout: u64,
    /// How often to try again after a failure that made no headway
    #[arg(long, value_name = "N", default_value_t = InstallOptions::default().retries)]
    retries: u32,
    /// The most that the archive may hold, packed or unpacked
    #[arg(long, value_name = "BYTES", default_value_t = Limits::default().bytes)]
    max_bytes: u64,
    /// The most files, folders and links that it may hold
    #[arg(long, value_name = "N", default_value_t = Limits::default().entries)]
    max_entries: u64,
    /// Print progress, and then the result or the error, as JSON lines on stdout
    #[arg(long)]
    json: bool,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
}

fn try_install(args: &Args) -> ggml_fat_packaging::Result<Installed> {
    let (mut options, meter) = (InstallOptions::default(), Meter::new(args.json, args.quiet));
    options.sha256 = args.sha256;
    options.key = args.key.as_deref().map(PublicKey::new).transpose()?;
    options.signature.clone_from(&args.signature);
    (options.only_best, options.offline) = (args.only_best, args.offline);
    (options.timeout, options.retries) = (Duration::from_secs(args.timeout), args.retries);
    options.warm_timeout = Duration::from_secs(args.warm_timeout);
    options.lock_timeout = Duration::from_secs(args.lock_timeout);
    options.token = std::env::var(TOKEN).ok().and_then(|text| Token::new(&text));
    (options.limits.bytes, options.limits.entries) = (args.max_bytes, args.max_entries);
    install(&args.source, &args.cache.open()?, &options, &|event| meter.show(&event))
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    match try_install(args) {
        Ok(installed) if args.json => print_json(&installed, &[("event", "installed".into())])?,
        Ok(installed) => print(installed.package.folder.display())?,
        Err(error) if args.json => {
            print_json(&error, &[("event", "error".into())])?;
            return Ok(ExitCode::FAILURE);
        }
        Err(error) => return Err(error.into()),
    }
    Ok(ExitCode::SUCCESS)
}
