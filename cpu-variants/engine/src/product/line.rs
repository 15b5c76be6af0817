//! Cutting a batch into tasks.
//!
//! Every matrix is cut into the same number of *slabs* of rows. The work is laid along a line, by its cost: the first
//! slab of each part, then the second of each, and so on. Each worker has one stretch of the line. So a NUMA node's
//! workers have the same fraction of the rows of every matrix and every expert, however many columns there are, and the
//! rows of a band are finished by neighbours at about the same time.

use super::operands::Product;
use super::part::{BYTE_COST, Part};
use super::schedule::{Parts, Schedule};
use crate::error::Result;
use crate::tensors::gcd;
use crate::threads::{Countdowns, Runs, Step, Team};
use ggml_fat_kernels::product::Streams;
use ggml_fat_kernels::tuning::Tuning;
use std::ops::Range;

/// A band has at least this many bytes of the largest matrix, so that its streams get up to speed.
const BAND_BYTES: usize = 32 << 10;
/// The last task of a thread that waits for memory has about this many bytes: little for the others to wait for,
/// yet enough to hide its start. Tuned on Ice Lake.
const LAST_BYTES: usize = 32 << 10;
/// From this many columns on, two threads may each fill the same panel, and share its columns.
const SHARED_PANEL_COLUMNS: usize = 48;
/// A NUMA node does not get a slab of fewer rows than this, which would leave most of a panel empty.
const LEAST_SLAB_ROWS: usize = 24;

/// One call of a micro-kernel's loops.
pub struct Block<'a> {
    pub part: Part<'a>,
    /// Rows of the matrix.
    pub slab: Range<usize>,
    /// Counted within the slab.
    pub units: Range<usize>,
    /// Counted within the part.
    pub columns: Range<usize>,
    /// The address of the rows that its worker takes next. If those are unknown, or lie otherwise, it is the block's own.
    pub next: usize,
}

impl Block<'_> {
    /// Where its streams start, and the bytes from there to their ends. A panel's rows count as streams too.
    pub fn runs(&self) -> Runs {
        let (Self { part, slab, units, .. }, weights) = (self, &self.part.target.weights);
        if part.target.is_packed() {
            let first = slab.start + units.start * part.recipe.layout.rows;
            return Runs::whole(part.address(first), (slab.end - first) * weights.nb[1]);
        }
        let (first, apart, len) = if part.is_tiled() {
            let apart =
                (slab.len() - units.start * part.recipe.layout.rows).min(part.recipe.layout.rows) / Streams::COUNT;
            (units.start * part.recipe.layout.rows, apart, apart)
        } else {
            let apart = slab.len().div_ceil(Streams::COUNT);
            (units.start, apart, apart - units.start)
        };
        let start = part.address(slab.start + first);
        Runs { starts: std::array::from_fn(|stream| start + stream * apart * weights.nb[1]), len: len * weights.nb[1] }
    }
}

/// One slab of one part. Its *cells* are its units, or tiles of their columns.
struct Segment<'a> {
    part: Part<'a>,
    slab: Range<usize>,
    units: usize,
    unit_cells: usize,
}

/// How a batch's line is cut.
#[derive(Clone, Copy, Default)]
pub struct Cuts {
    threads: usize,
    /// Each is a whole number of slabs, and of the epilogue's slices. There are no more than workers.
    pub bands: usize,
    slabs: usize,
    /// Whether slabs are so short that they must end inside a unit to be even.
    splits_units: bool,
    /// The length that each slab has on the line.
    slab_cost: u64,
    /// The tasks of a worker, and whether they grow shorter.
    each: usize,
    tapers: bool,
}

impl Cuts {
    /// The best for a team, or for a step whose size is `given`.
    pub fn new(product: &Product, schedule: &Schedule, team: &dyn Team, given: Option<Step>) -> Self {
        let parts = schedule.parts(product);
        let (slab_cost, worthwhile) =
            (parts.cost(), parts.cost() as usize / (Tuning::current().shared_work * BYTE_COST / 2));
        let [threads, each] =
            given.map_or([worthwhile.clamp(1, team.threads()), 1], |step| [step.threads, step.tasks / step.threads]);
        let mut cuts = Self { threads, bands: 1, slabs: 1, splits_units: false, slab_cost, each, tapers: false };
        let bytes = |part: &Part| part.target.rows() * part.target.row_bytes();
        let Some(largest) = parts.iter().take(product.targets.len()).max_by_key(bytes).filter(|_| threads > 1) else {
            return cuts;
        };
        let units = |part: &Part| part.target.rows().div_ceil(part.recipe.layout.rows);
        if let Some(epilogue) = product.epilogue {
            // Most parts repeat the rows and the unit of the one before.
            let (mut common, mut last) = (epilogue.slices(), [0; 2]);
            for sizes @ [rows, unit] in parts.iter().map(|part| [part.target.rows(), part.recipe.layout.rows]) {
                if std::mem::replace(&mut last, sizes) != sizes {
                    common = gcd(common, if rows.is_multiple_of(unit) { rows / unit } else { 1 });
                }
            }
            let most = threads.min(bytes(&largest) / BAND_BYTES).min(common);
            cuts.bands = (2..=most).rfind(|&bands| common.is_multiple_of(bands)).unwrap_or(1);
        }
        let homes = team.homes().len();
        cuts.slabs = cuts.bands * homes / gcd(cuts.bands, homes);
        // Slabs of less than two units would be too uneven. Rows alone serve, unless an epilogue needs whole units.
        if !units(&largest).is_multiple_of(cuts.slabs) && units(&largest) < 2 * cuts.slabs {
            cuts.splits_units = cuts.bands == 1
                && largest.target.rows() >= homes * LEAST_SLAB_ROWS
                && parts.iter().all(|part| part.has_loose_rows());
            cuts.slabs = if cuts.splits_units { homes } else { cuts.bands };
        }
        cuts.tapers = parts.iter().all(|part| part.is_streamed());
        cuts.each = match given {
            Some(_) => each,
            None if cuts.tapers => (slab_cost as usize / threads / (BYTE_COST * LAST_BYTES)).isqrt().max(1),
            None => parts.iter().map(|part| units(&part).div_ceil(part.block_units())).sum::<usize>().div_ceil(threads),
        };
        cuts
    }

    pub fn step(&self) -> Step {
        Step { threads: self.threads, tasks: self.threads * self.each }
    }

    /// Whether a task is the first of its worker's.
    pub fn begins_stretch(&self, task: usize) -> bool {
        task.is_multiple_of(self.each)
    }
}

/// A batch's work, in order.
pub struct Line<'a> {
    pub parts: Parts<'a>,
    pub team: &'a dyn Team,
    pub cuts: Cuts,
}

impl<'a> Line<'a> {
    /// Where a task starts on the line.
    fn position(&self, task: usize) -> u64 {
        let (thread, length) = (task / self.cuts.each, self.cuts.slab_cost * self.cuts.slabs as u64);
        if task == 0 || thread == self.cuts.threads {
            return if task == 0 { 0 } else { length };
        }
        let whole_team = self.cuts.threads == self.team.threads();
        let portion =
            |thread| if whole_team { self.team.portion(thread) } else { thread as f64 / self.cuts.threads as f64 };
        let done = (task % self.cuts.each) as f64 / self.cuts.each as f64;
        let done = if self.cuts.tapers { done * (2.0 - done) } else { done };
        let start = portion(thread);
        (((start + (portion(thread + 1) - start) * done) * length as f64 + 0.5) as u64).min(length)
    }

    /// Counts a task as done, and gives the bands that this finishes. If there is no work, task 0 finishes the one
    /// band.
    pub fn finished_bands(&self, task: usize, countdowns: &Countdowns) -> impl Iterator<Item = usize> {
        let cost = self.cuts.slab_cost.max(1) * (self.cuts.slabs / self.cuts.bands) as u64;
        let [start, end] = [task, task + 1]
            .map(|task| if self.cuts.slab_cost == 0 { task.min(1) as u64 } else { self.position(task) });
        let finishes = move |&band: &u64| {
            let done = end.min((band + 1) * cost) - start.max(band * cost);
            done > 0 && countdowns.finishes(band as usize, done, cost)
        };
        (start / cost..end.div_ceil(cost)).filter(finishes).map(|band| band as usize)
    }

    fn segment(&self, index: usize) -> Segment<'a> {
        let part = self.parts.get(index % self.parts.len());
        let (rows, layout) = (part.target.rows(), &part.recipe.layout);
        // A slab starts with the unit that is nearest to its share of the rows, since that is where its pages start.
        let grain = if self.cuts.splits_units { 1 } else { layout.rows };
        let start = |slab: usize| match slab {
            _ if slab == self.cuts.slabs => rows,
            _ => rows.min((2 * rows * slab + grain * self.cuts.slabs) / (2 * grain * self.cuts.slabs) * grain),
        };
        let slab = start(index / self.parts.len())..start(index / self.parts.len() + 1);
        let shares_panels = !part.is_dot() && part.columns.len() >= SHARED_PANEL_COLUMNS;
        Segment {
            units: slab.len().div_ceil(layout.rows),
            slab,
            unit_cells: if shares_panels { part.columns.len().div_ceil(layout.columns) } else { 1 },
            part,
        }
    }

    /// The number of the segment that has a position, and its stretch of the line.
    fn locate(&self, position: u64) -> (usize, Range<u64>) {
        let (slab, offset) = (position / self.cuts.slab_cost, position % self.cuts.slab_cost);
        let (part, Range { start, end }) = self.parts.at(offset);
        (slab as usize * self.parts.len() + part, position - offset + start..position - offset + end)
    }

    /// The cell of a segment that is nearest to a position on its `stretch`. With `coarse`, that is between two blocks
    /// of tiles.
    fn nearest(&self, index: usize, stretch: &Range<u64>, position: u64, coarse: bool) -> usize {
        if position == stretch.start {
            return 0;
        }
        let Segment { part, units, unit_cells, .. } = self.segment(index);
        let done = (position - stretch.start) as f64 / (stretch.end - stretch.start) as f64;
        let of = |count: usize| (done * count as f64 + 0.5) as usize;
        if coarse && !part.is_dot() && units > 0 {
            let blocks = units.div_ceil(part.block_units());
            return units * of(blocks) / blocks * unit_cells;
        }
        of(units * unit_cells)
    }

    /// A task's first segment and cell. A thread's stretch is cut exactly, and its tasks keep blocks whole.
    fn start(&self, task: usize) -> (usize, usize) {
        let (first, position) = (task - task % self.cuts.each, self.position(task));
        let (index, stretch) = self.locate(position);
        if task == first || self.cuts.tapers {
            return (index, self.nearest(index, &stretch, position, false));
        }
        let exact = |task: usize| {
            let position = Some(self.position(task)).filter(|position| stretch.contains(position))?;
            Some(self.nearest(index, &stretch, position, false))
        };
        let (least, most) = (exact(first).unwrap_or(0), exact(first + self.cuts.each).unwrap_or(usize::MAX));
        (index, self.nearest(index, &stretch, position, true).clamp(least, most))
    }

    /// The address of the segment after that of some `part` and `slab`, unless the part's streams could not go on there.
    fn start_after(&self, index: usize, part: &Part, slab: &Range<usize>) -> Option<usize> {
        let next = (index + 1 < self.cuts.slabs * self.parts.len()).then(|| self.segment(index + 1))?;
        let spacing =
            |part: &Part, slab: &Range<usize>| slab.len().div_ceil(Streams::COUNT) * part.target.weights.nb[1];
        (!part.is_dot() || spacing(part, slab) == spacing(&next.part, &next.slab))
            .then(|| next.part.address(next.slab.start))
    }

    /// Has `multiply` do a task's blocks, for as long as it returns true.
    pub fn blocks(&self, task: usize, mut multiply: impl FnMut(Block) -> Result<bool>) -> Result {
        if self.cuts.slab_cost == 0 {
            return Ok(());
        }
        let (start, end) = (self.start(task), self.start(task + 1));
        let segments = start.0..end.0 + usize::from(end.1 > 0);
        for index in segments.clone() {
            let Segment { part, slab, units, unit_cells } = self.segment(index);
            let (most, width, all) = (part.block_units(), part.recipe.layout.columns, part.columns.len());
            let mut cell = if index == start.0 { start.1 } else { 0 };
            let last = if index == end.0 { end.1 } else { units * unit_cells };
            while cell < last {
                let (unit, first, whole) = (cell / unit_cells, cell % unit_cells, (last - cell) / unit_cells);
                let (count, cells, columns) = if first == 0 && whole > 0 {
                    let count = whole.div_ceil(whole.div_ceil(most));
                    (count, count * unit_cells, 0..all)
                } else {
                    let cells = (unit_cells - first).min(last - cell);
                    (1, cells, first * width..all.min((first + cells) * width))
                };
                let address = |unit: usize| part.address(slab.start + unit * part.unit_step());
                let next = if (index + 1, cell + cells) == (segments.end, last) && self.cuts.begins_stretch(task + 1) {
                    address(unit)
                } else if unit + count < units {
                    address(unit + count)
                } else {
                    self.start_after(index, &part, &slab).unwrap_or(address(unit))
                };
                if !multiply(Block {
                    part: part.clone(),
                    slab: slab.clone(),
                    units: unit..unit + count,
                    columns,
                    next,
                })? {
                    return Ok(());
                }
                cell += cells;
            }
        }
        Ok(())
    }
}
