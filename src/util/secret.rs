//! Passwords and tokens.

use std::fmt;

/// Text that no log or error can show.
#[derive(Clone, PartialEq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("…")
    }
}

/// Whether what stands where a path should may be an address, which an error must not quote.
pub fn may_be_an_address(text: &str) -> bool {
    text.contains(":/") || text.contains('?') || text.contains(':') && text.contains('@')
}
