//! What would make a profiled run faster.

use super::{Bound, Phase, Profile, Share, parts};

/// The least share of the time for which anything is advised.
const WORTHWHILE: f64 = 0.2;

/// What the stages have in common, as shares of their time.
#[derive(Default)]
pub(super) struct Habits {
    pub float_weights: f64,
    pub spelled_attention: f64,
    pub float_cache: f64,
}

pub(super) fn advise(profile: &Profile, habits: &Habits, cores: usize) -> Vec<String> {
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let share_of =
        |rows: &mut dyn Iterator<Item = &Share>| rows.map(|row| row.seconds).sum::<f64>() / profile.computing;
    let rows = |wanted: Phase| profile.phases.iter().filter(move |it| it.0 == wanted).flat_map(|(_, _, rows)| rows);
    let of_weights = |row: &&Share| row.name != parts::CACHE;
    let near =
        |bound: Bound, least: f64| move |row: &&Share| row.limit.is_some_and(|it| it.0 == bound && it.1 >= least);
    let mut advice = Vec::new();
    let mut add = |share: f64, text: &str| {
        advice.extend((share >= WORTHWHILE).then(|| (share, text.replace('#', &percent(share)))));
    };

    add(
        share_of(&mut rows(Phase::Generation).filter(of_weights).filter(near(Bound::Memory, 0.6))),
        "# of the computing waits for weights to come from memory. A smaller quantisation, several sequences at once (-np) \
         or a draft model (-md) would help.",
    );
    add(
        share_of(&mut rows(Phase::Prompts).filter(near(Bound::Arithmetic, 0.4))),
        "# of the computing is arithmetic on prompts. More cores, a GPU, or reusing a prompt's cache would help.",
    );
    add(
        habits.float_weights,
        "# of the computing is on weights that are floats. A quantised model, such as Q8_0, would help.",
    );
    add(habits.spelled_attention, "# of the computing is attention that is not flash attention. Try -fa on.");
    add(
        habits.float_cache,
        "# of the computing reads the cache while generating. Try a shorter context, or -ctk q8_0 -ctv q8_0.",
    );
    let is_far = |row: &&Share| row.multiplies && row.limit.is_some_and(|(_, share)| share < 0.2);
    add(
        share_of(&mut profile.phases.iter().flat_map(|(_, _, rows)| rows).filter(is_far)),
        "# of the computing is far from either limit. The matrices may be too small, the machine busy, or the model still \
         coming from the disk.",
    );
    add(
        1.0 - profile.computing / profile.elapsed,
        "# of the run was outside the CPU backend: starting, loading, sampling, a GPU, or waiting for input.",
    );
    advice.sort_by(|a, b| b.0.total_cmp(&a.0));
    let threads = profile.threads;
    let idle = (threads < cores).then(|| format!("It used {threads} of {cores} cores. Try -t {cores}."));
    idle.into_iter().chain(advice.into_iter().map(|(_, text)| text)).collect()
}
