//! ollama's fork.

use super::mock::{self, Build, OLDEST, OLLAMA, word};
use super::session::{F32, I32, Session, floats, leaf, log, node, noise, unary};
use crate::ggml::types::Handle;
use crate::ggml::types::status::{ABORTED, SUCCESS};
use ggml_fat_platform::ram;

#[test]
fn an_earlier_fork_or_one_with_other_tables_is_refused() {
    let refusal = |build: Build| build.host().err().unwrap();
    assert!(refusal(Build { markers: &OLLAMA.markers[..1], ..OLLAMA }).contains("ollama before 0.13.5"));
    assert!(refusal(Build { markers: &OLLAMA.markers[1..], ..OLLAMA }).contains("cannot be read"));
    for (added, what) in [([4, 1, 4], "backend table"), ([3, 0, 4], "device table"), ([3, 1, 5], "properties")] {
        assert!(refusal(Build { added, ..OLLAMA }).contains(what), "{what}");
    }
}

#[test]
fn the_tables_are_the_forks() {
    let session = Session::new(OLLAMA);
    assert_eq!([15, 16, 17].map(|index| word::<usize>(session.backend, index)), [0; 3]);
    assert_eq!(word::<Handle>(session.backend, 18), session.device);
    assert_eq!((word::<usize>(session.device, 15), word::<Handle>(session.device, 16)), (0, session.registry));
    let mut properties = [0_usize; 11];
    word::<extern "C" fn(Handle, &mut [usize; 11])>(session.device, 4)(session.device, &mut properties);
    assert!((1..=ram::total()).contains(&properties[2]));
    assert_eq!(properties[3..], [0, ram::total(), 0, 0, 1 << 16, 0, 0, 0]);
}

#[test]
fn what_its_own_functions_write_into_the_context_is_obeyed() {
    extern "C" fn is_set(flag: &bool) -> bool {
        *flag
    }
    let guid = |session: &Session| word::<&[u8; 16]>(session.backend, 0)[..4].to_vec();
    let session = Session::new(OLLAMA);
    assert_eq!(guid(&session), [0xaa, 0x67, 0xc7, 0x43]);
    assert_ne!(guid(&Session::new(OLDEST)), guid(&session));

    let context: *mut usize = word(session.backend, 19);
    let asked = |threads: i32| {
        unsafe { context.cast::<i32>().write(threads) };
        session.parallel_calls()
    };
    assert_eq!((asked(1), session.parallel_calls()), (vec![(0, 1)], vec![(0, 1)]));
    let many = asked(999);
    assert!(log()[0].starts_with("999 threads asked for"));
    session.set_threads(999);
    assert_eq!(session.parallel_calls(), many);

    for (flag, status) in [(&true, ABORTED), (&false, SUCCESS)] {
        unsafe { context.add(4).cast::<[*const (); 2]>().write([is_set as _, std::ptr::from_ref(flag).cast()]) };
        let first = unary(c"NEG", noise([4, 1, 1, 1]));
        assert_eq!(session.compute(&[first, node(c"MUL_MAT", [1; 4], &[first, first])]), status);
    }
}

#[test]
fn pairs_that_no_section_takes_follow_the_first_position() {
    // With a base of 1, each of the six pairs turns by its position, in radians.
    let (x, positions) = ([[1_f32; 6], [0.0; 6]].concat(), [1, 2, 3, 4]);
    for (build, followed) in [(OLDEST, [1, 2, 3, 4, 2, 4]), (OLLAMA, [1, 2, 3, 1, 2, 1])] {
        let sources = [leaf(F32, [12, 1, 1, 1], &x), leaf(I32, [4, 1, 1, 1], &positions)];
        let (rope, one) = (node(c"ROPE", [12, 1, 1, 1], &sources), 1_f32.to_bits() as i32);
        rope.params[..15].copy_from_slice(&[0, 12, 40, 0, 0, one, one, 0, one, 0, 0, 1, 2, 1, 2]);
        assert_eq!(Session::new(build).compute(&[rope]), SUCCESS, "{:?}", log());
        let expected = [followed.map(|at| (at as f32).cos()), followed.map(|at| (at as f32).sin())].concat();
        assert!(floats(rope).iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{:?}", floats(rope));
    }
}

#[test]
fn integers_are_sorted_exactly() {
    let values = leaf(I32, [6, 1, 1, 1], &[i32::MAX, -3, i32::MAX - 1, i32::MIN, 0, -3]);
    for (order, expected) in [(0, [3, 1, 5, 4, 2, 0]), (1, [0, 2, 4, 1, 5, 3])] {
        let (sorted, mut found) = (mock::tensor(c"ARGSORT", I32, values.ne, &[values]), [9_i32; 6]);
        (sorted.data, sorted.params[0]) = (found.as_mut_ptr().cast(), order);
        assert_eq!(Session::new(OLLAMA).compute(&[sorted]), SUCCESS, "{:?}", log());
        assert_eq!(found, expected);
    }
}
