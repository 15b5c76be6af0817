//! `ggml-fat build`: stage the variants in a folder.

use crate::output::{note, print};
use crate::variants::{Variants, our_tier};
use ggml_fat_builder::{Error, Target};
use ggml_fat_tiers::Tier;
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
    /// Build for this Rust target, such as x86_64-pc-windows-gnu [default: this machine's]
    #[arg(long, value_name = "TRIPLE", value_parser = crate::variants::target)]
    target: Option<&'static Target>,
    /// Link against the glibc in this folder [env: GGML_FAT_SYSROOT]
    #[arg(long, value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Lay DIR out for C and C++: the header, the pkg-config and CMake files, and every library in lib
    #[arg(long)]
    sdk: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut builder = Variants::find_for(args.target)?.builder.tiers(&args.tiers);
    if let Some(sysroot) = &args.sysroot {
        builder = builder.sysroot(sysroot);
    }
    let (staged, folder) = if args.sdk {
        (builder.stage_sdk(&args.out)?, args.out.join("lib"))
    } else {
        let mut staged = builder.stage(&args.out)?;
        match builder.stage_stand_in(&args.out) {
            Err(Error::Missing(_)) => {}
            stand_in => staged.push(stand_in?),
        }
        (staged, args.out.clone())
    };
    for path in &staged {
        print(path.display())?;
    }
    for other in Tier::all_of(builder.get_target().arch).map(|tier| folder.join(builder.file_name(tier))) {
        if other.exists() && !staged.contains(&other) {
            note(format_args!("ggml-fat: {} is not from this build, and a host may choose it", other.display()));
        }
    }
    Ok(ExitCode::SUCCESS)
}
