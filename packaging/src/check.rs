//! Proving that a folder's best variant computes on this machine.

use crate::error::fail;
use crate::{Error, ErrorKind, Result};
use ggml_fat_loader::{DType, Layout, Loader, Tensor, TensorMut, Variant};
use ggml_fat_reference::{Case, Operand};
use ggml_fat_tiers::{Arch, Tier};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::Path;

const LOWEST: &Tier = Tier::baseline(Arch::HOST);
/// Rows and depth of the weights: small enough for an emulator, with rows left over after any tile.
const WEIGHTS: (usize, usize) = (67, 512);
/// One column takes the generation kernel, and many take the tiled one, or any matrix unit.
const COLUMNS: [usize; 2] = [1, 43];
const TYPES: [DType; 4] = [DType::Q8_0, DType::Q4_0, DType::Q4_K, DType::Q6_K];

/// A check that passed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checked {
    /// The tier that was loaded.
    pub tier: String,
    /// How many products matched the reference.
    pub products: usize,
    /// The largest normalised mean squared error among them.
    pub error: f64,
    /// Its speed over the lowest tier's, on a Q8_0 product of 64 columns; `None` if not timed, or if that is missing.
    pub speed_over_x64: Option<f64>,
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} quantised matrix products match the reference", self.tier, self.products)?;
        self.speed_over_x64.map_or(Ok(()), |ratio| write!(f, "; {ratio:.1} times the speed of {LOWEST}"))
    }
}

/// Loads the best of our variants in `folder`, or where the loader searches, and compares quantised matrix products
/// with the f64 reference. `folder` may be a library that holds every tier instead. With `time`, also times it against the lowest tier.
pub fn check(folder: Option<&Path>, time: bool) -> Result<Checked> {
    let failed = |cause: ggml_fat_loader::Error| Error::lines(ErrorKind::Check, cause);
    let variant = match folder.filter(|path| path.is_file()) {
        Some(library) => Variant::open_single(library).map_err(failed)?,
        None => folder.into_iter().fold(Loader::new(), Loader::dir).load().map_err(failed)?.variant,
    };
    let mut checked = Checked { tier: variant.tier().name.into(), products: 0, error: 0.0, speed_over_x64: None };
    for (dtype, columns) in TYPES.into_iter().flat_map(|dtype| COLUMNS.map(|columns| (dtype, columns))) {
        let case = Case::mul_mat(dtype, WEIGHTS.0, columns, WEIGHTS.1);
        let sources = case.inputs(1);
        match case.compare(&case.expect(&sources), &compute(&variant, &case, &sources).map_err(failed)?) {
            Ok(error) => checked.error = checked.error.max(error),
            Err(mismatch) => fail!(Check, "{} computes MUL_MAT({}) wrongly: {mismatch}", checked.tier, case.describe()),
        }
        checked.products += 1;
    }
    let baseline = variant.path().with_file_name(LOWEST.file_name());
    if time && variant.tier() != LOWEST && baseline.exists() {
        let ratio = || Ok(variant.speed()?.many_columns / Variant::open(baseline)?.speed()?.many_columns);
        checked.speed_over_x64 = Some(ratio().map_err(failed)?);
    }
    Ok(checked)
}

fn compute(
    variant: &Variant,
    case: &Case,
    sources: &[Vec<u8>],
) -> std::result::Result<Vec<u8>, ggml_fat_loader::Error> {
    let layout = |operand: Operand| Layout { dtype: operand.dtype, ne: operand.ne.map(|n| n as i64), nb: operand.nb };
    let sources = case.src.iter().zip(sources).map(|(operand, data)| Some(Tensor::new(layout((*operand)?), data)));
    // These bytes are NaNs, so a result that is not written fails.
    let mut result = vec![0xff; case.dst.bytes()];
    let destination = TensorMut::new(layout(case.dst), &mut result);
    variant.context(0)?.compute(&case.op, &case.params, destination, &sources.collect::<Vec<_>>())?;
    Ok(result)
}
