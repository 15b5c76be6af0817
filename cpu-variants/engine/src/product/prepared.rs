//! A product of few columns as one step of a plan.
//!
//! Its kernels, parts and tasks are fixed when the plan is made. What is left is a *prologue*, which each worker does
//! for itself before its first task, since that is quicker than waiting for another: it encodes the columns and reads
//! their experts. It lists the parts anew only if several tokens have experts, if an expert is missing, or if the
//! activations ask for another precision.

use super::batch::Batch;
use super::line::Cuts;
use super::operands::Product;
use super::paging;
use super::routes::Routes;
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

/// A schedule, and how its line is cut.
#[derive(Default)]
struct Scheduled {
    schedule: Schedule,
    cuts: Cuts,
}

/// What a plan keeps of a product.
pub struct Prepared(Scheduled);

/// What a worker's prologue leaves for its tasks.
#[derive(Default)]
struct Own {
    routes: Routes,
    /// Its own, if the plan's does not [hold](Schedule::holds_for).
    scheduled: Scheduled,
    differs: bool,
    records: Buffer,
}

impl Prepared {
    /// If the product is small enough. It reads no data.
    pub fn new(product: &Product, context: &Context) -> Option<Self> {
        let (mut schedule, mut routes) = (product.x.len() <= MOST_FLOATS && product.columns() <= MOST_COLUMNS)
            .then(<(Schedule, Routes)>::default)?;
        product.ids.map_or(Ok(()), |ids| routes.suppose(ids, product.targets[0].weights.ne[2])).ok()?;
        let product = &Product { routes: &routes, ..*product };
        schedule.suppose(product);
        schedule.fill(product, context, usize::MAX, &|_| Ok(())).ok()?;
        let cuts = Cuts::new(product, &schedule, context.team, None);
        (schedule.records.columns() * product.x.ne[0] <= 2 * MOST_FLOATS).then_some(Self(Scheduled { schedule, cuts }))
    }

    pub fn step(&self) -> Step {
        self.0.cuts.step()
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
            let product = match product.ids {
                Some(_) if !is_first => Product { routes: &own.routes, ..product },
                _ => product.routed(&mut own.routes)?,
            };
            if is_first {
                own.differs = !Schedule::holds_for(&product);
                if let (true, Scheduled { schedule, cuts }) = (own.differs, &mut own.scheduled) {
                    schedule.begin(&product);
                    schedule.fill(&product, context, usize::MAX, &|_| Ok(()))?;
                    *cuts = Cuts::new(&product, schedule, context.team, Some(self.step()));
                }
            }
            let Scheduled { schedule, cuts } = if own.differs { &own.scheduled } else { &self.0 };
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
