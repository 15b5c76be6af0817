//! Turning C's pointers into Rust's values, and Rust's errors and panics into C's.

use ggml_fat_loader::Error;
use ggml_fat_loader::api::{Status, status};
use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

const ERROR_ROOM: usize = 4096;

thread_local! {
    // An array has no destructor, so nothing of ours runs at the exit of a thread that has closed this library.
    static LAST_ERROR: RefCell<[u8; ERROR_ROOM]> = const { RefCell::new([0; ERROR_ROOM]) };
}

#[unsafe(no_mangle)]
extern "C" fn ggml_fat_last_error() -> *const c_char {
    LAST_ERROR.with(|text| text.as_ptr().cast_const().cast())
}

fn guard<T>(call: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let outcome = catch_unwind(AssertUnwindSafe(call));
    outcome.unwrap_or_else(|_| Err(Error::Failed("the loader met a defect of its own".into()))).inspect_err(|error| {
        let text = error.to_string();
        let length = text.floor_char_boundary(ERROR_ROOM - 1);
        LAST_ERROR.with_borrow_mut(|room| {
            room[..length].copy_from_slice(&text.as_bytes()[..length]);
            room[length] = 0;
        });
    })
}

/// Runs a call whose failure is a null pointer.
pub(crate) fn pointer<T>(call: impl FnOnce() -> Result<*mut T, Error>) -> *mut T {
    guard(call).unwrap_or(ptr::null_mut())
}

/// Runs a call whose failure is a status.
pub(crate) fn status(call: impl FnOnce() -> Result<(), Error>) -> Status {
    match guard(call) {
        Ok(()) => status::OK,
        Err(Error::Unsupported(_)) => status::UNSUPPORTED,
        Err(Error::Invalid(_)) => status::INVALID,
        Err(_) => status::INTERNAL,
    }
}

pub(crate) fn null(name: &str) -> Error {
    Error::Invalid(format!("{name} is null"))
}

/// # Safety
/// `text` must be null or a terminated string.
pub(crate) unsafe fn string<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller vouches for it.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

fn check_array<T>(name: &str, start: *const T, count: usize) -> Result<(), Error> {
    if start.is_null() {
        Err(null(name))
    } else if !start.is_aligned() || count > isize::MAX as usize / size_of::<T>() {
        Err(Error::Invalid(format!("{name} is misaligned or too long")))
    } else {
        Ok(())
    }
}

/// # Safety
/// `start` must be null or lead to `count` values.
pub(crate) unsafe fn array<'a, T>(name: &str, start: *const T, count: usize) -> Result<&'a [T], Error> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller vouches for all that is not checked.
    check_array(name, start, count).map(|()| unsafe { slice::from_raw_parts(start, count) })
}

/// # Safety
/// `start` must be null or lead to `count` values that nothing else uses.
pub(crate) unsafe fn array_mut<'a, T>(name: &str, start: *mut T, count: usize) -> Result<&'a mut [T], Error> {
    if count == 0 {
        return Ok(&mut []);
    }
    // SAFETY: the caller vouches for all that is not checked.
    check_array(name, start, count).map(|()| unsafe { slice::from_raw_parts_mut(start, count) })
}
