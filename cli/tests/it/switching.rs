//! `use`, `run` and `bench` on made-up hosts. `ci/installs` has the real ones.

use crate::fixture::{Outcome, Sandbox, names};
use ggml_fat_builder::{Builder, fresh_tiers};
use ggml_fat_tiers::OURS;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

const EMPTY_MAIN: &str = "int main(void) { return 0; }";

/// A sandbox whose `kit` holds the stand-in and one variant.
fn with_kit() -> Sandbox {
    let sandbox = Sandbox::new();
    Builder::new().quiet(true).stage_stand_in(sandbox.path("kit")).unwrap();
    let name = OURS[0].file_name();
    fs::copy(fresh_tiers(&[OURS[0]]).unwrap().join(&name), sandbox.path("kit").join(name)).unwrap();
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
    sandbox.cc("host/libggml-base.so", &format!("long ggml_tensor_overhead(void) {{ return 368; }} {base}"), "");
    sandbox.cc("host/libggml-cpu.so", "void *ggml_backend_cpu_reg(void) { return 0; }", link);
    sandbox.cc("host/app", EMPTY_MAIN, &format!("{link} -lggml-cpu"));
}

#[test]
fn a_ggml_that_is_too_old_is_refused_and_left_alone() {
    let sandbox = with_kit();
    linked_host(&sandbox, r#"const char *ggml_version(void) { return "0.9.1"; }"#);
    let before = names(&sandbox.path("host"));
    for args in ["use host", "use host/app", "use host --dry-run", "run -- host/app"] {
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
        sandbox.cc(&format!("{folder}/libggml-base.so"), "long ggml_tensor_overhead(void) { return 368; }", "");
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

    fs::remove_file(sandbox.path("kit").join(OURS[0].file_name())).unwrap();
    run(&sandbox, "use host").fails("has no libggml-cpu-<tier>");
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
    let source = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        int main(int count, char **paths) {
            for (int i = 1; i < count; i++) {
                void *library = dlopen(paths[i], RTLD_NOW);
                puts(!library ? "none" : dlsym(library, "ggml_fat_stand_in") ? "ours" : "theirs");
            }
        }"#;
    sandbox.cc("opener", source, "-ldl");
    let script = format!("./opener wheel/{}; true", libraries.join(" wheel/"));
    let outcome = Outcome::of(command(&sandbox, "run -- sh -c").arg(script)).succeeds();
    assert_eq!(outcome.stdout, "ours\nours\nnone\ntheirs\n");
}
