//! Keeps events, their snapshots and their sums, so that they can be found again: in `history.sqlite`, or without
//! `[history]` the last few in memory.

mod counts;
mod kind;
mod losses;
mod migration;
mod moment;
mod outlet;
mod query;
mod record;
mod removal;
mod report;
mod rescue;
mod rescued_sums;
mod room;
mod schema;
mod search;
mod state;
mod store;
mod stored_event;
mod sums;
#[cfg(test)]
mod tests;
mod today;
mod unsaved;
mod unset_clocks;
mod whole_since;
mod writer;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use counts::Field;
pub use moment::Moment;
pub use outlet::History;
pub use query::{Cursor, Filter, Reader};
pub use report::{Period, Row};
pub use search::TextSearch;

#[derive(Clone, Debug, PartialEq)]
pub struct HistorySettings {
    /// The limit is on the file and its journal together, in bytes.
    pub limit: u64,
    pub max_age: Option<Duration>,
}

impl HistorySettings {
    pub const MIN_LIMIT: u64 = 256 << 10;
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self { limit: 256 << 20, max_age: None }
    }
}

pub fn path_in(state_dir: &Path) -> PathBuf {
    state_dir.join("history.sqlite")
}
