//! Auditing and packing for Windows from here, on small DLLs with one planted fault each.

use crate::audit::{AVX, AVX2, BACKEND, finds, function, is_clean, ours};
use crate::fixture::{MANIFEST, Outcome, Sandbox, names};
use ggml_fat_needs::needs;
use std::fs;
use std::path::PathBuf;

const COMPILER: &str = "x86_64-w64-mingw32-gcc";
const MAIN: &str = "int main(void) { return 0; }";

fn compile(sandbox: &Sandbox, name: &str, source: &str, flags: &str) -> PathBuf {
    let (source, output) = (sandbox.write("source.c", source), sandbox.write(name, ""));
    let mut command = sandbox.program(COMPILER, if name.contains(".dll") { "-O1 -shared" } else { "-O1" });
    Outcome::of(command.arg(source).arg("-o").arg(&output).args(flags.split_whitespace())).succeeds();
    output
}

/// A folder `p` that passes.
fn sound() -> Sandbox {
    let sandbox = Sandbox::new();
    compile(&sandbox, "p/ggml-cpu-x64.dll", &ours("nop", ""), "");
    is_clean(&sandbox, "");
    sandbox
}

#[needs("x86_64-w64-mingw32-gcc")]
#[test]
fn instructions_above_the_tier_or_where_every_cpu_runs_them() {
    let sandbox = sound();
    let plant = |source: &str, flags| compile(&sandbox, "p/ggml-cpu-sandybridge.dll", source, flags);
    plant(&ours(AVX, ""), "");
    is_clean(&sandbox, "");
    plant(&ours(&format!("{AVX}; {AVX2}"), ""), "");
    finds(&sandbox, "error", "beyond-tier", "in tier_entry");
    plant(&format!("{BACKEND} {}", function("static void hidden", AVX2)), "-s");
    finds(&sandbox, "error", "beyond-tier", "vpaddd (avx2) at 0x");
    plant(&ours(AVX, &function("static void outside", AVX)), "");
    finds(&sandbox, "error", "baseline", "in outside");
    plant(&format!("{BACKEND} {}", function("void DllMain", AVX)), "-s");
    finds(&sandbox, "error", "baseline", "in opening");

    // A runtime that is linked in, and asks the CPU first.
    let dispatcher = r#"static volatile int level;
        void detect(void) { int a = 1; __asm__("cpuid" : "+a"(a) :: "rbx", "rcx", "rdx"); level = a; }
        void copy(void) { if (level) __asm__ volatile("vpaddd %ymm0, %ymm0, %ymm0"); }"#;
    plant(&format!("{BACKEND} {dispatcher}"), "-s");
    is_clean(&sandbox, "");
}

#[needs("x86_64-w64-mingw32-gcc")]
#[test]
fn imports_exports_and_damage() {
    let sandbox = sound();
    let (call, link) = ("void parallel(void); void work(void) { parallel(); }", "VCOMP140.dll");
    let runtime = compile(&sandbox, link, "void parallel(void) {}", "");
    compile(&sandbox, "p/tool.exe", &format!("{call} {MAIN}"), link);
    finds(&sandbox, "error", "needed", "needs VCOMP140.dll, which is not in the package");
    is_clean(&sandbox, "--system-library vcomp*");
    sandbox.write("p/lib/vcomp140.dll", fs::read(runtime).unwrap());
    finds(&sandbox, "error", "run-path", "does not look for it at lib/vcomp140.dll");
    fs::rename(sandbox.path("p/lib/vcomp140.dll"), sandbox.path("p/vcomp140.dll")).unwrap();
    is_clean(&sandbox, "");

    let plant = |source: &str, flags| compile(&sandbox, "p/ggml-cpu-x64.dll", source, flags);
    plant(&ours("nop", "void parallel(void); __attribute__((used)) static void work(void) { parallel(); }"), link);
    finds(&sandbox, "error", "needed", "only what Windows 10 has");
    plant("void ggml_backend_init(void) {}", "");
    finds(&sandbox, "error", "exports", "does not export ggml_backend_score");
    let whole = fs::read(plant(BACKEND, "-s")).unwrap();
    sandbox.write("p/ggml-cpu-haswell.dll", &whole[..whole.len() - 600]);
    finds(&sandbox, "error", "damaged", "cut short");
    sandbox.write("p/ggml-cpu-haswell.dll", whole);
    fs::remove_file(sandbox.path("p/ggml-cpu-x64.dll")).unwrap();
    finds(&sandbox, "error", "baseline-tier", "ggml-cpu-x64.dll");
}

#[needs("x86_64-w64-mingw32-gcc")]
#[test]
fn a_package_for_another_target_has_its_names_and_says_that_it_was_not_run() {
    let sandbox = sound();
    compile(&sandbox, "p/ggml-fat.exe", MAIN, "");
    let pack = |flags: &str| {
        let mut command = sandbox.command(&format!("pack --target x86_64-pc-windows-gnu --tiers x64 {flags}"));
        command.env("GGML_FAT_PREBUILT", "p");
        command
    };
    let archive = Outcome::of(&mut pack("")).says("audited but not run").path();
    let stem = concat!("ggml-fat-", env!("CARGO_PKG_VERSION"), "-windows-x86_64");
    assert_eq!(
        names(&sandbox.path("dist")),
        [".exe", ".exe.sha256", ".zip", ".zip.sha256"].map(|end| stem.to_owned() + end)
    );
    let mut zip = zip::ZipArchive::new(fs::File::open(sandbox.path(&archive)).unwrap()).unwrap();
    for name in [MANIFEST, "ggml-cpu-x64.dll", "ggml-fat.exe"] {
        zip.by_name(name).unwrap();
    }
    Outcome::of(sandbox.command("audit --strict").arg(&archive)).succeeds();
    Outcome::of(sandbox.command("install").arg(&archive)).fails("is for windows-x86_64");
    Outcome::of(pack("").env("CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER", "false")).fails("checking the best variant");

    for (files, words) in [(["a", "aux.txt"], "a device"), (["a", "a:b"], "a stream"), (["a/x", "A/y"], "only by case")]
    {
        for name in files {
            sandbox.write(&format!("app/{name}"), "");
        }
        Outcome::of(&mut pack("--from app")).fails(words);
        fs::remove_dir_all(sandbox.path("app")).unwrap();
    }
    assert_eq!(sandbox.run("pack --target sparc").says("the targets are x86_64-unknown-linux-gnu").code, Some(2));
}
