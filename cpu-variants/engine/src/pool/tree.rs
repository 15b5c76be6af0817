//! The shape of a job's tree of threads. It is public so that a model of a larger machine can follow it.
//!
//! A job's threads are numbered by *rank*. Rank `i` leads the ranks `i + 2^k`, for each `2^k` below its own lowest bit,
//! so a subtree is a run of neighbours.

fn bits(threads: usize) -> u32 {
    threads.next_power_of_two().trailing_zeros()
}

/// The ranks to which one hands the job, nearest first.
pub fn led(rank: usize, threads: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
    (0..rank.trailing_zeros().min(bits(threads))).map(move |bit| rank + (1 << bit)).filter(move |&led| led < threads)
}

/// The ranks whose tasks one takes once its own are done, nearest first.
pub fn partners(rank: usize, threads: usize) -> impl Iterator<Item = usize> {
    (0..bits(threads)).map(move |bit| rank ^ (1 << bit)).filter(move |&other| other < threads)
}

/// Which of the team's threads has a rank. A small job is spread over the whole team, so that each node keeps its part.
#[inline]
pub fn seat(rank: usize, threads: usize, team: usize) -> usize {
    if threads == team { rank } else { rank * team / threads }
}

/// The node of one of the team's threads, given each node's first.
#[inline]
pub fn home(seat: usize, homes: &[usize]) -> usize {
    homes.partition_point(|&first| first <= seat) - 1
}

/// How many of its `tasks` are left to a thread on another node. Its weights are far away, so it is helped only if it
/// is well behind.
#[inline]
pub fn left_abroad(tasks: usize) -> usize {
    tasks.div_ceil(2)
}
