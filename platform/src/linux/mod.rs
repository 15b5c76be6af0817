//! Linux, with glibc.

pub mod c_path;
pub mod cpus;
pub mod library;
pub mod names;
pub mod ram;
pub mod say;
pub mod this_process;
pub mod thread;
pub mod trial;
