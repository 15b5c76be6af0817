//! Which CPUs there are, and which of them a thread may use.

use crate::grouping;
use crate::library::Library;
use std::ffi::c_int;

pub use grouping::Core;

/// A core is of the next faster one's kind if it has more than this much of its rating. Favoured cores, and the dies
/// of one chip, differ by up to a tenth, and only while few are busy.
const SAME_KIND: f64 = 0.85;

/// A set of CPUs, as the system takes it. Using one allocates nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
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

/// Changes when [`given`] does, and takes only one call of the system.
pub fn allowance() -> Mask {
    Mask::of_caller()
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

/// Efficiency cores are listed apart, and are slower than their clock says. Among the others, and among those, the
/// kernel's rating tells fast from slow, or where it rates all alike, the highest clock does.
fn cores_from(cpus: &[usize], read: impl Fn(&str) -> String) -> Vec<Core> {
    let of_cpu = |cpu: usize, name: &str| read(&format!("system/cpu/cpu{cpu}/{name}"));
    let uneven = |name: &str| {
        let numbers = cpus.iter().map(|&cpu| of_cpu(cpu, name).trim().parse().ok().filter(|&number| number > 0.0));
        numbers.collect::<Option<Vec<f64>>>().filter(|numbers| numbers.iter().any(|&number| number != numbers[0]))
    };
    let ratings = uneven("cpu_capacity").or_else(|| uneven("cpufreq/cpuinfo_max_freq"));
    let ratings = ratings.unwrap_or_else(|| vec![1.0; cpus.len()]);
    let efficient = parse_ranges(&read("cpu_atom/cpus"));
    let core = |&cpu: &usize| {
        let siblings = parse_ranges(&of_cpu(cpu, "topology/thread_siblings_list"));
        Core { id: siblings.first().copied().unwrap_or(cpu), speed: 1.0 }
    };
    let mut cores: Vec<_> = cpus.iter().map(core).collect();
    let (slow, fast): (Vec<_>, _) = (0..cpus.len()).partition(|&index| efficient.contains(&cpus[index]));
    for (mut family, mut speed) in [(fast, 1.0), (slow, grouping::SLOW)] {
        family.sort_by(|&a, &b| ratings[b].total_cmp(&ratings[a]));
        let mut best_before = None;
        for kind in family.chunk_by(|&a, &b| ratings[b] > SAME_KIND * ratings[a]) {
            speed *= best_before.replace(ratings[kind[0]]).map_or(1.0, |before| ratings[kind[0]] / before);
            for &index in kind {
                cores[index].speed = speed;
            }
        }
    }
    cores
}

/// The system's number for one of the [`numa_nodes`].
pub(super) fn node_number(node: usize) -> Option<usize> {
    read_set("node/online").get(node).copied()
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
    /// Each CPU's core and its speed in hundredths, on a machine whose cores are listed in runs of alike ones: how many,
    /// their CPUs each, their rating, and their highest clock in MHz.
    fn cores(runs: &[[usize; 4]], efficient: &str) -> Vec<(usize, u32)> {
        let mut files = std::collections::BTreeMap::from([("cpu_atom/cpus".to_owned(), efficient.to_owned())]);
        let mut cpus = 0;
        for [_, width, rating, clock] in runs.iter().flat_map(|run| vec![*run; run[0]]) {
            for cpu in cpus..cpus + width {
                let mut add = |name, text| files.insert(format!("system/cpu/cpu{cpu}/{name}"), text + "\n");
                add("topology/thread_siblings_list", format!("{cpus}-{}", cpus + width - 1));
                add("cpu_capacity", rating.to_string());
                add("cpufreq/cpuinfo_max_freq", (clock * 1000).to_string());
            }
            cpus += width;
        }
        let read = |name: &str| files.get(name).cloned().unwrap_or_default();
        let cores = super::cores_from(&(0..cpus).collect::<Vec<_>>(), read);
        cores.iter().map(|core| (core.id, (100.0 * core.speed).round() as u32)).collect()
    }

    /// How many CPUs in a row have each speed.
    fn speeds(runs: &[[usize; 4]], efficient: &str) -> Vec<(usize, u32)> {
        cores(runs, efficient).chunk_by(|a, b| a.1 == b.1).map(|run| (run.len(), run[0].1)).collect()
    }

    #[test]
    fn siblings_share_a_core_even_where_no_clock_is_known() {
        assert_eq!(cores(&[[2, 2, 1024, 0], [1, 1, 1024, 0]], "4"), [(0, 100), (0, 100), (2, 100), (2, 100), (4, 50)]);
    }

    #[test]
    fn each_kind_of_core_has_one_speed() {
        let lunar_lake = [[2, 1, 1005, 4700], [2, 1, 1024, 4800], [4, 1, 676, 3700]];
        assert_eq!(speeds(&lunar_lake, "4-7"), [(4, 100), (4, 50)]);
        let core_ultra_155h = [[4, 2, 1024, 4500], [2, 2, 1024, 4800], [8, 1, 1024, 3800], [2, 1, 1024, 2500]];
        assert_eq!(speeds(&core_ultra_155h, "12-21"), [(12, 100), (8, 50), (2, 33)]);
        let ryzen_ai_hx_370 = [[4, 2, 1024, 5157], [8, 2, 1024, 3289]];
        assert_eq!(speeds(&ryzen_ai_hx_370, ""), [(8, 100), (16, 64)]);
        let ryzen_7950x3d = [[8, 2, 1024, 5250], [8, 2, 1024, 5759]];
        assert_eq!(speeds(&ryzen_7950x3d, ""), [(32, 100)]);
        let phone = [[3, 1, 280, 2016], [4, 1, 855, 2803], [1, 1, 1024, 3187]];
        assert_eq!(speeds(&phone, ""), [(3, 27), (4, 83), (1, 100)]);
    }

    #[test]
    fn the_kernels_sets_are_read() {
        assert_eq!(super::parse_ranges("0-2,8,10-11\n"), [0, 1, 2, 8, 10, 11]);
        assert!(super::parse_ranges("\n").is_empty());
    }
}
