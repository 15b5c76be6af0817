//! How the CPUs are arranged. A CPU's number is 64 times its processor group, plus its place in that.

use std::mem::offset_of;
use std::ptr;
use windows_sys::Win32::System::SystemInformation::{
    CACHE_RELATIONSHIP, GROUP_AFFINITY, GetLogicalProcessorInformationEx, LOGICAL_PROCESSOR_RELATIONSHIP,
    NUMA_NODE_RELATIONSHIP, PROCESSOR_RELATIONSHIP, RelationAll, RelationCache, RelationNumaNode,
    RelationProcessorCore,
};

/// The most CPUs in a processor group.
pub const GROUP: usize = 64;

/// Sets of CPUs.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Topology {
    /// Each core's efficiency class, in which higher is faster, and its CPUs.
    pub cores: Vec<(u8, Vec<usize>)>,
    pub nodes: Vec<Vec<usize>>,
    /// Those that share a level 3 cache.
    pub caches: Vec<Vec<usize>>,
}

/// The CPUs of one processor group's mask.
pub fn cpus_in(group: u16, mask: usize) -> impl Iterator<Item = usize> {
    (0..GROUP).filter(move |bit| mask >> bit & 1 == 1).map(move |bit| usize::from(group) * GROUP + bit)
}

impl Topology {
    pub fn find() -> Self {
        let mut size = 0;
        // SAFETY: the first call only gives the size, and the second has that much room, aligned.
        unsafe {
            GetLogicalProcessorInformationEx(RelationAll, ptr::null_mut(), &raw mut size);
            let mut words = vec![0_u64; (size as usize).div_ceil(8)];
            let found = GetLogicalProcessorInformationEx(RelationAll, words.as_mut_ptr().cast(), &raw mut size) != 0;
            Self::parse(std::slice::from_raw_parts(words.as_ptr().cast(), if found { size as usize } else { 0 }))
        }
    }

    /// Each record has its kind, its size, and a body that ends in masks. They are read as bytes, since a record is
    /// shorter than its type.
    fn parse(mut records: &[u8]) -> Self {
        let mut topology = Self::default();
        while let Some((&[a, b, c, d, e, f, g, h], rest)) = records.split_first_chunk() {
            let size = (u32::from_le_bytes([e, f, g, h]) as usize).saturating_sub(8);
            let Some((body, rest)) = rest.split_at_checked(size) else { break };
            let masks = |start: usize| {
                let masks = body.get(start..).unwrap_or_default().as_chunks::<{ size_of::<GROUP_AFFINITY>() }>().0;
                let cpus = |&[mask @ .., low, high, _, _, _, _, _, _]: &[u8; 16]| {
                    cpus_in(u16::from_le_bytes([low, high]), usize::from_le_bytes(mask))
                };
                masks.iter().flat_map(cpus).collect()
            };
            match LOGICAL_PROCESSOR_RELATIONSHIP::from_le_bytes([a, b, c, d]) {
                kind if kind == RelationProcessorCore => {
                    let class = body.get(offset_of!(PROCESSOR_RELATIONSHIP, EfficiencyClass)).copied();
                    topology.cores.push((class.unwrap_or(0), masks(offset_of!(PROCESSOR_RELATIONSHIP, GroupMask))));
                }
                kind if kind == RelationNumaNode => {
                    topology.nodes.push(masks(offset_of!(NUMA_NODE_RELATIONSHIP, Anonymous)));
                }
                kind if kind == RelationCache && body.get(offset_of!(CACHE_RELATIONSHIP, Level)) == Some(&3) => {
                    topology.caches.push(masks(offset_of!(CACHE_RELATIONSHIP, Anonymous)));
                }
                _ => {}
            }
            records = rest;
        }
        topology
    }

    /// Every CPU, those of the fastest cores first.
    pub fn fastest_first(&self) -> Vec<usize> {
        let mut cpus: Vec<_> =
            self.cores.iter().flat_map(|(class, cpus)| cpus.iter().map(|&cpu| (!*class, cpu))).collect();
        cpus.sort_unstable();
        cpus.into_iter().map(|(_, cpu)| cpu).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: i32, head: &[u8], group: u16, mask: u64) -> Vec<u8> {
        let body = [head, &mask.to_le_bytes(), &u64::from(group).to_le_bytes()].concat();
        [&kind.to_le_bytes()[..], &(8 + body.len() as u32).to_le_bytes(), &body].concat()
    }

    #[test]
    fn a_hybrid_machine_with_two_processor_groups_is_read() {
        let core = |class, group, mask| record(0, &[&[0, class][..], &[0; 22]].concat(), group, mask);
        let cache = |level, mask| record(2, &[&[level][..], &[0; 31]].concat(), 0, mask);
        let records =
            [core(0, 0, 1), core(1, 0, 6), cache(2, 1), cache(3, 7), core(1, 1, 2), record(1, &[0; 24], 1, 2)];
        let topology = Topology::parse(&records.concat());
        assert_eq!(topology.fastest_first(), [1, 2, 65, 0]);
        assert_eq!((topology.nodes, topology.caches), (vec![vec![65]], vec![vec![0, 1, 2]]));
    }
}
