//! Which results a fusion may leave unwritten.

use super::session::{node, noise};
use crate::ggml::types::Tensor;
use crate::ggml::uses::Uses;
use std::ptr;

const NE: [i64; 4] = [4, 1, 1, 1];

/// A view, or a node that works in place: the two differ only in whether they are computed.
fn over(source: &'static Tensor) -> &'static mut Tensor {
    let view = node(c"VIEW", NE, &[source]);
    view.view_src = if source.view_src.is_null() { source } else { source.view_src };
    view
}

/// What each of `computed` is told, in a graph that also has `others`. The set is full, so any slot may hold any tensor.
fn consuming(computed: &[&'static Tensor], others: &[&'static Tensor]) -> Vec<bool> {
    let tensors: Vec<_> = computed.iter().chain(others).map(|&tensor| ptr::from_ref(tensor)).collect();
    let readers =
        |tensor| computed.iter().chain(others).flat_map(|node| node.src).filter(|read| read == tensor).count();
    let counts: Vec<_> = tensors.iter().map(|tensor| readers(tensor) as i32).collect();
    let mut uses = Uses { counts: &counts, taken: &[u32::MAX], tensors: &tensors, previous: None };
    computed.iter().map(|node| uses.consumes(node, node.buffer.is_null())).collect()
}

#[test]
fn a_result_is_consumed_through_views_and_in_place() {
    let first = node(c"SQR", NE, &[noise(NE)]);
    let view = over(first);
    let second = over(view);
    let third = node(c"MUL_MAT", NE, &[noise(NE), second]);
    assert_eq!(consuming(&[first, second, third], &[view]), [false, true, true]);
    assert!(!Uses { previous: Some(first), ..Uses::default() }.consumes(second, true));
}

#[test]
fn an_output_or_a_result_with_another_reader_is_not() {
    for (output, read) in [(None, Some(0)), (None, Some(1)), (Some(0), None), (Some(1), None)] {
        let flags = |index| if output == Some(index) { Tensor::OUTPUT } else { 0 };
        let first = node(c"SQR", NE, &[noise(NE)]);
        first.flags |= flags(0);
        let view = over(first);
        view.flags |= flags(1);
        let (both, second): ([&Tensor; 2], _) = ([first, view], node(c"SQR", NE, &[view]));
        let elsewhere = node(c"SQR", NE, &[read.map_or_else(|| noise(NE), |index: usize| both[index])]);
        assert_eq!(consuming(&[first, second], &[view, elsewhere]), [false, false]);
    }
}

#[test]
fn nor_is_one_that_has_memory_of_its_own() {
    let first = node(c"SQR", NE, &[noise(NE)]);
    first.buffer = ptr::dangling_mut();
    assert_eq!(consuming(&[first, node(c"SQR", NE, &[first])], &[]), [false, false]);
}

#[test]
fn nor_is_one_that_was_written_into_another_tensor() {
    let first = over(noise(NE));
    assert_eq!(consuming(&[first, node(c"SQR", NE, &[first])], &[]), [false, false]);
}
