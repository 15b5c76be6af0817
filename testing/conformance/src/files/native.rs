//! Our case format, which the variants' recorder also writes.
//!
//! ```text
//! ggml-fat-ops 1
//! MUL_MAT dst=f32:8,2 src0=q8_0:64,8 src1=f32:64,2,1,1:4,512,1024,1024 params=0,0 count=3 ns=900 name=Kcur (view)
//! ```
//!
//! The first line may come again, so files can be concatenated.

use super::{BadLine, Entry, excerpt, joined, lines, next_word, number, numbering, printable};
use ggml_fat_reference::{Case, DType, MAX_SOURCES, Operand, PARAMS, Values};

const MAGIC: &str = "ggml-fat-ops";
const VERSION: &str = "1";

/// Parses a file, without checking that its shapes are possible.
pub(crate) fn parse(text: &str) -> Result<Vec<Entry>, BadLine> {
    let mut entries = Vec::new();
    for (index, (line, content)) in lines(text).enumerate() {
        let bad = |cause| BadLine { line, cause };
        let mut rest = content;
        if next_word(&mut rest).is_some_and(|word| word.eq_ignore_ascii_case(MAGIC)) {
            if rest != VERSION {
                let found = excerpt(rest);
                return Err(bad(format!("the format's version is `{found}`; this ggml-fat reads version {VERSION}")));
            }
        } else if index == 0 {
            return Err(bad(format!("not a case file: it starts with neither `{MAGIC} {VERSION}` nor a number")));
        } else {
            entries.push(Entry { line, ..parse_line(content).map_err(bad)? });
        }
    }
    Ok(entries)
}

pub(crate) fn parse_line(line: &str) -> Result<Entry, String> {
    let mut rest = line.trim();
    let op = next_word(&mut rest).ok_or("the case is empty")?.to_ascii_uppercase();
    let mut entry = Entry::from(Case::new(&op, Operand::contiguous(DType::F32, [0; 4])));
    let mut seen = Vec::new();
    loop {
        let remainder = rest;
        let Some(field) = next_word(&mut rest) else { break };
        let (key, value) = field.split_once('=').ok_or_else(|| format!("`{}` is not key=value", excerpt(field)))?;
        if key.eq_ignore_ascii_case("name") {
            entry.case.name = printable(remainder[key.len() + 1..].trim());
            break;
        }
        let key = key.to_ascii_lowercase();
        if seen.contains(&key) {
            return Err(format!("`{key}` is given twice"));
        }
        set_field(&mut entry, &key, value).map_err(|cause| format!("{}: {cause}", excerpt(&key)))?;
        seen.push(key);
    }
    if !seen.iter().any(|key| key == "dst") {
        return Err("the case has no `dst=`".to_owned());
    }
    if numbering::family(&op).is_some() {
        entry.case.params[0] = 0;
    }
    Ok(entry)
}

fn set_field(entry: &mut Entry, key: &str, value: &str) -> Result<(), String> {
    let case = &mut entry.case;
    match key {
        "dst" => case.dst = parse_operand(value)?,
        "params" if value.is_empty() => {}
        "params" => {
            for (index, word) in value.split(',').enumerate() {
                *case.params.get_mut(index).ok_or(format!("there are at most {PARAMS}"))? = parse_param(word)?;
            }
        }
        "in_place" => {
            case.in_place = match value {
                "0" | "1" => value == "1",
                _ => return Err("it must be 0 or 1".to_owned()),
            };
        }
        "values" => case.values = Values::named(value).ok_or("it must be `typical` or `extreme`")?,
        "count" => entry.count = number(value, "count")?,
        "ns" => entry.nanos = number(value, "time")?,
        _ => {
            let index = key.strip_prefix("src").and_then(|digit| digit.parse().ok()).filter(|&i| i < MAX_SOURCES);
            let index: usize = index.ok_or("no such field (dst, src0 to src9, params, in_place, values, name)")?;
            case.src[index] = Some(parse_operand(value)?);
        }
    }
    Ok(())
}

/// An integer, or the bits of a float if it is written with a point or an exponent.
fn parse_param(word: &str) -> Result<i32, String> {
    if word.contains(['.', 'e', 'E']) || word.ends_with("inf") {
        number::<f32>(word, "float").map(|value| value.to_bits() as i32)
    } else {
        number(word, "32-bit integer")
    }
}

fn parse_operand(text: &str) -> Result<Operand, String> {
    let list = |text: &str, what| text.split(',').map(|word| number(word, what)).collect::<Result<Vec<usize>, _>>();
    let mut parts = text.splitn(3, ':');
    let name = parts.next().unwrap_or_default();
    let dtype = DType::named(name).ok_or_else(|| format!("unknown type `{}`", excerpt(name)))?;
    let sizes = list(parts.next().ok_or("a tensor is written TYPE:SIZES or TYPE:SIZES:STRIDES")?, "size")?;
    let mut ne = [1; 4];
    ne.get_mut(..sizes.len()).ok_or("a tensor has at most 4 sizes")?.copy_from_slice(&sizes);
    let mut operand = Operand::contiguous(dtype, ne);
    if let Some(strides) = parts.next() {
        operand.nb = list(strides, "stride")?.try_into().map_err(|_| "a tensor has 4 strides, or none")?;
    }
    Ok(operand)
}

/// Whether the strides are exactly those of a tensor with no gaps, and so need not be written.
pub(crate) fn has_default_strides(operand: &Operand) -> bool {
    *operand == Operand::contiguous(operand.dtype, operand.ne)
}

fn operand_text(operand: &Operand) -> String {
    if has_default_strides(operand) {
        let rank = operand.ne.iter().rposition(|&n| n != 1).unwrap_or(0) + 1;
        format!("{}:{}", operand.dtype, joined(&operand.ne[..rank], ","))
    } else {
        format!("{}:{}:{}", operand.dtype, joined(&operand.ne, ","), joined(&operand.nb, ","))
    }
}

/// All that decides a case's inputs and result, as one line.
pub(crate) fn nameless(case: &Case) -> String {
    let mut fields = vec![case.op.clone(), format!("dst={}", operand_text(&case.dst))];
    for (index, source) in case.src.iter().enumerate() {
        fields.extend(source.map(|source| format!("src{index}={}", operand_text(&source))));
    }
    if let Some(last) = case.params.iter().rposition(|&param| param != 0) {
        fields.push(format!("params={}", joined(&case.params[..=last], ",")));
    }
    if case.in_place {
        fields.push("in_place=1".to_owned());
    }
    if case.values != Values::default() {
        fields.push(format!("values={}", case.values.name()));
    }
    fields.join(" ")
}

pub(crate) fn line(entry: &Entry) -> String {
    let mut fields = vec![nameless(&entry.case)];
    for (key, value) in [("count", entry.count), ("ns", entry.nanos)] {
        fields.extend((value > 0).then(|| format!("{key}={value}")));
    }
    if !entry.case.name.is_empty() {
        fields.push(format!("name={}", printable(&entry.case.name)));
    }
    fields.join(" ")
}

pub(crate) fn header() -> String {
    format!("{MAGIC} {VERSION}\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use ggml_fat_reference::{Profile, builtin_cases};

    /// A replay command carries its case as a line, so the line must lose nothing.
    #[test]
    fn every_built_in_case_survives_a_round_trip() {
        for case in builtin_cases(Profile::Full).into_iter().chain(builtin_cases(Profile::Small)) {
            let entry = Entry::from(case);
            assert_eq!(parse_line(&line(&entry)).unwrap(), entry);
        }
    }

    #[test]
    fn floats_names_and_short_shapes_are_read() {
        let entry = parse_line("scale DST=F32:8 src0=f32:8\tparams=0.5,-1e0,7 count=2 name= a=b  'c'").unwrap();
        assert_eq!(entry.case.op, "SCALE");
        assert_eq!(entry.case.dst, Operand::contiguous(DType::F32, [8, 1, 1, 1]));
        assert_eq!(entry.case.params[..4], [0x3f00_0000, 0xbf80_0000_u32 as i32, 7, 0]);
        assert_eq!((entry.count, entry.case.name.as_str()), (2, "a=b  'c'"));
    }
}
