//! Whether a binary's instructions are ones that its CPUs have.

use super::built_in::{BuiltIn, tier_of_token};
use super::code::{Code, Function, Instruction, Use};
use super::{Check, Notes};
use crate::text;
use ggml_fat_tiers::{Arch, Tier};
use std::collections::BTreeSet;

/// How many functions a finding names.
const EXAMPLES: usize = 3;

/// Which instructions a function may hold.
#[derive(Clone, Copy)]
struct Limit {
    tier: &'static Tier,
    /// Also allow what C compilers take for granted with the tier's features, and every such CPU has.
    with_companions: bool,
}

impl Limit {
    fn baseline(arch: Arch) -> Self {
        Self { tier: Tier::baseline(arch), with_companions: false }
    }

    fn allows(self, used: Use) -> bool {
        match used.instruction {
            Instruction::X86_64(feature, mnemonic) => {
                super::x86_64::is_within(feature, mnemonic, self.tier, self.with_companions)
            }
            Instruction::Aarch64(extension, _) => extension.is_within(self.tier, self.with_companions),
        }
    }

    /// The functions that exceed it, each with its first such instruction.
    fn exceeded_by(self, code: &Code, include: impl Fn(u64, &Function) -> bool) -> Vec<String> {
        let describe = |(&start, function): (&u64, &Function)| {
            let first = function.uses.iter().find(|&&used| !self.allows(used))?;
            let beyond = function.uses.iter().filter(|used| used.address == first.address && !self.allows(**used));
            let features = text::list(beyond.map(|used| used.instruction.extension()));
            let instruction =
                format!("{} ({features}) at {:#x}", first.instruction.name(), first.address).to_lowercase();
            Some(format!("{instruction} in {}", label(start, function)))
        };
        code.functions.iter().filter(|&(&start, function)| include(start, function)).filter_map(describe).collect()
    }
}

fn label(start: u64, function: &Function) -> String {
    if function.name.is_empty() { format!("the function at {start:#x}") } else { format!("{:.120}", function.name) }
}

fn examples(all: &[String]) -> String {
    let more = all.len().saturating_sub(EXAMPLES);
    let tail = if more == 0 { String::new() } else { format!("; and {more} more") };
    all[..all.len() - more].join("; ") + &tail
}

fn report(notes: &mut Notes, check: Check, what: &str, functions: &[String]) {
    if !functions.is_empty() {
        notes.error(check, format!("{what}: {}", examples(functions)));
    }
}

/// Checks anyone's variant: all of it stays within its tier, and what runs on every CPU stays within the baseline.
pub fn check_variant(notes: &mut Notes, code: &Code, tier: &'static Tier, is_ours: bool) {
    let within = |tier, extended: bool| {
        let include = |_, function: &Function| !is_guarded(function) && extended == (is_ours && may_extend(function));
        Limit { tier, with_companions: !is_ours }.exceeded_by(code, include)
    };
    let beyond = [within(tier, false), within(tier.extended(), true)].concat();
    report(notes, Check::BeyondTier, &format!("has instructions beyond {tier}"), &beyond);
    if tier == Tier::baseline(code.arch) {
        return;
    }
    let everywhere = code.reached_from(code.named("ggml_backend_score").chain(code.start_up.iter().copied()));
    let beyond = Limit::baseline(code.arch)
        .exceeded_by(code, |start, function| everywhere.contains(&start) && !is_guarded(function));
    report(
        notes,
        Check::Baseline,
        "exceeds the baseline in opening, scoring or closing, which every CPU runs",
        &beyond,
    );
    if is_ours {
        check_ours(notes, code, &everywhere);
        check_gain(notes, code, tier);
    }
}

/// Checks our library of several tiers: each one's code stays within it, and the rest within the baseline.
pub fn check_single(notes: &mut Notes, code: &Code) {
    check_entries(notes, code);
    check_ours(notes, code, &BTreeSet::new());
}

/// The tier that one of our entry points was compiled for, which its name gives.
fn tier_of_entry(function: &Function, arch: Arch) -> Option<&'static Tier> {
    if function.name.contains("::extended_tier_entry") {
        return Tier::ours(arch).iter().find(|tier| tier.extended() != **tier).map(|tier| tier.extended());
    }
    tier_of_token(function.name.split_once("::tier_entry")?.0.rsplit("::").next()?.trim_end_matches('>'), arch)
}

fn check_entries(notes: &mut Notes, code: &Code) {
    let tier = |function: &Function| tier_of_entry(function, code.arch).unwrap_or(Tier::baseline(code.arch));
    let mut tiers: Vec<_> = code.functions.values().filter(|function| is_entry(function)).map(tier).collect();
    tiers.sort_by_key(|tier| (tier.score(), tier.features.iter().count()));
    tiers.dedup();
    for its in tiers {
        let limit = Limit { tier: its, with_companions: false };
        let beyond = limit.exceeded_by(code, |_, function| is_entry(function) && tier(function) == its);
        report(notes, Check::BeyondTier, &format!("has instructions beyond {its} in that tier's code"), &beyond);
    }
}

fn is_entry(function: &Function) -> bool {
    function.name.contains("tier_entry")
}

/// Whether a function of ours is entered only once a matrix unit is granted, as far as its name can tell.
fn may_extend(function: &Function) -> bool {
    function.name.contains("extended_tier_entry") || function.name.is_empty()
}

/// An intrinsic has a body of its own only if some caller was compiled without its features.
fn is_stray_intrinsic(function: &Function) -> bool {
    function.name.contains("core_arch::")
        && function.uses.iter().any(|&used| !Limit::baseline(used.instruction.arch()).allows(used))
}

/// A runtime's own routines, which run only after it has asked the CPU. Rust's are those for `fma` and, since MinGW's
/// linker keeps all of the standard library, its search for bytes.
fn is_guarded(function: &Function) -> bool {
    let name = function.name.trim_start_matches('<');
    function.dispatches
        || name.starts_with("compiler_builtins::") && name.contains("_with_fma")
        || name.starts_with("memchr::arch::x86_64::avx2::")
}

fn check_ours(notes: &mut Notes, code: &Code, reported: &BTreeSet<u64>) {
    if code.functions.values().all(|function| !function.name.contains("::")) && !code.functions.values().any(is_entry) {
        notes.warning(Check::Baseline, "has no names for its tier's entry points, so nothing proves the rest baseline");
    } else {
        let outside = Limit::baseline(code.arch).exceeded_by(code, |start, function| {
            !(is_entry(function) || is_stray_intrinsic(function) || is_guarded(function) || reported.contains(&start))
        });
        report(notes, Check::Baseline, "exceeds the baseline outside the tier's entry points", &outside);
    }

    let stray = |address: &u64| code.functions.get(address).filter(|function| is_stray_intrinsic(function));
    let call = |(&start, function): (&u64, &Function)| {
        let intrinsic = function.calls.iter().chain(&function.mentions).find_map(stray)?;
        Some(format!("{} calls {}", label(start, function), intrinsic.name.rsplit("::").next()?))
    };
    let mut lost: Vec<_> = code.functions.iter().filter(|(_, f)| !is_stray_intrinsic(f)).filter_map(call).collect();
    if lost.is_empty() {
        lost.extend(code.functions.values().filter(|f| is_stray_intrinsic(f)).map(|f| f.name.clone()));
    }
    if !lost.is_empty() {
        notes.warning(Check::LostFeatures, format!("has kernels that lost their features: {}", examples(&lost)));
    }
}

fn check_gain(notes: &mut Notes, code: &Code, tier: &'static Tier) {
    let below = Tier::ours(code.arch).iter().filter(|lower| **lower != tier && tier.features.contains(lower.features));
    let own: Vec<_> = tier.features.iter().filter(|&new| !below.clone().any(|lower| lower.features.has(new))).collect();
    let mut used = code.functions.values().flat_map(|f| &f.uses).filter_map(|used| used.instruction.feature());
    if !used.any(|feature| own.contains(&feature)) {
        let own = text::list(own);
        notes.warning(Check::OwnInstructions, format!("uses none of {own}, so it gains nothing over a lower tier"));
    }
}

/// Whether ggml's products are there by name, and within the baseline. A program may have wider code that it guards.
fn is_ggml_portable(code: &Code) -> bool {
    let is_product = |function: &Function| function.name.starts_with("ggml_vec_dot_");
    code.functions.values().any(is_product)
        && Limit::baseline(code.arch).exceeded_by(code, |_, function| is_product(function)).is_empty()
}

/// Checks a binary that every CPU runs. One that asks the CPU for its features may use more, though not on its way in.
pub fn check_app(notes: &mut Notes, mut code: Code, built_in: &BuiltIn) {
    const ADVICE: &str = "was it built with -march=native? If it is loaded only where it can run, list it under \
                          self-dispatching";
    let has_nameless_tiers = !built_in.tiers.is_empty() && !code.functions.values().any(is_entry);
    if !built_in.tiers.is_empty() {
        check_entries(notes, &code);
        code.functions.retain(|_, function| !is_entry(function));
    }
    let code = &code;
    let beyond = Limit::baseline(code.arch).exceeded_by(code, |_, function| !function.is_garbled);
    if beyond.is_empty() {
        return;
    }
    if built_in.upstream && !is_ggml_portable(code) {
        let what = format!(
            "has ggml's own CPU backend in it, built for one kind of CPU alone: {}; configure the app's build with \
             -DCMAKE_PROJECT_INCLUDE=$(ggml-fat cmake)",
            examples(&beyond)
        );
        return notes.error(Check::NativeBuild, what);
    }
    if !code.asks_runtime && !code.functions.values().any(Function::asks_cpu) {
        let what = format!("exceeds the baseline and never asks the CPU: {}; {ADVICE}", examples(&beyond));
        return notes.error(Check::NativeBuild, what);
    }
    let first: BTreeSet<u64> = code.named("main").chain(code.start_up.iter().copied()).collect();
    let unguarded = Limit::baseline(code.arch).exceeded_by(code, |start, f| first.contains(&start) && !f.asks_cpu());
    let sign = match code.arch {
        Arch::X86_64 => code.is_mostly_avx().then_some("most of its vector code is AVX"),
        Arch::Aarch64 => code.is_mostly_lse().then_some("most of its atomic operations need LSE"),
    };
    if !unguarded.is_empty() {
        notes.error(
            Check::NativeBuild,
            format!("exceeds the baseline as it starts: {}; {ADVICE}", examples(&unguarded)),
        );
    } else if let Some(sign) = sign.filter(|_| !has_nameless_tiers) {
        let what = format!("asks the CPU, but {sign}: {}; {ADVICE}", examples(&beyond));
        notes.warning(Check::NativeBuild, what);
    }
}
