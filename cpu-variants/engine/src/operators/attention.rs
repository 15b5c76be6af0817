//! `FLASH_ATTN_EXT`.
//!
//! Its parameters are the scale, ALiBi's greatest bias, the soft cap, two hints that change no result (a precision, and a bound on the keys
//! that a mask row shows), and whether there is an indexed bias.

use super::check::sources;
use crate::attention::Problem;
use crate::error::{Error, Result, require};
use crate::nodes::{Node, Op, Term};
use crate::tasks::Context;
use crate::tensors::{Output, Shared, gcd};
use ggml_fat_formats::DType;
use std::f32::consts::LOG2_E;

pub const OPS: &[Op] = &[Op::new(c"FLASH_ATTN_EXT", 8, 6, check, run).fusing_as(Term::Attention)];

fn check(node: &Node) -> Result {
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
            mask.ne[0] >= keys && mask.ne[1] >= tokens && divides(mask.ne[2], heads) && divides(mask.ne[3], batches),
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
    Ok(())
}

/// The operands of a node that has been checked.
pub fn problem<'a>(node: &'a Node, dst: Shared<'a>) -> Result<Problem<'a>> {
    let ([q, k, v], [mask, sinks, key_rows]) = (sources(node)?, [3, 4, 5].map(|index| node.optional(index)));
    let (keys, heads) = (key_rows.map_or(k.ne[1], |rows| rows.ne[0]), q.ne[2]);
    let indexed_bias = node.optional(6).zip(node.optional(7)).map(Into::into);
    let (scale, max_bias, cap) = (node.float(0), node.float(1), node.float(2));
    let (scale, cap) = if cap == 0.0 { (scale * LOG2_E, 0.0) } else { (scale / cap, cap * LOG2_E) };
    let group = gcd(heads / k.ne[2].max(1), heads / v.ne[2].max(1));
    Ok(Problem { q, k, v, mask, sinks, key_rows, indexed_bias, dst, keys, group, scale, cap, max_bias })
}

fn run(node: &Node, dst: Output, context: &Context) -> Result {
    if dst.is_in_place() {
        return Err(Error::Invalid("the result of attention overlaps a source"));
    }
    problem(node, dst.share())?.compute(context)
}
