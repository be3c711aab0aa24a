//! Which of a model's results go to the broker.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::vision::Findings;

/// Of a cascade. Track ids rise, so the lowest is the oldest.
const TRACKS_REMEMBERED: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Publish {
    All,
    /// Those in which something was found.
    Detections,
    /// Those whose counts by label differ from the last one's; for a cascade, the same track's last.
    Changes,
    None,
}

impl Publish {
    pub const NAMES: [(&str, Self); 4] =
        [("all", Self::All), ("detections", Self::Detections), ("changes", Self::Changes), ("none", Self::None)];
}

type LastCounts = BTreeMap<Option<u64>, BTreeMap<Arc<str>, usize>>;

pub struct Filter(HashMap<String, (Publish, Mutex<LastCounts>)>);

impl Filter {
    pub fn new(by_model: &BTreeMap<String, Publish>) -> Self {
        Self(by_model.iter().map(|(model, publish)| (model.clone(), (*publish, Mutex::default()))).collect())
    }

    pub fn passes(&self, model: &str, track: Option<u64>, findings: &Findings) -> bool {
        match self.0.get(model) {
            None | Some((Publish::All, _)) => true,
            Some((Publish::None, _)) => false,
            Some((Publish::Detections, _)) => !findings.is_empty(),
            // Raw values have no labels to compare.
            Some((Publish::Changes, _)) if matches!(findings, Findings::Outputs(_)) => true,
            Some((Publish::Changes, last)) => {
                let (mut last, counts) = (last.lock(), findings.counts());
                if last.len() > TRACKS_REMEMBERED {
                    last.pop_first();
                }
                last.insert(track, counts.clone()) != Some(counts)
            }
        }
    }
}
