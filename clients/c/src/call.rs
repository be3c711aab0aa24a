//! What every call from C has around it: no panic leaves it, and its error is kept for its thread.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rust_library::ErrorKind;

use crate::signals::SigpipeBlock;

const OK: c_int = 0;
const INVALID: c_int = 1;
const BUSY: c_int = 2;
const FAILED: c_int = 3;
const STOPPED: c_int = 4;

pub type Result<T> = std::result::Result<T, Error>;

pub struct Error {
    kind: c_int,
    message: String,
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self { kind: INVALID, message: message.into() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { kind: FAILED, message: message.into() }
    }

    pub fn stopped() -> Self {
        Self { kind: STOPPED, message: "the appliance has been stopped".into() }
    }
}

impl From<rust_library::Error> for Error {
    fn from(error: rust_library::Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Invalid => INVALID,
            ErrorKind::Busy => BUSY,
            ErrorKind::Stopped => STOPPED,
            _ => FAILED,
        };
        Self { kind, message: error.to_string() }
    }
}

thread_local! {
    static LAST_KIND: Cell<c_int> = const { Cell::new(OK) };
    static LAST_MESSAGE: RefCell<CString> = RefCell::default();
}

pub fn last_kind() -> c_int {
    LAST_KIND.get()
}

/// A destructor of the host may call after its thread's message has been dropped.
pub fn last_message() -> *const c_char {
    LAST_MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Returns `None` if the work has failed.
pub fn run<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    let _block = SigpipeBlock::new();
    let outcome = catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::failed("the call panicked, which is a bug in tasuki")));
    match outcome {
        Ok(value) => {
            LAST_KIND.set(OK);
            Some(value)
        }
        Err(Error { kind, message }) => {
            LAST_KIND.set(kind);
            let message = CString::new(message.replace('\0', " ")).unwrap_or_default();
            LAST_MESSAGE.try_with(|last| last.replace(message)).ok();
            None
        }
    }
}

/// As `run`, for a call that returns its kind of error.
pub fn run_for_kind(work: impl FnOnce() -> Result<()>) -> c_int {
    run(work);
    last_kind()
}

#[test]
fn a_panic_becomes_an_error_of_its_own_thread_alone() {
    assert_eq!(run_for_kind(|| panic!("on purpose")), FAILED);
    assert!(LAST_MESSAGE.with_borrow(|message| message.to_string_lossy().contains("panicked")));
    assert_eq!(std::thread::spawn(last_kind).join().unwrap(), OK);
    assert_eq!(run(|| Ok(7)), Some(7));
    assert_eq!(last_kind(), OK);
}
