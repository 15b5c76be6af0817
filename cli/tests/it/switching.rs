//! `status`, `use`, `run` and `bench` on made-up hosts, which can be found and refused but cannot compute.
//! The suite `installs` has the real ones.

use crate::fixture::{Outcome, Sandbox, names};
use ggml_fat_builder::{Builder, stand_in_name};
use ggml_fat_platform::files;
use ggml_fat_tiers::OURS;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

const EMPTY_MAIN: &str = "int main(void) { return 0; }";
const BASE: &str = "long ggml_tensor_overhead(void) { return 368; }";
const TOO_OLD: &str = r#"const char *ggml_version(void) { return "0.9.1"; }"#;
/// Opens each library that is named, and says whose it got.
const OPENER: &str = r#"
    #include <dlfcn.h>
    #include <stdio.h>
    int main(int count, char **paths) {
        for (int i = 1; i < count; i++) {
            void *library = dlopen(paths[i], RTLD_NOW);
            puts(!library ? "none" : dlsym(library, "ggml_fat_stand_in") ? "ours" : "theirs");
        }
    }"#;

/// A sandbox whose `kit` holds our library.
fn with_kit() -> Sandbox {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| Builder::new().quiet(true).stand_in().unwrap());
    let sandbox = Sandbox::new();
    fs::copy(&*LIBRARY, sandbox.write(&format!("kit/{}", stand_in_name()), "")).unwrap();
    sandbox
}

fn command(sandbox: &Sandbox, args: &str) -> Command {
    let mut command = sandbox.command(args);
    command.env("GGML_FAT_PREBUILT", "kit");
    command
}

fn run(sandbox: &Sandbox, args: &str) -> Outcome {
    Outcome::of(&mut command(sandbox, args))
}

/// `host/app`, linked to a ggml whose base library has the functions in `base`.
fn linked_host(sandbox: &Sandbox, base: &str) {
    let link = "-Lhost -Wl,-rpath,$ORIGIN -lggml-base";
    sandbox.cc("host/libggml-base.so", &format!("{BASE} {base}"), "");
    sandbox.cc("host/libggml-cpu.so", "void *ggml_backend_cpu_reg(void) { return 0; }", link);
    sandbox.cc("host/app", EMPTY_MAIN, &format!("{link} -lggml-cpu"));
}

#[test]
fn a_ggml_that_is_too_old_is_refused_and_left_alone() {
    let sandbox = with_kit();
    linked_host(&sandbox, TOO_OLD);
    let before = names(&sandbox.path("host"));
    for args in ["use host", "use host/app", "use host --dry-run"] {
        run(&sandbox, args).fails("cannot serve ggml 0.9.1").says("Upgrade");
    }
    assert_eq!(names(&sandbox.path("host")), before);
    run(&sandbox, "use host --undo").succeeds().says("nothing to undo");
}

#[test]
fn another_install_next_door_is_not_part_of_the_target() {
    let sandbox = with_kit();
    for folder in ["named", "bin"] {
        let link = format!("-L{folder} -Wl,-rpath,$ORIGIN -lggml-base");
        sandbox.cc(&format!("{folder}/libggml-base.so"), BASE, "");
        sandbox.cc(&format!("{folder}/libggml-cpu-x64.so"), "int ggml_backend_score(void) { return 1; }", &link);
    }
    let outcome = run(&sandbox, "use named --dry-run");
    let folders: Vec<_> = outcome.stdout.lines().filter(|line| line.contains("loads its backends from")).collect();
    assert!(matches!(folders[..], [only] if only.ends_with("named")), "{folders:?}");
}

#[test]
fn a_host_that_crashes_does_not_take_the_command_with_it() {
    let sandbox = with_kit();
    linked_host(&sandbox, "__attribute__((constructor)) static void crash(void) { __builtin_trap(); }");
    run(&sandbox, "use host").fails("crashed with signal");
    run(&sandbox, "probe host/app").fails("it cannot compute");
}

#[test]
fn each_refusal_names_its_cause() {
    let sandbox = with_kit();
    let message = ["not enough space in the context's", "memory pool"].join(" ");
    sandbox.cc("static/kobold", &format!("const char *text = \"{message}\"; {EMPTY_MAIN}"), "");
    run(&sandbox, "use static/kobold").fails("has ggml built in");
    run(&sandbox, "run -- static/kobold").fails("BUILD_SHARED_LIBS");

    sandbox.cc("old/libggml.so", "long ggml_tensor_overhead(void) { return 1; }", "");
    run(&sandbox, "use old").fails("before the CPU backend was a library");
    sandbox.cc("plain/app", EMPTY_MAIN, "");
    run(&sandbox, "use plain/app").fails("found no shared ggml");
    run(&sandbox, "use nowhere").fails("nor a program on PATH");

    linked_host(&sandbox, "void ggml_backend_sched_get_attempted_buffer_size(void) {}");
    run(&sandbox, "use host").fails("ollama before 0.13.5").says("Upgrade");
    sandbox.write("notes.txt", "text");
    run(&sandbox, "bench host -m notes.txt").fails("neither a GGUF file nor");
    sandbox.write("model.gguf", "GGUF");
    run(&sandbox, "bench host -m model.gguf").fails("has no shared llama.cpp library");

    fs::remove_file(sandbox.path("kit").join(stand_in_name())).unwrap();
    run(&sandbox, "use host").fails("use the ggml-fat of a whole package");
}

#[test]
fn run_passes_on_the_arguments_the_streams_the_status_and_a_signal() {
    let sandbox = with_kit();
    let mut shell = command(&sandbox, "run -- sh -c");
    shell.args([r#"cat; printf '[%s]' "$@" >&2; exit 7"#, "sh", "--help", "a b", "", "$HOME"]);
    let outcome = Outcome::of(shell.stdin(fs::File::open(sandbox.write("input", "from stdin")).unwrap()));
    assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (Some(7), "from stdin", "[--help][a b][][$HOME]"));
    assert_eq!(command(&sandbox, "run -- sh -c").arg("kill -TERM $$").status().unwrap().signal(), Some(15));
}

#[test]
fn under_run_a_grandchild_gets_the_stand_in_for_any_cpu_backend_and_no_blas() {
    let sandbox = with_kit();
    let libraries = ["libggml-cpu-67036419.so.0.13.1", "libggml-cpu-zen4.so", "libggml-blas.so", "libggml-cuda.so"];
    for name in libraries {
        sandbox.cc(&format!("wheel/{name}"), "int theirs;", "");
    }
    sandbox.cc("opener", OPENER, "-ldl");
    let script = format!("./opener wheel/{}; true", libraries.join(" wheel/"));
    let outcome = Outcome::of(command(&sandbox, "run -- sh -c").arg(script)).succeeds();
    assert_eq!(outcome.stdout, "ours\nours\nnone\ntheirs\n");
}

#[test]
fn under_run_a_ggml_that_is_refused_keeps_its_own_backend_whoever_loads_it() {
    let sandbox = with_kit();
    linked_host(&sandbox, TOO_OLD);
    sandbox.cc("host/teller", OPENER, "-Lhost -Wl,-rpath,$ORIGIN -lggml-base -lggml-cpu -ldl");
    sandbox.cc("opener", OPENER, "-ldl");
    for args in ["host/teller libggml-cpu.so", "env host/teller libggml-cpu.so", "./opener host/libggml-cpu.so"] {
        let outcome = run(&sandbox, &format!("run -- {args}")).succeeds();
        assert_eq!(outcome.says("keeps its own CPU backend").says("cannot serve ggml 0.9.1").stdout, "theirs\n");
    }
}

/// jemalloc is such a library.
#[test]
fn under_run_a_library_may_have_its_variables_in_the_first_thread_local_block() {
    let sandbox = with_kit();
    for (name, size) in [("small", 4_000), ("large", 100_000)] {
        let source = format!("__thread char block[{size}]; char *get(void) {{ return block; }}");
        sandbox.cc(&format!("lib{name}.so"), &source, "-ftls-model=initial-exec");
    }
    sandbox.cc("linked", EMPTY_MAIN, "-L. -Wl,-rpath,$ORIGIN -llarge");
    sandbox.cc("plain", EMPTY_MAIN, "");
    run(&sandbox, "run -- ./linked").succeeds();
    run(&sandbox, "run -- env LD_PRELOAD=./libsmall.so ./plain").succeeds();
    Outcome::of(command(&sandbox, "run -- ./plain").env("LD_PRELOAD", "./liblarge.so")).succeeds();
}

/// conda-forge's jemalloc is such an allocator.
#[test]
fn under_run_an_allocator_may_have_variables_that_the_linker_allocates() {
    let sandbox = with_kit();
    let allocator = "
        #include <stddef.h>
        void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);
        __thread volatile int calls;
        void *malloc(size_t size) { calls++; return __libc_malloc(size); }
        void *calloc(size_t count, size_t size) { calls++; return __libc_calloc(count, size); }
        void *realloc(void *block, size_t size) { calls++; return __libc_realloc(block, size); }
        void free(void *block) { calls++; __libc_free(block); }";
    let program = r#"
        #include <dlfcn.h>
        #include <pthread.h>
        #include <stdlib.h>
        static void *work(void *unused) {
            dlclose(dlopen("libm.so.6", RTLD_NOW));
            return dlopen("absent", RTLD_NOW) || !dlerror() || dlsym(RTLD_DEFAULT, "malloc") != malloc ? NULL : malloc(1);
        }
        int main(void) {
            pthread_t thread;
            void *block = NULL;
            /* The second gets the stack of the first, whose variables the C library then frees. */
            for (int i = 0; i < 2; i++)
                if (pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, &block) || !block) return 1;
            return !work(NULL);
        }"#;
    sandbox.cc("liballocator.so", allocator, "");
    sandbox.cc("app", program, "-ldl -pthread");
    run(&sandbox, "run -- env LD_PRELOAD=./liballocator.so ./app").succeeds();
}

/// The files or folders that `use` takes for a target's CPU backends, as paths in the sandbox.
fn backends(sandbox: &Sandbox, target: &str) -> Vec<String> {
    let (outcome, top) = (run(sandbox, &format!("use {target} --dry-run")), sandbox.path("").canonicalize().unwrap());
    let lines =
        outcome.stdout.lines().filter(|line| line.contains("is linked to") || line.contains("loads its backends from"));
    lines.map(|line| line.split_once(&format!("{}/", top.display())).unwrap().1.into()).collect()
}

#[test]
fn a_program_that_loads_its_backends_gets_ours_where_it_looks() {
    let (sandbox, link) = (with_kit(), "-Lall/app/lib -Wl,-rpath,$ORIGIN/../lib");
    sandbox.cc("all/app/lib/libggml-base.so", BASE, "");
    let registry = "void ggml_backend_reg_count(void) {} void ggml_backend_load_all(void) {}";
    sandbox.cc("all/app/lib/libggml.so", registry, &format!("{link} -lggml-base"));
    let main = "void ggml_backend_load_all(void); int main(void) { ggml_backend_load_all(); }";
    let program = sandbox.cc("all/app/bin/app", main, &format!("{link} -lggml"));
    // Our package lies beside a build that has no CPU backend.
    fs::copy(sandbox.path("kit").join(stand_in_name()), sandbox.write(&format!("all/zip/{}", OURS[0].file_name()), ""))
        .unwrap();
    assert_eq!(backends(&sandbox, "all"), ["all/app/bin"]);
    // Its own lie where it does not look.
    sandbox.cc("all/app/libexec/libggml-cpu-x64.so", "void ggml_backend_init(void) {}", &format!("{link} -lggml-base"));
    assert_eq!([backends(&sandbox, "all"), backends(&sandbox, "all/app/bin/app")], [["all/app/bin"]; 2]);
    // With no program, a binding names the folder, and that is known by its backends.
    fs::remove_file(program).unwrap();
    assert_eq!(backends(&sandbox, "all"), ["all/app/libexec"]);
}

#[test]
fn libraries_that_are_opened_by_path_are_known_by_their_own_names() {
    let sandbox = with_kit();
    for kind in ["avx2", "gpu"] {
        let [base, cpu] = ["base", "cpu"].map(|name| format!("app/{kind}/libggml-{name}.so"));
        sandbox.cc(&base, BASE, "-Wl,-soname,libggml-base.so.0");
        sandbox.cc(&cpu, "void ggml_backend_cpu_reg(void) {}", "-Wl,-soname,libggml-cpu.so.0");
        sandbox.cc(&format!("app/{kind}/libggml.so"), "void ggml_backend_reg_count(void) {}", &format!("{base} {cpu}"));
    }
    fs::remove_file(sandbox.path("app/gpu/libggml-cpu.so")).unwrap();
    assert_eq!(backends(&sandbox, "app"), ["app/avx2/libggml-cpu.so"]);
}

#[test]
fn a_wrapper_stands_for_the_program_that_it_starts() {
    let sandbox = with_kit();
    linked_host(&sandbox, "");
    fs::rename(sandbox.path("host/app"), sandbox.path("host/.app-wrapped")).unwrap();
    sandbox.cc("host/app", EMPTY_MAIN, "");
    let quoted = format!("#!/bin/bash\nexec -a \"$0\" \"{}\" \"$@\"\n", sandbox.path("host/app").display());
    for (name, text) in
        [("far/quoted", &*quoted), ("relative", "#!/bin/sh\r\nexec \"$(dirname \"$0\")\"/far/quoted\r\n")]
    {
        files::set_mode(&sandbox.write(name, text), 0o755).unwrap();
    }
    for wrapper in ["host/app", "far/quoted", "relative"] {
        assert_eq!(backends(&sandbox, wrapper), ["host/libggml-cpu.so"]);
    }
}

#[test]
fn a_damaged_switch_is_named_and_undone_and_a_copy_with_no_original_is_left_alone() {
    let sandbox = with_kit();
    linked_host(&sandbox, "");
    let (file, kept) = (sandbox.path("host/libggml-cpu.so"), sandbox.path("host/.libggml-cpu.so.before-ggml-fat"));
    let (original, before) = (fs::read(&file).unwrap(), names(&sandbox.path("host")));
    fs::rename(&file, &kept).unwrap();
    fs::write(&file, &fs::read(sandbox.path("kit").join(stand_in_name())).unwrap()[..100_000]).unwrap();
    assert_eq!(run(&sandbox, "status host --json").succeeds().json()["programs"][0]["state"], "damaged");
    run(&sandbox, "probe host/app").fails("is damaged or gone").says("ggml-fat use host/app");
    let outcome = run(&sandbox, "use host/app --undo").succeeds().says("put back");
    assert!(!outcome.stdout.contains("restored") && fs::read(&file).unwrap() == original);
    assert_eq!(names(&sandbox.path("host")), before);

    sandbox.cc("host/libggml-cpu.so", "void ggml_backend_cpu_reg(void) {} void ggml_fat_stand_in(void) {}", "");
    run(&sandbox, "use host --undo").fails("has no original");
    assert_eq!(names(&sandbox.path("host")), before);
}

#[test]
fn status_looks_in_the_usual_places_and_use_clears_what_uninstalled_programs_left() {
    let sandbox = with_kit();
    let places =
        ["miniforge3/envs/a/lib", ".lmstudio/extensions/backends/b", ".local/share/pipx/venvs/c/lib", "on-path"];
    for place in places {
        linked_host(&sandbox, "");
        fs::create_dir_all(sandbox.path(place).parent().unwrap()).unwrap();
        fs::rename(sandbox.path("host"), sandbox.path(place)).unwrap();
    }
    sandbox.write("miniforge3/envs/a/conda-meta/history", "");
    sandbox.write(".venv/libs/.libggml-cpu.so.before-ggml-fat", "stale");
    sandbox.write(".venv/libs/.ggml-fat/variants/libggml-cpu-x64.so", "stale");
    let everywhere =
        |args| Outcome::of(command(&sandbox, args).env("HOME", sandbox.path("")).env("PATH", sandbox.path("on-path")));
    let rows = everywhere("status --json").succeeds().json()["programs"].clone();
    for (place, state) in places.map(|place| (place, "broken")).into_iter().chain([(".venv/libs", "uninstalled")]) {
        let is_it =
            |row: &&serde_json::Value| row["folder"].as_str().unwrap().ends_with(place) && row["state"] == state;
        assert_eq!(rows.as_array().unwrap().iter().filter(is_it).count(), 1, "{place} in {rows:#}");
    }
    everywhere("status").says("nothing: uninstalled").says("~/.venv").says("--undo");
    everywhere("use .venv --undo").succeeds();
    assert_eq!(names(&sandbox.path(".venv/libs")), [""; 0]);
}

#[test]
fn help_fits_80_columns_and_a_mistyped_tier_lists_only_ours() {
    let sandbox = Sandbox::new();
    for command in ["", "status", "use", "run", "bench", "profile", "probe"] {
        let help = sandbox.run(&format!("{command} --help")).succeeds().says("Examples:").stdout;
        assert!(help.lines().all(|line| line.chars().count() <= 80), "{help}");
    }
    let complaint = Outcome::of(sandbox.command("probe").env("GGML_CPU_VARIANT", "typo")).fails("the tiers are").stderr;
    assert!(
        complaint.trim_end().ends_with(&OURS.iter().map(|tier| tier.name).collect::<Vec<_>>().join(", ")),
        "{complaint}"
    );
}
