//! Streaming the entries of a zip or a tar, which is told by its first bytes.

use super::decompress::{self, MAX_WINDOW};
use crate::error::{error, fail};
use crate::{Error, Limits, Manifest, Result, tree};
use fs_err::File;
use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use zip::CompressionMethod as Method;

/// The most bytes of tar headers before one entry. The tar reader holds them in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const UNCLAIMED: &str = "over 1 MiB of it belongs to no file";
/// How many bytes of a zip's directory may be read for each entry that is allowed. The zip reader holds it in memory.
const DIRECTORY_BYTES: u64 = 512;
/// The longest path or link target.
pub const MAX_PATH: usize = 1024;

pub enum Kind {
    File,
    Folder,
    Symlink(String),
    HardLink(String),
}

/// An entry as the archive states it; nothing here is checked yet.
pub struct Entry<'a> {
    pub name: String,
    pub kind: Kind,
    pub mode: Option<u32>,
    pub size: u64,
    pub data: &'a mut dyn Read,
}

pub trait Visitor {
    /// Takes the entry count and unpacked size, where an archive states them up front.
    fn totals(&mut self, entries: u64, bytes: u64) -> Result<()>;
    fn entry(&mut self, entry: Entry) -> Result<()>;
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Archive, "the archive is damaged or cut short: {cause}")
}

/// Why an archive's bytes could not be read.
pub fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::OutOfMemory => {
            error!(Limit, "unpacking needs a window larger than the limit of {} MiB", MAX_WINDOW >> 20)
        }
        _ => damaged(cause),
    }
}

/// The tar that a file holds; `None` if it is a zip.
fn open_tar(mut file: &File) -> Result<Option<Box<dyn Read + '_>>> {
    let mut start = Vec::new();
    file.rewind().and_then(|()| file.take(512).read_to_end(&mut start)).and_then(|_| file.rewind()).map_err(damaged)?;
    (!start.starts_with(b"PK")).then(|| decompress::tar(&start, BufReader::with_capacity(64 << 10, file))).transpose()
}

/// Fails unless the file starts as an archive does.
pub fn check_start(file: &File) -> Result<()> {
    open_tar(file).map(drop)
}

/// Visits every entry. Returns whether the archive is a zip.
pub fn visit(file: &File, limits: Limits, visitor: &mut dyn Visitor) -> Result<bool> {
    match open_tar(file)? {
        Some(mut tar) => visit_tar(&mut tar, limits, visitor).map(|()| false),
        None => visit_zip(BufReader::with_capacity(64 << 10, file), limits, visitor).map(|()| true),
    }
}

fn utf8(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec())
        .map_err(|_| error!(Archive, "the name {:?} is not UTF-8", String::from_utf8_lossy(bytes)))
}

/// The number of entries that a zip64 archive states. The zip reader sets memory aside for them all before it gives
/// their number.
fn stated_entries(input: &mut (impl Read + Seek)) -> Option<u64> {
    let (size, mut tail, mut record) = (input.seek(SeekFrom::End(0)).ok()?, Vec::new(), [0; 40]);
    // The record's locator comes before the end record, which has a comment of up to 64 KiB.
    input.seek(SeekFrom::Start(size.saturating_sub(65 << 10))).and_then(|_| input.read_to_end(&mut tail)).ok()?;
    let locator = &tail[memchr::memmem::rfind(&tail, b"PK\x06\x07")?..];
    input.seek(SeekFrom::Start(u64::from_le_bytes(*locator.get(8..)?.first_chunk()?))).ok()?;
    input.read_exact(&mut record).ok()?;
    record.strip_prefix(b"PK\x06\x06")?.last_chunk().copied().map(u64::from_le_bytes)
}

fn method_name(method: Method) -> String {
    match method {
        Method::DEFLATE64 => "Deflate64".into(),
        Method::BZIP2 => "bzip2".into(),
        Method::LZMA => "LZMA".into(),
        Method::ZSTD => "zstd".into(),
        Method::XZ => "xz".into(),
        Method::PPMD => "PPMd".into(),
        other => format!("the method {other}"),
    }
}

fn visit_zip(mut input: BufReader<&File>, limits: Limits, visitor: &mut dyn Visitor) -> Result<()> {
    visitor.totals(stated_entries(&mut input).unwrap_or(0), 0)?;
    let most = limits.entries.saturating_mul(DIRECTORY_BYTES).saturating_add(MAX_HEADER_BYTES);
    let ration = Ration::new(most);
    let mut zip = match zip::ZipArchive::new(Rationed { inner: input, ration: &ration }) {
        _ if ration.left.get() == 0 => fail!(Limit, "the archive's list of entries is over the limit of {most} bytes"),
        zip => zip.map_err(damaged)?,
    };
    ration.left.set(u64::MAX);
    if zip.has_duplicate_names() {
        fail!(Archive, "the archive holds duplicate entries for one path");
    }
    let (mut order, mut bytes) = (Vec::new(), 0u64);
    for index in 0..zip.len() {
        let entry = zip.by_index_data(index).map_err(damaged)?;
        bytes = bytes.saturating_add(entry.size());
        order.push((tree::file_name(&entry.name().map_err(damaged)?) != Manifest::FILE_NAME, index));
    }
    visitor.totals(order.len() as u64, bytes)?;
    // The manifest goes first, since it may say that the rest is of no use here.
    order.sort_unstable();
    for (_, index) in order {
        // Windows tools write backslashes, which the format forbids.
        let name = zip.by_index_data(index).map_err(damaged)?.name().map_err(damaged)?.replace('\\', "/");
        let mut file = zip.by_index(index).map_err(|cause| error!(Archive, "cannot read {name:?}: {cause}"))?;
        if ![Method::STORE, Method::DEFLATE].contains(&file.compression()) {
            fail!(Archive, "{name:?} is compressed with {}, and only Deflate is read", method_name(file.compression()));
        }
        let kind = if file.is_symlink() {
            let mut target = Vec::new();
            file.by_ref().take(MAX_PATH as u64 + 1).read_to_end(&mut target).map_err(damaged)?;
            Kind::Symlink(utf8(&target)?)
        } else if name.ends_with('/') {
            Kind::Folder
        } else {
            Kind::File
        };
        visitor.entry(Entry { name, kind, mode: file.unix_mode(), size: file.size(), data: &mut file })?;
    }
    Ok(())
}

/// What a [`Rationed`] reader may still read.
struct Ration {
    left: Cell<u64>,
    /// Whether its input has ended.
    ran_dry: Cell<bool>,
}

impl Ration {
    fn new(bytes: u64) -> Self {
        Self { left: Cell::new(bytes), ran_dry: Cell::new(false) }
    }
}

/// A reader that fails once its ration is spent.
struct Rationed<'a, R> {
    inner: R,
    ration: &'a Ration,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.ration.ran_dry.set(count == 0 && !buffer.is_empty());
        self.ration.left.update(|left| left.saturating_sub(count as u64));
        if self.ration.left.get() == 0 { Err(io::Error::other(UNCLAIMED)) } else { Ok(count) }
    }
}

impl<R: Seek> Seek for Rationed<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.inner.stream_position()
    }
}

/// The tar reader would give a pax sparse file's map and pieces as its content, under a name of the archiver's.
fn refuse_pax_sparse(entry: &mut tar::Entry<impl Read>, name: &str) -> Result<()> {
    let records = entry.pax_extensions().map_err(unreadable)?.into_iter().flatten().flatten();
    let sparse: Vec<_> = records.filter(|record| record.key_bytes().starts_with(b"GNU.sparse.")).collect();
    if !sparse.is_empty() {
        let real = sparse.iter().find(|record| record.key() == Ok("GNU.sparse.name"));
        let name = real.and_then(|record| record.value().ok()).unwrap_or(name);
        fail!(Archive, "{name:?} is a sparse file in pax form, which is not read; make the archive without --sparse");
    }
    Ok(())
}

/// Leaves out the header that `tar --label` writes first. The tar reader cannot read its blank fields.
fn without_label(stream: &mut dyn Read) -> Result<impl Read> {
    const KIND: usize = 156;
    let mut first = Vec::new();
    (&mut *stream).take(512).read_to_end(&mut first).map_err(unreadable)?;
    if decompress::is_tar_header(&first) && first[KIND] == b'V' {
        first.clear();
    }
    Ok(io::Cursor::new(first).chain(stream))
}

/// Reads what follows the end marker, since the compressor's checksum comes last. Tar fills its last record with zeros,
/// and a record may have any size.
fn drain(rest: impl Read, limits: Limits) -> Result<()> {
    let most = limits.bytes.max(MAX_HEADER_BYTES);
    let (mut rest, mut others) = (BufReader::with_capacity(64 << 10, rest.take(most)), 0);
    loop {
        let bytes = rest.fill_buf().map_err(unreadable)?;
        let count = bytes.len();
        others += if bytes.iter().all(|&byte| byte == 0) { 0 } else { count as u64 };
        rest.consume(count);
        match count {
            _ if others > MAX_HEADER_BYTES => return Err(damaged(UNCLAIMED)),
            0 if rest.get_ref().limit() > 0 => return Ok(()),
            0 => fail!(Limit, "the archive's padding is over the limit of {most} bytes"),
            _ => {}
        }
    }
}

fn visit_tar(stream: &mut dyn Read, limits: Limits, visitor: &mut dyn Visitor) -> Result<()> {
    use tar::EntryType;
    let ration = Ration::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(Rationed { inner: without_label(stream)?, ration: &ration });
    for entry in tar.entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        let name = utf8(&entry.path_bytes())?;
        refuse_pax_sparse(&mut entry, &name)?;
        let target = || utf8(&entry.link_name_bytes().unwrap_or_default());
        let kind = match entry.header().entry_type() {
            EntryType::Directory => Kind::Folder,
            EntryType::Regular if name.ends_with('/') => Kind::Folder,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::File,
            EntryType::Symlink => Kind::Symlink(target()?),
            EntryType::Link => Kind::HardLink(target()?),
            EntryType::XGlobalHeader => continue,
            _ => fail!(Archive, "{name:?} is a device or a pipe, not a file, a folder or a link"),
        };
        let (mode, size) = (entry.header().mode().ok(), entry.size());
        ration.left.set(size.saturating_add(MAX_HEADER_BYTES));
        visitor.entry(Entry { name, kind, mode, size, data: &mut entry })?;
        ration.left.set(MAX_HEADER_BYTES);
    }
    // A tar that is cut between two entries looks whole but for this.
    if ration.ran_dry.get() {
        return Err(damaged("it has no end marker"));
    }
    drain(tar.into_inner().inner, limits)
}
