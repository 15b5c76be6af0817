//! One task of a batch: its blocks, and the end of any band that it finishes.

use super::batch::Batch;
use super::block;
use super::line::{Block, Cuts, Line};
use crate::error::Result;
use crate::threads::{Countdowns, Runs, Scratch, share};
use ggml_fat_kernels::tuning::Tuning;

impl<'a> Batch<'a> {
    fn line(&self, cuts: &Cuts) -> Line<'a> {
        Line { parts: self.schedule.parts(&self.product), team: self.context.team, cuts: *cuts }
    }

    /// Does a task. A product's last batch has `countdowns`, one for each band.
    pub fn run(&self, cuts: &Cuts, task: usize, countdowns: Option<&Countdowns>, scratch: &mut Scratch) -> Result {
        let (product, line) = (self.product, self.line(cuts));
        let mut begins = true;
        line.blocks(task, |block| {
            let first = std::mem::take(&mut begins);
            // A block of strips fetches the start of the next one.
            let begins_stretch = first && cuts.begins_stretch(task);
            if begins_stretch || (!block.part.is_in_strips() && (first || block.units.start == 0)) {
                let runs = fetch(&block);
                // A worker will most likely begin with the same block for the next token.
                if begins_stretch {
                    let is_fixed = product.ids.is_none() && block.part.is_streamed();
                    scratch.prefetcher.begin(
                        product.targets[0].weights.address(),
                        Runs { len: if is_fixed { runs.len } else { 0 }, ..runs },
                    );
                }
            }
            block::multiply(self, block, scratch).map(|()| true)
        })?;
        let has_unrouted = product.routes.unrouted().len() > 0;
        if let Some(countdowns) = countdowns.filter(|_| has_unrouted || product.epilogue.is_some()) {
            for band in line.finished_bands(task, countdowns) {
                self.finish(band, cuts.bands, scratch);
            }
        }
        Ok(())
    }

    /// Starts reading the rows that a task begins with.
    pub fn fetch_start(&self, cuts: &Cuts, task: usize) {
        let _ = self.line(cuts).blocks(task, |block| {
            fetch(&block);
            Ok(false)
        });
    }

    /// Clears a band's rows in the columns that meet no matrix, and takes it through the epilogue.
    fn finish(&self, band: usize, bands: usize, scratch: &mut Scratch) {
        for [slot, token] in self.product.routes.unrouted() {
            for target in self.product.targets {
                let rows = share(target.rows(), band, bands);
                // SAFETY: no block has this column, and the band is finished once.
                let mut dst = unsafe { target.dst.claim([rows.start, slot, token, 0], [rows.len(), 1, 1, 1]) };
                rows.for_each(|row| dst.set_f32([row, slot, token, 0], 0.0));
            }
        }
        if let Some(epilogue) = self.product.epilogue {
            // SAFETY: a band is finished once, after all its blocks.
            self.context.within_task(scratch, |context| unsafe {
                epilogue.run(share(epilogue.slices(), band, bands), context);
            });
        }
    }
}

/// Starts a block's streams, which the micro-kernel prefetches only from some way in. Gives all of them.
fn fetch(block: &Block) -> Runs {
    let (runs, tuning) = (block.runs(), Tuning::current());
    let start = if block.part.is_in_strips() {
        Runs::whole(runs.starts[0], tuning.strip_ahead)
    } else {
        Runs { len: runs.len.min(tuning.stream_ahead), ..runs }
    };
    (0..start.len).step_by(64).for_each(|offset| start.fetch(offset));
    runs
}
