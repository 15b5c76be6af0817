//! Tables: aligned on a terminal, and Markdown in a pipe.

use std::io::{self, IsTerminal};

pub struct Table {
    /// The first holds the headings.
    rows: Vec<Vec<String>>,
    /// For each column, whether it holds numbers, which are set to the right.
    is_number: Vec<bool>,
}

impl Table {
    /// A heading that starts with `>` is that of a column of numbers.
    pub fn new(headings: &[&str]) -> Self {
        let is_number = headings.iter().map(|heading| heading.starts_with('>')).collect();
        Self { rows: vec![headings.iter().map(|heading| heading.trim_start_matches('>').into()).collect()], is_number }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| cell.replace(char::is_control, " ")).collect());
    }

    /// In the form that suits stdout.
    pub fn render(&self) -> String {
        if is_for_terminal() { self.aligned() } else { self.markdown() }
    }

    pub fn aligned(&self) -> String {
        let width = |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.is_number.len()).map(width).collect();
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).zip(&self.is_number);
            let cells = cells.map(
                |((cell, &width), &right)| if right { format!("{cell:>width$}") } else { format!("{cell:<width$}") },
            );
            cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        self.rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    fn markdown(&self) -> String {
        let line = |row: &Vec<String>| {
            row.iter().fold("|".to_owned(), |line, cell| format!("{line} {cell}").trim_end().to_owned() + " |")
        };
        let rule =
            self.is_number.iter().fold("|".to_owned(), |rule, &right| rule + if right { "--:|" } else { "---|" });
        let mut lines: Vec<_> = self.rows.iter().map(line).collect();
        lines.insert(1, rule);
        lines.join("\n")
    }
}

pub fn is_for_terminal() -> bool {
    io::stdout().is_terminal()
}

/// Text that may hold anything, made safe for the form that suits stdout.
pub fn literal(text: &str) -> String {
    let escape = |letter: char| match letter {
        '\\' | '|' | '*' | '`' | '[' | '<' | '&' | '~' if !is_for_terminal() => format!("\\{letter}"),
        _ if letter.is_control() => " ".into(),
        _ => letter.into(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::Table;

    #[test]
    fn a_table_has_two_forms() {
        let mut table = Table::new(&["", ">Speed"]);
        table.row(["Prömpt".into(), "1.5".into()]);
        assert_eq!(table.aligned(), "        Speed\nPrömpt    1.5");
        assert_eq!(table.markdown(), "| | Speed |\n|---|--:|\n| Prömpt | 1.5 |");
    }
}
