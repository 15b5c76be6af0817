//! Which CPUs each thread of a team may run on. Nothing here asks the system.

use super::Numa;
use super::share;
use ggml_fat_platform::cpus::Core;
use std::collections::BTreeMap;

/// One of the CPUs that a pool may use.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    pub number: usize,
    pub node: usize,
    /// Those that share a level 3 cache have the same. A node's caches are neighbours.
    pub cache: usize,
    pub core: Core,
}

/// Where the threads of a team of some size run.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Each thread's CPUs.
    pub cpus: Vec<Vec<usize>>,
    /// The first thread on each node, and which of the machine's nodes those are.
    pub homes: Vec<usize>,
    pub nodes: Vec<usize>,
    /// Whether the caller is confined too, while it computes.
    pub moves_caller: bool,
}

/// Divides the machine: CPUs with the same answer belong together.
type Division = fn(&Cpu) -> usize;

impl Layout {
    /// Each thread has one CPU, and they are taken in order.
    pub fn strict(cpus: &[Cpu], threads: usize) -> Self {
        let mut taken: Vec<_> = cpus.iter().cycle().take(threads).collect();
        taken.sort_by_key(|cpu| cpu.cache);
        let mut layout = Self { moves_caller: true, ..Self::default() };
        for cpu in taken {
            layout.add(cpu.node, &[cpu.number], 1);
        }
        layout
    }

    /// The fastest cores fill first, and no core gets a second thread while another has none.
    ///
    /// Among cores of one kind, the team is spread in proportion over all the caches, or over all the nodes, or over
    /// none, and a thread may use any CPU of its part. So two programs never crowd together while such cores are free.
    pub fn loose(cpus: &[Cpu], threads: usize, numa: Numa) -> Self {
        let mut layout = Self::default();
        if threads == 1 || cpus.is_empty() {
            layout.add(0, &numbers(cpus), threads);
            return layout;
        }
        let rounds = rounds(cpus);
        let seats = seats(&rounds, threads);
        let parts = |division: Division| {
            let mut parts: Vec<_> = seats.iter().flat_map(|(round, _)| round.iter().map(division)).collect();
            parts.sort_unstable();
            parts.dedup();
            parts.len()
        };
        let (by_cache, by_node): (Division, Division) = (|cpu| cpu.cache, |cpu| cpu.node);
        let division = match numa {
            Numa::Distribute => Some(by_node),
            _ => [by_cache, by_node].into_iter().find(|&division| (2..=threads / 2).contains(&parts(division))),
        };
        let node = |cpu: &Cpu| division.map_or(0, |_| cpu.node);
        let part = |cpu: &Cpu| (node(cpu), slowness(cpu), division.map_or(0, |division| division(cpu)));
        let mut counts = BTreeMap::<_, usize>::new();
        for (round, taken) in seats {
            let mut before = 0;
            for run in round.chunk_by(|a, b| part(a) == part(b)) {
                let [start, end] = [before, before + run.len()].map(|cpu| share(taken, cpu, round.len()).start);
                *counts.entry(part(&run[0])).or_default() += end - start;
                before += run.len();
            }
        }
        for (key, count) in counts {
            layout.add(key.0, &numbers(cpus.iter().filter(|cpu| part(cpu) == key)), count);
        }
        layout.moves_caller = layout.cpus[0].len() < cpus.len();
        layout
    }

    fn add(&mut self, node: usize, cpus: &[usize], threads: usize) {
        if threads > 0 && self.nodes.last() != Some(&node) {
            self.homes.push(self.cpus.len());
            self.nodes.push(node);
        }
        self.cpus.extend((0..threads).map(|_| cpus.to_vec()));
    }
}

fn numbers<'a>(cpus: impl IntoIterator<Item = &'a Cpu>) -> Vec<usize> {
    cpus.into_iter().map(|cpu| cpu.number).collect()
}

/// Orders the kinds of core, the fastest first. Positive floats are ordered as their bits are.
fn slowness(cpu: &Cpu) -> u64 {
    !cpu.core.speed.to_bits()
}

/// The CPUs in the order in which they fill: each core's first, a kind at a time, and then each core's second.
fn rounds(cpus: &[Cpu]) -> Vec<Vec<Cpu>> {
    let (mut seen, mut rounds) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, Vec<_>>::new());
    for cpu in cpus {
        let siblings = seen.entry(cpu.core.id).or_default();
        rounds.entry((*siblings, slowness(cpu))).or_default().push(*cpu);
        *siblings += 1;
    }
    for round in rounds.values_mut() {
        round.sort_by_key(|cpu| cpu.cache);
    }
    rounds.into_values().collect()
}

/// The rounds that a team reaches, each with its number of threads. Only the last may have room left.
fn seats(rounds: &[Vec<Cpu>], mut threads: usize) -> Vec<(&[Cpu], usize)> {
    let fill = rounds.iter().cycle().map_while(|round| {
        let taken = threads.min(round.len());
        threads -= taken;
        (taken > 0).then_some((&round[..], taken))
    });
    fill.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ops::Range;

    /// A machine whose cores are listed in runs of alike ones: how many, their CPUs each, node, cache, and speed in
    /// hundredths.
    fn machine(runs: &[[usize; 5]]) -> Vec<Cpu> {
        let mut cpus = Vec::new();
        for [_, width, node, cache, speed] in runs.iter().flat_map(|run| vec![*run; run[0]]) {
            let core = Core { id: cpus.len(), speed: speed as f64 / 100.0 };
            cpus.extend((core.id..core.id + width).map(|number| Cpu { number, node, cache, core }));
        }
        cpus
    }

    /// How many threads in a row have each range of CPUs.
    fn places(layout: &Layout) -> Vec<(usize, Range<usize>)> {
        let range = |cpus: &[usize]| {
            assert!(cpus.iter().copied().eq(cpus[0]..cpus[0] + cpus.len()), "{cpus:?}");
            cpus[0]..cpus[0] + cpus.len()
        };
        layout.cpus.chunk_by(PartialEq::eq).map(|run| (run.len(), range(&run[0]))).collect()
    }

    fn team(runs: &[[usize; 5]], threads: usize) -> Vec<(usize, Range<usize>)> {
        places(&Layout::loose(&machine(runs), threads, Numa::Spread))
    }

    const LUNAR_LAKE: &[[usize; 5]] = &[[4, 1, 0, 0, 100], [4, 1, 0, 1, 50]];
    const CORE_ULTRA_155H: &[[usize; 5]] = &[[6, 2, 0, 0, 100], [8, 1, 0, 0, 50], [2, 1, 0, 1, 33]];
    const RYZEN_AI_HX_370: &[[usize; 5]] = &[[4, 2, 0, 0, 100], [8, 2, 0, 1, 64]];
    const RYZEN_7950X3D: &[[usize; 5]] = &[[8, 2, 0, 0, 100], [8, 2, 0, 1, 100]];
    const PHONE: &[[usize; 5]] = &[[3, 1, 0, 0, 27], [4, 1, 0, 0, 83], [1, 1, 0, 0, 100]];

    /// Two sockets, each with four dies of eight cores.
    fn epyc() -> Vec<[usize; 5]> {
        (0..8).map(|die| [8, 2, die / 4, die, 100]).collect()
    }

    #[test]
    fn the_fastest_cores_fill_first() {
        assert_eq!(team(LUNAR_LAKE, 4), [(4, 0..4)]);
        assert_eq!(team(LUNAR_LAKE, 6), [(4, 0..4), (2, 4..8)]);
        assert_eq!(team(CORE_ULTRA_155H, 6), [(6, 0..12)]);
        assert_eq!(team(CORE_ULTRA_155H, 14), [(6, 0..12), (8, 12..20)]);
        assert_eq!(team(CORE_ULTRA_155H, 18), [(8, 0..12), (8, 12..20), (2, 20..22)]);
        assert_eq!(team(RYZEN_AI_HX_370, 4), [(4, 0..8)]);
        assert_eq!(team(RYZEN_AI_HX_370, 12), [(4, 0..8), (8, 8..24)]);
        assert_eq!(team(PHONE, 4), [(1, 7..8), (3, 3..7)]);
        assert!(Layout::loose(&machine(LUNAR_LAKE), 4, Numa::Spread).moves_caller);
    }

    #[test]
    fn a_team_is_spread_over_every_cache_or_every_node_or_left_free() {
        assert_eq!(team(RYZEN_7950X3D, 8), [(4, 0..16), (4, 16..32)]);
        assert_eq!(team(&epyc(), 64), (0..8).map(|die| (8, 16 * die..16 * die + 16)).collect::<Vec<_>>());
        let by_node = Layout::loose(&machine(&epyc()), 5, Numa::Spread);
        assert_eq!(places(&by_node), [(2, 0..64), (3, 64..128)]);
        assert_eq!((by_node.homes, by_node.nodes, by_node.moves_caller), (vec![0, 2], vec![0, 1], true));
        let free = Layout { cpus: vec![(0..128).collect(); 3], homes: vec![0], nodes: vec![0], moves_caller: false };
        assert_eq!(Layout::loose(&machine(&epyc()), 3, Numa::Spread), free);
    }

    #[test]
    fn every_thread_has_a_place_and_no_place_has_more_threads_than_cpus() {
        for runs in [LUNAR_LAKE, CORE_ULTRA_155H, RYZEN_AI_HX_370, RYZEN_7950X3D, PHONE, &epyc()] {
            let cpus = machine(runs).len();
            for threads in 1..=2 * cpus {
                let team = team(runs, threads);
                assert_eq!(team.iter().map(|(count, _)| count).sum::<usize>(), threads);
                assert!(team.iter().all(|(count, place)| *count <= place.len() * threads.div_ceil(cpus)), "{team:?}");
            }
        }
    }

    #[test]
    fn distributed_threads_have_their_whole_node() {
        for half in [1, 32] {
            let layout = Layout::loose(&machine(&epyc()), 2 * half, Numa::Distribute);
            assert_eq!((places(&layout), layout.homes), (vec![(half, 0..64), (half, 64..128)], vec![0, half]));
        }
    }

    #[test]
    fn strict_threads_take_the_first_cpus_and_a_caches_are_neighbours() {
        let all = machine(&epyc());
        let layout = Layout::strict(&[0, 64, 1, 65].map(|cpu| all[cpu]), 3);
        assert_eq!((layout.cpus, layout.homes), (vec![vec![0], vec![1], vec![64]], vec![0, 2]));
    }
}
