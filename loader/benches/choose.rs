//! Times our loader against ggml's, from a process with no backend to one with its CPU backend registered.
//!
//! `cargo bench -p ggml-fat-loader -- LIBGGML OUR_FOLDER UPSTREAM_FOLDER`

#![cfg_attr(windows, allow(unused))]

use ggml_fat_loader::Loader;
use libloading::Library;
use std::error::Error;
use std::ffi::{CString, c_char};
use std::io::{Read, Write};
use std::time::Instant;

const ROUNDS: usize = 101;

/// The microseconds that `work` takes in a child, since a process registers only once.
#[cfg(unix)]
fn time(work: &dyn Fn() -> bool) -> Result<u64, Box<dyn Error>> {
    let (mut reader, mut writer) = std::io::pipe()?;
    // SAFETY: this program has one thread.
    if unsafe { libc::fork() } == 0 {
        let started = Instant::now();
        if work() {
            writer.write_all(&(started.elapsed().as_micros() as u64).to_ne_bytes())?;
        }
        std::process::exit(0);
    }
    drop(writer);
    // SAFETY: the status may be null.
    unsafe { libc::wait(std::ptr::null_mut()) };
    let mut micros = [0; 8];
    reader.read_exact(&mut micros).map_err(|_| "no backend was registered")?;
    Ok(u64::from_ne_bytes(micros))
}

#[cfg(windows)]
fn main() {
    println!("skipped: it needs fork");
}

#[cfg(unix)]
fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [libggml, ours, upstream] = &arguments[..] else {
        println!("skipped: it needs LIBGGML OUR_FOLDER UPSTREAM_FOLDER");
        return Ok(());
    };
    // SAFETY: the caller names a ggml.
    let ggml = unsafe { Library::new(libggml) }?;
    // SAFETY: these are the functions' types in ggml-backend.h.
    let (load_all, count) = unsafe {
        (
            ggml.get::<extern "C" fn(*const c_char)>(b"ggml_backend_load_all_from_path")?,
            ggml.get::<extern "C" fn() -> usize>(b"ggml_backend_reg_count")?,
        )
    };
    let by_ggml = |folder: &str| CString::new(folder).map(|folder| load_all(folder.as_ptr())).is_ok() && count() > 0;
    let by_us = |folder: &str| Loader::new().dir(folder).quiet(true).register().is_ok() && count() > 0;
    let rows: [(&str, &dyn Fn() -> bool); 4] = [
        ("ggml's loader, upstream's variants", &|| by_ggml(upstream)),
        ("ggml's loader, our variants", &|| by_ggml(ours)),
        ("our loader, upstream's variants", &|| by_us(upstream)),
        ("our loader, our variants", &|| by_us(ours)),
    ];
    let mut samples = rows.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((_, work), samples) in rows.iter().zip(&mut samples) {
            samples.push(time(work)?);
        }
    }
    let medians = samples.map(|mut samples| *samples.select_nth_unstable(ROUNDS / 2).1);
    for ((name, _), median) in rows.iter().zip(medians) {
        println!("{name:<36} {median:>6} µs  {:.2}", median as f64 / medians[0] as f64);
    }
    Ok(())
}
