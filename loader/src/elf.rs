//! Checking a file before `dlopen`, which maps a short file and dies of SIGBUS when it touches the missing part.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

const HEADER: usize = 64;
const PROGRAM_HEADER: usize = 56;
const SHARED_OBJECT: u64 = 3;
const X86_64: u64 = 62;
const DYNAMIC_SEGMENT: u64 = 2;

/// Says what is wrong with the file, unless it is a whole x86-64 shared library.
pub(crate) fn check(path: &Path) -> Result<(), String> {
    let unreadable = |cause| format!("cannot be read: {cause}");
    // Opening a pipe would block, so the kind comes first.
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("is not a regular file".into());
    }
    let (file, size) = (File::open(path).map_err(unreadable)?, metadata.len());
    let reaches = |start: u64, length: u64| match start.saturating_add(length) {
        end if end > size => Err(format!("is cut short: it has {size} bytes, and needs at least {end}")),
        _ => Ok(()),
    };
    let mut header = [0; HEADER];
    let present = HEADER.min(size as usize);
    file.read_exact_at(&mut header[..present], 0).map_err(unreadable)?;
    if !b"\x7fELF".starts_with(&header[..present.min(4)]) {
        return Err("is not an ELF library".into());
    }
    reaches(0, HEADER as u64)?;
    let field = |at, width| number(&header, at, width);
    if header[4..6] != [2, 1] || field(18, 2) != X86_64 {
        return Err(format!("is not built for x86-64 (ELF class {}, machine {})", header[4], field(18, 2)));
    }
    if field(16, 2) != SHARED_OBJECT || field(54, 2) != PROGRAM_HEADER as u64 {
        return Err("is an ELF file, but not a shared library".into());
    }
    // Linkers put the section table last, so this catches a cut anywhere.
    reaches(field(40, 8), field(58, 2) * field(60, 2))?;
    let mut segments = vec![0; PROGRAM_HEADER * field(56, 2) as usize];
    reaches(field(32, 8), segments.len() as u64)?;
    file.read_exact_at(&mut segments, field(32, 8)).map_err(unreadable)?;
    let mut first_dynamic_entry = [0; 8];
    for segment in segments.chunks_exact(PROGRAM_HEADER) {
        let start = number(segment, 8, 8);
        reaches(start, number(segment, 32, 8))?;
        if number(segment, 0, 4) == DYNAMIC_SEGMENT {
            file.read_exact_at(&mut first_dynamic_entry, start).map_err(unreadable)?;
        }
    }
    // A download that reserved its space and then stopped has the right length, and zeros at the end.
    if first_dynamic_entry == [0; 8] {
        return Err("is damaged: its dynamic section is missing or blank".into());
    }
    Ok(())
}

fn number(bytes: &[u8], at: usize, width: usize) -> u64 {
    bytes[at..at + width].iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}
