//! Ordering the elements of rows, and masks made from the best of them. Equal values keep the order of their indices.

use super::check::{flag, floats, indices, repeats, sized, sources};
use crate::error::{Result, require};
use crate::nodes::{Node, Op};
use crate::tasks::{ALL, Context, STRETCH, grid, long_rows, stretches};
use crate::tensors::{At, Output, Tensor, wrap};
use ggml_fat_formats::DType;
use ggml_fat_kernels::row::{Binary, RANKED};

pub const OPS: &[Op] = &[
    Op::new(c"ARGSORT", 1, 1, check_sort, sort),
    Op::new(c"TOP_K", 1, 0, check_top, |node, dst, context| first_in_order(node, dst, context, true)),
    Op::new(c"TOP_K_MASK", 5, 0, check_mask, mask),
];

fn check_order(node: &Node) -> Result {
    let (x, dst) = (node.source(0)?, &node.dst);
    require(dst.dtype == DType::I32 && i32::try_from(x.ne[0]).is_ok(), "an i32 result that holds any index")?;
    sized(dst, [dst.ne[0].min(x.ne[0]), x.ne[1], x.ne[2], x.ne[3]])
}

fn check_top(node: &Node) -> Result {
    floats([node.source(0)?]).and(check_order(node))
}

fn check_sort(node: &Node) -> Result {
    let x = node.source(0)?;
    if x.dtype != DType::I32 {
        floats([x])?;
    }
    flag(node, 0).and(check_order(node)).and(sized(&node.dst, x.ne))
}

fn sort(node: &Node, dst: Output, context: &Context) -> Result {
    let (x, descending) = (node.source(0)?, flag(node, 0)?);
    if x.dtype != DType::I32 {
        return first_in_order(node, dst, context, descending);
    }
    // Floats would not tell large integers apart.
    let (len, flip) = (x.ne[0], if descending { u32::MAX >> 1 } else { 1 << 31 });
    grid(context, dst, [ALL, 1, 1, 1], 128 * len, [2 * len], |dst, [_, i1, i2, i3], [keys]| {
        let keys: &mut [u64] = bytemuck::cast_slice_mut(keys);
        for (index, key) in keys.iter_mut().enumerate() {
            *key = u64::from(x.get_integer([index, i1, i2, i3]) as u32 ^ flip) << 32 | index as u64;
        }
        keys.sort_unstable();
        (0..len).for_each(|i| dst.set([i, i1, i2, i3], keys[i] as u32));
        Ok(())
    })
}

/// An integer that sorts as `value` does, and then as `index`. `flip` is all ones to reverse the order of values.
#[inline]
fn key(value: f32, index: usize, flip: u32) -> u64 {
    // Adding zero makes the two zeros one.
    let bits = (value + 0.0).to_bits();
    let ordered = bits ^ ((bits as i32 >> 31) as u32 | 1 << 31);
    u64::from(ordered ^ flip) << 32 | index as u64
}

/// Writes the indices of each row's first elements, as many as fit in the result: all, unless descending.
fn first_in_order(node: &Node, dst: Output, context: &Context, descending: bool) -> Result {
    let (x, flip) = (node.source(0)?, if descending { u32::MAX } else { 0 });
    let (len, wanted) = (x.ne[0], dst.ne[0]);
    let is_short = len <= 32 * context.kernels.float_lanes() && 4 * wanted >= len;
    let counting = if is_short { 3 * len.next_multiple_of(RANKED) } else { 0 };
    // Candidates gather until there are this many; then the worse ones go, which tightens the bar for the rest.
    let room = len.min(2 * wanted + 64);
    let cost = 4 * len + 128 * wanted;
    grid(context, dst, [ALL, 1, 1, 1], cost, [len.min(STRETCH), 2 * room, counting], |dst, at, [buffer, keys, work]| {
        let sign = if descending { -1.0 } else { 1.0 };
        if is_short && let Some(order) = by_counting(context.borrow(x, at, buffer), sign, context, work) {
            dst.set_run(at, &order[..wanted]);
            return Ok(());
        }
        let keys: &mut [u64] = bytemuck::cast_slice_mut(keys);
        let (mut held, mut bar) = (0, f32::NEG_INFINITY);
        for (start, len) in stretches(at, len) {
            for (first, values) in (start[0]..).step_by(32).zip(context.borrow(x, start, &mut buffer[..len]).chunks(32))
            {
                // Counting, unlike searching, is done a vector at a time.
                if values.iter().map(|&value| u32::from(value < bar)).sum::<u32>() as usize == values.len() {
                    continue;
                }
                for (index, &value) in (first..).zip(values) {
                    if value < bar {
                        continue;
                    }
                    if held == room {
                        let worst = *keys.select_nth_unstable(wanted - 1).1 as u32 as usize;
                        (held, bar) = (wanted, x.get_f32([worst, at[1], at[2], at[3]]));
                    }
                    keys[held] = key(value, index, flip);
                    held += 1;
                }
            }
        }
        if held > wanted {
            keys[..held].select_nth_unstable(wanted - 1);
        }
        keys[..wanted].sort_unstable();
        (0..wanted).for_each(|i| dst.set([i, at[1], at[2], at[3]], keys[i] as u32));
        Ok(())
    })
}

/// Orders a short row, as when experts are chosen, unless it has a NaN. `sign` is -1 to reverse the order of values.
fn by_counting<'a>(row: &[f32], sign: f32, context: &Context, work: &'a mut [f32]) -> Option<&'a [u32]> {
    let (len, padded) = (row.len(), row.len().next_multiple_of(RANKED));
    let (values, rest) = work.split_at_mut(padded);
    let (counts, order) = rest.split_at_mut(padded);
    if row.iter().fold(false, |any, value| any | value.is_nan()) {
        return None;
    }
    context.kernels.binary_scalar(Binary::Mul, row, sign, &mut values[..len]);
    values[len..].fill(0.0);
    context.kernels.count_less(values, len, counts);
    let (equal, order): (&mut [u32], &mut [u32]) = (bytemuck::cast_slice_mut(values), bytemuck::cast_slice_mut(order));
    equal.fill(0);
    for (index, less) in (0..).zip(counts[..len].iter().map(|&count| count as u16 as usize)) {
        order[less + equal[less] as usize] = index;
        equal[less] += 1;
    }
    Some(order)
}

fn check_mask(node: &Node) -> Result {
    let ([mask, picks], dst) = (sources(node)?, &node.dst);
    let for_each_row = |tensor: &Tensor| sized(dst, [mask.ne[0], tensor.ne[1], tensor.ne[2], tensor.ne[3]]);
    floats([mask, dst]).and(repeats(mask, dst)).and(indices(picks)).and(for_each_row(picks))?;
    node.optional(2).map_or(Ok(()), |scores| floats([scores]).and(for_each_row(scores)))?;
    if let Some(blocks) = node.optional(3) {
        indices(blocks)?;
        sized(blocks, [blocks.ne[0], node.optional(2).map_or(blocks.ne[1], |scores| scores.ne[0]), 1, 1])?;
    }
    node.optional(4).map_or(Ok(()), |extra| indices(extra).and(for_each_row(extra)))
}

/// The indices in a row that are inside `0..len`. This operator's contract is to skip the others.
fn inside(list: &Tensor, [_, i1, i2, i3]: At, len: usize) -> impl Iterator<Item = usize> {
    (0..list.ne[0]).filter_map(move |i| list.get_index([i, i1, i2, i3], len).ok())
}

/// Keeps a mask's cells that are picked, and sets the rest to minus infinity. Source 2 scores the picks, and one
/// scored minus infinity does not count; source 3 lists each pick's cells; source 4 lists cells that are always kept.
fn mask(node: &Node, dst: Output, context: &Context) -> Result {
    let [mask, picks] = sources(node)?;
    let [scores, blocks, extra] = [2, 3, 4].map(|index| node.optional(index));
    let cells = dst.ne[0];
    let choices = scores.map(|scores| scores.ne[0]).or(blocks.map(|blocks| blocks.ne[1])).unwrap_or(cells);
    long_rows(context, dst, cells, 2, |dst, row, [buffer, out]| {
        stretches(row, cells).try_for_each(|(at, len)| {
            let (mask, out) = (context.borrow(mask, wrap(at, mask.ne), &mut buffer[..len]), &mut out[..len]);
            out.fill(f32::NEG_INFINITY);
            let mut keep = |cell: usize| {
                if let Some(&value) = mask.get(cell.wrapping_sub(at[0])) {
                    out[cell - at[0]] = value;
                }
            };
            for pick in inside(picks, at, choices) {
                if scores.is_none_or(|scores| scores.get_f32([pick, at[1], at[2], at[3]]) > f32::NEG_INFINITY) {
                    match blocks {
                        Some(blocks) => inside(blocks, [0, pick, 0, 0], cells).for_each(&mut keep),
                        None => keep(pick),
                    }
                }
            }
            extra.into_iter().flat_map(|extra| inside(extra, at, cells)).for_each(keep);
            context.write(dst, at, out)
        })
    })
}
