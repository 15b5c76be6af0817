//! Moving memory between NUMA nodes.

use std::io;

/// Windows cannot move pages, so this moves none. A page stays on the node that first read it.
pub fn move_pages(_runs: &[&[u8]], _node: usize) -> io::Result<usize> {
    Ok(0)
}
