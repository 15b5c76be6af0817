//! Switches an installed program to the variants, proves it, times it, and puts it back.
//!
//! [`Target::find`] finds each ggml that a program, a folder or an environment has. [`switch()`], [`undo()`],
//! [`examine`] and [`bench()`] work on those, and [`run()`] starts a program with no file changed. A host's code runs
//! only in a child process, which is this program again: it must hand [`CHILD_COMMAND`] to [`serve_child`].

#![deny(unsafe_code)]

mod bench;
mod binary;
mod child;
mod error;
mod install;
mod journal;
mod kit;
mod mirror;
mod ollama;
mod run;
mod search;
mod switch;
mod target;

pub use bench::{Agreement, Bench, BenchOptions, Engine, Figures, Setting, bench};
pub use child::{CHILD_COMMAND, Computing, serve_child};
pub use error::{Error, Result};
pub use install::{Backend, Install, examine};
pub use journal::{Change, undo};
pub use kit::Kit;
pub use run::run;
pub use switch::{plan, switch};
pub use target::Target;
