//! Putting off a gather, and finding a result's readers.

use super::mock::OLDEST;
use super::session::{I32, leaf, node, noise};
use crate::ggml::Host;
use crate::ggml::ahead::Reordered;
use crate::ggml::buffers::Usage;
use crate::ggml::types::Tensor;
use crate::ggml::uses::Uses;
use std::ptr;

const LEN: i64 = 32 << 10;
const NE: [i64; 4] = [LEN, 1, 1, 1];

/// Results are in the graph allocator's memory, and leaves in a cache.
fn is_for(_: &Host, tensor: &Tensor, usage: Usage) -> bool {
    matches!(usage, Usage::Compute) && tensor.owner().source(0).is_some()
}

fn view(source: &'static Tensor, first: i64, len: i64) -> &'static mut Tensor {
    let view = node(c"VIEW", [len, 1, 1, 1], &[source]);
    (view.view_src, view.data) = (source.owner(), source.data.wrapping_byte_add(4 * first as usize));
    view
}

fn square(source: &Tensor) -> &'static Tensor {
    node(c"SQR", source.ne, &[source])
}

/// Runs `work` on a graph. The counts also have the uses of some nodes of a `later` graph.
fn with_graph<R>(
    graph: &[&'static Tensor],
    later: &[&'static Tensor],
    work: impl FnOnce(Reordered<'static, '_, std::vec::IntoIter<&'static Tensor>>, &Uses) -> R,
) -> R {
    let all = || graph.iter().chain(later);
    let tensors: Vec<_> = all().map(|&tensor| ptr::from_ref(tensor)).collect();
    let count = |tensor: &*const Tensor| all().flat_map(|node| node.src).filter(|read| read == tensor).count() as i32;
    let counts: Vec<_> = tensors.iter().map(count).collect();
    let (host, nodes) = (OLDEST.host().unwrap(), graph.to_vec());
    let uses = Uses { counts: &counts, taken: &[u32::MAX], tensors: &tensors, previous: None };
    work(Reordered::new(&host, is_for, nodes.into_iter(), true), &uses)
}

/// Where the first node ends up, and whether only the node after it reads it. The others keep their order.
fn place_of_first(graph: &[&'static Tensor], later: &[&'static Tensor]) -> (usize, bool) {
    let mut order: Vec<_> =
        with_graph(graph, later, |mut nodes, uses| std::iter::from_fn(|| nodes.next(Some(uses))).collect());
    let place = order.iter().position(|(node, _)| ptr::eq(*node, graph[0])).unwrap();
    let (_, has_one_reader) = order.remove(place);
    assert!(order.iter().map(|(node, _)| ptr::from_ref(*node)).eq(graph[1..].iter().map(|&node| ptr::from_ref(node))));
    (place, has_one_reader)
}

#[test]
fn a_gather_from_a_cache_waits_for_its_reader_unless_its_sources_change() {
    let (cache, indices) = (noise(NE), leaf(I32, [1; 4], &[0_i32]));
    let gather: &Tensor = node(c"GET_ROWS", NE, &[cache, indices]);
    let (all, none): (&Tensor, &Tensor) = (view(gather, 0, LEN), view(gather, LEN, 0));
    let (other, reader) = (square(noise(NE)), square(all));
    assert_eq!(place_of_first(&[gather, all, none, other, reader], &[]), (3, true));
    assert_eq!(place_of_first(&[gather, all, other, reader, square(all)], &[]), (2, false));
    assert_eq!(place_of_first(&[gather, all, other, reader], &[square(gather)]), (2, false));
    assert_eq!(place_of_first(&[gather, other], &[]), (1, false));
    for source in [cache, indices] {
        let overwrites = node(c"SQR", [1; 4], &[noise([1; 4])]);
        overwrites.data = source.data;
        assert_eq!(place_of_first(&[gather, all, other, overwrites, reader], &[]), (2, false));
    }
    let of_a_result = node(c"GET_ROWS", NE, &[other, indices]);
    assert_eq!(place_of_first(&[of_a_result, square(cache), square(of_a_result)], &[]), (0, false));
}

#[test]
fn readers_are_counted_through_views_from_an_offset_on() {
    let result = square(noise(NE));
    let (start, end): (&Tensor, &Tensor) = (view(result, 0, 8), view(result, 8, 8));
    let readers = |graph: &[&'static Tensor], later: &[&'static Tensor], offset| {
        with_graph(&[&[result], graph].concat(), later, |mut nodes, uses| {
            nodes.next(None);
            nodes.readers(uses, result, offset)
        })
    };
    let graph = [end, square(end), square(noise(NE)), start, square(start)];
    assert_eq!([0, 28, 32].map(|offset| readers(&graph, &[], offset)), [3, 3, 1]);
    assert_eq!([start, end, result].map(|read| readers(&graph, &[square(read)], 32)), [1, 0, 0]);
    let output = view(result, 8, 8);
    output.flags |= Tensor::OUTPUT;
    assert_eq!(readers(&[output, square(output)], &[], 0), 0);
}
