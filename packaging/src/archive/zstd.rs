//! Zstandard streams over ruzstd, which works a frame at a time.

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use std::io::{self, BufRead, Read, Write};

/// The input of one frame. Compressing in memory keeps write errors away from ruzstd, which panics on them.
const FRAME_BYTES: usize = 8 << 20;

pub struct Writer<W> {
    inner: W,
    pending: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, pending: Vec::new() }
    }

    /// Writes what is pending as one frame.
    pub fn end_frame(&mut self) -> io::Result<()> {
        self.inner.write_all(&compress_to_vec(&self.pending[..], CompressionLevel::Fastest))?;
        self.pending.clear();
        Ok(())
    }
}

impl<W: Write> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() >= FRAME_BYTES {
            self.end_frame()?;
        }
        self.pending.write(&bytes[..bytes.len().min(FRAME_BYTES - self.pending.len())])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Reads every frame of a stream, and checks their checksums.
pub struct Reader<R> {
    inner: R,
    frame: FrameDecoder,
    in_frame: bool,
}

impl<R: BufRead> Reader<R> {
    pub fn new(inner: R, max_window: u64) -> Self {
        let mut frame = FrameDecoder::new();
        frame.set_max_window_size(max_window);
        Self { inner, frame, in_frame: false }
    }
}

impl<R: BufRead> Read for Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if !self.in_frame {
                if self.inner.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                match self.frame.reset(&mut self.inner) {
                    Ok(()) => self.in_frame = true,
                    Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                        length, ..
                    })) => {
                        io::copy(&mut self.inner.by_ref().take(length.into()), &mut io::sink())?;
                    }
                    Err(cause) => return Err(io::Error::other(cause)),
                }
            } else if self.frame.can_collect() > 0 {
                return self.frame.read(buffer);
            } else if !self.frame.is_finished() {
                let strategy = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.inner, strategy).map_err(io::Error::other)?;
            } else {
                let stored = self.frame.get_checksum_from_data();
                if stored.is_some() && stored != self.frame.get_calculated_checksum() {
                    return Err(io::Error::other("a zstd checksum is wrong"));
                }
                self.in_frame = false;
            }
        }
    }
}
