//! The workspace's own tests, plain and under the sanitizers.

use crate::{compiler, cross};
use anyhow::{Result, ensure};
use cargo_metadata::MetadataCommand;
use ggml_fat_builder::Target;
use ggml_fat_support::{debian, root, work};
use xshell::{Shell, cmd};

/// What some tests skip without.
pub const TOOLS: &[&str] =
    &["c++:g++", "cmake", "curl", "git", "make", "pkg-config", "python3", "qemu-x86_64:qemu-user", "sqlite3"];

#[derive(clap::Args)]
pub struct Options {
    /// The tiers whose kernels the engine's tests compile, or `all`. Each takes half a minute. The default ones have
    /// the three ways to multiply integers, and the lanes run every tier
    #[arg(long, env = "GGML_FAT_TEST_TIER", default_value = "portable,x64,haswell")]
    tiers: String,
    /// Also install the C compilers for Windows and Arm, which a few tests of the audit need
    #[arg(long)]
    cross_compilers: bool,
}

pub fn run(sh: &Shell, Options { tiers, cross_compilers }: &Options) -> Result<()> {
    let tools = [TOOLS, if *cross_compilers { &[cross::MINGW_PACKAGE, cross::ARM_PACKAGE] } else { &[] }].concat();
    debian::need(&tools)?;
    // A test that was compiled without its tool is compiled again when this changes.
    sh.set_var("GGML_FAT_TEST_TOOLS", tools.join(" "));
    compiler::prepare()?;
    compiler::set("GGML_FAT_TEST_TIER", (tiers != "all").then_some(tiers.as_ref()));
    // The README's `cargo run` leaves it to Cargo to choose the program.
    let packages = MetadataCommand::new().current_dir(root()).no_deps().exec()?.packages;
    let defaults: Vec<_> = packages.into_iter().filter_map(|package| package.default_run).collect();
    ensure!(defaults == ["ggml-fat"], "`cargo run` must start ggml-fat, but the default programs are {defaults:?}");
    Ok(cmd!(sh, "cargo test --workspace").run()?)
}

#[derive(clap::Args)]
pub struct Sanitizers {
    #[arg(value_parser = ["address", "thread"], default_values = ["address", "thread"])]
    sanitizers: Vec<String>,
    /// The one tier to build the kernels for, since they have no unsafe code
    #[arg(long, env = "GGML_FAT_TEST_TIER", default_value = "haswell")]
    tier: String,
}

pub fn sanitize(sh: &Shell, Sanitizers { sanitizers, tier }: &Sanitizers) -> Result<()> {
    debian::need(&["cc:gcc"])?;
    // The stable compiler ships the sanitizers' libraries, but calls the flags unstable.
    sh.set_var("RUSTC_BOOTSTRAP", "1");
    sh.set_var("CARGO_INCREMENTAL", "0");
    sh.set_var("GGML_FAT_TEST_TIER", tier);
    // The stand-in host frees nothing, and some tests ask for more memory than there is.
    sh.set_var("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1");
    let known = root().join("ci/sanitizer-suppressions");
    sh.set_var(
        "TSAN_OPTIONS",
        format!("halt_on_error=1:allocator_may_return_null=1:suppressions='{}'", known.display()),
    );
    let (target, work) = (Target::HOST.triple, work());
    for sanitizer in sanitizers {
        sh.set_var("RUSTFLAGS", format!("-Zsanitizer={sanitizer} -Cunsafe-allow-abi-mismatch=sanitizer"));
        // The standard library is not rebuilt, so ThreadSanitizer cannot see the harness's locks: one test at a time.
        cmd!(sh, "cargo test --quiet --target {target} --target-dir {work}/sanitize-{sanitizer}")
            .args([
                "--package=ggml-fat-engine",
                "--package=ggml-fat-abi",
                "--lib",
                "--test=it",
                "--",
                "--test-threads=1",
            ])
            .run()?;
    }
    Ok(())
}
