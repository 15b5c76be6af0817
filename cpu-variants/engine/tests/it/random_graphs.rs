//! Seeded graphs whose nodes share one piece of memory in every way, against the same nodes computed one by one.

use crate::harness::tiers;
use crate::nodes::{float, node, noise, tensor};
use ggml_fat_engine::{Engine, NoHost, Node, Pool, PoolOptions, Tensor};
use ggml_fat_formats::DType::{F32, I32};
use ggml_fat_reference::Random;
use ggml_fat_scaling::{Arena, Machine};

const WIDTH: usize = 256;
const HEAD: usize = 32;
/// The memory holds this many results.
const SLOTS: usize = 6;

struct Maker {
    random: Random,
    arena: Arena,
    columns: usize,
    /// For two experts each.
    weights: [Tensor; 2],
    /// The offsets of the last products' input, and of the results so far.
    input: usize,
    results: Vec<usize>,
}

impl Maker {
    /// Mostly a whole slot, so that tensors coincide; else off by a column, by a head or by an element.
    fn anywhere(&mut self) -> usize {
        let shift = self.random.choose(&[0, 0, 0, 0, 0, 0, 0, WIDTH, HEAD, 1]);
        4 * (self.random.below(SLOTS) * WIDTH * self.columns + shift)
    }

    /// Mostly a recent result.
    fn source(&mut self) -> usize {
        let back = self.random.choose(&[1, 1, 1, 1, 2, 2, 3, 99]);
        if back <= self.results.len() { self.results[self.results.len() - back] } else { self.anywhere() }
    }

    fn node(&mut self, product: bool, routes: Option<Tensor>) -> Node {
        let (columns, from, other) = (self.columns, self.source(), self.source());
        let to = if !product && self.random.below(2) == 0 { from } else { self.anywhere() };
        self.results.push(to);
        let (flat, heads) = ([WIDTH, columns, 1, 1], [HEAD, WIDTH / HEAD, columns, 1]);
        let ne = self.random.choose(&[flat, flat, heads]);
        let ids = |values: Vec<i32>, shape: &[usize]| tensor(I32, shape, &values);
        let positions = ids((0..columns).map(|column| (column * 7 % columns) as i32).collect(), &[columns]);
        let (weights, kind) = (self.weights[self.random.below(2)], self.random.below(12));
        let names = ["ADD", "MUL", "SUB", "DIV", "SWIGLU", "GEGLU", "REGLU", "GEGLU_ERF", "GEGLU_QUICK"];
        let unary = ["SQR", "SQRT", "NEG", "EXP", "TANH", "SIGMOID", "RELU", "SILU", "GELU", "GELU_QUICK", "GELU_ERF"];
        let (binary, unary, norm) = (
            self.random.choose(&names),
            self.random.choose(&unary),
            self.random.choose(&["NORM", "RMS_NORM", "L2_NORM"]),
        );
        let repeated = self.random.choose(&[[ne[0], 1, 1, 1], [1, ne[1], ne[2], 1], [1; 4], [ne[0] / 2, 1, 1, 1]]);
        let at = |offset, ne| self.arena.at(offset, F32, ne);
        let (dst, x, by_token) = (at(to, ne), at(from, ne), [WIDTH, 1, columns, 1]);
        match (kind, routes) {
            (_, Some(routes)) if product => {
                node("MUL_MAT_ID", &[], at(to, by_token), &[weights, at(self.input, by_token), routes])
            }
            _ if product => {
                let weights = weights.view(0, F32, [WIDTH, WIDTH, 1, 1], weights.nb).unwrap();
                node("MUL_MAT", &[], at(to, flat), &[weights, at(self.input, flat)])
            }
            (0 | 1, _) => node(binary, &[], dst, &[x, at(other, ne)]),
            (2, _) => node(names[other / 4 % 3], &[], dst, &[x, at(other, repeated)]),
            (3, _) => node(unary, &[], dst, &[x]),
            (4, _) => node(norm, &[float(1e-3)], dst, &[x]),
            (5, _) => {
                let params =
                    [0, HEAD as i32, 2 * (self.results.len() as i32 % 2), 0, 0, float(1e4), float(1.0), 0, float(1.0)];
                node("ROPE", &params, at(to, heads), &[at(from, heads), positions])
            }
            (6, _) => node("SET_ROWS", &[], at(to, flat), &[at(from, flat), positions]),
            (7, _) => node("CPY", &[], dst, &[x, dst]),
            (8, _) => node(["SCALE", "CLAMP"][self.results.len() % 2], &[float(-0.5), float(0.5)], dst, &[x]),
            (9, _) => {
                let ids = ids((0..columns).map(|column| (column % 3) as i32 - 1).collect(), &[1, columns]);
                node("ADD_ID", &[], at(to, by_token), &[at(from, by_token), noise(3, &[WIDTH, 2]), ids])
            }
            // Views: the halves of each row, and a transposed source.
            (10, _) => node("SWIGLU", &[], at(to, [ne[0] / 2, ne[1], ne[2], 1]), &[x]),
            _ => {
                let turned = x.view(0, F32, heads, [4 * WIDTH / HEAD, 4, 4 * WIDTH, 0]).unwrap();
                node("ADD", &[], at(to, heads), &[turned, at(other, heads)])
            }
        }
    }

    /// A norm and its weights, whose result is the next products' input.
    fn normed_input(&mut self) -> [Node; 2] {
        let (from, weights) = (self.anywhere(), self.anywhere());
        self.input = self.anywhere();
        self.results.push(self.input);
        let [x, dst] = [from, self.input].map(|offset| self.arena.at(offset, F32, [WIDTH, self.columns, 1, 1]));
        [
            node("RMS_NORM", &[float(1e-3)], dst, &[x]),
            node("MUL", &[], dst, &[dst, self.arena.at(weights, F32, [WIDTH, 1, 1, 1])]),
        ]
    }

    fn graph(&mut self) -> Vec<Node> {
        self.results.clear();
        let routes: Vec<i32> = (0..self.columns).map(|_| self.random.choose(&[0, 1, 0, 1, -1])).collect();
        let (routes, mut nodes) =
            ((self.random.below(4) == 0).then(|| tensor(I32, &[1, self.columns], &routes)), Vec::new());
        while nodes.len() < 12 {
            let product = nodes.is_empty() || self.random.below(if self.columns > 16 { 10 } else { 4 }) == 0;
            if self.random.below(8) == 0 {
                self.input = self.source();
            }
            if product && self.random.below(4) == 0 {
                nodes.extend(self.normed_input());
            }
            nodes.extend(Some(self.node(product, routes)).filter(|node| node.check().is_ok()));
        }
        nodes
    }

    /// The memory after `compute`, which finds it as `start`. All NaNs count as one.
    fn after(&mut self, start: &[u8], compute: impl FnOnce()) -> Vec<u32> {
        self.arena.bytes().copy_from_slice(start);
        compute();
        let floats: &[f32] = bytemuck::cast_slice(self.arena.bytes());
        floats.iter().map(|value| if value.is_nan() { u32::MAX } else { value.to_bits() }).collect()
    }
}

/// Gives all the plans. One engine has every graph, and each graph comes again with a node changed, so a stale stage
/// or step would show.
fn check(columns: usize, graphs: u64) -> String {
    let (tiers, pool) = (tiers(), Pool::uncapped(PoolOptions { threads: 4, poll: 0, ..PoolOptions::default() }));
    let mut engines: Vec<_> = tiers.iter().map(|&tier| [Engine::new(tier), Engine::new(tier)]).collect();
    let (len, weights) = ((SLOTS * columns + 1) * WIDTH, [1, 2].map(|seed| noise(seed, &[WIDTH, WIDTH, 2])));
    let mut maker = Maker {
        random: Random::new(columns as u64),
        arena: Arena::new(4 * len),
        columns,
        weights,
        input: 0,
        results: Vec::new(),
    };
    let (start, mut plans) = (crate::nodes::contents::<u8>(&noise(4, &[len])), String::new());
    for number in 0..graphs {
        let ([alone, planned], mut nodes) = (&mut engines[number as usize % tiers.len()], maker.graph());
        for round in 0..4 {
            let one_by_one = || nodes.chunks(1).for_each(|node| alone.compute(node, &pool, 1, &NoHost).unwrap());
            let expected = maker.after(&start, one_by_one);
            let found = maker.after(&start, || match round {
                0 | 1 => planned.compute(&nodes, &pool, 4, &NoHost).unwrap(),
                _ => planned
                    .load(&nodes)
                    .and_then(|()| planned.run_on(&Machine::new(4 * round - 5, round - 1), &NoHost))
                    .unwrap(),
            });
            assert!(found == expected, "graph {number}, round {round}:\n{}{nodes:#?}", planned.plan());
            plans += &planned.plan().to_string();
            let (index, offset) = (maker.random.below(nodes.len()), maker.anywhere());
            let mut moved = nodes[index].clone();
            moved.dst = maker.arena.at(offset, F32, moved.dst.ne);
            if moved.check().is_ok() {
                nodes[index] = moved;
            }
        }
    }
    plans
}

fn stages<'a>(plans: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    plans.lines().filter(move |line| line.starts_with(name))
}

#[test]
fn products_with_followers_leave_every_byte_as_their_nodes_would() {
    let plans = check(1, 150) + &check(3, 100);
    assert!(stages(&plans, "products").filter(|stage| stage.contains('*')).count() > 100, "{plans}");
    assert!(stages(&plans, "prologue").count() > 20, "{plans}");
    for op in ["MUL_MAT_ID", "ADD[", "DIV", "SWIGLU", "GELU", "RMS_NORM", "ROPE", "SET_ROWS", "CPY", "ADD_ID", "SCALE"]
    {
        assert!(stages(&plans, "products").any(|stage| stage.contains(op)), "no stage has {op}");
    }
}

#[test]
fn chains_leave_every_byte_as_their_nodes_would() {
    let plans = check(128, 25);
    for op in ["ADD[", "SWIGLU", "NORM", "ROPE", "CPY", "ADD_ID"] {
        assert!(stages(&plans, "chain").any(|stage| stage.contains(op)), "no stage has {op}");
    }
}
