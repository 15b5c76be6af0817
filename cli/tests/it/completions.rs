//! The completion scripts.

use crate::fixture::{Outcome, Sandbox};

#[test]
fn bash_completes_commands_and_flags_but_not_the_hidden_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("script", sandbox.run("completions bash").succeeds().stdout);
    let complete = |words: &str| {
        let script = format!(
            "source ./script; COMP_WORDS=(ggml-fat {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             $(complete -p ggml-fat | grep -o ' _[a-z_-]*') ggml-fat \"${{COMP_WORDS[-1]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        Outcome::of(sandbox.program("bash", "-c").arg(script)).succeeds().stdout
    };
    assert_eq!(complete("e"), "export-ops\n");
    assert_eq!(complete("install --off"), "--offline\n");
    for shell in ["zsh", "fish", "PowerShell"] {
        sandbox.run(&format!("completions {shell}")).succeeds().says("lock-timeout");
    }
}
