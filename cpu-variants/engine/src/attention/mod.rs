//! `FLASH_ATTN_EXT`: `softmax(scale * q k^T + mask) v`, without ever holding all the scores.
//!
//! The heads that share a key head and a value head form a *group*. A group's queries are numbered by token, then by
//! head, so that neighbours have the same mask. A task takes a run of them through a run of keys.

mod cache;
mod division;
mod indexer;
mod mask;
mod problem;
mod result;
mod task;

use crate::{Context, Error, Node, Op, Result};
use division::Division;
use mask::Mask;
use problem::Problem;
use result::Results;

pub(crate) const OPS: &[Op] =
    &[Op::new(c"FLASH_ATTN_EXT", 8, 6, check, run), Op::new(c"LIGHTNING_INDEXER", 4, 0, indexer::check, indexer::run)];

fn check(node: &Node) -> Result {
    Problem::new(node).map(drop)
}

fn run(node: &Node, context: &Context) -> Result {
    if context.in_place {
        return Err(Error::Invalid("the result of attention overlaps a source"));
    }
    let problem = Problem::new(node)?;
    let mask = Mask::new(&problem, context)?;
    let division = Division::new(&problem, mask.keys_in_use(), context.threads());
    let results = Results::new(&problem, &division, context)?;
    context.tasks(division.tasks(), |index, scratch| {
        let task = division.task(index);
        task::run(&problem, &mask, &division, &task, &results, context, scratch)?;
        results.merge_if_last(&task, context, scratch)
    })?;
    results.merge_the_rest(context)
}
