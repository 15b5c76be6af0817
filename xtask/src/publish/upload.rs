//! Uploading one crate, in a job that may be run again and that the registry may hold back.

use anyhow::{Context, Result, bail, ensure};
use ggml_fat_support::files::{self, Scratch};
use ggml_fat_support::{Outcome, Run};
use regex_lite::Regex;
use std::path::Path;
use std::time::{Duration, SystemTime};
use xshell::{Shell, cmd};

const ATTEMPTS: usize = 6;
/// How often crates.io takes a new crate.
const USUAL_WAIT: Duration = Duration::from_mins(10);
/// The registry's clock may be behind ours, and its dates have no fractions.
const MARGIN: Duration = Duration::from_secs(2);

pub fn upload(sh: &Shell, registry: &str, name: &str, version: &str) -> Result<()> {
    let mut refusal = String::new();
    for attempt in 0..ATTEMPTS {
        if attempt > 0 {
            let wait = wait_asked(&refusal).unwrap_or(USUAL_WAIT) + MARGIN;
            println!("the registry asks for a pause; {name} goes again in {} s", wait.as_secs());
            std::thread::sleep(wait);
        }
        let Outcome { code, stderr, .. } =
            cmd!(sh, "cargo publish --no-verify --registry {registry} --package {name}").outcome()?;
        if code == Some(0) {
            println!("published {name} {version}");
            return Ok(());
        }
        // Cargo says the first if its index has the version, and crates.io the second if that index was behind.
        if stderr.contains("already exists") || stderr.contains("is already uploaded") {
            check_is_ours(sh, registry, name, version)?;
            println!("{name} {version} is already there");
            return Ok(());
        }
        ensure!(stderr.contains("status 429") || stderr.contains("got 429"), "cannot publish {name}:\n{stderr}");
        refusal = stderr;
    }
    bail!("the registry held {name} back {ATTEMPTS} times; run this again later to go on from there:\n{refusal}")
}

/// crates.io gives a date in its message, and other servers a header with seconds or a date. Cargo prints either.
fn wait_asked(refusal: &str) -> Option<Duration> {
    let pattern = Regex::new(r"(?i)(?:try again after|retry-after:) *(\d+|\w{3}, [^\n]*? GMT)").ok()?;
    let when = pattern.captures(refusal)?.get(1)?.as_str();
    match httpdate::parse_http_date(when) {
        Ok(date) => Some(date.duration_since(SystemTime::now()).unwrap_or_default()),
        Err(_) => when.parse().ok().map(Duration::from_secs),
    }
}

/// The crates that follow would otherwise depend on another commit's, or on a stranger's.
fn check_is_ours(sh: &Shell, registry: &str, name: &str, version: &str) -> Result<()> {
    cmd!(sh, "cargo package --no-verify --registry {registry} --package {name}").passes()?;
    let ours = files::sha256(Path::new(&sh.var("CARGO_TARGET_DIR")?).join(format!("package/{name}-{version}.crate")))?;

    // A lock file gives the registry's checksum.
    let user = Scratch::new()?;
    let manifest = user.join("Cargo.toml");
    sh.write_file(user.join("src/lib.rs"), "")?;
    sh.write_file(&manifest, format!("package.name = 'user'\ndependencies.{name} = '={version}'\n[workspace]"))?;
    let unlisted = || format!("{name} {version} was uploaded before, but cannot be used yet; run this again later");
    cmd!(sh, "cargo generate-lockfile --manifest-path {manifest}").passes().with_context(unlisted)?;
    ensure!(
        sh.read_file(user.join("Cargo.lock"))?.contains(&ours),
        "the registry's {name} {version} was not made from this commit; release under a new version, or another name"
    );
    Ok(())
}
