//! `stage DIR [TIER...]` builds every library and the `ggml-fat` program into a folder.
//!
//! It needs no `ggml-fat` to start from, so a build against a sysroot compiles that program only once.
//! `GGML_FAT_TARGET` names another target than this machine's.

use ggml_fat_builder::{Builder, Error, Target, Tier};
use std::env;
use std::process::ExitCode;

fn stage() -> Result<(), Box<dyn std::error::Error>> {
    let target =
        env::var("GGML_FAT_TARGET").map_or(Ok(Target::HOST), |it| Target::named(&it).ok_or(Error::Target(it)))?;
    let builder = Builder::new().target(target);
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [out, tiers @ ..] if !out.starts_with('-') => {
            let tiers =
                tiers.iter().map(|name| Tier::named_anywhere(name).ok_or(format!("there is no tier named {name}")));
            let builder = builder.tiers(&tiers.collect::<Result<Vec<_>, _>>()?);
            builder.stage(out)?;
            builder.stage_stand_in(out)?;
            builder.stage_linkable(out)?;
            builder.stage_program(out)?;
        }
        _ => return Err("usage: stage DIR [TIER...]".into()),
    }
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = stage() {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
