//! Moving weights on a described machine of two nodes.

use crate::nodes::{node, noise, tensor};
use ggml_fat_engine::{Engine, Host, Outcome, Scratch, Steps, Team, walk_alone};
use ggml_fat_formats::DType::F32;
use std::io;
use std::sync::Mutex;

/// It notes each move, as its node and each run's address and length, and refuses it.
#[derive(Default)]
struct TwoNodes {
    moves: Mutex<Vec<(usize, Vec<[usize; 2]>)>>,
    log: Mutex<Vec<String>>,
}

impl Team for TwoNodes {
    fn threads(&self) -> usize {
        2
    }

    fn homes(&self) -> &[usize] {
        &[0, 1]
    }

    fn walk(&self, steps: &dyn Steps) -> Outcome {
        walk_alone(steps, &mut Scratch::default())
    }

    fn place(&self, runs: &[&[u8]], home: usize) -> io::Result<()> {
        self.moves.lock().unwrap().push((home, runs.iter().map(|run| [run.as_ptr().addr(), run.len()]).collect()));
        Err(io::Error::other("not here"))
    }
}

impl Host for TwoNodes {
    fn unplaced(&self, cause: &io::Error) {
        self.log.lock().unwrap().push(cause.to_string());
    }
}

#[test]
fn new_weights_move_in_one_call_for_each_node_and_a_refusal_is_told_once() {
    const HALF: usize = 64 * 64 * 4;
    let (machine, mut engine) = (TwoNodes::default(), Engine::new(crate::harness::tiers()[0]));
    for _ in 0..2 {
        let weights = [1, 2, 3].map(|seed| noise(seed, &[64, 128, 4]));
        let product =
            |weights| node("MUL_MAT", &[], tensor(F32, &[128, 1, 4], &[0_f32; 512]), &[weights, noise(4, &[64, 1, 4])]);
        let nodes = weights.map(product);
        for _ in 0..2 {
            engine.load(&nodes).unwrap();
            engine.run_on(&machine, &machine).unwrap();
        }
        let halves = |home: usize| {
            let starts = weights.iter().flat_map(|weights| (0..4).map(|matrix| weights.address() + 2 * HALF * matrix));
            (home, starts.map(|start| [start + home * HALF, HALF]).collect::<Vec<_>>())
        };
        assert_eq!(std::mem::take(&mut *machine.moves.lock().unwrap()), [halves(0), halves(1)]);
    }
    assert_eq!(*machine.log.lock().unwrap(), ["not here"]);
}
