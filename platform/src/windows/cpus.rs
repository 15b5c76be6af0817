//! Which CPUs there are, and which of them a thread may use.

use super::job;
use super::topology::{GROUP, Topology, cpus_in};
use crate::grouping;
use std::ptr;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::JobObjects::JobObjectGroupInformationEx;
use windows_sys::Win32::System::Kernel::PROCESSOR_NUMBER;
use windows_sys::Win32::System::SystemInformation::GROUP_AFFINITY;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetCurrentProcessorNumberEx, GetCurrentThread, GetProcessAffinityMask, GetThreadGroupAffinity,
    SetThreadGroupAffinity,
};

pub use grouping::Core;

/// The most processor groups that Windows has.
const GROUPS: usize = 64;

/// A set of CPUs, as the system takes it. Using one allocates nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mask([usize; GROUPS]);

impl Mask {
    /// The set of `cpus`.
    pub fn of(cpus: &[usize]) -> Self {
        let mut groups = [0; GROUPS];
        for cpu in cpus.iter().filter(|&&cpu| cpu < GROUPS * GROUP) {
            groups[cpu / GROUP] |= 1 << (cpu % GROUP);
        }
        Self(groups)
    }

    /// The CPUs on which the calling thread may run.
    pub fn of_caller() -> Self {
        let (own, mut groups) = (callers_affinity(), [0; GROUPS]);
        groups[usize::from(own.Group) % GROUPS] = own.Mask;
        Self(groups)
    }

    /// The CPUs, in order.
    pub fn cpus(&self) -> Vec<usize> {
        (0..).zip(self.0).flat_map(|(group, mask)| cpus_in(group, mask)).collect()
    }

    /// Confines the calling thread. Returns whether the system agreed.
    pub fn confine_caller(&self) -> bool {
        // SAFETY: the handle is a constant that stands for the caller.
        unsafe { self.confine(GetCurrentThread()) }
    }

    /// A thread has one processor group, so it gets the part of the set that lies in one: the caller's, or else the
    /// largest.
    ///
    /// # Safety
    /// `thread` is an open handle.
    pub(super) unsafe fn confine(&self, thread: HANDLE) -> bool {
        let group = self.group(usize::from(callers_affinity().Group));
        let affinity = GROUP_AFFINITY { Mask: self.0[group], Group: group as u16, Reserved: [0; 3] };
        // SAFETY: the caller vouches for the thread.
        affinity.Mask != 0 && unsafe { SetThreadGroupAffinity(thread, &raw const affinity, ptr::null_mut()) } != 0
    }

    fn group(&self, callers: usize) -> usize {
        (0..GROUPS).max_by_key(|&group| (self.0[group].count_ones(), group == callers)).unwrap_or(0)
    }
}

fn callers_affinity() -> GROUP_AFFINITY {
    let mut affinity = GROUP_AFFINITY::default();
    // SAFETY: the answer is writable.
    unsafe { GetThreadGroupAffinity(GetCurrentThread(), &raw mut affinity) };
    affinity
}

/// The CPUs that the program was given, in every processor group, those of the fastest cores first.
pub fn given() -> Vec<usize> {
    let (mut cpus, mut own, mut all) = (Topology::find().fastest_first(), 0, 0);
    // SAFETY: the answers are writable. A process that nobody has confined has all of its group, and may use others.
    if unsafe { GetProcessAffinityMask(GetCurrentProcess(), &raw mut own, &raw mut all) } != 0 && own != all {
        let allowed: Vec<_> = cpus_in(callers_affinity().Group, own).collect();
        cpus.retain(|cpu| allowed.contains(cpu));
    }
    // SAFETY: the answer is a list of affinities.
    let job = unsafe { job::query::<[GROUP_AFFINITY; GROUPS]>(JobObjectGroupInformationEx) };
    let allowed: Vec<_> = job.iter().flatten().flat_map(|part| cpus_in(part.Group, part.Mask)).collect();
    cpus.retain(|cpu| allowed.is_empty() || allowed.contains(cpu));
    if cpus.is_empty() { Mask::of_caller().cpus() } else { cpus }
}

/// Changes when [`given`] does, and takes only two calls of the system.
pub fn allowance() -> Mask {
    let (mut groups, mut all) = ([0; GROUPS], 0);
    let own = &mut groups[usize::from(callers_affinity().Group) % GROUPS];
    // SAFETY: the answers are writable.
    unsafe { GetProcessAffinityMask(GetCurrentProcess(), own, &raw mut all) };
    Mask(groups)
}

/// Those of `cpus` that the system lets a thread ask for. They may lie outside the calling thread's mask.
pub fn granted(cpus: &[usize]) -> Vec<usize> {
    given().into_iter().filter(|cpu| cpus.contains(cpu)).collect()
}

/// The CPU that runs the calling thread now.
pub fn current() -> usize {
    let mut cpu = PROCESSOR_NUMBER::default();
    // SAFETY: the answer is writable.
    unsafe { GetCurrentProcessorNumberEx(&raw mut cpu) };
    usize::from(cpu.Group) * GROUP + usize::from(cpu.Number)
}

/// Each NUMA node's CPUs. A thread has one processor group, so a node that spans several counts as several.
pub fn numa_nodes() -> Vec<Vec<usize>> {
    let nodes = Topology::find().nodes;
    nodes.iter().flat_map(|node| node.chunk_by(|a, b| a / GROUP == b / GROUP)).map(Vec::from).collect()
}

/// Splits `cpus` into the groups that share a processor group, a node and a level 3 cache. A node's groups are
/// neighbours.
pub fn groups(cpus: &[usize]) -> Vec<Vec<usize>> {
    split(cpus, &Topology::find())
}

/// The core of each of `cpus`.
pub fn cores(cpus: &[usize]) -> Vec<Core> {
    cores_in(cpus, &Topology::find())
}

/// Windows gives both kinds of efficiency core one class. The slower kind has no level 3 cache.
fn cores_in(cpus: &[usize], Topology { cores, caches, .. }: &Topology) -> Vec<Core> {
    const FRUGAL: f64 = grouping::SLOW * 2.0 / 3.0;
    let fastest = cores.iter().map(|(class, _)| *class).max();
    let is_cached = |cpus: &[usize]| caches.iter().any(|cache| cache.contains(&cpus[0]));
    let slow_are_cached = cores.iter().any(|(class, cpus)| Some(*class) != fastest && is_cached(cpus));
    let core = |cpu: &usize| match cores.iter().find(|(_, cpus)| cpus.contains(cpu)) {
        Some((class, cpus)) if Some(*class) == fastest => Core { id: cpus[0], speed: 1.0 },
        Some((_, cpus)) if slow_are_cached && !is_cached(cpus) => Core { id: cpus[0], speed: FRUGAL },
        Some((_, cpus)) => Core { id: cpus[0], speed: grouping::SLOW },
        None => Core { id: *cpu, speed: 1.0 },
    };
    cpus.iter().map(core).collect()
}

fn split(cpus: &[usize], topology: &Topology) -> Vec<Vec<usize>> {
    grouping::split(cpus, &topology.nodes, |cpu| {
        let uncached = || cpus.iter().filter(|cpu| !topology.caches.iter().any(|cache| cache.contains(cpu))).copied();
        let cache = topology.caches.iter().find(|cache| cache.contains(&cpu)).cloned();
        cache
            .unwrap_or_else(|| uncached().collect())
            .iter()
            .copied()
            .filter(|other| other / GROUP == cpu / GROUP)
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_group_of_threads_spans_two_processor_groups() {
        let topology = Topology { caches: vec![vec![0, 1, 64, 65]], ..Topology::default() };
        assert_eq!(split(&[0, 1, 64, 65], &topology), [[0, 1], [64, 65]]);
        assert_eq!(split(&[0, 1, 64, 65], &Topology::default()), [[0, 1], [64, 65]]);
        assert_eq!(
            [Mask::of(&[0, 64]).group(1), Mask::of(&[0, 64]).group(0), Mask::of(&[0, 64, 65]).group(0)],
            [1, 0, 1]
        );
    }

    #[test]
    fn efficiency_cores_with_no_cache_are_the_slowest() {
        let cores = vec![(1, vec![0, 1]), (0, vec![2]), (0, vec![3])];
        let topology = Topology { cores, caches: vec![vec![0, 1, 2]], ..Topology::default() };
        let found = cores_in(&[1, 2, 3], &topology).into_iter().map(|core| (core.id, (100.0 * core.speed) as u32));
        assert_eq!(found.collect::<Vec<_>>(), [(0, 100), (2, 50), (3, 33)]);
    }

    #[test]
    fn a_thread_runs_where_it_is_confined() {
        let last = *given().last().unwrap();
        assert!(Mask::of(&[last]).confine_caller());
        assert_eq!(Mask::of_caller().cpus(), [last]);
        assert_eq!(granted(&[last, 4000]), [last]);
    }
}
