//! What the engine asks of the allocator.

use crate::harness::{inputs, tiers};
use crate::nodes::tensor;
use crate::plans::{DENSE, EXPERT};
use ggml_fat_engine::{Engine, NoHost, Node, Op, Outcome, Scratch, Steps, Team, Tensor, walk_alone};
use ggml_fat_formats::DType;
use ggml_fat_reference::{Operand, Profile};
use ggml_fat_scaling::Model;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;

thread_local! {
    /// The two largest allocations.
    pub static LARGEST: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let [first, second] = LARGEST.get();
        LARGEST.set([first.max(layout.size()), second.max(first.min(layout.size()))]);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// So many workers, whose tasks all run on the thread that is watched.
struct InTurn(usize, Mutex<Scratch>);

impl Team for InTurn {
    fn threads(&self) -> usize {
        self.0
    }

    fn walk(&self, steps: &dyn Steps) -> Outcome {
        walk_alone(steps, &mut self.1.lock().unwrap())
    }
}

/// The largest allocation in the second run of a graph.
fn second_run(nodes: &[Node], threads: usize) -> usize {
    let (mut engine, team) = (Engine::new(tiers().pop().unwrap()), InTurn(threads, Mutex::default()));
    for _ in 0..2 {
        LARGEST.take();
        engine.load(nodes).and_then(|()| engine.run_on(&team, &NoHost)).unwrap();
    }
    LARGEST.get()[0]
}

#[test]
fn layers_that_have_run_once_run_again_with_no_allocation() {
    for (shape, tokens, threads) in
        [(DENSE, 1, 1), (DENSE, 4, 16), (DENSE, 70, 3), (EXPERT, 1, 16), (EXPERT, 20, 2), (EXPERT, 70, 3)]
    {
        assert_eq!(second_run(&Model::new(shape, 200).layers(tokens, 200), threads), 0, "{tokens} tokens");
    }
}

#[test]
fn so_does_every_operator() {
    let mut seen = BTreeMap::new();
    for case in ggml_fat_reference::builtin_cases(Profile::Small) {
        let count = seen.entry(case.op.clone()).or_insert(0);
        *count += 1;
        if *count > 2 {
            continue;
        }
        let view = |operand: &Operand, bytes: &[u8]| -> Tensor {
            tensor(DType::I8, &[bytes.len()], bytes).view(0, operand.dtype, operand.ne, operand.nb).unwrap()
        };
        let mut node =
            Node::new(Op::named(&case.op).unwrap(), case.params, view(&case.dst, &vec![0; case.dst.bytes()]));
        for (index, (source, bytes)) in case.src.iter().zip(inputs(&case)).enumerate() {
            source.inspect(|source| node.set_source(index, view(source, &bytes)));
        }
        assert_eq!(second_run(&[node], 3), 0, "{}({})", case.op, case.describe());
    }
    assert!(seen.len() > 100);
}
