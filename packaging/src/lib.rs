//! Packs, audits and installs archives of CPU variants.
//!
//! Each `ggml-fat` command is one call here: [`pack()`], [`audit()`], [`check()`], [`install()`] and [`Cache`]'s methods.
//!
//! ```no_run
//! use ggml_fat_packaging::{Cache, InstallOptions, install};
//!
//! let installed = install("https://example.com/app.zip", &Cache::user()?, &InstallOptions::default(), &|_| {})?;
//! println!("{}", installed.package.folder.display());
//! # Ok::<(), ggml_fat_packaging::Error>(())
//! ```

#![deny(unsafe_code)]

mod archive;
mod audit;
mod cache;
mod carried;
mod check;
mod digest;
mod error;
mod install;
mod manifest;
mod pack;
mod progress;
mod signature;
mod text;
mod tree;

pub use archive::{Format, Limits};
pub use audit::{Audit, AuditOptions, Check, Finding, Severity, audit};
pub use cache::{Cache, Damage, Package, PruneOptions, Pruned, Spared};
pub use carried::carried_package;
pub use check::{Checked, check};
pub use digest::Sha256;
pub use error::{Error, ErrorKind, Result};
pub use ggml_fat_builder::Builder;
pub use install::{InstallOptions, Installed, Token, install};
pub use manifest::{FileEntry, Ggml, Glibc, Manifest, VariantEntry};
#[doc(hidden)]
pub use pack::serve_errand;
pub use pack::{CMake, Config, Flavour, Origin, PackOptions, Packed, pack};
pub use progress::{Event, Progress};
pub use signature::PublicKey;
pub use text::plain;
