//! The command's own page of help, with its subcommands in groups.

use crate::output::{columns, wrapped};
use clap::Command;
use std::fmt::Write;

const GROUPS: [(&str, &[&str]); 4] = [
    ("Speed up a program that you have", &["status", "use", "run", "bench", "profile", "probe"]),
    ("Build and ship a program", &["cmake", "build", "pack", "audit", "install", "cache"]),
    ("Test a backend", &["check", "ops", "export-ops"]),
    ("Other", &["completions"]),
];

const EXAMPLES: &str = "Examples:
  ggml-fat status                              what is here, and what computes
  ggml-fat use llama-server                    switch a program
  ggml-fat bench llama-server -m model.gguf    the gain, on your own model
  ggml-fat use llama-server --undo             put every file back

`ggml-fat COMMAND --help` says more about each.";

pub fn arrange(command: Command) -> Command {
    let mut groups = String::new();
    for (title, names) in GROUPS {
        writeln!(groups, "{title}:").ok();
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let line = format!("  {:<12} {}", subcommand.get_name(), subcommand.get_about().unwrap_or_default());
            writeln!(groups, "{}", wrapped(&line, columns(), &" ".repeat(15))).ok();
        }
        groups.push('\n');
    }
    let template = format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}Options:\n{{options}}{{after-help}}");
    command.term_width(columns()).help_template(template).after_help(EXAMPLES)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_in_one_group() {
        let command = crate::Cli::command();
        let mut shown: Vec<_> =
            command.get_subcommands().filter(|it| !it.is_hide_set()).map(clap::Command::get_name).collect();
        let mut grouped = super::GROUPS.map(|(_, names)| names).concat();
        shown.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(shown, grouped);
    }
}
