//! The crates of the last commit, used outside the checkout as a user would: from a mock registry, and from git.
//!
//! Only the lowest tier is compiled.

mod registry;

use anyhow::Result;
use ggml_fat_support::harness::{self, Test};
use ggml_fat_support::{Run, VERSION, files, root};
use registry::Registry;
use std::process::ExitCode;
use xshell::{Cmd, Shell, cmd};

const TIER: &str = if cfg!(target_arch = "aarch64") { "armv8.0_1" } else { "x64" };

/// What a test does, as a user of the registry.
type Check = fn(&User) -> Result<()>;

fn main() -> ExitCode {
    let checks: [(&str, Check); 5] = [
        ("the_command_installs_from_the_registry", the_command_installs_from_the_registry),
        ("the_command_installs_from_git", the_command_installs_from_git),
        ("an_app_builds_and_installs_from_the_registry", an_app_builds_and_installs_from_the_registry),
        ("an_app_builds_offline_vendored_from_the_registry", |user| vendored(user, &from_the_registry())),
        ("an_app_builds_offline_vendored_from_git", |user| vendored(user, &format!("git = '{}'", user.git_url()))),
    ];
    harness::run_long(
        "cargo xtask suite crates",
        checks.map(|(name, check)| Test::new(name, move || check(&User::new()?))),
    )
}

/// Someone with a clone of the project, and a registry in which it is published.
struct User(Registry);

impl User {
    fn new() -> Result<Self> {
        let (user, root) = (Self(Registry::start()?), root());
        let sh = user.shell("checkout")?;
        cmd!(sh, "git clone --quiet {root} .").passes()?;
        user.0.stock(&sh.current_dir())?;
        // What follows compiles them.
        registry::publish(&sh).arg("--no-verify").passes()?;
        Ok(user)
    }

    fn shell(&self, folder: &str) -> Result<Shell> {
        let sh = self.0.shell(&self.0.folder.join(folder))?;
        sh.set_var("XDG_CACHE_HOME", self.0.folder.join("cache"));
        sh.set_var("CARGO_TARGET_DIR", sh.current_dir().join("target"));
        sh.set_var("GGML_FAT_PREBUILT", "");
        Ok(sh)
    }

    fn git_url(&self) -> String {
        format!("file://{}", self.0.folder.join("checkout").display())
    }

    /// A copy of an example that takes our crates from `source`.
    fn example(&self, name: &str, source: &str) -> Result<Shell> {
        let sh = self.shell("app")?;
        files::copy(self.0.folder.join("checkout/examples").join(name), sh.current_dir())?;
        let manifest = sh.read_file("Cargo.toml")?;
        sh.write_file("Cargo.toml", &*regex_lite::Regex::new(r#"path = "[^"]*""#)?.replace_all(&manifest, source))?;
        let one_tier = format!("Builder::new().tiers(&[ggml_fat_builder::Tier::named({TIER:?}).unwrap()])");
        sh.write_file("build.rs", sh.read_file("build.rs")?.replace("Builder::new()", &one_tier))?;
        Ok(sh)
    }
}

fn from_the_registry() -> String {
    format!("version = '={VERSION}'")
}

fn the_command_installs_from_the_registry(user: &User) -> Result<()> {
    let sh = user.shell("installed")?;
    cmd!(sh, "cargo install --locked --debug --root . ggml-fat").env("GGML_FAT_EMBED", TIER).passes()?;
    works_alone(user, &sh)
}

fn the_command_installs_from_git(user: &User) -> Result<()> {
    let (sh, url, manifest) = (user.shell("installed")?, user.git_url(), user.0.folder.join("checkout/Cargo.toml"));
    // This build embeds nothing, and Cargo must not take it for the one to install.
    cmd!(sh, "cargo build --manifest-path {manifest} --package ggml-fat").passes()?;
    cmd!(sh, "cargo install --locked --debug --root . --git {url} ggml-fat").env("GGML_FAT_EMBED", TIER).passes()?;
    works_alone(user, &sh)
}

/// The command that was installed in the shell's folder has all of its libraries in it.
fn works_alone(user: &User, sh: &Shell) -> Result<()> {
    ["home", "checkout", "installed/target"].iter().try_for_each(|name| files::remove(user.0.folder.join(name)))?;
    let program = sh.current_dir().join("bin/ggml-fat");
    let command = || sh.cmd(&program).env_remove("CARGO_MANIFEST_DIR");
    command().args(["build", "--tiers", TIER, "--sdk", "--out", "sdk"]).passes()?;
    command().args(["ops", "test", "--dir", "sdk/lib", "-o", "ADD"]).passes()?;
    command().args(["pack", "--tiers", TIER]).passes()?;
    files::find(sh.current_dir().join("dist"), "ggml-fat-", ".zip")?;
    // `use` puts this library in a program's folder.
    let stand_in = files::find(sh.current_dir().join("sdk/lib"), "libggml-fat-stand-in", "")?;
    command().arg("check").arg(stand_in).passes()?.says(&format!("{TIER}: "))?;
    Ok(())
}

fn finds_its_vector(command: Cmd) -> Result<()> {
    command.passes()?.says(&format!("{TIER}: vector 42 matches")).map(drop)
}

fn an_app_builds_and_installs_from_the_registry(user: &User) -> Result<()> {
    let sh = user.example("rust-app", &from_the_registry())?;
    let folder = sh.current_dir();
    sh.set_var("CARGO_BUILD_BUILD_DIR", folder.join("build"));
    finds_its_vector(cmd!(sh, "cargo run"))?;
    sh.remove_path("target")?;
    finds_its_vector(cmd!(sh, "cargo run"))?;
    finds_its_vector(cmd!(sh, "{folder}/target/debug/rust-app"))?;

    user.example("embedded-app", &from_the_registry())?;
    cmd!(sh, "cargo install --debug --path . --root installed").passes()?;
    ["target", "build"].iter().try_for_each(|name| sh.remove_path(name))?;
    cmd!(sh, "{folder}/installed/bin/embedded-app").passes()?.says(&format!("{TIER}: 32")).map(drop)
}

fn vendored(user: &User, source: &str) -> Result<()> {
    let sh = user.example("rust-app", source)?;
    sh.write_file(".cargo/config.toml", cmd!(sh, "cargo vendor --respect-source-config").passes()?.stdout)?;
    let home = sh.current_dir().join("empty-home");
    finds_its_vector(cmd!(sh, "cargo run").env("CARGO_HOME", &home).env("CARGO_NET_OFFLINE", "true"))
}
