//! What stays mapped, and what is left behind.

use crate::support::{BUILT, Folder, compile, run, says};
use ggml_fat_loader::{Cpu, DType, Loader};
use ggml_fat_needs::needs;
use ggml_fat_tiers::OURS;
use std::fs;
use std::process::Command;

/// Opens, scores and closes every variant, and gives the scores.
fn scores(emulator: &[&str], rounds: u32) -> Vec<u32> {
    let folder = Folder::of(&[]);
    let program = folder.path().join("score");
    compile("score.c", &program, &[]);
    let mut command = Command::new("env");
    command.args(emulator).arg(program).arg(rounds.to_string());
    let output = run(command.args(OURS.iter().map(|tier| BUILT.join(tier.file_name()))));
    output.lines().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect()
}

#[test]
fn scoring_survives_a_thousand_short_lived_threads() {
    let expected: Vec<_> = OURS.iter().map(|tier| if Cpu::current().runs(tier) { tier.score() } else { 0 }).collect();
    assert_eq!(scores(&[], 1000), expected);
}

#[needs("qemu-x86_64")]
#[test]
fn open_score_and_close_are_baseline() {
    assert_eq!(scores(&["qemu-x86_64", "-cpu", "qemu64,-sse3"], 3), [1, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn the_winner_is_mapped_for_as_long_as_it_is_used() {
    let folder = Folder::of(&[]).ours("x64", &[]).ours("sse42", &[]);
    let mapped = |tier| fs::read_to_string("/proc/self/maps").unwrap().contains(folder.file(tier).to_str().unwrap());
    let context = folder.loader().load().unwrap().variant.context(1).unwrap();
    assert_eq!((mapped("sse42"), mapped("x64")), (true, false));
    drop(context);
    assert!(!mapped("sse42"));
}

#[test]
fn many_threads_load_compute_and_close_at_once() {
    let folder = Folder::of(&["x64", "sse42"]);
    let round = |loader: &Loader| {
        let mut context = loader.load().unwrap().variant.context(2).unwrap();
        let mut half = [0; 2];
        context.quantize(DType::F16, &[1.0], &mut half).unwrap();
        assert_eq!(half, [0x00, 0x3c]);
        says(loader.probe().unwrap(), "selected: sse42");
    };
    std::thread::scope(|scope| {
        for _ in 0..7 {
            scope.spawn(|| (0..50).for_each(|_| round(&folder.loader())));
        }
        scope.spawn(|| (0..3).for_each(|_| round(&folder.loader().trial(Loader::TRIAL_LIMIT))));
    });
}
