//! The graphs of a Qwen3 model in `Q4_K_M`, with the order of nodes and the reuse of memory that llama.cpp has.

use crate::Arena;
use bytemuck::cast_slice;
use ggml_fat_engine::{Kernels, Node, Op, Packer, Storage, Tensor};
use ggml_fat_formats::DType::{self, F16, F32, I32, Q4_K, Q6_K};

const HEAD: usize = 128;
const EPSILON: i32 = 1e-6_f32.to_bits() as i32;

/// A model's sizes.
#[derive(Clone, Copy)]
pub struct Shape {
    /// How many layers it has.
    pub layers: usize,
    /// The length of a token's state.
    pub width: usize,
    /// The heads of the queries, and of the keys.
    pub heads: [usize; 2],
    /// The inner length of the feed-forward part, or of an expert.
    pub inner: usize,
    /// How many experts there are, and how many a token uses.
    pub experts: Option<[usize; 2]>,
    /// How many tokens it knows.
    pub vocabulary: usize,
}

struct Layer {
    /// Q, K, V, the output of attention, gate, up and down.
    matrices: [Tensor; 7],
    router: Option<Tensor>,
    caches: [Tensor; 2],
}

/// Two layers, since `Q4_K_M` gives every other one finer weights for V and down, and the last product.
pub struct Model {
    shape: Shape,
    layers: [Layer; 2],
    /// For a token's state, and for a head.
    norms: [Tensor; 2],
    output: Tensor,
    weights: Arena,
}

/// A graph in the making.
struct Graph {
    arena: Arena,
    nodes: Vec<Node>,
}

fn reshaped(tensor: Tensor, ne: [usize; 4]) -> Tensor {
    tensor.view(0, tensor.dtype, ne, Tensor::packed_strides(tensor.dtype, ne)).unwrap()
}

/// `[head, heads, rows]` seen as `[head, rows, heads]`.
fn by_head(tensor: Tensor, heads: usize, rows: usize) -> Tensor {
    let head = tensor.dtype.row_bytes(HEAD);
    tensor.view(0, tensor.dtype, [HEAD, rows, heads, 1], [head / HEAD, heads * head, head, 0]).unwrap()
}

impl Graph {
    fn apply(&mut self, op: &str, params: &[i32], dst: Tensor, sources: &[Tensor]) -> Tensor {
        let params = std::array::from_fn(|index| params.get(index).copied().unwrap_or(0));
        let mut node = Node::new(Op::named(op).unwrap(), params, dst);
        sources.iter().enumerate().for_each(|(index, source)| node.set_source(index, *source));
        self.nodes.push(node);
        dst
    }

    /// A node with a new result, after which the first `dying` sources are dead.
    fn new_node(&mut self, op: &str, params: &[i32], ne: [usize; 4], sources: &[Tensor], dying: usize) -> Tensor {
        let dst = self.arena.take(if op == "ARGSORT" { I32 } else { F32 }, ne);
        sources[..dying].iter().for_each(|source| self.arena.free(source));
        self.apply(op, params, dst, sources)
    }

    fn normed(&mut self, x: Tensor, weights: Tensor, dies: bool) -> Tensor {
        let x = self.new_node("RMS_NORM", &[EPSILON], x.ne, &[x], dies.into());
        self.apply("MUL", &[], x, &[x, weights])
    }

    fn product(&mut self, weights: Tensor, x: Tensor, ids: Option<Tensor>) -> Tensor {
        match ids {
            None => self.new_node("MUL_MAT", &[], [weights.ne[1], x.ne[1], 1, 1], &[weights, x], 0),
            Some(ids) => {
                self.new_node("MUL_MAT_ID", &[], [weights.ne[1], ids.ne[0], ids.ne[1], 1], &[weights, x, ids], 0)
            }
        }
    }

    fn rotated(&mut self, x: Tensor, norm: Tensor, positions: Tensor) -> Tensor {
        let x = self.normed(reshaped(x, [HEAD, x.ne[0] / HEAD, x.ne[1], 1]), norm, true);
        let [base, one] = [1e6_f32, 1.0].map(|value| value.to_bits() as i32);
        self.apply("ROPE", &[0, HEAD as i32, 2, 0, 0, base, one, 0, one], x, &[x, positions])
    }

    /// The experts that each token uses, and their weights.
    fn route(&mut self, router: Tensor, x: Tensor, used: usize) -> [Tensor; 2] {
        let (scores, tokens) = (self.product(router, x, None), x.ne[1]);
        self.apply("SOFT_MAX", &[1_f32.to_bits() as i32], scores, &[scores]);
        let order = self.new_node("ARGSORT", &[1], scores.ne, &[scores], 0);
        let ids = order.view(0, I32, [used, tokens, 1, 1], order.nb).unwrap();
        let table = reshaped(scores, [1, scores.ne[0], tokens, 1]);
        let picked = reshaped(self.new_node("GET_ROWS", &[], [1, used, tokens, 1], &[table, ids], 1), ids.ne);
        let sum = self.new_node("SUM_ROWS", &[], [1, tokens, 1, 1], &[picked], 0);
        self.apply("CLAMP", &[EPSILON, f32::INFINITY.to_bits() as i32], sum, &[sum]);
        [ids, reshaped(self.new_node("DIV", &[], ids.ne, &[picked, sum], 2), [1, used, tokens, 1])]
    }
}

impl Model {
    /// Random weights, and caches for so many keys.
    pub fn new(shape: Shape, keys: usize) -> Self {
        let Shape { width, heads, inner, experts, vocabulary, .. } = shape;
        let ([q, k], count) = (heads.map(|heads| heads * HEAD), experts.map_or(1, |[count, _]| count));
        let layer_bytes = width * (2 * q + 2 * k + 3 * inner * count + 4 * count) + 4 * k * keys;
        let mut arena = Arena::new(2 * layer_bytes + width * (vocabulary + 8));
        let mut matrix = |dtype: DType, depth: usize, rows, count| {
            arena.noise(dtype, [depth, rows, count, 1], (depth as f32).sqrt().recip())
        };
        let layers = [Q6_K, Q4_K].map(|finer| Layer {
            matrices: [
                matrix(Q4_K, width, q, 1),
                matrix(Q4_K, width, k, 1),
                matrix(finer, width, k, 1),
                matrix(Q4_K, q, width, 1),
                matrix(Q4_K, width, inner, count),
                matrix(Q4_K, width, inner, count),
                matrix(finer, inner, width, count),
            ],
            router: experts.map(|_| matrix(F32, width, count, 1)),
            caches: [(); 2].map(|()| matrix(F16, k, keys, 1)),
        });
        let output = matrix(Q6_K, width, vocabulary, 1);
        let norms = [width, HEAD].map(|len| arena.filled(F32, [len, 1, 1, 1], &1_f32.to_le_bytes()));
        Self { shape, layers, norms, output, weights: arena }
    }

    /// Packs the quantised weights, as a host does by default.
    pub fn packed(mut self, kernels: &'static dyn Kernels) -> Self {
        for matrix in self.layers.iter_mut().flat_map(|layer| &mut layer.matrices).chain([&mut self.output]) {
            let packer = Packer::new(kernels, matrix.dtype, matrix.ne[0]).expect("the tier packs the type");
            let bytes = self.weights.bytes_of(matrix);
            let plain = bytes.to_vec();
            packer.write(bytes, 0, &plain, &|_| {}).unwrap();
            *matrix = matrix.stored_as(Storage::Packed);
        }
        self
    }

    fn graph(&self, tokens: usize) -> (Graph, Tensor) {
        let Shape { width, heads, inner, experts, vocabulary, .. } = self.shape;
        let floats =
            (experts.map_or(1, |[_, used]| used) * (3 * inner + width) + 4 * (width + heads[0] * HEAD)) * tokens;
        let mut arena = Arena::new(8 * floats + 4 * vocabulary + 2 * tokens * self.layers[0].caches[0].ne[1]);
        let x = arena.noise(F32, [width, tokens, 1, 1], 1.0);
        (Graph { arena, nodes: Vec::new() }, x)
    }

    /// The last norm and product, for one token.
    pub fn head(&self) -> Vec<Node> {
        let (mut graph, x) = self.graph(1);
        let x = graph.normed(x, self.norms[0], false);
        graph.product(self.output, x, None);
        graph.nodes
    }

    /// Both layers, for `tokens` that are the last of so many `keys`. The graph leaves its input as it was.
    pub fn layers(&self, tokens: usize, keys: usize) -> Vec<Node> {
        let (mut graph, input) = self.graph(tokens);
        let positions: Vec<i32> = (keys - tokens..keys).map(|position| position as i32).collect();
        let hidden = |&last: &i32| (0..keys).map(move |key| if key as i32 > last { 0xfc00_u16 } else { 0 });
        let mask: Vec<u16> = positions.iter().flat_map(hidden).collect();
        let positions = graph.arena.filled(I32, [tokens, 1, 1, 1], cast_slice(&positions));
        let mask = graph.arena.filled(F16, [keys, tokens, 1, 1], cast_slice(&mask));
        let mut x = input;
        for layer in &self.layers {
            let attended = self.attention(&mut graph, layer, x, [positions, mask]);
            if x != input {
                graph.arena.free(&x);
            }
            x = self.feed_forward(&mut graph, layer, attended);
        }
        graph.nodes
    }

    fn attention(&self, graph: &mut Graph, layer: &Layer, x: Tensor, [positions, mask]: [Tensor; 2]) -> Tensor {
        let ([heads, key_heads], tokens, [wq, wk, wv, wo, ..]) = (self.shape.heads, x.ne[1], layer.matrices);
        let normed = graph.normed(x, self.norms[0], false);
        let q = graph.product(wq, normed, None);
        let q = graph.rotated(q, self.norms[1], positions);
        let [v, k] = [wv, wk].map(|weights| graph.product(weights, normed, None));
        graph.arena.free(&normed);
        let k = reshaped(graph.rotated(k, self.norms[1], positions), v.ne);
        for (cache, new) in layer.caches.into_iter().zip([k, v]) {
            graph.apply("SET_ROWS", &[], cache, &[new, positions, cache]);
            graph.arena.free(&new);
        }
        let [k, v] = layer.caches.map(|cache| by_head(cache, key_heads, mask.ne[0]));
        let (scale, sources) = ((HEAD as f32).sqrt().recip().to_bits() as i32, [by_head(q, heads, tokens), k, v, mask]);
        let mixed = graph.new_node("FLASH_ATTN_EXT", &[scale], [HEAD, heads, tokens, 1], &sources, 1);
        let out = graph.product(wo, reshaped(mixed, [HEAD * heads, tokens, 1, 1]), None);
        graph.arena.free(&mixed);
        graph.apply("ADD", &[], out, &[out, x])
    }

    fn feed_forward(&self, graph: &mut Graph, layer: &Layer, x: Tensor) -> Tensor {
        let ([.., gate, up, down], [width, tokens, ..]) = (layer.matrices, x.ne);
        let normed = graph.normed(x, self.norms[0], false);
        let routes = layer.router.zip(self.shape.experts).map(|(router, [_, used])| graph.route(router, normed, used));
        let ids = routes.map(|[ids, _]| ids);
        let normed = if ids.is_some() { reshaped(normed, [width, 1, tokens, 1]) } else { normed };
        let halves = [gate, up].map(|weights| graph.product(weights, normed, ids));
        graph.arena.free(&normed);
        let inner = graph.new_node("SWIGLU", &[], halves[0].ne, &halves, 2);
        let mut out = graph.product(down, inner, ids);
        graph.arena.free(&inner);
        if let Some([ids, weights]) = routes {
            let all = graph.apply("MUL", &[], out, &[out, weights]);
            let expert = |slot: usize| all.view(slot * all.nb[1], F32, x.ne, [4, all.nb[2], 0, 0]).unwrap();
            out = graph.new_node("ADD", &[], x.ne, &[expert(0), expert(1)], 0);
            for slot in 2..ids.ne[0] {
                graph.apply("ADD", &[], out, &[out, expert(slot)]);
            }
            for tensor in [ids, weights, all] {
                graph.arena.free(&tensor);
            }
        }
        graph.arena.free(&x);
        graph.apply("ADD", &[], out, &[out, x])
    }
}
