//! Computing attention: from start to end, or with few queries as one step of a plan.

use super::division::Division;
use super::mask::Mask;
use super::problem::Problem;
use super::result::Results;
use super::task;
use crate::error::Result;
use crate::tasks::Context;
use crate::tensors::{Output, Shared};
use crate::threads::{Buffer, Countdowns, Scratch, Step, share};
use ggml_fat_formats::DType;

/// The most cells of a mask that each worker reads for itself.
const MOST_MASK_CELLS: usize = 64 << 10;

impl Problem<'_> {
    pub fn compute(&self, context: &Context) -> Result {
        let mut sights = context.temporary(DType::I64, Mask::sights_size(self))?;
        Mask::survey(self, sights.reborrow(), context)?;
        let mask = Mask::new(self, sights.finish());
        let division = Division::new(self, mask.keys_in_use(), context.threads());
        let parts = context.temporary(DType::F32, Results::parts_size(self, &division))?.share();
        let countdowns =
            Results::are_few(self, &division).then(|| context.countdowns(division.tasks() / division.chunks));
        let results = Results { problem: self, parts, countdowns: countdowns.as_ref() };
        context
            .tasks(division.tasks(), |index, scratch| task::run(&mask, &division, index, &results, context, scratch))?;
        results.merge_the_rest(context)
    }
}

/// What a plan keeps of attention. The step has the tasks for all the keys. Each worker's *prologue* reads from the mask which of them
/// are in use, and spreads the tasks for those over the step's.
pub struct Prepared {
    pub step: Step,
    /// The floats and the countdowns that its workers share.
    pub floats: usize,
    pub countdowns: usize,
}

/// What a worker's prologue leaves for its tasks.
#[derive(Default)]
struct Own {
    sights: Buffer,
    division: Option<Division>,
}

impl Prepared {
    /// If there are few enough queries. It reads no data.
    pub fn new(problem: &Problem, threads: usize) -> Option<Self> {
        let (division, [_, heads, _, batches]) = (Division::new(problem, 0..problem.keys, threads), problem.dst.ne);
        let cells = Mask::sights_size(problem)[1..].iter().product::<usize>().saturating_mul(problem.keys);
        (division.few && cells <= MOST_MASK_CELLS && Results::are_few(problem, &division)).then(|| Self {
            step: Step { threads: threads.min(division.tasks()), tasks: division.tasks() },
            floats: Results::parts_size(problem, &division).iter().product(),
            countdowns: heads * batches,
        })
    }

    /// Does a task of the step, after the prologue if it `is_first`. `memory` has the [`floats`](Self::floats).
    pub fn run(
        &self,
        problem: &Problem,
        (task, is_first): (usize, bool),
        (memory, countdowns): (Shared, &Countdowns),
        context: &Context,
        scratch: &mut Scratch,
    ) -> Result {
        scratch.with(|own: &mut Own, scratch| {
            let size = Mask::sights_size(problem);
            let [sights] = own.sights.floats([2 * size.iter().product::<usize>()])?;
            let mut sights = Output::over(sights, DType::I64, size)?;
            if is_first {
                own.division = None;
                context.within_task(scratch, |context| Mask::survey(problem, sights.reborrow(), context))?;
            }
            let mask = Mask::new(problem, sights.finish());
            let division =
                own.division.get_or_insert_with(|| Division::new(problem, mask.keys_in_use(), self.step.threads));
            let parts = memory.start_as(DType::F32, Results::parts_size(problem, division))?;
            let results = Results { problem, parts, countdowns: Some(countdowns) };
            // A lone task goes to worker 0, which most likely has the queries in its cache.
            let tasks = share(division.tasks(), self.step.tasks - 1 - task, self.step.tasks);
            (division.tasks() - tasks.end..division.tasks() - tasks.start)
                .try_for_each(|index| task::run(&mask, division, index, &results, context, scratch))
        })
    }
}
