//! `cargo xtask publish`, on a small workspace and a mock registry.

mod registry;

use anyhow::Result;
use ggml_fat_support::Run;
use registry::{Answer, Registry, publish};
use std::time::Duration;
use xshell::{Shell, cmd};

/// A program that needs a private crate, which needs a published one.
fn checkout(registry: &Registry) -> Result<Shell> {
    let sh = registry.shell(&registry.folder.join("checkout"))?;
    sh.write_file(
        "Cargo.toml",
        "[workspace]\nresolver = '3'\nmembers = ['*']\nexclude = ['.git']\npackage.version = '1.0.0'",
    )?;
    sh.write_file("LICENSE", "Take it.")?;
    add(&sh, "xtask", "publish = false", "lib", "")?;
    add(&sh, "shared", "", "lib", "pub const SIX: u8 = 6;")?;
    let code = "const SEVEN: u8 = 7; pub mod sum { pub fn answer() -> u8 { shared::SIX * crate::SEVEN } }";
    add(&sh, "in-house", &format!("publish = false\n{}", needs("shared")), "lib", code)?;
    add(&sh, "program", &needs("in-house"), "main", "fn main() { print!(\"{}\", in_house::sum::answer()); }")?;
    Ok(sh)
}

fn needs(name: &str) -> String {
    format!("[dependencies]\n{name} = {{ path = '../{name}', version = '=1.0.0' }}")
}

/// Commits a crate, or a change to it.
fn add(sh: &Shell, name: &str, settings: &str, root: &str, code: &str) -> Result<()> {
    let manifest = format!("[package]\nname = '{name}'\nversion.workspace = true\nedition = '2024'\n{settings}");
    sh.write_file(format!("{name}/Cargo.toml"), manifest)?;
    sh.write_file(format!("{name}/src/{root}.rs"), code)?;
    cmd!(sh, "git init --quiet").passes()?;
    cmd!(sh, "git add .").passes()?;
    cmd!(sh, "git -c user.name=Test -c user.email=test@example.com commit --quiet --message Change").passes()?;
    Ok(())
}

fn uploads(registry: &Registry) -> Vec<String> {
    registry.state().uploads.iter().map(|(name, status)| format!("{name} {status}")).collect()
}

#[ggml_fat_needs::needs("git")]
#[test]
fn it_waits_as_long_as_it_is_told_and_the_program_installs_with_its_private_crate() -> Result<()> {
    let (registry, wait) = (Registry::start()?, Duration::from_secs(4));
    let sh = checkout(&registry)?;
    registry.state().answers = [Answer::HoldUntilDate(wait), Answer::Accept, Answer::HoldForSeconds(wait)].into();
    let said = publish(&sh).passes()?.stdout;
    assert_eq!(uploads(&registry), ["shared 429", "shared 200", "program 429", "program 200"]);
    assert!(said.contains("program goes again in 6 s"), "{said}");

    let sh = registry.shell(&registry.folder.join("user"))?;
    cmd!(sh, "cargo install --locked --debug --root . --target-dir target program").passes()?;
    assert_eq!(sh.cmd(sh.current_dir().join("bin/program")).read()?, "42");
    Ok(())
}

#[ggml_fat_needs::needs("git")]
#[test]
fn a_second_run_goes_on_where_the_first_stopped_but_never_from_another_commit() -> Result<()> {
    let registry = Registry::start()?;
    let sh = checkout(&registry)?;
    let run = || publish(&sh).arg("--no-verify");
    registry.state().answers = [Answer::Accept, Answer::Forbid].into();
    run().fails()?.says("this token may not publish")?;
    run().passes()?.says("shared 1.0.0 is already there")?;
    run().passes()?.says("program 1.0.0 is already there")?;

    add(&sh, "shared", "", "lib", "pub const SIX: u8 = 5;")?;
    run().fails()?.says("shared 1.0.0 was not made from this commit")?;
    assert_eq!(uploads(&registry), ["shared 200", "program 403", "program 200"]);
    Ok(())
}

#[ggml_fat_needs::needs("git")]
#[test]
fn nothing_is_uploaded_unless_all_of_it_can_be() -> Result<()> {
    let registry = Registry::start()?;
    let sh = checkout(&registry)?;
    publish(&sh).arg("--dry-run").passes()?.says("program 1.0.0 is ready")?;
    add(&sh, "program", "", "main", "compile_error!(\"planted\");")?;
    publish(&sh).fails()?.says("planted")?;
    add(&sh, "library", &needs("in-house"), "lib", "")?;
    publish(&sh).fails()?.says("library is published, so in-house must be too")?;
    (0..8).try_for_each(|number| add(&sh, &format!("extra-{number}"), "", "lib", ""))?;
    publish(&sh).fails()?.says("at most 10 crates")?;
    assert!(uploads(&registry).is_empty());
    Ok(())
}
