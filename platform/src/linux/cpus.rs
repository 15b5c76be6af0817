//! Which CPUs there are, and which of them a thread may use.

use crate::grouping;
use crate::library::Library;
use std::ffi::c_int;

/// A set of CPUs, as the system takes it. Using one allocates nothing.
#[derive(Clone, Copy)]
pub struct Mask([libc::c_ulong; Mask::WORDS]);

impl Mask {
    const BITS: usize = libc::c_ulong::BITS as usize;
    /// The kernel is built for at most 8192 CPUs, and refuses a shorter set than its own.
    const WORDS: usize = 8192 / Self::BITS;

    /// The set of `cpus`.
    pub fn of(cpus: &[usize]) -> Self {
        let mut words = [0; Self::WORDS];
        for cpu in cpus {
            if let Some(word) = words.get_mut(cpu / Self::BITS) {
                *word |= 1 << (cpu % Self::BITS);
            }
        }
        Self(words)
    }

    /// The CPUs on which the calling thread may run.
    pub fn of_caller() -> Self {
        let mut mask = Self::of(&[]);
        // SAFETY: the size is the set's own.
        unsafe { libc::sched_getaffinity(0, size_of::<Self>(), mask.0.as_mut_ptr().cast()) };
        mask
    }

    /// The CPUs, in order.
    pub fn cpus(&self) -> Vec<usize> {
        (0..Self::WORDS * Self::BITS).filter(|cpu| self.0[cpu / Self::BITS] >> (cpu % Self::BITS) & 1 == 1).collect()
    }

    /// Confines the calling thread. Returns whether the system agreed.
    pub fn confine_caller(&self) -> bool {
        // SAFETY: the size is the set's own.
        unsafe { libc::sched_setaffinity(0, size_of::<Self>(), self.0.as_ptr().cast()) == 0 }
    }

    /// # Safety
    /// `thread` has not been joined.
    pub(super) unsafe fn confine(&self, thread: libc::pthread_t) -> bool {
        // SAFETY: the size is the set's own, and the caller vouches for the thread.
        unsafe { libc::pthread_setaffinity_np(thread, size_of::<Self>(), self.0.as_ptr().cast()) == 0 }
    }
}

/// The CPUs that the calling thread's program was given.
///
/// That is the thread's own mask, unless OpenMP was told to bind threads. It then pins the main thread to its first
/// place before the program starts, and its places are all that is left of the program's mask.
pub fn given() -> Vec<usize> {
    const BINDING: [&str; 4] = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];
    let own = Mask::of_caller().cpus();
    if BINDING.iter().all(|name| std::env::var_os(name).is_none()) {
        return own;
    }
    let mut runtimes = Library::all_loaded().filter_map(|library| openmp_places(&library));
    runtimes.find(|places| places.contains(&own)).map_or(own, |places| granted(&places.concat()))
}

fn openmp_places(library: &Library) -> Option<Vec<Vec<usize>>> {
    // SAFETY: these are the signatures of OpenMP 4.5, the library is open, and each list has the room that it needs.
    unsafe {
        let places = library.function::<unsafe extern "C" fn() -> c_int>(c"omp_get_num_places")?;
        let size = library.function::<unsafe extern "C" fn(c_int) -> c_int>(c"omp_get_place_num_procs")?;
        let list = library.function::<unsafe extern "C" fn(c_int, *mut c_int)>(c"omp_get_place_proc_ids")?;
        let cpus = |place| {
            let mut cpus = vec![0; size(place).max(0) as usize];
            list(place, cpus.as_mut_ptr());
            cpus.into_iter().map(|cpu| cpu as usize).collect()
        };
        Some((0..places()).map(cpus).collect())
    }
}

/// Those of `cpus` that the system lets a thread ask for. They may lie outside the calling thread's mask.
pub fn granted(cpus: &[usize]) -> Vec<usize> {
    let own = Mask::of_caller();
    let granted = if Mask::of(cpus).confine_caller() { Mask::of_caller().cpus() } else { Vec::new() };
    own.confine_caller();
    granted
}

/// The CPU that runs the calling thread now.
pub fn current() -> usize {
    // SAFETY: it only reads.
    unsafe { libc::sched_getcpu() }.max(0) as usize
}

/// Each NUMA node's CPUs.
pub fn numa_nodes() -> Vec<Vec<usize>> {
    read_set("node/online").iter().map(|node| read_set(&format!("node/node{node}/cpulist"))).collect()
}

/// Splits `cpus` into the groups that share a node and a level 3 cache. A node's groups are neighbours.
pub fn groups(cpus: &[usize]) -> Vec<Vec<usize>> {
    grouping::split(cpus, &numa_nodes(), |cpu| read_set(&format!("cpu/cpu{cpu}/cache/index3/shared_cpu_list")))
}

fn read_set(name: &str) -> Vec<usize> {
    parse_ranges(&std::fs::read_to_string(format!("/sys/devices/system/{name}")).unwrap_or_default())
}

/// Reads the kernel's form of a set, such as `0-3,8`.
fn parse_ranges(text: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_kernels_sets_are_read() {
        assert_eq!(super::parse_ranges("0-2,8,10-11\n"), [0, 1, 2, 8, 10, 11]);
        assert!(super::parse_ranges("\n").is_empty());
    }
}
