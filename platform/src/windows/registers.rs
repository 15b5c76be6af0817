//! Registers that a process must ask for before it uses them.

use std::io;

/// Always fails: Wine cannot grant the AMX tiles, so that code has never been executed for Windows.
pub fn request_matrices() -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "ggml-fat uses it only on Linux"))
}
