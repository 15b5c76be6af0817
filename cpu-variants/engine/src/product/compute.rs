//! Computing a product from start to end: each batch is encoded by all the workers, and then multiplied.

use super::batch::Batch;
use super::line::Cuts;
use super::operands::Product;
use super::paging;
use super::part::Target;
use super::routes::Routes;
use super::schedule::Schedule;
use crate::error::Result;
use crate::tasks::Context;
use crate::tensors::{Output, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::Precision;

/// The floats of encoded activations in a batch, for each worker.
const BATCH_FLOATS: usize = 512 << 10;

/// Multiplies the rows of `weights` by those of `x`, as `MUL_MAT` does. `dst` must be apart from both.
pub fn multiply(context: &Context, weights: &Tensor, x: &Tensor, dst: Output, precision: Precision) -> Result {
    Product::new(x, None, &[Target::new(*weights, x, dst, precision)?]).compute(context)
}

impl Product<'_> {
    pub fn compute(&self, context: &Context) -> Result {
        let room = if self.epilogue.is_some() { usize::MAX } else { BATCH_FLOATS * context.threads() };
        context.with(|(schedule, routes): &mut (Schedule, Routes)| {
            let product = &self.routed(routes)?;
            schedule.begin(product);
            schedule.fill(product, context, room, &|schedule| product.compute_batch(schedule, false, context))?;
            product.compute_batch(schedule, true, context)
        })
    }

    fn compute_batch(&self, schedule: &Schedule, is_last: bool, context: &Context) -> Result {
        schedule.announce(context);
        let multiply = |context: &Context| {
            let mut records = context.temporary(DType::F32, [schedule.records.len(), 1, 1, 1])?;
            schedule.encode(self, records.reborrow(), context)?;
            let records = bytemuck::cast_slice(records.bytes(0, records.extent()));
            let cuts = Cuts::new(self, schedule, context.team, None);
            let countdowns = is_last.then(|| context.countdowns(cuts.bands));
            let batch = Batch { context, product: *self, schedule, records };
            context.team.run(cuts.step(), &|task, scratch| batch.run(&cuts, task, countdowns.as_ref(), scratch))
        };
        paging::around(self, schedule, || context.scope(multiply))
    }
}
