//! Keeping several plans. A model that is split with a GPU comes as one small graph for each layer.

use super::graph::Plan;
use crate::nodes::Node;
use crate::tensors::{Storage, Tensor};

/// The most plans, and the most nodes in those that are not in use. Past either, all others are dropped.
const MOST_PLANS: usize = 512;
const MOST_NODES: usize = 4096;

/// A graph is known by its first node's operator and, if that is a product, its weights. A wrong guess costs only time, since a plan compares
/// every node with the one that it had.
type Key = [usize; 2];

/// Plans in the order in which their graphs first came.
pub struct Plans {
    /// Boxed, so that a listener can know a plan by its address.
    kept: Vec<(Key, Box<Plan>)>,
    current: usize,
    previous: usize,
}

impl Default for Plans {
    fn default() -> Self {
        Self { kept: vec![Default::default()], current: 0, previous: 0 }
    }
}

impl Plans {
    pub fn current(&self) -> &Plan {
        &self.kept[self.current].1
    }

    pub fn current_mut(&mut self) -> &mut Plan {
        &mut self.kept[self.current].1
    }

    /// Whether the graphs take turns, as the parts of a split model do.
    pub fn is_one_of_several(&self) -> bool {
        self.previous != self.current
    }

    /// Starts the plan of the graph that has this `first` node.
    pub fn begin(&mut self, first: &Node) {
        let weights = first.optional(0).filter(|source| source.storage != Storage::Data);
        let key = [std::ptr::from_ref(first.op).addr(), weights.map_or(0, Tensor::address)];
        let mut later_ones_first = (self.current + 1..self.kept.len()).chain(0..=self.current);
        self.previous = self.current;
        self.current = later_ones_first.find(|&index| self.kept[index].0 == key).unwrap_or_else(|| self.add(key));
        self.current_mut().begin();
    }

    fn add(&mut self, key: Key) -> usize {
        let nodes: usize = self.kept.iter().map(|(_, plan)| plan.capacity()).sum();
        if nodes == 0 || nodes > MOST_NODES || self.kept.len() == MOST_PLANS {
            // The last plan's memory serves again.
            self.kept.swap(0, self.current);
            self.kept.truncate(1);
            self.kept[0].0 = key;
        } else {
            self.kept.push((key, Box::default()));
        }
        self.kept.len() - 1
    }
}
