//! Cutting a batch into tasks.
//!
//! Every matrix is cut into the same number of *slabs* of rows. The work is laid along a line, by its cost: the first
//! slab of each part, then the second of each, and so on. Each thread has one stretch of the line. So a node's threads
//! have the same fraction of the rows of every matrix and every expert, however many columns there are, and the rows of
//! a band are finished by neighbours at about the same time.

use super::product::{Part, Target};
use crate::plan::gcd;
use crate::trail::Runs;
use crate::{Result, Team};
use ggml_fat_kernels::product::Streams;
use ggml_fat_kernels::tuning::Tuning;
use std::ops::Range;

/// The multiply-adds that take as long as a byte of weights from memory.
const BYTE_COST: usize = 12;
/// A band has at least this many bytes of the largest matrix, so that its streams get up to speed.
const BAND_BYTES: usize = 32 << 10;
/// The last task of a thread that waits for memory has about this many bytes: little for the others to wait for,
/// yet enough to hide its start. Tuned on Ice Lake.
const LAST_BYTES: usize = 32 << 10;
/// From this many columns on, two threads may each fill the same panel, and share its columns.
const SHARED_PANEL_COLUMNS: usize = 48;
/// A node does not get a slab of fewer rows than this, which would leave most of a panel empty.
const LEAST_SLAB_ROWS: usize = 24;

/// What it costs to multiply one of a target's matrices by some columns.
pub fn cost(target: &Target, columns: usize) -> u64 {
    (target.rows() * (BYTE_COST * target.row_bytes() + target.weights.ne[0] * columns).max(1)) as u64
}

/// One call of a micro-kernel's loops.
pub struct Block<'a> {
    pub part: &'a Part<'a>,
    /// Rows of the matrix.
    pub slab: Range<usize>,
    /// Counted within the slab.
    pub units: Range<usize>,
    /// Counted within the part.
    pub columns: Range<usize>,
    /// The address of the rows that come next on the line.
    pub next: usize,
}

impl Block<'_> {
    /// Where its streams start, and the bytes from there to their ends. A panel's rows count as streams too.
    pub fn runs(&self) -> Runs {
        let (Self { part, slab, units, .. }, weights) = (self, self.part.target.weights);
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
    part: &'a Part<'a>,
    slab: Range<usize>,
    units: usize,
    unit_cells: usize,
}

/// A batch's work, in order.
pub struct Line<'a> {
    parts: &'a [Part<'a>],
    team: &'a dyn Team,
    pub threads: usize,
    /// Each is a whole number of slabs, and of the followers' steps.
    pub bands: usize,
    slabs: usize,
    /// Whether slabs are so short that they must end inside a unit to be even.
    splits_units: bool,
    /// The length that each slab has on the line.
    slab_cost: u64,
    /// The tasks of a thread, and whether they grow shorter.
    each: usize,
    tapers: bool,
}

impl<'a> Line<'a> {
    /// There is at least one part, and the followers have so many `steps`.
    pub fn new(parts: &'a [Part], steps: usize, team: &'a dyn Team) -> Self {
        let slab_cost = parts[parts.len() - 1].cost.end;
        let threads = (slab_cost as usize / (Tuning::current().shared_work * BYTE_COST / 2)).clamp(1, team.threads());
        let mut line =
            Self { parts, team, threads, bands: 1, slabs: 1, splits_units: false, slab_cost, each: 1, tapers: false };
        if threads == 1 {
            return line;
        }
        let units = |part: &Part| part.target.rows().div_ceil(part.recipe.layout.rows);
        let bytes = |part: &&Part| part.target.rows() * part.target.row_bytes();
        let largest = parts.iter().max_by_key(bytes).unwrap_or(&parts[0]);
        let whole =
            |part: &Part| if part.target.rows().is_multiple_of(part.recipe.layout.rows) { units(part) } else { 1 };
        line.bands = parts.iter().fold(steps, |bands, part| gcd(bands, whole(part)));
        while line.bands > threads.min(bytes(&largest) / BAND_BYTES).max(1) {
            line.bands /= (2..line.bands).find(|&factor| line.bands.is_multiple_of(factor)).unwrap_or(line.bands);
        }
        let homes = team.homes().len();
        line.slabs = line.bands * homes / gcd(line.bands, homes);
        // Slabs of less than two units would be too uneven. Rows alone serve, unless followers need whole units.
        if !units(largest).is_multiple_of(line.slabs) && units(largest) < 2 * line.slabs {
            line.splits_units = line.bands == 1
                && largest.target.rows() >= homes * LEAST_SLAB_ROWS
                && parts.iter().all(Part::has_loose_rows);
            line.slabs = if line.splits_units { homes } else { line.bands };
        }
        line.tapers = parts.iter().all(Part::is_streamed);
        line.each = if line.tapers {
            (slab_cost as usize / threads / (BYTE_COST * LAST_BYTES)).isqrt().max(1)
        } else {
            parts.iter().map(|part| units(part).div_ceil(part.block_units())).sum::<usize>().div_ceil(threads)
        };
        line
    }

    pub fn tasks(&self) -> usize {
        self.threads * self.each
    }

    /// Whether a task is the first of its thread's.
    pub fn begins_stretch(&self, task: usize) -> bool {
        task.is_multiple_of(self.each)
    }

    pub fn band_cost(&self) -> u64 {
        self.slab_cost * (self.slabs / self.bands) as u64
    }

    /// Where a task starts on the line.
    fn position(&self, task: usize) -> u64 {
        let (thread, length) = (task / self.each, self.slab_cost * self.slabs as u64);
        if task == 0 || thread == self.threads {
            return if task == 0 { 0 } else { length };
        }
        let whole_team = self.threads == self.team.threads();
        let stake = |thread| if whole_team { self.team.stake(thread) } else { thread as f64 / self.threads as f64 };
        let done = (task % self.each) as f64 / self.each as f64;
        let done = if self.tapers { done * (2.0 - done) } else { done };
        let start = stake(thread);
        (((start + (stake(thread + 1) - start) * done) * length as f64 + 0.5) as u64).min(length)
    }

    /// Each band that a task reaches, with the cost that it has there.
    pub fn shares(&self, task: usize) -> impl Iterator<Item = (usize, u64)> {
        let (start, end, cost) = (self.position(task), self.position(task + 1), self.band_cost());
        let share = move |band: u64| (band as usize, end.min((band + 1) * cost) - start.max(band * cost));
        (start / cost..end.div_ceil(cost)).map(share).filter(|&(_, share)| share > 0)
    }

    fn segment(&self, index: usize) -> Segment<'a> {
        let part = &self.parts[index % self.parts.len()];
        let (rows, layout) = (part.target.rows(), part.recipe.layout);
        // A slab starts with the unit that is nearest to its share of the rows, since that is where its pages start.
        let grain = if self.splits_units { 1 } else { layout.rows };
        let start = |slab: usize| match slab {
            _ if slab == self.slabs => rows,
            _ => rows.min((2 * rows * slab + grain * self.slabs) / (2 * grain * self.slabs) * grain),
        };
        let slab = start(index / self.parts.len())..start(index / self.parts.len() + 1);
        let shares_panels = !part.is_dot() && part.columns.len() >= SHARED_PANEL_COLUMNS;
        Segment {
            part,
            units: slab.len().div_ceil(layout.rows),
            slab,
            unit_cells: if shares_panels { part.columns.len().div_ceil(layout.columns) } else { 1 },
        }
    }

    /// The segment and the cell nearest to a task's start. With `coarse`, that is between two blocks of tiles.
    fn nearest(&self, task: usize, coarse: bool) -> (usize, usize) {
        let position = self.position(task);
        let (slab, offset) = ((position / self.slab_cost) as usize, position % self.slab_cost);
        let index = slab * self.parts.len() + self.parts.partition_point(|part| part.cost.end <= offset);
        if offset == 0 {
            return (index, 0);
        }
        let Segment { part, units, unit_cells, .. } = self.segment(index);
        let done = (offset - part.cost.start) as f64 / (part.cost.end - part.cost.start) as f64;
        let of = |count: usize| (done * count as f64 + 0.5) as usize;
        if coarse && !part.is_dot() && units > 0 {
            let blocks = units.div_ceil(part.block_units());
            return (index, units * of(blocks) / blocks * unit_cells);
        }
        (index, of(units * unit_cells))
    }

    /// A task's first cell. A thread's stretch is cut exactly, and its tasks keep blocks whole.
    fn start(&self, task: usize) -> (usize, usize) {
        let first = task - task % self.each;
        if task == first || self.tapers {
            return self.nearest(task, false);
        }
        self.nearest(task, true).clamp(self.nearest(first, false), self.nearest(first + self.each, false))
    }

    /// Has `multiply` do a task's blocks.
    pub fn blocks(&self, task: usize, mut multiply: impl FnMut(Block) -> Result) -> Result {
        let (start, end) = (self.start(task), self.start(task + 1));
        for index in start.0..end.0 + usize::from(end.1 > 0) {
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
                let next = if unit + count < units || index + 1 == self.slabs * self.parts.len() {
                    part.address(slab.start + (unit + count) * part.recipe.layout.rows)
                } else {
                    let Segment { part, slab, .. } = self.segment(index + 1);
                    part.address(slab.start)
                };
                multiply(Block { part, slab: slab.clone(), units: unit..unit + count, columns, next })?;
                cell += cells;
            }
        }
        Ok(())
    }
}
