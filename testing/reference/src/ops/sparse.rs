//! Choosing the keys of sparse attention.

use super::softmax::fill_mask;
use crate::compare::Tolerance;
use crate::fill::Input;
use crate::job::{Job, dot, sum};
use crate::operator::Operator;
use crate::validate::Shape;
use crate::{Case, Expected};

const MASK: Input = Input::Rows(|_, random, [query, ..], row| fill_mask(random, query, row.len() / 4, row));

pub const OPERATORS: &[Operator] = &[
    Operator::new("LIGHTNING_INDEXER", "q k weights mask", indexer_shape, indexer)
        .input(|_, source| if source == 3 { MASK } else { Input::UNIT })
        .tolerance(|_| Tolerance::Sums(1e-6)),
    Operator::new("TOP_K_MASK", "mask top_k:i score? blocks:i? extra:i?", top_k_mask_shape, top_k_mask)
        .input(|case, source| match source {
            0 | 2 => MASK,
            // A few are out of range on either side.
            1 => Input::Index(-1, picks(case) + 1),
            _ => Input::Index(-1, case.dst.ne[0] + 1),
        })
        .exact(),
];

fn indexer_shape(case: &Case) -> Shape {
    let ([size, heads, tokens, streams], keys) = (case.ne(0), case.ne(1)[2]);
    case.need_shape(1, [size, 1, keys, streams])?;
    case.need_shape(2, [heads, tokens, 1, streams])?;
    case.need_shape(3, [keys, tokens, 1, case.ne(3)[3]])?;
    case.need_repeats(3, [keys, tokens, 1, streams])?;
    Ok([keys, tokens, 1, streams])
}

fn indexer(job: &Job) -> Expected {
    let [q, k, weights, mask] = job.sources();
    job.each_row(|[token, _, stream]| {
        let heads: Vec<_> = (0..job.ne(0)[1]).map(|head| q.row([head, token, stream])).collect();
        let weights = weights.row([token, 0, stream]);
        let score = |key: usize| {
            let k = k.row([0, key, stream]);
            sum(heads.len(), |h| weights[h] * dot(&heads[h], &k).max(0.0)) + mask.repeated([key, token, 0, stream])
        };
        (0..job.dst.ne[0]).map(score).collect()
    })
}

/// How many things there are to pick from: scores, blocks or cells.
fn picks(case: &Case) -> usize {
    case.src[2].map(|score| score.ne[0]).or(case.src[3].map(|blocks| blocks.ne[1])).unwrap_or(case.ne(0)[0])
}

fn top_k_mask_shape(case: &Case) -> Shape {
    let [_, ne1, ne2, ne3] = case.ne(1);
    let any_rows = |source: usize| case.src[source].map_or(0, |source| source.ne[0]);
    case.need_repeats(0, [any_rows(0), ne1, ne2, ne3])?;
    case.need_shape(2, [any_rows(2), ne1, ne2, ne3])?;
    case.need_shape(3, [any_rows(3), picks(case), 1, 1])?;
    case.need_shape(4, [any_rows(4), ne1, ne2, ne3])?;
    Ok([any_rows(0), ne1, ne2, ne3])
}

/// Keeps the mask at the extra cells, and at the cells of each pick whose score is not minus infinity.
fn top_k_mask(job: &Job) -> Expected {
    job.each_row(|row @ [i1, i2, i3]| {
        let mut cells = job.views[4].map_or_else(Vec::new, |extra| extra.row(row));
        for pick in job.view(1).row(row).into_iter().filter(|pick| (0.0..picks(job) as f64).contains(pick)) {
            if job.views[2].is_none_or(|score| score.at([pick as usize, i1, i2, i3]) > f64::NEG_INFINITY) {
                cells.extend(job.views[3].map_or(vec![pick], |blocks| blocks.row([pick as usize, 0, 0])));
            }
        }
        let mut masked = vec![f64::NEG_INFINITY; job.dst.ne[0]];
        for cell in cells.into_iter().filter(|cell| (0.0..job.dst.ne[0] as f64).contains(cell)) {
            masked[cell as usize] = job.view(0).repeated([cell as usize, i1, i2, i3]);
        }
        masked
    })
}
