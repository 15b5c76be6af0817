//! Reading small text files as editors save them.

use crate::Result;
use crate::error::{IoContext, error, fail};
use std::{fs::File, io::Read, path::Path};

/// No config, key or manifest is larger.
pub const MAX_BYTES: u64 = 32 << 20;

/// Reads a file through [`decode`].
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).cannot("read", path)?;
    decode(&bytes).map_err(|error| error.within(path.display()))
}

/// Decodes UTF-8, or UTF-16 with a byte order mark, and makes every line end in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String> {
    if bytes.len() as u64 > MAX_BYTES {
        fail!(Limit, "the text is larger than {} MiB", MAX_BYTES >> 20);
    }
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| error!(Config, "the text is not valid UTF-16"))
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|cause| {
            let line = bytes[..cause.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
            error!(Config, "line {line} is not UTF-8; save the file in that encoding")
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Joins with commas.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
