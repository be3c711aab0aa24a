//! What is learned about a broker and the way to it. It outlasts a connection.

use super::flow::Flow;
use super::refusals::Refusals;

pub struct Experience {
    pub flow: Flow,
    pub refusals: Refusals,
    /// The broker keeps hanging up, so each message that may be the cause is sent alone.
    pub is_wary: bool,
    /// What time-outs are multiplied by, for a link that has been too slow for them.
    pub slowness: u32,
}
