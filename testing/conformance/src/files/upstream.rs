//! The case format of upstream's `test-export-graph-ops`. A line holds, separated by spaces: the operator's number,
//! the result's type and four sizes, a count and that many parameters, a count and that many sources (type, four
//! sizes, four strides), and a name, where `-` stands for none.

use super::native::has_default_strides;
use super::numbering::{self, Numbering, Version};
use super::{BadLine, Entry, check, joined, lines, next_word, number, printable};
use crate::error::Result;
use ggml_fat_reference::{Case, DType, MAX_SOURCES, Operand, PARAMS, Values};
use std::{path::Path, str::FromStr};

/// A line whose operator is still a number.
struct Numbered {
    operator: usize,
    entry: Entry,
}

/// Parses and checks a file. Without a version, every numbering under which it makes sense must read it alike.
pub(crate) fn parse(text: &str, version: Option<Version>, path: &Path) -> Result<Vec<Entry>> {
    let numbered: Vec<Numbered> = lines(text)
        .map(|(line, content)| parse_line(line, content).map_err(|cause| BadLine { line, cause }.in_file(path)))
        .collect::<Result<_>>()?;
    let versions = version.map_or(Version::DISTINCT.to_vec(), |version| vec![version]);
    let mut readings: Vec<Reading> = versions.into_iter().map(|version| Reading::new(&numbered, version)).collect();
    readings.sort_by_key(|reading| (reading.bad.len(), reading.unchecked));
    let mut best = readings.remove(0);
    if !best.bad.is_empty() {
        let BadLine { line, cause } = best.bad.remove(0);
        let which = if version.is_some() { "" } else { ", which fits best" };
        let cause = format!("{cause} (with the operator numbers of ggml {}{which})", best.version);
        return Err(BadLine { line, cause }.in_file(path));
    }
    for other in readings.iter().filter(|other| other.bad.is_empty() && other.unchecked == best.unchecked) {
        if let Some((ours, theirs)) = best.entries.iter().zip(&other.entries).find(|(a, b)| a != b) {
            let cause = format!(
                "this is {} in ggml {} but {} in ggml {}; say which wrote the file with --ggml-version",
                ours.case.op, best.version, theirs.case.op, other.version
            );
            return Err(BadLine { line: ours.line, cause }.in_file(path));
        }
    }
    Ok(best.entries)
}

/// A file as one version would read it.
struct Reading {
    version: Version,
    entries: Vec<Entry>,
    bad: Vec<BadLine>,
    /// Lines whose operator has no reference, so that any shape would pass. They are no evidence for a version.
    unchecked: usize,
}

impl Reading {
    fn new(lines: &[Numbered], version: Version) -> Self {
        let numbering = version.numbering();
        let mut reading = Self { version, entries: Vec::new(), bad: Vec::new(), unchecked: 0 };
        for numbered in lines {
            match numbered.resolve(&numbering) {
                Ok(entry) => {
                    reading.unchecked += usize::from(entry.case.validate().is_err());
                    reading.entries.push(entry);
                }
                Err(cause) => reading.bad.push(BadLine { line: numbered.entry.line, cause }),
            }
        }
        reading
    }
}

impl Numbered {
    fn resolve(&self, numbering: &Numbering) -> Result<Entry, String> {
        let mut entry = self.entry.clone();
        let case = &mut entry.case;
        numbering.name(self.operator, case.params[0])?.clone_into(&mut case.op);
        if numbering::family(&case.op).is_some() {
            case.params[0] = 0;
        }
        // The format has no strides for the result. One that is a view of a source has that source's.
        let viewed = case.overwrites().and_then(|index| case.src[index]);
        if let Some(source) = viewed.filter(|source| (source.dtype, source.ne) == (case.dst.dtype, case.dst.ne)) {
            case.dst = source;
        }
        check(case)?;
        Ok(entry)
    }
}

struct Fields<'a>(&'a str);

impl Fields<'_> {
    fn next<T: FromStr>(&mut self, what: &str) -> Result<T, String> {
        number(next_word(&mut self.0).ok_or_else(|| format!("the line ends where a {what} should be"))?, what)
    }

    fn count(&mut self, what: &str, limit: usize) -> Result<usize, String> {
        let count = self.next(&format!("count of {what}"))?;
        if count > limit {
            Err(format!("{count} {what} are more than the {limit} that ggml allows"))
        } else {
            Ok(count)
        }
    }

    fn four(&mut self, what: &str) -> Result<[usize; 4], String> {
        Ok([self.next(what)?, self.next(what)?, self.next(what)?, self.next(what)?])
    }

    fn shape(&mut self) -> Result<Operand, String> {
        let number = self.next("type number")?;
        let dtype = DType::from_number(number).ok_or_else(|| format!("there is no type {number}"))?;
        Ok(Operand::contiguous(dtype, self.four("size")?))
    }
}

fn parse_line(line: usize, content: &str) -> Result<Numbered, String> {
    let mut fields = Fields(content);
    let operator = fields.next("operator number")?;
    let mut case = Case::new("", fields.shape()?);
    for index in 0..fields.count("parameters", PARAMS)? {
        case.params[index] = fields.next("parameter")?;
    }
    for index in 0..fields.count("sources", MAX_SOURCES)? {
        let mut source = fields.shape()?;
        let strides = fields.four("stride")?;
        if strides[0] != 0 {
            source.nb = strides;
        }
        case.src[index] = Some(source);
    }
    if fields.0 != "-" {
        case.name = printable(fields.0);
    }
    Ok(Numbered { operator, entry: Entry { line, ..case.into() } })
}

/// A case's line, or why this format or version cannot hold it.
pub(crate) fn line(case: &Case, numbering: &Numbering) -> Result<String, String> {
    let (operator, kind) =
        numbering.number(&case.op).ok_or_else(|| format!("ggml {} has no such operator", numbering.version))?;
    let sources: Vec<Operand> = case.src.iter().map_while(|source| *source).collect();
    if sources.len() != case.src.iter().flatten().count() {
        return Err("upstream's format cannot leave out a source before another".to_owned());
    }
    let mut params = case.params;
    params[0] = kind.unwrap_or(params[0]);
    let shape = |operand: &Operand| format!("{} {}", operand.dtype.number(), joined(&operand.ne, " "));
    let mut fields =
        vec![format!("{operator} {} {PARAMS} {} {}", shape(&case.dst), joined(&params, " "), sources.len())];
    fields.extend(sources.iter().map(|source| format!("{} {}", shape(source), joined(&source.nb, " "))));
    fields.push(if case.name.is_empty() { "-".to_owned() } else { printable(&case.name) });
    Ok(fields.join(" "))
}

/// What `test-backend-ops` prints in brackets for a case from a file, so that the same `-p` patterns match.
pub(crate) fn describe(case: &Case) -> String {
    let strides = |operand: &Operand| (!has_default_strides(operand)).then(|| joined(&operand.nb, ","));
    let source = |operand: &Operand| {
        let strides = strides(operand).map(|strides| format!("nb[{strides}]")).unwrap_or_default();
        format!("{}[{}]{strides}", operand.dtype, joined(&operand.ne, ","))
    };
    let params = (0..).zip(case.params).filter(|&(_, value)| value != 0).map(|(i, value)| format!("{i}:{value}"));
    let fields = [
        (!case.name.is_empty()).then(|| format!("name={}", case.name)),
        Some(format!("type={},ne=[{}]", case.dst.dtype, joined(&case.dst.ne, ","))),
        strides(&case.dst).map(|strides| format!("nb=[{strides}]")),
        Some(format!("op_params=[{}]", params.collect::<Vec<_>>().join(","))),
        Some(format!("sources={}", case.src.iter().flatten().map(source).collect::<Vec<_>>().join(","))),
        case.in_place.then(|| "in_place=1".to_owned()),
        (case.values != Values::default()).then(|| format!("values={}", case.values.name())),
    ];
    fields.into_iter().flatten().collect::<Vec<_>>().join(",")
}
