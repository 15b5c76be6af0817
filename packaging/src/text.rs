//! Reading small text files as editors save them.

use crate::Result;
use crate::error::fail;
use fs_err::File;
use std::{io::Read, path::Path};

/// No config, key or manifest is larger.
pub const MAX_BYTES: u64 = 32 << 20;

/// Reads a file through [`decode`].
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))?;
    decode(&bytes).map_err(|error| error.within(path.display()))
}

/// Decodes UTF-8, or UTF-16 with a byte order mark, and makes every line end in `\n`.
pub fn decode(bytes: &[u8]) -> Result<String> {
    if bytes.len() as u64 > MAX_BYTES {
        fail!(Limit, "the text is larger than the limit of {} MiB", MAX_BYTES >> 20);
    }
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
        fail!(Config, "line {line} is not {}; save the file in that encoding", encoding.name());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Joins with commas.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Makes anyone's text safe to print within a line: what a terminal or a CI runner would obey is escaped.
pub fn plain(text: &str) -> String {
    // The separators of lines and paragraphs, and the marks that reorder what follows them.
    let is_obeyed = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let escaped = text.chars().map(|c| if is_obeyed(c) { c.escape_default().collect() } else { String::from(c) });
    // Runners take this for a command wherever it stands.
    escaped.collect::<String>().replace("##[", "##\\[")
}
