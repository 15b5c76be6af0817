//! `ggml-fat build`: stage the variants in a folder.

use crate::output::{note, print};
use crate::variants::Variants;
use ggml_fat_tiers::{OURS, Tier};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to put the libraries in
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Build only these tiers, separated by commas [default: all]
    #[arg(long, value_name = "TIERS", value_delimiter = ',', value_parser = our_tier)]
    tiers: Vec<&'static Tier>,
    /// Link against the glibc in this folder [env: GGML_FAT_SYSROOT]
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Lay DIR out for C and C++: the loader's header, libraries, pkg-config and CMake files, and the variants in lib
    #[arg(long)]
    sdk: bool,
}

fn our_tier(name: &str) -> Result<&'static Tier, String> {
    let choices = || OURS.iter().map(|tier| tier.name).collect::<Vec<_>>().join(", ");
    Tier::named(name.trim()).filter(|tier| OURS.contains(tier)).ok_or_else(|| format!("the tiers are {}", choices()))
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let variants = Variants::find()?;
    let mut builder = variants.builder.clone().tiers(&args.tiers);
    if let Some(sysroot) = &args.sysroot {
        builder = builder.sysroot(sysroot);
    }
    let (staged, folder) = if args.sdk {
        (builder.stage_sdk(&args.out)?, args.out.join("lib"))
    } else {
        (builder.stage(&args.out)?, args.out.clone())
    };
    for path in &staged {
        print(path.display())?;
    }
    for other in Tier::all().map(|tier| folder.join(tier.file_name())) {
        if other.exists() && !staged.contains(&other) {
            note(format_args!("ggml-fat: {} is not from this build, and a host may choose it", other.display()));
        }
    }
    Ok(ExitCode::SUCCESS)
}
