//! The operators that llama.cpp runs for a llama or Qwen model, with flash attention and one sequence. Which parts a
//! layer has (biases, norms of heads, experts) follows from its tensors.

use super::gguf::Header;
use crate::error::{Error, Result};
use crate::files;
use crate::shapes::{attention, bits, case, floats, heads_outermost, product, tensor};
use ggml_fat_reference::{Case, DType, Operand};
use std::collections::BTreeSet;
use std::path::Path;

/// Each with its RoPE mode: adjacent pairs, or half against half.
const ARCHITECTURES: [(&str, i32); 4] = [("llama", 0), ("qwen2", 2), ("qwen3", 2), ("qwen3moe", 2)];
const RECORD_INSTEAD: &str = "record a run instead: ggml-fat export-ops -o FILE -- PROGRAM ARGS";

#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub tokens: usize,
    pub context: usize,
    pub cache: DType,
}

/// The operators of a batch of the prompt, then those of one generated token.
pub(super) fn cases(path: &Path, batch: Batch) -> Result<Vec<Case>> {
    let refuse = |why: String| Error::Failed(format!("{}: {why}; {RECORD_INSTEAD}", path.display()));
    let header = Header::read(path)?.ok_or_else(|| refuse("this is not a GGUF file".into()))?;
    let name = header.text("general.architecture").unwrap_or("not given");
    let &(architecture, rope_mode) = ARCHITECTURES.iter().find(|(known, _)| *known == name).ok_or_else(|| {
        refuse(format!("its architecture is {name}, not one of {}", ARCHITECTURES.map(|(name, _)| name).join(", ")))
    })?;
    let (cases, used) = (Vec::new(), BTreeSet::new());
    let mut graph = Graph { header: &header, architecture, rope_mode, batch, layer: None, cases, used };
    for tokens in [batch.tokens, 1] {
        graph.batch.tokens = tokens;
        graph.model().map_err(refuse)?;
    }
    for case in &graph.cases {
        files::check(case).map_err(|why| refuse(format!("its shapes do not fit at {}: {why}", case.name)))?;
    }
    let mut unused = header.tensors.keys().filter(|name| !graph.used.contains(*name));
    if let Some(first) = unused.next() {
        let more = unused.count();
        eprintln!("ggml-fat: no case covers {first} and {more} more tensors; for those, {RECORD_INSTEAD}");
    }
    Ok(graph.cases)
}

struct Graph<'a> {
    header: &'a Header,
    architecture: &'a str,
    rope_mode: i32,
    batch: Batch,
    layer: Option<usize>,
    cases: Vec<Case>,
    used: BTreeSet<String>,
}

type Step<T = Operand> = Result<T, String>;

impl Graph<'_> {
    fn setting(&self, key: &str) -> Option<f64> {
        self.header.number(&format!("{}.{key}", self.architecture))
    }

    fn count(&self, key: &str, default: Option<usize>) -> Step<usize> {
        let count = self.setting(key).map(|count| count as usize).or(default).filter(|n| (1..=1 << 30).contains(n));
        count.ok_or_else(|| format!("{}.{key} is not one positive number", self.architecture))
    }

    fn full_name(&self, name: &str) -> String {
        self.layer.map_or(name.into(), |layer| format!("blk.{layer}.{name}"))
    }

    fn find(&mut self, full_name: String) -> Option<Operand> {
        let found = self.header.tensors.get(&full_name).copied();
        self.used.insert(full_name);
        found
    }

    fn weight(&mut self, name: &str) -> Step {
        let name = self.full_name(&format!("{name}.weight"));
        self.find(name.clone()).ok_or_else(|| format!("it has no tensor {name}"))
    }

    fn push(&mut self, mut case: Case) -> Operand {
        case.name = self.full_name(&case.name);
        self.cases.push(case);
        self.cases[self.cases.len() - 1].dst
    }

    /// An operator whose result has the shape of its first source.
    fn map(&mut self, name: &str, op: &str, sources: &[Operand], params: &[i32]) -> Operand {
        self.push(case(name, op, floats(&sources[0].ne), sources, params))
    }

    fn model(&mut self) -> Step<()> {
        let tokens = self.batch.tokens;
        let (table, ids) = (self.weight("token_embd")?, tensor(DType::I32, &[tokens]));
        let state = self.push(case("token_embd", "GET_ROWS", floats(&[table.ne[0], tokens]), &[table, ids], &[]));
        let layers = self.count("block_count", None)?;
        for layer in 0..layers {
            self.layer = Some(layer);
            let mut attended = self.attention(state)?;
            if layer + 1 == layers {
                // The last layer keeps only the tokens whose logits are wanted.
                attended = self.map("outputs", "GET_ROWS", &[attended, ids], &[]);
                self.map("outputs", "GET_ROWS", &[state, ids], &[]);
            }
            self.map("ffn_inp", "ADD", &[attended, state], &[]);
            let normed = self.norm("ffn_norm", state)?;
            let routed = self.weight("ffn_gate_inp").is_ok();
            let out = if routed { self.experts(normed)? } else { self.feed_forward(normed)? };
            self.map("ffn_out", "ADD", &[out, state], &[]);
        }
        self.layer = None;
        let normed = self.norm("output_norm", state)?;
        let output = self.weight("output").unwrap_or(table);
        self.project("output", output, normed);
        Ok(())
    }

    fn norm(&mut self, name: &str, input: Operand) -> Step {
        let epsilon = self.setting("attention.layer_norm_rms_epsilon").ok_or("it gives no epsilon for its norms")?;
        let (normed, scale) = (self.map(name, "RMS_NORM", &[input], &[bits(epsilon as f32)]), self.weight(name)?);
        Ok(self.map(name, "MUL", &[normed, scale], &[]))
    }

    fn project(&mut self, name: &str, weights: Operand, input: Operand) -> Operand {
        let out = self.push(product(name, weights, input));
        let bias = self.find(self.full_name(&format!("{name}.bias")));
        bias.map_or(out, |bias| self.map(name, "ADD", &[out, bias], &[]))
    }

    fn linear(&mut self, name: &str, input: Operand) -> Step {
        let weights = self.weight(name)?;
        Ok(self.project(name, weights, input))
    }

    /// Queries, keys or values, as tokens of heads.
    fn heads(&mut self, name: &str, input: Operand, heads: usize) -> Step {
        let [width, tokens, ..] = self.linear(name, input)?.ne;
        if width % heads != 0 {
            return Err(format!("{} does not divide into {heads} heads", self.full_name(name)));
        }
        let (split, norm) = (floats(&[width / heads, heads, tokens]), format!("{name}_norm"));
        if self.weight(&norm).is_ok() { self.norm(&norm, split) } else { Ok(split) }
    }

    fn rope(&mut self, name: &str, input: Operand) -> Step {
        let float = |key, default| self.setting(key).map_or(default, |value| value as f32);
        let scaling = self.header.text(&format!("{}.rope.scaling.type", self.architecture));
        let factor = float("rope.scaling.factor", float("rope.scale_linear", 1.0));
        let factor = if scaling == Some("none") || factor == 0.0 { 1.0 } else { factor };
        let trained = self.count("rope.scaling.original_context_length", Some(self.count("context_length", None)?))?;
        let rotated = self.count("rope.dimension_count", Some(input.ne[0]))?;
        let (yarn, beta_fast, beta_slow) = (f32::from(scaling == Some("yarn")), 32.0, 1.0);
        let (base, gain) = (float("rope.freq_base", 1e4), float("rope.scaling.attn_factor", 1.0));
        let mut params = vec![0, rotated as i32, self.rope_mode, 0, trained as i32];
        params.extend([base, 1.0 / factor, yarn, gain, beta_fast, beta_slow].map(bits));
        let mut sources = vec![input, tensor(DType::I32, &[self.batch.tokens])];
        sources.extend(self.find("rope_freqs.weight".into()));
        Ok(self.map(name, "ROPE", &sources, &params))
    }

    /// Stores new keys or values, and gives the view of the cache that attention reads.
    fn cached(&mut self, name: &str, new: Operand) -> Operand {
        let (Batch { tokens, context, cache }, [depth, heads, ..]) = (self.batch, new.ne);
        let (rows, store) = (floats(&[depth * heads, tokens]), tensor(cache, &[depth * heads, context]));
        self.push(case(name, "SET_ROWS", store, &[rows, tensor(DType::I64, &[tokens]), store], &[]));
        heads_outermost(tensor(cache, &[depth, heads, context]))
    }

    fn attention(&mut self, state: Operand) -> Step {
        let heads = self.count("attention.head_count", None)?;
        let shared_heads = self.count("attention.head_count_kv", Some(heads))?;
        let input = self.norm("attn_norm", state)?;
        let queries = self.heads("attn_q", input, heads)?;
        let (keys, values) = (self.heads("attn_k", input, shared_heads)?, self.heads("attn_v", input, shared_heads)?);
        let (queries, keys) = (self.rope("attn_q", queries)?, self.rope("attn_k", keys)?);
        let mask = tensor(DType::F16, &[self.batch.context, self.batch.tokens]);
        let sources = [heads_outermost(queries), self.cached("cache_k", keys), self.cached("cache_v", values), mask];
        let [depth, heads, tokens, _] = self.push(attention("attn", &sources)).ne;
        self.linear("attn_output", floats(&[depth * heads, tokens]))
    }

    fn feed_forward(&mut self, input: Operand) -> Step {
        let halves = [self.linear("ffn_gate", input)?, self.linear("ffn_up", input)?];
        let hidden = self.map("ffn_swiglu", "SWIGLU", &halves, &[]);
        self.linear("ffn_down", hidden)
    }

    fn experts(&mut self, input: Operand) -> Step {
        const DESCENDING: i32 = 1;
        const LEAST_SUM: f32 = 1.0 / 16384.0;
        let (used, [width, tokens, ..]) = (self.count("expert_used_count", None)?, input.ne);
        let logits = self.linear("ffn_gate_inp", input)?;
        if used > logits.ne[0] {
            return Err(format!("it uses {used} experts of {}", logits.ne[0]));
        }
        let chances = self.map("ffn_moe_probs", "SOFT_MAX", &[logits], &[bits(1.0)]);
        let order = tensor(DType::I32, &chances.ne);
        self.push(case("ffn_moe_argsort", "ARGSORT", order, &[chances], &[DESCENDING]));
        let chosen = Operand { ne: [used, tokens, 1, 1], ..order };
        let (shares, flat_shares) = (floats(&[1, used, tokens]), floats(&[used, tokens]));
        self.push(case("ffn_moe_weights", "GET_ROWS", shares, &[floats(&[1, chances.ne[0], tokens]), chosen], &[]));
        let sums = self.push(case("ffn_moe_weights_sum", "SUM_ROWS", floats(&[1, tokens]), &[flat_shares], &[]));
        self.map("ffn_moe_weights_sum", "CLAMP", &[sums], &[LEAST_SUM, f32::INFINITY].map(bits));
        self.map("ffn_moe_weights_norm", "DIV", &[flat_shares, sums], &[]);

        let routed = |graph: &mut Self, name: &str, input: Operand| {
            let weights = graph.weight(name)?;
            let dst = floats(&[weights.ne[1], used, tokens]);
            Step::Ok(graph.push(case(name, "MUL_MAT_ID", dst, &[weights, input, chosen], &[])))
        };
        let input = floats(&[width, 1, tokens]);
        let halves = [routed(self, "ffn_gate_exps", input)?, routed(self, "ffn_up_exps", input)?];
        let hidden = self.map("ffn_moe_swiglu", "SWIGLU", &halves, &[]);
        let each = routed(self, "ffn_down_exps", hidden)?;
        let each = self.map("ffn_moe_weighted", "MUL", &[each, shares], &[]);
        let one = Operand { ne: [width, tokens, 1, 1], nb: [each.nb[0], each.nb[2], each.nb[3], each.nb[3]], ..each };
        Ok((1..used).fold(one, |sum, _| self.map("ffn_moe_out", "ADD", &[sum, one], &[])))
    }
}
