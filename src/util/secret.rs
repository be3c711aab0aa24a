//! Passwords and tokens.

use std::fmt;
use std::path::Path;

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

/// The same for a path that a user has typed. A file that exists may have any name.
pub fn is_address_in_place_of_file(typed: &Path) -> bool {
    may_be_an_address(&typed.to_string_lossy()) && !typed.exists()
}
