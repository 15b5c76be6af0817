//! The compressors that a tar may be wrapped in, each held to a bounded window.

use crate::Result;
use crate::error::fail;
use flate2::bufread::GzDecoder;
use std::io::{self, BufRead, Read};
use zstd::zstd_safe::{self, zstd_sys::ZSTD_ErrorCode};

/// The most memory that an xz dictionary or a zstd window may ask for. One that asks for more gives an error of the
/// kind `OutOfMemory`.
pub const MAX_WINDOW: u32 = 256 << 20;

/// The tar in a file whose first bytes are `start`.
pub fn tar<'a>(start: &[u8], input: impl BufRead + 'a) -> Result<Box<dyn Read + 'a>> {
    Ok(match start {
        [0x1f, 0x8b, ..] => Box::new(Gzip(Some(GzDecoder::new(input)))),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, MAX_WINDOW >> 10))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(input).map_err(super::read::unreadable)?;
            decoder.window_log_max(MAX_WINDOW.ilog2()).map_err(super::read::unreadable)?;
            Box::new(Zstd(decoder))
        }
        _ if start.get(257..262) == Some(b"ustar") || is_tar_header(start) => Box::new(input),
        [] => fail!(Archive, "the file is empty"),
        [b'B', b'Z', b'h', ..] => {
            fail!(Archive, "the archive is compressed with bzip2, and only gzip, xz and zstd are read")
        }
        _ => {
            let start = String::from_utf8_lossy(&start[..start.len().min(24)]);
            fail!(Archive, "not a zip, tar, tar.gz, tar.xz or tar.zst archive; it starts with {start:?}")
        }
    })
}

/// Whether a block has a tar header's checksum. A volume's label and the oldest form of tar have no other mark.
pub fn is_tar_header(block: &[u8]) -> bool {
    (block.len() == 512).then(|| tar::Header::from_byte_slice(block)).is_some_and(|header| {
        let mut summed = header.clone();
        summed.set_cksum();
        header.cksum().is_ok_and(|stated| summed.cksum().is_ok_and(|sum| sum == stated))
    })
}

/// Every member of a gzip stream. flate2's own reader of several refuses the zeros with which bsdtar fills its last
/// block, and gzip takes them.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_more = member.get_mut().fill_buf()?.first().is_some_and(|&byte| byte != 0);
            self.0 = self.0.take().filter(|_| has_more).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

/// Gives a window that is too large its kind: the crate keeps only an error's name.
struct Zstd<R>(R);

impl<R: Read> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let code = (ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge as usize).wrapping_neg();
        let is_too_large = |cause: &io::Error| cause.to_string() == zstd_safe::get_error_name(code);
        self.0
            .read(buffer)
            .map_err(|cause| if is_too_large(&cause) { io::ErrorKind::OutOfMemory.into() } else { cause })
    }
}
