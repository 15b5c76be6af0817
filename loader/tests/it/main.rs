//! The loader, on the real variants and on stand-ins with planted faults.

mod choosing;
mod computing;
mod lifetime;
mod registering;
#[path = "../../../examples/rust-app/src/main.rs"]
mod rust_app;
mod selection;
mod support;
