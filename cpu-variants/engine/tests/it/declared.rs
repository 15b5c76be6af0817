//! The manual's table of rounding is what the micro-kernels declare.

use crate::harness::{matrix_tiers, tiers};
use ggml_fat_engine::Kernels;
use ggml_fat_reference::DType;

/// The rows of one tier, which goes by `label`: one for each micro-kernel and way to round.
fn rows(label: &str, kernels: &dyn Kernels) -> Vec<String> {
    let types = || DType::ALL.iter().copied().filter(|dtype| !dtype.is_integer() && *dtype != DType::F64);
    let mut kinds: Vec<(String, Vec<&str>)> = Vec::new();
    for (dtype, layout) in types().flat_map(|dtype| kernels.layouts(dtype).into_iter().map(move |it| (dtype, it))) {
        let kind = format!("| {label} | `{}` | {} | {} |", layout.name, layout.rounding[0], layout.rounding[1]);
        match kinds.iter_mut().find(|(other, _)| *other == kind) {
            Some((_, names)) => names.push(dtype.name()),
            None => kinds.push((kind, vec![dtype.name()])),
        }
    }
    kinds.sort();
    let list = |names: Vec<&str>| if names.len() == types().count() { "any".to_owned() } else { names.join(", ") };
    kinds.into_iter().map(|(kind, names)| format!("{kind} {} |", list(names))).collect()
}

#[test]
fn the_manual_has_what_each_micro_kernel_declares() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/kernels.md")).unwrap();
    // The portable tier has zen4's micro-kernels, whatever the CPU.
    let labelled = |kernels: &'static dyn Kernels| match (kernels.tier(), kernels.has_matrix_unit()) {
        ("portable", true) => rows("zen4", kernels),
        (name @ ("x64" | "haswell"), _) => rows(name, kernels),
        _ => Vec::new(),
    };
    let declared: Vec<_> = matrix_tiers().into_iter().chain(tiers()).flat_map(labelled).collect();
    let is_whole = declared.iter().all(|row| manual.lines().any(|line| line == row));
    assert!(is_whole, "docs/kernels.md needs these rows:\n{}", declared.join("\n"));
}
