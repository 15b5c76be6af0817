//! The program around the engine.

use super::Account;
use crate::threads::Cap;
use ggml_fat_formats::DType;

/// What the program around the engine may offer it.
pub trait Host: Sync {
    /// Whether to stop. It is asked on the calling thread, whenever that sees that a stage has ended.
    fn aborted(&self) -> bool {
        false
    }

    /// Hears that a graph gets fewer threads than were asked for, unless the engine's last graph had the same cap.
    fn capped(&self, _cap: Cap) {}

    /// Hears why some weights could not be moved to their threads' node. An engine says so once.
    fn unplaced(&self, _cause: &std::io::Error) {}

    /// Quantises with the host's own search, so that the choices match its; false if it has none for `dtype`.
    fn quantize(&self, _dtype: DType, _values: &[f32], _bytes: &mut [u8]) -> bool {
        false
    }

    /// Who wants an account of each graph, if anyone does.
    fn listener(&self) -> Option<&dyn Fn(&Account)> {
        None
    }
}

/// A host that offers nothing.
pub struct NoHost;

impl Host for NoHost {}
