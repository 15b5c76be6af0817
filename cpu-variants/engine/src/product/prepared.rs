//! A product of few columns as one step of a plan.
//!
//! Its kernels, parts and tasks are fixed when the plan is made. What is left is a *prologue*, which each worker does
//! for itself before its first task, since that is quicker than waiting for another: it encodes the columns and, with
//! experts, sorts them.

use super::batch::Batch;
use super::line::Cuts;
use super::operands::Product;
use super::paging;
use super::schedule::Schedule;
use crate::error::Result;
use crate::tasks::Context;
use crate::tensors::Output;
use crate::threads::{Buffer, Countdowns, Scratch, Step};
use ggml_fat_formats::DType;

/// With more activations, it is quicker to share their encoding and wait once more.
const MOST_FLOATS: usize = 32 << 10;
/// With more columns, listing the parts would take each worker long.
const MOST_COLUMNS: usize = 128;

/// What a plan keeps of a product.
pub struct Prepared {
    /// None if it depends on the data.
    schedule: Option<Schedule>,
    cuts: Cuts,
}

/// What a worker's prologue leaves for its tasks.
#[derive(Default)]
struct Own {
    schedule: Schedule,
    cuts: Cuts,
    records: Buffer,
}

impl Prepared {
    /// If the product is small enough. It reads no data.
    pub fn new(product: &Product, context: &Context) -> Option<Self> {
        let mut schedule =
            (product.x.len() <= MOST_FLOATS && product.columns() <= MOST_COLUMNS).then(Schedule::default)?;
        schedule.suppose(product).and_then(|()| schedule.fill(product, context, usize::MAX, &|_| Ok(()))).ok()?;
        let cuts = Cuts::new(product, &schedule, context.team, None);
        let is_small = schedule.records.columns() * product.x.ne[0] <= 2 * MOST_FLOATS;
        is_small.then(|| Self { schedule: (!Schedule::depends_on_data(product)).then_some(schedule), cuts })
    }

    pub fn step(&self) -> Step {
        self.cuts.step()
    }

    /// Does a task of the step, after the prologue if it `is_first`. There is a countdown for each of the step's
    /// workers.
    pub fn run(
        &self,
        product: Product,
        (task, is_first): (usize, bool),
        countdowns: &Countdowns,
        context: &Context,
        scratch: &mut Scratch,
    ) -> Result {
        scratch.with(|own: &mut Own, scratch| {
            if is_first && self.schedule.is_none() {
                own.schedule.begin(&product)?;
                own.schedule.fill(&product, context, usize::MAX, &|_| Ok(()))?;
                own.cuts = Cuts::new(&product, &own.schedule, context.team, Some(self.step()));
            }
            let (schedule, cuts) =
                self.schedule.as_ref().map_or((&own.schedule, &own.cuts), |fixed| (fixed, &self.cuts));
            let (len, batch) = (schedule.records.len(), Batch { context, product, schedule, records: &[] });
            if task == 0 {
                schedule.announce(context);
                paging::request(&product, schedule);
            }
            if is_first {
                // The first rows are on their way while the columns are encoded.
                batch.fetch_start(cuts, task);
                let [memory] = own.records.floats([len])?;
                let memory = Output::over(memory, DType::F32, [len, 1, 1, 1])?;
                context.within_task(scratch, |context| schedule.encode(&product, memory, context))?;
            }
            Batch { records: own.records.written(len), ..batch }.run(cuts, task, Some(countdowns), scratch)
        })
    }
}
