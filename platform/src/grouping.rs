//! Sorting CPUs into those that are near each other.

/// An efficiency core's speed, where the system gives only the kind: it has half the vector units, at a lower clock.
pub const SLOW: f64 = 0.5;

/// The core that runs a CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Core {
    /// Its first CPU.
    pub id: usize,
    /// Its speed, where the fastest kind has 1. Cores of one kind have the same.
    pub speed: f64,
}

/// Groups `cpus` by their node, and by what `sharing` says shares a cache with each. Those that have no such cache go
/// together.
pub fn split(cpus: &[usize], nodes: &[Vec<usize>], sharing: impl Fn(usize) -> Vec<usize>) -> Vec<Vec<usize>> {
    let node = |cpu: usize| nodes.iter().position(|node| node.contains(&cpu));
    let (mut rest, mut groups) = (cpus.to_vec(), Vec::new());
    rest.sort_by_cached_key(|&cpu| node(cpu));
    while let Some(&first) = rest.first() {
        let cache = sharing(first);
        let group;
        let shares =
            |cpu: usize| if cache.contains(&first) { cache.contains(&cpu) } else { !sharing(cpu).contains(&cpu) };
        (group, rest) = rest.into_iter().partition(|&cpu| shares(cpu) && node(cpu) == node(first));
        groups.push(group);
    }
    groups
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpus_are_grouped_by_node_and_then_by_cache() {
        let (cpus, nodes) = ([0, 1, 2, 3, 4, 6], [vec![0, 2, 4, 6], vec![1, 3, 5, 7]]);
        let by_fours = |cpu: usize| (cpu & !3..(cpu & !3) + 4).collect();
        assert_eq!(super::split(&cpus, &nodes, by_fours), [[0, 2], [4, 6], [1, 3]]);
        assert_eq!(super::split(&cpus, &[], |_| Vec::new()), [cpus]);
        let only_some = |cpu: usize| if cpu < 3 { Vec::new() } else { vec![3, 4, 6] };
        assert_eq!(super::split(&cpus, &[], only_some), [[0, 1, 2], [3, 4, 6]]);
    }
}
