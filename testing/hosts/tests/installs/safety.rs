//! A switch harms nothing: not a running server, not when it is killed, and not a program that it cannot serve.

use crate::install::{Install, LLAMA, OLLAMA};
use anyhow::{Result, bail, ensure};
use ggml_fat_hosts::{Host, Server, command, fixture, models, shell};
use ggml_fat_support::{Run, debian, files, under_test};
use regex_lite::Regex;
use serde_json::{Value, json};
use std::process::Command;

pub fn a_server_answers_in_two_slots_and_outlives_the_undoing() -> Result<()> {
    let (install, model) = (Install::of(LLAMA)?, models::smollm2("Q4_K_M")?);
    let program = install.path("bin/llama-server");
    install.switch(&program)?;
    let serve = command!("{program} -m {model} -c 512 --parallel 2 --host 127.0.0.1 --port");
    let server = Server::start(&install.scratch.join("log"), |port| serve.arg(port.to_string()))?;
    server.request("health").args(["--retry", "60", "--retry-delay", "1", "--retry-all-errors"]).passes()?;
    ensure!(server.log()?.contains("GGML_FAT"), "another backend runs");
    install.undo(&install.tree)?;

    let requests = [("France", "Paris"), ("Italy", "Rome")].map(|(country, capital)| {
        let body = json!({"prompt": format!("The capital of {country} is"), "n_predict": 32, "temperature": 0});
        let request = Command::from(server.request("completion").arg("--data").arg(body.to_string()));
        std::thread::spawn(move || -> Result<Value> {
            Ok(serde_json::from_str(&request.passes()?.says(capital)?.stdout)?)
        })
    });
    let [first, second] = requests.map(|request| request.join().unwrap());
    ensure!(first?["id_slot"] != second?["id_slot"], "one slot answered both");
    Ok(())
}

pub fn a_kill_at_any_change_of_a_file_loses_nothing() -> Result<()> {
    debian::need(&["strace"])?;
    let install = Install::of(LLAMA)?;
    let (program, before, mut kills) = (install.path("bin/llama-completion"), install.state()?, 0);
    let step = |undoes| if undoes { install.undo(&program) } else { install.switch(&program) };
    for call in ["/^mkdir", "/^rename", "/^link", "/^unlink"] {
        // The last `use` runs to its end, which leaves something for `--undo` to be killed in.
        for undoes in [false, true] {
            for count in 1.. {
                let (fat, when, flag) = (install.fat_words(), count.to_string(), undoes.then_some("--undo"));
                let strace =
                    command!("strace --output=/dev/null --trace={call} --inject={call}:signal=KILL:when={when}");
                let outcome = strace.args(fat).arg("use").arg(&program).args(flag).outcome()?;
                match outcome.code {
                    Some(0) => break,
                    None => kills += 1,
                    Some(_) => bail!("{outcome:?}"),
                }
                install.fat(&["probe"]).arg(&program).passes()?;
                // Half of the time the killed command is finished first. Then it is reversed.
                if count % 2 == 1 {
                    step(undoes)?;
                }
                step(!undoes)?;
                let left = files::find(install.path("lib"), ".", "ggml-fat");
                ensure!(undoes || left.is_err(), "a kill at {call} {count} left {left:?}");
            }
        }
        install.is_as(&before)?;
    }
    println!("{kills} kills");
    ensure!(kills > 10, "too few kills struck");
    Ok(())
}

pub fn a_read_only_folder_is_refused() -> Result<()> {
    let install = Install::of(LLAMA)?;
    let (tree, fat, script) = (&install.tree, install.fat_words(), r#"mount --bind --read-only "$0" "$0"; exec "$@""#);
    install.refuses(
        "cannot be written to",
        command!("unshare --map-root-user --mount sh -ec {script} {tree} {fat...} use {tree}"),
    )
}

pub fn a_package_managers_file_is_refused() -> Result<()> {
    let install = Install::of(LLAMA)?;
    let (switch, dpkg) = (|| install.fat(&["use"]).arg(&install.tree), install.scratch.join("dpkg"));
    let library = fs_err::canonicalize(install.path("lib/libggml-cpu.so"))?;
    shell().write_file(
        dpkg.join("status"),
        "Package: libggml0\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n",
    )?;
    shell().write_file(dpkg.join("info/libggml0.list"), format!("{}\n", library.display()))?;
    install.refuses("belongs to the package libggml0", switch().env("DPKG_ADMINDIR", dpkg))?;

    for manager in ["rpm", "pacman"] {
        let folder = install.scratch.join(manager);
        shell().write_file(folder.join(manager), format!("#!/bin/sh\necho ggml-of-{manager}\n"))?;
        files::make_executable(folder.join(manager))?;
        let path = format!("{}:{}", folder.display(), shell().var("PATH")?);
        install.refuses(&format!("belongs to the package ggml-of-{manager}"), switch().env("PATH", path))?;
    }
    Ok(())
}

pub fn a_program_that_calls_what_we_lack_is_refused() -> Result<()> {
    let install = Install::of(LLAMA)?;
    let (tree, source) = (&install.tree, "void ggml_vec_dot_f32(void); int main(void) { ggml_vec_dot_f32(); }");
    command!("cc -o {tree}/bin/insider -x c - -L{tree}/lib -Wl,--allow-shlib-undefined -lggml-cpu")
        .stdin(source)
        .run()?;
    install.refuses("calls ggml_vec_dot_f32", install.fat(&["use"]).arg(install.path("bin/llama-cli")))
}

/// Our library fits this ggml, but its list of backends no longer loads.
pub fn a_switch_that_fails_its_proof_is_put_back() -> Result<()> {
    let install = Install::of(LLAMA)?;
    while let Ok(blas) = files::find(install.path("lib"), "libggml-blas", "") {
        files::remove(blas)?;
    }
    install.refuses("was put back", install.fat(&["use"]).arg(&install.tree))
}

pub fn all_of_the_cpu_header_answers_as_upstream_does() -> Result<()> {
    let install = Install::of(LLAMA)?;
    let (tree, program, source) = (&install.tree, install.scratch.join("program"), fixture("interface.c"));
    let compile = command!("cc -o {program} {source} -I{tree}/include -L{tree}/lib -Wl,-rpath,{tree}/lib");
    compile.args(["-Wl,--allow-shlib-undefined", "-lggml-cpu", "-lggml-base", "-lm"]).passes()?;
    let expected = command!("{program}").passes()?.stdout;
    assert_eq!(install.fat(&["run", "--"]).arg(&program).passes()?.stdout, expected);
    install.switch(&program)?;
    assert_eq!(command!("{program}").passes()?.stdout, expected);

    let ours = under_test()?.join("libggml-fat-stand-in.so");
    let exported = command!("nm --dynamic --defined-only --just-symbols {ours}").passes()?.stdout;
    let headers = [install.path("include/ggml-cpu.h"), Host::llama()?.tree().join("usr/include/ggml-cpu.h")];
    let headers = headers.iter().map(fs_err::read_to_string).collect::<Result<String, _>>()?;
    let declaration = Regex::new(r"GGML_BACKEND_API.*\b(ggml_\w+) *\(")?;
    let declared: Vec<_> = declaration.captures_iter(&headers).map(|found| found[1].to_owned()).collect();
    // Upstream declares this one, and defines it nowhere.
    let is_served = |name: &str| name == "ggml_threadpool_get_n_threads" || exported.lines().any(|line| line == name);
    let missing: Vec<_> = declared.iter().filter(|name| !is_served(name)).collect();
    ensure!(!declared.is_empty() && missing.is_empty(), "our library lacks {missing:?}");
    Ok(())
}

/// Its fork has no `ROPE` with an offset or an unrounded ramp.
pub fn the_operators_that_ollama_changed_agree_with_its_own() -> Result<()> {
    let (fork, kit) = (OLLAMA.cached()?.join("lib/ollama"), under_test()?);
    let ops = || command!("{kit}/ggml-fat ops --dir {kit} -b best --ggml {fork} --reference {fork} --require-support");
    let report = ops().args(["-o", "ROPE,ROPE_BACK", "-p", r"mode=\d+,n_ctx.*section\d=\d+$"]).passes()?.stdout;
    ensure!(Regex::new("mode=40.*section3=4")?.is_match(&report), "no interleaved case ran");
    let cases = ["ARGSORT dst=i32:300,2 src0=i32:300,2", "ARGSORT dst=i32:77 src0=i32:77 params=1"];
    ops().args(cases.iter().flat_map(|case| ["--case", case])).passes().map(drop)
}
