//! Giving less work to threads on slow cores, and to those that share a core.

use ggml_fat_platform::cpus::Core;

/// What each of two threads on one core gets done, against one alone: the usual gain of a fifth, shared.
const SHARING: f64 = 0.6;

/// The fraction of the work that comes before each thread's, and then 1. `cores` has each thread's. A node's part is
/// always that of its threads' number, so that it keeps its rows.
pub fn portions(cores: &[Core], homes: &[usize]) -> Vec<f64> {
    let mut ids: Vec<_> = cores.iter().map(|core| core.id).collect();
    ids.sort_unstable();
    let is_shared = |id| ids.get(ids.partition_point(|&other| other < id) + 1) == Some(&id);
    let speed = |core: &Core| core.speed * if is_shared(core.id) { SHARING } else { 1.0 };
    let mut portions = Vec::with_capacity(cores.len() + 1);
    for (&first, &end) in homes.iter().zip(homes[1..].iter().chain([&cores.len()])) {
        let (total, mut before) = (cores[first..end].iter().map(speed).sum::<f64>(), 0.0);
        for core in &cores[first..end] {
            portions.push((first as f64 + (end - first) as f64 * before / total) / cores.len() as f64);
            before += speed(core);
        }
    }
    portions.push(1.0);
    portions
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thousandths(cores: &[(usize, f64)], homes: &[usize]) -> Vec<u32> {
        let cores: Vec<_> = cores.iter().map(|&(id, speed)| Core { id, speed }).collect();
        portions(&cores, homes).windows(2).map(|ends| (1000.0 * (ends[1] - ends[0])).round() as u32).collect()
    }

    #[test]
    fn slow_cores_and_siblings_take_less_and_each_node_keeps_its_part() {
        assert_eq!(thousandths(&[(0, 1.0), (1, 1.0), (2, 0.5)], &[0]), [400, 400, 200]);
        assert_eq!(thousandths(&[(0, 1.0), (2, 0.8), (0, 1.0)], &[0]), [300, 400, 300]);
        assert_eq!(thousandths(&[(0, 1.0), (1, 0.25), (2, 1.0), (2, 1.0)], &[0, 2]), [400, 100, 250, 250]);
    }
}
