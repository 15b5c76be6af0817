//! The operands of attention.

use crate::tensors::{Shared, Tensor};
use std::f32::consts::LOG2_E;

/// What is attended to, and how.
pub struct Problem<'a> {
    /// `[key length, tokens, heads, batches]`
    pub q: &'a Tensor<'a>,
    /// `[key length, rows, key heads, batches]`
    pub k: &'a Tensor<'a>,
    /// `[value length, rows, value heads, batches]`
    pub v: &'a Tensor<'a>,
    /// `[keys, tokens, heads, batches]`, repeated along the last two.
    pub mask: Option<&'a Tensor<'a>>,
    /// `[heads]`: the score of one more key, whose value is zero.
    pub sinks: Option<&'a Tensor<'a>>,
    /// `[keys, batches]`: the row of `k` and `v` for each key, or a negative number for padding.
    pub key_rows: Option<&'a Tensor<'a>>,
    /// A table `[n, heads, tokens * batches]` and indices `[keys, tokens * batches]` into it, to add to the mask.
    pub indexed_bias: Option<[&'a Tensor<'a>; 2]>,
    /// `[value length, heads, tokens, batches]`
    pub dst: Shared<'a>,
    pub keys: usize,
    /// The heads in a group.
    pub group: usize,
    /// The factor for queries, and the cap for scores, as the kernels want them.
    pub scale: f32,
    pub cap: f32,
    pub max_bias: f32,
}

/// Where a query is.
#[derive(Clone, Copy)]
pub struct Query {
    pub token: usize,
    pub head: usize,
    pub batch: usize,
}

impl Problem<'_> {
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

/// The weight of a head's mask in ALiBi, or 1 if `max_bias` is not positive.
pub fn alibi_slope(max_bias: f32, head: usize, heads: usize) -> f32 {
    if max_bias > 0.0 {
        // The heads beyond a power of two take the slopes halfway between those of the first heads.
        let regular = 1 << heads.ilog2();
        let rank = if head < regular { (head + 1) as f32 } else { (head - regular) as f32 + 0.5 };
        (-max_bias * rank / regular as f32).exp2()
    } else {
        1.0
    }
}
