//! The operators, a file per family. Each file has a table `OPS`.

use crate::Op;

/// Every family's table.
pub(crate) const FAMILIES: &[&[Op]] = &[crate::attention::OPS, crate::conv::OPS];
