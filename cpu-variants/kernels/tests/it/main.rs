//! The kernels of every tier that this CPU runs, against `f64`.

mod rows;
mod tiers;
