//! Who does what in a step. It is public so that a model of a larger machine can follow it.
//!
//! The workers of a step are numbered by *rank*.

use std::ops::Range;

/// The ranks that share a counter, and the counters that share one above them.
pub const FAN_IN: usize = 8;

/// The tasks between two barriers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// How many of the team's workers take part. Each starts on its own [`share`] of the tasks.
    pub threads: usize,
    /// How many tasks there are.
    pub tasks: usize,
}

/// The part of `0..count` that belongs to one of several threads.
#[inline]
pub fn share(count: usize, thread: usize, threads: usize) -> Range<usize> {
    count * thread / threads..count * (thread + 1) / threads
}

fn bits(threads: usize) -> u32 {
    threads.next_power_of_two().trailing_zeros()
}

/// The ranks that one wakes, farthest first: `rank + 2^k`, for each `2^k` below its own lowest bit.
pub fn woken(rank: usize, threads: usize) -> impl Iterator<Item = usize> {
    let all = (0..rank.trailing_zeros().min(bits(threads))).rev().map(move |bit| rank + (1 << bit));
    all.filter(move |&other| other < threads)
}

/// The ranks whose tasks one takes once its own are done, nearest first.
pub fn partners(rank: usize, threads: usize) -> impl Iterator<Item = usize> {
    (0..bits(threads)).map(move |bit| rank ^ (1 << bit)).filter(move |&other| other < threads)
}

/// The ranks with which one shares a counter, at each level from the lowest up. The last has them all.
pub fn groups(rank: usize, threads: usize) -> impl Iterator<Item = Range<usize>> {
    let sizes = std::iter::successors(Some(FAN_IN), move |&size| (size < threads).then(|| size * FAN_IN));
    sizes.map(move |size| rank & !(size - 1)..threads.min((rank | (size - 1)) + 1))
}

/// Which of the team's workers has a rank. A small step is spread over the whole team, so that each NUMA node keeps its part.
#[inline]
pub fn worker(rank: usize, threads: usize, team: usize) -> usize {
    if threads == team { rank } else { rank * team / threads }
}

/// The rank of one of the team's workers, if it takes part.
#[inline]
pub fn rank(me: usize, threads: usize, team: usize) -> Option<usize> {
    let rank = if threads == team { me } else { (me * threads).div_ceil(team) };
    (rank < threads && worker(rank, threads, team) == me).then_some(rank)
}

/// The NUMA node of one of the team's workers, given the first worker of each.
#[inline]
pub fn home(worker: usize, homes: &[usize]) -> usize {
    homes.partition_point(|&first| first <= worker).saturating_sub(1)
}

/// How many of its `tasks` are left to a worker on another NUMA node. Its weights are far away, so it is helped only if it
/// is well behind.
#[inline]
pub fn left_abroad(tasks: usize) -> usize {
    tasks.div_ceil(2)
}
