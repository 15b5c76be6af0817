//! The built-in cases.

mod attention;
mod build;
mod elementwise;
mod images;
mod layout;
mod matmul;
mod rows;
mod sequences;

use crate::Case;
use build::Draft;
use std::collections::HashSet;

/// Which of the built-in cases to take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Profile {
    /// Every operator and type, with tails, strides, broadcasting, results in place and extreme values.
    #[default]
    Full,
    /// A part of them that is cheap enough for an emulator, yet has every operator, weight type and kind of kernel.
    Small,
}

impl Profile {
    /// The name that the command line uses.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Small => "small",
        }
    }

    /// Finds a profile by name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Full, Self::Small].into_iter().find(|profile| profile.name().eq_ignore_ascii_case(name))
    }
}

/// The cases of a profile, all different, in a fixed order that keeps each operator's together.
pub fn builtin_cases(profile: Profile) -> Vec<Case> {
    let mut suite = Suite { profile, cases: Vec::new(), operators: HashSet::new() };
    for family in [elementwise::add, layout::add, rows::add, matmul::add, attention::add, images::add, sequences::add] {
        family(&mut suite);
    }
    let mut seen = HashSet::new();
    suite.cases.retain(|case| seen.insert(case.clone()));
    suite.cases.sort_by(|a, b| a.op.cmp(&b.op));
    suite.cases
}

struct Suite {
    profile: Profile,
    cases: Vec<Case>,
    operators: HashSet<String>,
}

impl Suite {
    /// Adds a case to the full profile. An operator's first case also goes to the small one.
    fn add(&mut self, draft: Draft) {
        self.add_small_if(false, draft);
    }

    /// Adds a case to both profiles.
    fn add_small(&mut self, draft: Draft) {
        self.add_small_if(true, draft);
    }

    fn add_small_if(&mut self, small: bool, draft: Draft) {
        let first = self.operators.insert(draft.op().to_owned());
        if small || first || self.profile == Profile::Full {
            self.cases.push(draft.finish());
        }
    }
}
