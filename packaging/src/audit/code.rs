//! A binary's functions, with the extensions that each uses and the functions that it calls.

use super::x86_64::Use;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Function {
    /// Demangled; empty if the file is stripped.
    pub name: String,
    pub uses: Vec<Use>,
    /// The addresses that it calls or jumps to, outside itself.
    pub calls: Vec<u64>,
    /// Code addresses that it loads, perhaps to call them.
    pub mentions: Vec<u64>,
    /// The addresses that it reads, writes or takes.
    pub refers_to: Vec<u64>,
    /// Those of them that it stores to.
    pub sets: Vec<u64>,
    /// Some of it does not decode, so it is probably data.
    pub is_garbled: bool,
    /// It belongs to a C runtime that is linked in, and chooses its instructions by what that found of the CPU.
    pub dispatches: bool,
}

impl Function {
    /// One with this symbol, before its code is read.
    pub fn called(symbol: &[u8]) -> Self {
        Self { name: format!("{:#}", rustc_demangle::demangle(&String::from_utf8_lossy(symbol))), ..Self::default() }
    }
}

pub struct Code {
    /// By start. Each reaches to the next, so every executable byte belongs to one.
    pub functions: BTreeMap<u64, Function>,
    /// The functions that run when the file is opened or closed.
    pub start_up: Vec<u64>,
    /// Whether it asks glibc or the compiler's runtime about the CPU.
    pub asks_runtime: bool,
}

impl Code {
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = u64> {
        self.functions.iter().filter(move |(_, function)| function.name == name).map(|(&start, _)| start)
    }

    /// The functions at these addresses, and all that they call directly.
    pub fn reached_from(&self, addresses: impl Iterator<Item = u64>) -> BTreeSet<u64> {
        let (mut reached, mut pending) = (BTreeSet::new(), addresses.collect::<Vec<_>>());
        while let Some(address) = pending.pop() {
            if let Some((&start, function)) = self.functions.range(..=address).next_back()
                && reached.insert(start)
            {
                pending.extend(&function.calls);
            }
        }
        reached
    }
}
