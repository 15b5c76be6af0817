//! The sources and parameters of an attention node, checked.

use crate::ops::softmax::alibi_slope;
use crate::plan::gcd;
use crate::{Node, Result, Tensor, require};
use ggml_fat_formats::DType;
use std::f32::consts::LOG2_E;

/// An attention node. Its parameters are the scale, ALiBi's greatest bias, the soft cap, two hints that change no
/// result (a precision, and a bound on the keys that a mask row shows), and whether there is an indexed bias.
pub struct Problem<'a> {
    /// `[key length, tokens, heads, batches]`
    pub q: &'a Tensor,
    /// `[key length, rows, key heads, batches]`
    pub k: &'a Tensor,
    /// `[value length, rows, value heads, batches]`
    pub v: &'a Tensor,
    /// `[keys, tokens, heads, batches]`, repeated along the last two.
    pub mask: Option<&'a Tensor>,
    /// `[heads]`: the score of one more key, whose value is zero.
    pub sinks: Option<&'a Tensor>,
    /// `[keys, batches]`: the row of `k` and `v` for each key, or a negative number for padding.
    pub key_rows: Option<&'a Tensor>,
    /// A table `[n, heads, tokens * batches]` and indices `[keys, tokens * batches]` into it, to add to the mask.
    pub indexed_bias: Option<[&'a Tensor; 2]>,
    /// `[value length, heads, tokens, batches]`
    pub dst: &'a Tensor,
    pub keys: usize,
    /// The heads in a group.
    pub group: usize,
    /// The factor for queries, and the cap for scores, as the kernels want them.
    pub scale: f32,
    pub cap: f32,
    max_bias: f32,
}

/// Where a query is.
#[derive(Clone, Copy)]
pub struct Query {
    pub token: usize,
    pub head: usize,
    pub batch: usize,
}

impl<'a> Problem<'a> {
    pub fn new(node: &'a Node) -> Result<Self> {
        let (q, k, v, dst) = (node.source(0)?, node.source(1)?, node.source(2)?, &node.dst);
        let (mask, sinks, key_rows) = (node.optional(3), node.optional(4), node.optional(5));
        let [len, tokens, heads, batches] = q.ne;
        let divides = |part: usize, whole: usize| whole.is_multiple_of(part);
        require([q, k, v].iter().all(|t| !t.dtype.is_integer()), "queries, keys and values that are not integers")?;
        require(len > 0 && k.ne[0] == len && k.ne[1] == v.ne[1], "keys as long as the queries, and a value for each")?;
        require(
            [k, v].iter().all(|t| divides(t.ne[2], heads) && divides(t.ne[3], batches)),
            "key and value heads and batches that divide the queries'",
        )?;
        require(
            dst.dtype == DType::F32 && dst.ne == [v.ne[0], heads, tokens, batches],
            "an f32 result of [value length, heads, tokens, batches]",
        )?;
        let keys = key_rows.map_or(k.ne[1], |rows| rows.ne[0]);
        if let Some(mask) = mask {
            require(mask.dtype == DType::F16 && mask.has_packed_rows(), "an f16 mask with contiguous rows")?;
            require(
                mask.ne[0] >= keys
                    && mask.ne[1] >= tokens
                    && divides(mask.ne[2], heads)
                    && divides(mask.ne[3], batches),
                "a mask that covers the keys and tokens, and repeats over heads and batches",
            )?;
        }
        require(sinks.is_none_or(|t| t.dtype == DType::F32 && t.ne[0] == heads), "an f32 sink for each head")?;
        require(
            key_rows.is_none_or(|t| t.dtype == DType::I32 && t.ne[1..] == [batches, 1, 1] && mask.is_some()),
            "a list of i32 rows for each batch, and a mask with it",
        )?;
        let indexed = node.optional(6).or(node.optional(7)).is_some();
        require(node.params[5] == 0 || (node.params[5] == 1 && indexed), "a table for its indexed bias")?;
        let indexed_bias = if indexed { Some([node.source(6)?, node.source(7)?]) } else { None };
        if let Some([table, indices]) = indexed_bias {
            let queries = tokens * batches;
            require(table.dtype == DType::F32 && table.ne[1..] == [heads, queries, 1], "an f32 bias row per query")?;
            require(
                indices.dtype == DType::I32 && indices.ne[0] >= keys && indices.ne[1..] == [queries, 1, 1],
                "an i32 bias index for each key and token",
            )?;
            require(mask.is_some(), "a mask with an indexed bias")?;
        }
        let (scale, max_bias, cap) = (node.float(0), node.float(1), node.float(2));
        let (scale, cap) = if cap == 0.0 { (scale * LOG2_E, 0.0) } else { (scale / cap, cap * LOG2_E) };
        let group = gcd(heads / k.ne[2].max(1), heads / v.ne[2].max(1));
        Ok(Self { q, k, v, mask, sinks, key_rows, indexed_bias, dst, keys, group, scale, cap, max_bias })
    }

    /// Whether each value is the start of its key, as in latent attention.
    pub fn is_latent(&self) -> bool {
        let (k, v) = (self.k, self.v);
        (k.address(), k.dtype, k.nb) == (v.address(), v.dtype, v.nb) && k.ne[1..] == v.ne[1..] && v.ne[0] <= k.ne[0]
    }

    /// The factor for a head's mask: its ALiBi slope, times `log2 e`.
    pub fn slope(&self, head: usize) -> f32 {
        alibi_slope(self.max_bias, head, self.q.ne[2]) * LOG2_E
    }
}
