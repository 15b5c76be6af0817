//! Which CPUs there are, and which of them a thread may use.

use crate::grouping;
use crate::library::Library;
use std::ffi::c_int;
use std::ops::Range;

pub use grouping::Core;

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
/// place before the program starts, and its places are all that is left of the program's mask, with the number
/// of CPUs that it had. A list in `GOMP_CPU_AFFINITY` may name more.
pub fn given() -> Vec<usize> {
    const BINDING: [&str; 4] = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];
    let own = Mask::of_caller().cpus();
    if BINDING.iter().all(|name| std::env::var_os(name).is_none()) {
        return own;
    }
    let mut runtimes = Library::all_loaded().filter_map(|library| openmp_places(&library));
    let Some((places, count)) = runtimes.find(|(places, _)| places.contains(&own)) else { return own };
    let mut cpus = granted(&places.concat());
    cpus.sort_by_key(|cpu| !own.contains(cpu));
    cpus.truncate(count.max(own.len()));
    cpus
}

/// The places, and how many CPUs the program had.
fn openmp_places(library: &Library) -> Option<(Vec<Vec<usize>>, usize)> {
    // SAFETY: these are the signatures of OpenMP 4.5, the library is open, and each list has the room that it needs.
    unsafe {
        let places = library.function::<unsafe extern "C" fn() -> c_int>(c"omp_get_num_places")?;
        let size = library.function::<unsafe extern "C" fn(c_int) -> c_int>(c"omp_get_place_num_procs")?;
        let list = library.function::<unsafe extern "C" fn(c_int, *mut c_int)>(c"omp_get_place_proc_ids")?;
        let count = library.function::<unsafe extern "C" fn() -> c_int>(c"omp_get_num_procs")?;
        let cpus = |place| {
            let mut cpus = vec![0; size(place).max(0) as usize];
            list(place, cpus.as_mut_ptr());
            cpus.into_iter().map(|cpu| cpu as usize).collect()
        };
        Some(((0..places()).map(cpus).collect(), count() as usize))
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

/// The core of each of `cpus`.
pub fn cores(cpus: &[usize]) -> Vec<Core> {
    cores_from(cpus, read)
}

/// The kernel rates the fastest core at 1024. Older ones rate all x86 cores so, and list the slow kind apart.
fn cores_from(cpus: &[usize], read: impl Fn(&str) -> String) -> Vec<Core> {
    let slow = parse_ranges(&read("cpu_atom/cpus"));
    let core = |&cpu: &usize| {
        let siblings = parse_ranges(&read(&format!("system/cpu/cpu{cpu}/topology/thread_siblings_list")));
        let rating = read(&format!("system/cpu/cpu{cpu}/cpu_capacity")).trim().parse().unwrap_or(1024_u16);
        let speed = if slow.contains(&cpu) { grouping::SLOW } else { f64::from(rating.max(1)) / 1024.0 };
        Core { id: siblings.first().copied().unwrap_or(cpu), speed }
    };
    cpus.iter().map(core).collect()
}

/// Moves the pages that lie wholly among some addresses to one of the [`numa_nodes`], and says how many are now there.
/// Those that are not in memory, or that another process maps too, stay as they are.
pub fn move_pages(bytes: Range<usize>, node: usize) -> usize {
    const ONLY_OURS: c_int = 2;
    let Some(node) = read_set("node/online").get(node).map(|&node| node as c_int) else { return 0 };
    // SAFETY: it only reads.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let (first, end) = (bytes.start.div_ceil(page), bytes.end / page);
    let batch = |first: usize| {
        let pages: [usize; 512] = std::array::from_fn(|index| (first + index) * page);
        let (count, nodes, mut found) = (pages.len().min(end - first), [node; 512], [-1; 512]);
        // SAFETY: each list has `count` entries, and no contents or addresses change.
        unsafe {
            libc::syscall(libc::SYS_move_pages, 0, count, pages.as_ptr(), nodes.as_ptr(), found.as_mut_ptr(), ONLY_OURS)
        };
        found.into_iter().filter(|&found: &c_int| found == node).count()
    };
    (first..end).step_by(512).map(batch).sum()
}

fn read(name: &str) -> String {
    std::fs::read_to_string(format!("/sys/devices/{name}")).unwrap_or_default()
}

fn read_set(name: &str) -> Vec<usize> {
    parse_ranges(&read(&format!("system/{name}")))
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
    use std::io::Write;

    #[test]
    fn siblings_and_slow_cores_are_found() {
        let read = |name: &str| match name {
            "cpu_atom/cpus" => "2\n".to_owned(),
            "system/cpu/cpu1/topology/thread_siblings_list" => "0-1\n".to_owned(),
            "system/cpu/cpu3/cpu_capacity" => "256\n".to_owned(),
            _ => String::new(),
        };
        let cores = super::cores_from(&[0, 1, 2, 3], read).into_iter().map(|core| (core.id, core.speed));
        assert_eq!(cores.collect::<Vec<_>>(), [(0, 1.0), (0, 1.0), (2, 0.5), (3, 0.25)]);
    }

    #[test]
    fn pages_move_to_a_node_and_keep_their_contents() {
        let memory = vec![7_u8; 5 << 20];
        let start = memory.as_ptr().addr().next_multiple_of(1 << 20);
        let [one, four] = [1, 4].map(|megabytes| super::move_pages(start..start + (megabytes << 20), 0));
        if one == 0 {
            // The test harness would swallow `eprintln!`.
            writeln!(std::io::stderr(), "skipped: this system does not let pages be moved").unwrap();
        }
        assert_eq!((four, super::move_pages(start..start + (1 << 20), 9999)), (4 * one, 0));
        assert!(memory.iter().all(|&byte| byte == 7));
    }

    #[test]
    fn the_kernels_sets_are_read() {
        assert_eq!(super::parse_ranges("0-2,8,10-11\n"), [0, 1, 2, 8, 10, 11]);
        assert!(super::parse_ranges("\n").is_empty());
    }
}
