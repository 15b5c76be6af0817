//! The header of a GGUF file: its settings, and its tensors' types and shapes.

use crate::error::{Error, Result};
use crate::files::printable;
use ggml_fat_reference::{DType, Operand};
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;

const STRING: u32 = 8;
const ARRAY: u32 = 9;
/// Longer text, such as a tokenizer's definition, is passed over.
const MAX_TEXT: u64 = 1 << 16;
const MAX_ENTRIES: u64 = 1 << 20;
const MAX_ARRAY: u64 = 1 << 26;

enum Value {
    Number(f64),
    Text(String),
    Other,
}

#[derive(Default)]
pub(super) struct Header {
    values: HashMap<String, Value>,
    pub tensors: BTreeMap<String, Operand>,
}

impl Header {
    /// Reads a model's header, and those of its other parts if it is split. `None` if the file is not GGUF.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let mut header = Self::default();
        if !header.add(path)? {
            return Ok(None);
        }
        let parts = header.number("split.count").unwrap_or(1.0) as u32;
        let ending = |part: u32| format!("-{part:05}-of-{parts:05}.gguf");
        for part in 2..=parts {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let not_first = || Error::Failed(format!("{} is split; name its part *{}", path.display(), ending(1)));
            let other =
                path.with_file_name(name.strip_suffix(&ending(1)).ok_or_else(not_first)?.to_owned() + &ending(part));
            if !header.add(&other)? {
                return Err(Error::Failed(format!("{} is not a GGUF file", other.display())));
            }
        }
        Ok(Some(header))
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        if let Value::Number(number) = self.values.get(key)? { Some(*number) } else { None }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        if let Value::Text(text) = self.values.get(key)? { Some(text) } else { None }
    }

    fn add(&mut self, path: &Path) -> Result<bool> {
        let mut reader = Reader(BufReader::new(File::open(path).map_err(Error::io("read", path))?));
        let outcome = match reader.bytes() {
            Ok(magic) if &magic == b"GGUF" => self.parse(&mut reader).map(|()| true),
            Err(cause) if cause.kind() != ErrorKind::UnexpectedEof => Err(cause),
            _ => Ok(false),
        };
        let plain = |cause: io::Error| {
            if cause.kind() == ErrorKind::UnexpectedEof { bad("its header is cut short") } else { cause }
        };
        outcome.map_err(plain).map_err(Error::io("read", path))
    }

    fn parse(&mut self, reader: &mut Reader) -> io::Result<()> {
        let version = reader.u32()?;
        if !(2..=3).contains(&version) {
            return Err(bad(format!("its GGUF version is {version}; little-endian versions 2 and 3 are read")));
        }
        let (tensors, values) = (reader.count("tensors", MAX_ENTRIES)?, reader.count("settings", MAX_ENTRIES)?);
        for _ in 0..values {
            let (key, kind) = (reader.text()?, reader.u32()?);
            let value = reader.value(kind)?;
            self.values.entry(key).or_insert(value);
        }
        for _ in 0..tensors {
            let (name, rank, mut ne) = (reader.text()?, reader.u32()? as usize, [1; 4]);
            for size in ne.get_mut(..rank).ok_or_else(|| bad(format!("{name} has {rank} dimensions")))? {
                *size = reader.count("elements on an axis", 1 << 30)? as usize;
            }
            let (number, _offset) = (reader.u32()?, reader.bytes::<8>()?);
            let dtype =
                DType::from_number(number).ok_or_else(|| bad(format!("{name} has the unknown type {number}")))?;
            self.tensors.insert(name, Operand::contiguous(dtype, ne));
        }
        Ok(())
    }
}

fn bad(cause: impl Into<String>) -> io::Error {
    io::Error::other(cause.into())
}

struct Reader(BufReader<File>);

impl Reader {
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn count(&mut self, what: &str, limit: u64) -> io::Result<u64> {
        let count = u64::from_le_bytes(self.bytes()?);
        if count > limit { Err(bad(format!("its header is damaged: it claims {count} {what}"))) } else { Ok(count) }
    }

    fn text(&mut self) -> io::Result<String> {
        let len = self.count("bytes of text", 1 << 32)?;
        let mut bytes = vec![0; len.min(MAX_TEXT) as usize];
        self.0.read_exact(&mut bytes)?;
        self.0.seek_relative(len.saturating_sub(MAX_TEXT) as i64)?;
        Ok(printable(&String::from_utf8_lossy(&bytes)))
    }

    fn value(&mut self, kind: u32) -> io::Result<Value> {
        Ok(Value::Number(match kind {
            0 | 7 => u8::from_le_bytes(self.bytes()?).into(),
            1 => i8::from_le_bytes(self.bytes()?).into(),
            2 => u16::from_le_bytes(self.bytes()?).into(),
            3 => i16::from_le_bytes(self.bytes()?).into(),
            4 => self.u32()?.into(),
            5 => i32::from_le_bytes(self.bytes()?).into(),
            6 => f32::from_le_bytes(self.bytes()?).into(),
            10 => u64::from_le_bytes(self.bytes()?) as f64,
            11 => i64::from_le_bytes(self.bytes()?) as f64,
            12 => f64::from_le_bytes(self.bytes()?),
            STRING => return self.text().map(Value::Text),
            ARRAY => {
                let kind = self.u32()?;
                if kind == ARRAY {
                    return Err(bad("it has an array of arrays, which ggml does not read"));
                }
                (0..self.count("items in an array", MAX_ARRAY)?).try_for_each(|_| self.value(kind).map(drop))?;
                return Ok(Value::Other);
            }
            _ => return Err(bad(format!("its header is damaged: a setting has the unknown type {kind}"))),
        }))
    }
}
