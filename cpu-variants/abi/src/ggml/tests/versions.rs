//! Which hosts are served.

use super::mock::{Build, NEWEST, OLDEST, word};
use super::session::{F32, Session, floats, leaf, unary};

#[test]
fn hosts_outside_the_range_are_refused_with_the_reason() {
    for (version, reason) in
        [(c"0.9.3", "the oldest"), (c"0.0.6100", "the oldest"), (c"2.0.0", "up to 1.x"), (c"b7", "read")]
    {
        let refusal = Build { version, ..NEWEST }.host().err().unwrap();
        assert!(refusal.contains(version.to_str().unwrap()) && refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn only_a_later_minor_version_gets_a_warning() {
    for (version, warned) in [(c"0.29.0", false), (c"1.1.9", false), (c"1.2.0", true), (c"1.10.0-dev", true)] {
        assert_eq!(Build { version, ..NEWEST }.host().unwrap().warning().is_some(), warned, "{version:?}");
    }
}

#[test]
fn a_layout_that_moved_without_its_marker_is_refused() {
    let later = Build { version: c"1.2.0", ..NEWEST };
    assert!(Build { compute_word: 14, ..later }.host().err().unwrap().contains("backend table"));
    assert!(Build { compute_word: 13, ..OLDEST }.host().err().unwrap().contains("backend table"));
    assert!(Build { name_shift: 8, ..later }.host().err().unwrap().contains("its tensor"));
}

#[test]
fn each_host_gets_its_own_tables_and_its_own_rule_for_unflagged_nodes() {
    for (build, api_version, unflagged) in [(OLDEST, 2, [1.0, 0.0]), (NEWEST, 3, [0.0; 2])] {
        let session = Session::new(build);
        let first = unary(c"NEG", leaf(F32, [2, 1, 1, 1], &[-1_f32, 2.0]));
        let second = unary(c"RELU", first);
        second.flags = 0;
        assert_eq!(word::<i32>(session.registry, 0), api_version);
        assert_eq!(session.compute(&[first, second]), 0);
        assert_eq!((floats(first), floats(second)), (vec![1.0, -2.0], unflagged.to_vec()));
    }
}
