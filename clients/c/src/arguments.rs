//! Reads what the caller's pointers point to, after the checks that are possible.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::call::{Error, Result};

pub fn check_pointer<T>(pointer: *const T, name: &str) -> Result<()> {
    if pointer.is_null() {
        return Err(Error::invalid(format!("`{name}` is NULL")));
    }
    if !pointer.is_aligned() {
        return Err(Error::invalid(format!("`{name}` is not aligned for its type")));
    }
    Ok(())
}

/// # Safety
/// Unless it is null, `pointer` must lead to a text that ends with a zero and outlives `'a`.
unsafe fn bytes<'a>(pointer: *const c_char, name: &str) -> Result<&'a [u8]> {
    check_pointer(pointer, name)?;
    // SAFETY: it is not null, and the caller vouches for the rest.
    Ok(unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

/// # Safety
/// As for `bytes`.
pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller vouches for it.
    let bytes = unsafe { bytes(pointer, name) }?;
    str::from_utf8(bytes).map_err(|_| Error::invalid(format!("`{name}` is not UTF-8")))
}

/// # Safety
/// As for `bytes`.
pub unsafe fn path<'a>(pointer: *const c_char, name: &str) -> Result<&'a Path> {
    // SAFETY: the caller vouches for it.
    Ok(Path::new(OsStr::from_bytes(unsafe { bytes(pointer, name) }?)))
}

/// An empty array may be null.
///
/// # Safety
/// Unless it is null, `pointer` must lead to `count` values that outlive `'a`.
pub unsafe fn array<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    check_pointer(pointer, name)?;
    // SAFETY: it is not null and is aligned, and the caller vouches for the rest.
    Ok(unsafe { std::slice::from_raw_parts(pointer, count) })
}
