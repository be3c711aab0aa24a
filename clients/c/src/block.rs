//! Memory that the caller gets, and releases with one `tasuki_free`.

use std::ffi::{c_char, c_void};

use crate::call::{Error, Result};

/// Every part starts at a multiple of this, which suits each type that a block holds.
const ALIGNMENT: usize = 8;

/// It is filled part after part. Nothing frees it but the caller, so nothing may fail once it has been made.
pub struct Block {
    start: *mut u8,
    used: usize,
    size: usize,
}

impl Block {
    /// `sizes` are those of its parts, in bytes.
    pub fn new(sizes: impl IntoIterator<Item = usize>) -> Result<Self> {
        let size: usize = sizes.into_iter().map(|size| size.next_multiple_of(ALIGNMENT)).sum();
        // SAFETY: `malloc` has no precondition.
        let start = unsafe { libc::malloc(size.max(1)) }.cast::<u8>();
        if start.is_null() {
            return Err(Error::failed(format!("there is no memory for an answer of {size} bytes")));
        }
        Ok(Self { start, used: 0, size })
    }

    /// Returns room for that many values, which the caller has to write.
    pub fn reserve<T>(&mut self, count: usize) -> *mut T {
        let offset = self.used;
        self.used += (count * size_of::<T>()).next_multiple_of(ALIGNMENT);
        assert!(self.used <= self.size && align_of::<T>() <= ALIGNMENT, "the block was sized for its parts");
        self.start.wrapping_add(offset).cast()
    }

    pub fn add<T: Copy>(&mut self, values: &[T]) -> *mut T {
        let place = self.reserve(values.len());
        // SAFETY: the place is new, aligned, and has room for them all.
        unsafe { std::ptr::copy_nonoverlapping(values.as_ptr(), place, values.len()) };
        place
    }

    /// Its size is one more than the text's.
    pub fn add_text(&mut self, text: &str) -> *mut c_char {
        self.add(&[text.as_bytes(), &[0]].concat()).cast()
    }
}

/// # Safety
/// `block` must be null, or the first part of a `Block` that has not been freed.
pub unsafe fn free(block: *mut c_void) {
    // SAFETY: the caller vouches that it comes from `malloc`.
    unsafe { libc::free(block) }
}
