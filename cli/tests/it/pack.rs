//! Packing the variants alone, a ready app and a CMake project.

use crate::fixture::{MANIFEST, Outcome, Sandbox, key_pair, names, variants};
use ggml_fat_needs::needs;
use ggml_fat_packaging::{Format, Manifest, Sha256};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/sample-app");
const X64: &str = "libggml-cpu-x64.so";
const BACKEND: &str = "int ggml_backend_score(void) { return 1; } void ggml_backend_init(void) {}";

fn pack(sandbox: &Sandbox, flags: &str) -> Outcome {
    Outcome::of(sandbox.command(&format!("pack {flags}")).env("GGML_FAT_PREBUILT", variants()))
}

fn install(sandbox: &Sandbox, archive: &Path) -> PathBuf {
    Outcome::of(sandbox.command("install").arg(archive)).path()
}

fn manifest(folder: &Path) -> Manifest {
    Manifest::find(folder).unwrap().unwrap()
}

#[track_caller]
fn refuses(sandbox: &Sandbox, flags: &str, words: &str) -> Outcome {
    let before = names(&sandbox.path(""));
    let outcome = pack(sandbox, flags).fails(words);
    assert_eq!(names(&sandbox.path("")), before, "a failure wrote something");
    outcome
}

#[test]
fn the_package_runs_and_its_own_program_packs_it_again() {
    let sandbox = Sandbox::new();
    let archive = pack(&sandbox, "--tiers x64,sse42").says("sse42: 8 quantised").says("times the speed of x64").path();
    let stem = concat!("ggml-fat-", env!("CARGO_PKG_VERSION"), "-linux-x86_64");
    assert_eq!(names(&sandbox.path("dist")), ["", ".sha256", ".zip", ".zip.sha256"].map(|end| format!("{stem}{end}")));

    let folder = Outcome::of(sandbox.program(sandbox.path("dist").join(stem), "install").arg(&archive)).path();
    let mut files = names(&folder);
    // Which other libraries there are depends on the folder of ready files.
    let others = [&ggml_fat_builder::stand_in_name(), "libggml-cpu.a", "libggml_fat.a", "libggml_fat.so"];
    files.retain(|name| !others.contains(&name.as_str()));
    assert_eq!(files, ["LICENSE", "ggml-fat", MANIFEST, "libggml-cpu-sse42.so", X64]);
    let manifest = manifest(&folder);
    assert!(manifest.glibc.is_some() && manifest.ggml.oldest.is_some());
    assert_eq!(manifest.variants[1].features, ["sse2", "sse3", "ssse3", "sse4.1", "sse4.2"]);

    // It has only what lies beside it, though the sandbox is in the workspace's target folder.
    let inner = |args| Outcome::of(&mut sandbox.program(folder.join("ggml-fat"), args));
    inner("check --expect sse42 --no-speed").succeeds();
    inner("check --expect x64 --no-speed").fails("sse42 loaded, not x64");
    let again = inner("pack --tiers sse42,x64 --out again").path();
    assert_eq!(Sha256::of_file(&sandbox.path(again)).unwrap(), Sha256::of_file(&sandbox.path(archive)).unwrap());
}

#[test]
fn the_stand_in_goes_wherever_the_program_does() {
    let (sandbox, name) = (Sandbox::new(), ggml_fat_builder::stand_in_name());
    sandbox.write(&format!("ready/{X64}"), fs::read(variants().join(X64)).unwrap());
    let run = |args| Outcome::of(sandbox.command(args).env("GGML_FAT_PREBUILT", "ready")).succeeds();
    run("pack --tiers x64 --level 1").says("so `use` will not work");
    sandbox.cc(&format!("ready/{name}"), "", "");
    assert!(names(&install(&sandbox, &run("pack --tiers x64 --level 1").path())).contains(&name));
    run("build --tiers x64 --out out");
    assert_eq!(names(&sandbox.path("out")), [X64, &name]);
}

/// An app in `app/` as upstream lays one out, with links, a CPU variant and a GPU backend.
fn ready_app(sandbox: &Sandbox) {
    sandbox.cc("app/libcore.so.1.2", "int core(void) { return 0; }", "-Wl,-soname,libcore.so.1");
    symlink("libcore.so.1.2", sandbox.path("app/libcore.so.1")).unwrap();
    symlink("libcore.so.1", sandbox.path("app/libcore.so")).unwrap();
    let link = "app/libcore.so -Wl,-rpath,$ORIGIN";
    sandbox.cc("app/tool", "int core(void); int main(void) { return core(); }", link);
    sandbox.cc("app/libggml-vulkan.so", BACKEND, link);
    sandbox.cc("app/libggml-cpu-x64.so", BACKEND, "");
    sandbox.cc("app/libggml-cpu-piledriver.so", BACKEND, "");
    sandbox.write("app/notes.txt", "notes");
}

#[test]
fn an_apps_variants_are_replaced_and_its_links_become_files() {
    let sandbox = Sandbox::new();
    ready_app(&sandbox);
    sandbox.write("COPYING", "terms");
    sandbox.write(
        "fat.toml",
        "\u{feff}version = '2'\r\n\r\nflavor = 'Vulkan'\r\ntiers = ['X64']\r\nfrom = 'app'\r\nexclude = ['*.txt']\r\n\
         licenses = ['COPYING']\r\n[extra-files]\r\n'src/a.c' = 'source.c'\r\n",
    );
    let archive = pack(&sandbox, "").path();
    assert_eq!(archive, Path::new("dist/app-2-linux-x86_64-vulkan.zip"));
    assert_eq!(names(&sandbox.path("dist")).len(), 2, "only the archive and its hash were asked for");
    let mut zip = zip::ZipArchive::new(fs::File::open(sandbox.path(&archive)).unwrap()).unwrap();
    assert!((0..zip.len()).all(|index| !zip.by_index(index).unwrap().is_symlink()));

    let folder = install(&sandbox, &archive);
    assert_eq!(names(&folder), [MANIFEST, "libcore.so.1", X64, "libggml-vulkan.so", "licences", "src", "tool"]);
    assert_eq!(names(&folder.join("licences")), ["COPYING", "ggml-fat.txt"]);
    let same = |name, source: &Path| fs::read(folder.join(name)).unwrap() == fs::read(source.join(name)).unwrap();
    assert!(same(X64, variants()) && same("libggml-vulkan.so", &sandbox.path("app")));
    Outcome::of(&mut sandbox.program(folder.join("tool"), "")).succeeds();
}

#[test]
fn every_format_is_reproducible_and_can_be_signed() {
    let (first, second) = (Sandbox::new(), Sandbox::new());
    ready_app(&first);
    ready_app(&second);
    Outcome::of(&mut second.program("chmod", "-R go= app")).succeeds();
    key_pair(&first, "k");
    for format in Format::ALL {
        let flags = format!("--from app --variants upstream --format {format}");
        let archive = pack(&first, &format!("{flags} --sign-key k.key")).path();
        assert_eq!(
            pack(&second, &format!("{flags} --json")).json()["sha256"],
            Sha256::of_file(&first.path(&archive)).unwrap().to_string()
        );
        let folder = Outcome::of(first.command("install --key k.pub").arg(&archive)).path();
        let variants: Vec<_> = manifest(&folder).variants.into_iter().map(|it| it.tier + " " + &it.origin).collect();
        assert_eq!(variants, ["x64 upstream", "piledriver upstream"]);
        Outcome::of(first.command("audit --strict").arg(&archive)).succeeds();
    }
}

#[test]
fn levels_work_and_a_key_with_no_password_from_minisign_signs() {
    let sandbox = Sandbox::new();
    ready_app(&sandbox);
    let mut random = fastrand::Rng::with_seed(1);
    sandbox
        .write("app/words", (0..40_000).map(|_| ["tier ", "tile ", "panel "][random.usize(..3)]).collect::<String>());
    let flags = "--from app --variants upstream --json --format tar.zst";
    let size = |level| pack(&sandbox, &format!("{flags} --level {level}")).succeeds().json()["bytes"].as_u64();
    assert!(size(19) < size(1));
    refuses(&sandbox, "--level 10", "zip takes 1 to 9");

    let stored = |name| fs::read(Path::new(crate::compat::FIXTURES).join(name)).unwrap();
    sandbox.write("k.key", stored("test-only.key"));
    sandbox.write("k.pub", stored("test-only.pub"));
    let archive = pack(&sandbox, "--from app --variants upstream --sign-key k.key").path();
    Outcome::of(sandbox.command("install --key k.pub").arg(&archive)).succeeds();
}

#[needs("cmake", "make")]
#[test]
fn the_sample_app_builds_the_same_anywhere_and_runs_without_its_gpu() {
    let sandbox = Sandbox::new();
    for copy in ["one", "the other"] {
        Outcome::of(sandbox.program("cp", "-R").args([SAMPLE, copy])).succeeds();
    }
    let pack = |config: &str, out| {
        let mut command = sandbox.command(&format!("pack --strict --tiers x64,sse42 --out {out} --config"));
        install(&sandbox, &Outcome::of(command.arg(config).env("GGML_FAT_PREBUILT", variants())).path())
    };
    let run = |folder: &Path| Outcome::of(&mut sandbox.program(folder.join("sample-app"), "")).succeeds();
    let folder = pack("one/fat.toml", "a");
    assert_eq!(run(&folder).says("sse42 computes 321 654").stderr, "");
    assert_eq!(pack("the other/fat.toml", "b"), folder);
    run(&pack("one/fat-rocm.toml", "a")).says("skipping libggml-hip.so").says("sse42 computes 321 654");
}

#[test]
fn a_wrong_config_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("app/README", "");
    for (config, words) in [
        ("name = 'a'\n\ntires = []", "line 3"),
        ("[cmake]\ntarget = []", "unknown field `target`"),
        ("tiers = ['x64', 'hasswell']", "unknown tier \"hasswell\""),
        ("tiers = ['haswell']", "must include x64"),
        ("tiers = ['x64', 'piledriver']", "only upstream builds piledriver"),
        ("config-version = 2\nnew-key = 1", "config-version is 2"),
        ("format = 'rar'", "the formats are zip"),
        ("name = ' '", "name is empty"),
        ("name = '../a'", "cannot be the archive's name"),
        ("archive-name = '{nmae}'", "{nmae}"),
        ("licences = ['COPYING']", "COPYING does not exist"),
        ("extra-files = { '../a' = 'app' }", "cannot be a path in a package"),
        ("from = 'app'\nfiles = ['*.so']", "matches nothing"),
        ("from = 'app'\nflavour = 'cuda'", "no libggml-cuda.so"),
    ] {
        sandbox.write("fat.toml", config);
        refuses(&sandbox, "", words);
    }
}

#[needs("cmake", "make")]
#[test]
fn a_project_that_cannot_be_configured_is_refused_in_cmakes_words() {
    let sandbox = Sandbox::new();
    sandbox.write("broken/CMakeLists.txt", "project(broken NONE)\nmessage(FATAL_ERROR \"no luck\")");
    sandbox.write("fat.toml", "[cmake]\nsource = 'broken'");
    refuses(&sandbox, "", "no luck");
}

#[test]
fn the_audit_stops_it() {
    let sandbox = Sandbox::new();
    sandbox.cc("app/libapp.so", "float f(float x) { return x * x; }", "-mavx");
    refuses(&sandbox, "--from app --tiers x64", "-march=native");
    sandbox.cc("app/libapp.so", "", "-Wl,-rpath,$ORIGIN:");
    refuses(&sandbox, "--from app --tiers x64 --strict", "an empty entry");
    let interrupted = sandbox.write(".ggml-fat-old/scratch.lock", "");
    pack(&sandbox, "--from app --tiers x64").succeeds().says("an empty entry");
    assert!(!interrupted.exists());
}

#[test]
fn a_tier_that_we_do_not_build_can_be_kept() {
    let sandbox = Sandbox::new();
    for tier in ["x64", "haswell", "sapphirerapids"] {
        sandbox.cc(&format!("app/libggml-cpu-{tier}.so"), BACKEND, "");
    }
    refuses(&sandbox, "--from app --tiers x64 --keep-tiers haswell", "haswell is one of ours");
    refuses(&sandbox, "--from app --tiers x64 --keep-tiers cooperlake", "no libggml-cpu-cooperlake.so");
    let folder = install(&sandbox, &pack(&sandbox, "--from app --tiers x64 --keep-tiers sapphirerapids").path());
    let packed: Vec<_> = manifest(&folder).variants.iter().map(|v| format!("{} {}", v.tier, v.origin)).collect();
    assert_eq!(packed, ["x64 ggml-fat", "sapphirerapids upstream"]);
    let kept = "libggml-cpu-sapphirerapids.so";
    assert_eq!(fs::read(folder.join(kept)).unwrap(), fs::read(sandbox.path("app").join(kept)).unwrap());
}

/// A fork of ggml, with one operator and one type of its own. Each table is followed by another object of the same
/// kind, and an index past a table's end traps, as it does under a sanitiser.
const FORK: &str = r#"
    #define TABLE(type, name, ...) static type name[] __attribute__((aligned(8), section(".data.tables"))) = {__VA_ARGS__};
    #define AT(table, i) table[i < sizeof table / sizeof *table ? i : (__builtin_trap(), 0)]
    typedef struct { const char *name; long block; } traits;
    TABLE(const char *, before, "UNRELATED")
    TABLE(const char *, operators, "NONE", "ADD", "WARP")
    TABLE(const char *, between, "INFO", "WARN")
    TABLE(const char *, unary, "SILU", "RELU")
    TABLE(traits, earlier, {"other", 1})
    TABLE(traits, types, {"f32", 1}, {0}, {"retired"}, {"q7_z", 32})
    TABLE(traits, later, {"another", 1})
    void *neighbour(int i) { void *volatile all[] = {before, between, earlier, later}; return all[i]; }
    const char *ggml_op_name(int i) { return AT(operators, i); }
    const char *ggml_unary_op_name(int i) { return AT(unary, i); }
    void *ggml_get_type_traits(int i) { return &AT(types, i); }
    const char *ggml_version(void) { return "0.20.1"; }
    void *ggml_backend_reg_by_name(const char *name) { return 0; }
    void *ggml_backend_load(const char *path) { return LOADED; }
"#;

#[test]
fn the_apps_ggml_must_accept_the_variants_and_need_nothing_that_they_lack() {
    let sandbox = Sandbox::new();
    // The real variant would refuse so small a ggml, so this one lends it a score.
    let lender = format!(
        "#include <dlfcn.h>\n{BACKEND} void *ggml_fat_api(int version) {{
             return ((void *(*)(int))dlsym(dlopen({:?}, RTLD_NOW), \"ggml_fat_api\"))(version); }}",
        variants().join(X64).to_str().unwrap()
    );
    sandbox.cc("ready/libggml-cpu-x64.so", &lender, "-ldl");
    let pack = |flags: &str| {
        let mut command = sandbox.command(&format!("pack --from app --tiers x64 {flags}"));
        Outcome::of(command.env("GGML_FAT_PREBUILT", "ready"))
    };
    sandbox.cc("app/libggml.so", FORK, "-DLOADED=0");
    pack("").fails("the app's ggml refuses the variants");
    sandbox.cc("app/libggml.so", FORK, "-DLOADED=(__builtin_trap(),types)");
    pack("").fails("loading the app's ggml ended with signal");
    for flags in ["-O0", "-O2 -s", ""] {
        sandbox.cc("app/libggml.so", FORK, &format!("-DLOADED=types {flags}"));
        pack("").fails("operators: WARP\n  types: q7_z\n");
    }
    pack("--accept-missing warp").fails("abort:\n  types: q7_z\n");
    assert!(!sandbox.path("dist").exists());
    let folder = install(&sandbox, &pack("--accept-missing WARP,q7_*").path());
    assert_eq!(manifest(&folder).ggml.app.as_deref(), Some("0.20.1"));
}

#[test]
fn the_check_fails_on_a_variant_that_computes_wrongly() {
    let sandbox = Sandbox::new();
    // The real table, but for a `compute` that writes nothing.
    let idle = format!(
        "#include <dlfcn.h>\n#include <string.h>\n{BACKEND} static void *table[10]; static int idle(void) {{ return 0; }}
         void *ggml_fat_api(int version) {{
             memcpy(table, ((void *(*)(int))dlsym(dlopen({:?}, RTLD_NOW), \"ggml_fat_api\"))(version), sizeof table);
             table[7] = idle;
             return table; }}",
        variants().join(X64).to_str().unwrap()
    );
    sandbox.cc("ready/libggml-cpu-x64.so", &idle, "-ldl");
    sandbox.run("check ready").fails("x64 computes MUL_MAT(");
    sandbox.write("fat.toml", "tiers = ['x64']\nprogram = false");
    Outcome::of(sandbox.command("pack").env("GGML_FAT_PREBUILT", "ready")).fails("wrongly");
    assert!(!sandbox.path("dist").exists());
    sandbox.run("check absent").fails("absent");
}
