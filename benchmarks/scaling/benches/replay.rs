//! Prints how an 8B dense model and a 30B-A3B expert model would scale. docs/executor.md has the method.
//!
//! An argument such as `expert generation` picks rows. With `jobs` as well, each job's part in a row is listed.
//! With `packed`, the weights are packed first.

use ggml_fat_engine::{Engine, Kernels, NoHost, Node};
use ggml_fat_scaling::{Job, Machine, Model, Replayed, Shape, replay};

const DENSE: Shape =
    Shape { layers: 36, width: 4096, heads: [32, 8], inner: 12288, experts: None, vocabulary: 151_936 };
const EXPERT: Shape = Shape { layers: 48, width: 2048, heads: [32, 4], inner: 768, experts: Some([128, 8]), ..DENSE };
/// The length of the prompt, and of the cache in generation.
const KEYS: usize = 512;
/// Threads and nodes.
const MACHINES: [[usize; 2]; 3] = [[16, 1], [64, 2], [192, 4]];

fn kernels() -> &'static dyn Kernels {
    cfg_select! {
        all(target_arch = "x86_64", feature = "icelake") => { use ggml_fat_tiers::table::IceLake as Tier; }
        target_arch = "x86_64" => { use ggml_fat_tiers::table::Haswell as Tier; }
        _ => { use ggml_fat_tiers::table::Armv82 as Tier; }
    }
    ggml_fat_kernels::for_tier(<Tier as ggml_fat_tiers::Token>::detect().expect("this CPU cannot run the tier"))
}

/// Graphs on one machine, with the least time seen for each task.
struct Trial {
    machine: Machine,
    graphs: [(Engine, Vec<Job>); 2],
}

impl Trial {
    fn new([threads, nodes]: [usize; 2]) -> Self {
        let machine = Machine::new(threads, nodes);
        Self { machine, graphs: [(); 2].map(|()| (Engine::new(kernels()), Vec::new())) }
    }

    /// The first round of a plan also places the weights.
    fn time(&mut self, graphs: &[Vec<Node>; 2]) {
        for (nodes, (engine, best)) in graphs.iter().zip(&mut self.graphs) {
            let jobs = self
                .machine
                .record(|| engine.load(nodes).and_then(|()| engine.run_on(&self.machine, &NoHost)).unwrap());
            if jobs.len() != best.len() {
                best.clone_from(&jobs);
            }
            for (best, job) in best.iter_mut().zip(jobs) {
                best.before = best.before.min(job.before);
                best.tasks.iter_mut().zip(job.tasks).for_each(|(best, work)| best.time = best.time.min(work.time));
            }
        }
    }

    /// The whole model's time, and its two layers.
    fn replay(&self, shape: Shape) -> (f64, Replayed) {
        let [layers, head] = self.graphs.each_ref().map(|(_, jobs)| replay(jobs, &self.machine));
        (layers.time * (shape.layers / 2) as f64 + head.time, layers)
    }

    fn list_jobs(&self) {
        for job in &self.graphs[0].1 {
            let work: f64 = job.tasks.iter().map(|work| work.time).sum();
            let Replayed { time, bytes, .. } = replay(std::slice::from_ref(job), &self.machine);
            let (threads, tasks, before, [read, far]) =
                (job.threads, job.tasks.len(), job.before, bytes.map(|n| n >> 10));
            print!(
                "    {before:8.0} ns alone, then {:8.0} for {work:10.0} in {tasks} tasks on {threads}",
                time - before
            );
            println!("; {far} of {read} KiB far");
        }
    }
}

fn main() {
    let mut words: Vec<_> = std::env::args().skip(1).collect();
    let [_, lists, packs] =
        ["--bench", "jobs", "packed"].map(|flag| words.extract_if(.., |word| word == flag).count() > 0);
    println!("Modelled from tasks timed on {}, tier {}", ggml_fat_tiers::Cpu::brand(), kernels().tier());
    println!("{:18} threads nodes  tokens/s  scaling  waits/layer  far bytes", "");
    for (name, shape) in [("dense", DENSE), ("expert", EXPERT)] {
        let model = std::cell::LazyCell::new(|| {
            let model = Model::new(shape, KEYS);
            if packs { model.packed(kernels()) } else { model }
        });
        for (load, tokens, rounds) in [("prompt", KEYS, 3), ("generation", 1, 8)] {
            let row = format!("{name} {load}");
            if !words.iter().all(|word| row.contains(word)) {
                continue;
            }
            let (graphs, mut alone) = ([model.layers(tokens, KEYS), model.head()], Trial::new([1, 1]));
            let mut trials = MACHINES.map(Trial::new);
            for _ in 0..rounds {
                trials.iter_mut().chain([&mut alone]).for_each(|trial| trial.time(&graphs));
            }
            for ([threads, nodes], planned) in MACHINES.into_iter().zip(trials) {
                let (perfect, (time, layers)) = (alone.replay(shape).0 / threads as f64, planned.replay(shape));
                let ours = 100.0 * perfect / time;
                let (rate, waits) = (1e9 * tokens as f64 / time, layers.waits as f64 / 2.0);
                let far = 100.0 * layers.bytes[1] as f64 / layers.bytes[0] as f64;
                println!("{row:18} {threads:7} {nodes:5} {rate:9.0} {ours:7.1}% {waits:12} {far:9.1}%");
                if lists {
                    planned.list_jobs();
                }
            }
        }
    }
}
