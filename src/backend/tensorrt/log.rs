//! TensorRT says why a call failed only to its logger. This keeps the last errors for the caller.

use std::ffi::{CStr, c_char};

use parking_lot::Mutex;

const ERRORS_KEPT: usize = 6;

static ERRORS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub unsafe extern "C" fn receive(severity: i32, text: *const c_char) {
    if text.is_null() {
        return;
    }
    // SAFETY: TensorRT passes a string that lasts for the call.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    match severity {
        ..=1 => remember(text.trim()),
        2 => tracing::warn!("TensorRT: {}", text.trim()),
        3 => tracing::debug!("TensorRT: {}", text.trim()),
        _ => {}
    }
}

pub fn remember(error: &str) {
    tracing::debug!("TensorRT: {error}");
    // The first errors name the cause, and the later ones its consequences.
    let mut errors = ERRORS.lock();
    if errors.len() < ERRORS_KEPT {
        errors.push(error.chars().take(600).collect());
    }
}

/// What has been logged since this was last called.
pub fn take_errors() -> Option<String> {
    Some(std::mem::take(&mut *ERRORS.lock()).join("; ")).filter(|errors| !errors.is_empty())
}

pub fn cause() -> String {
    take_errors().unwrap_or_else(|| "it gave no reason".into())
}

pub fn tells_of_gpu_fault(cause: &str) -> bool {
    let phrases = ["cuda runtime", "cuda error", "cuda initialization", "cudnn_status", "cublas_status"];
    phrases.iter().any(|phrase| cause.to_lowercase().contains(phrase))
}

/// TensorRT has no codes for its errors, only words.
pub fn tells_of_no_memory(cause: &str) -> bool {
    let phrases = ["out_of_memory", "outofmemory", "out of memory", "alloc_failed", "bad_alloc"];
    phrases.iter().any(|phrase| cause.to_lowercase().contains(phrase))
}
