//! Which of a model's results go to the broker.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::pipeline::ResultMessage;
use crate::vision::Findings;

/// Of a cascade. Track ids rise, so the lowest is the oldest.
const TRACKS_REMEMBERED: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Publish {
    All,
    /// Those in which something was found.
    Detections,
    /// Those whose counts by label, or whose text, differ from the last one's; for a cascade, the same track's last.
    Changes,
    None,
}

impl Publish {
    pub const NAMES: [(&str, Self); 4] =
        [("all", Self::All), ("detections", Self::Detections), ("changes", Self::Changes), ("none", Self::None)];
}

/// By track, for a cascade, and then by camera.
type LastCounts = BTreeMap<(Option<u64>, Option<String>), BTreeMap<Arc<str>, usize>>;

/// By model. Those that are not here publish all.
#[derive(Default)]
pub struct Filter(Mutex<HashMap<String, (Publish, LastCounts)>>);

impl Filter {
    /// A model whose choice stays as it is keeps what it last published.
    pub fn set(&self, by_model: &BTreeMap<String, Publish>) {
        let mut models = self.0.lock();
        models.retain(|model, (publish, _)| by_model.get(model) == Some(publish));
        for (model, publish) in by_model {
            models.entry(model.clone()).or_insert((*publish, LastCounts::new()));
        }
    }

    /// To be asked once for each result, in order.
    pub fn passes(&self, result: &ResultMessage) -> bool {
        match self.0.lock().get_mut(&result.model) {
            None | Some((Publish::All, _)) => true,
            Some((Publish::None, _)) => false,
            Some((Publish::Detections, _)) => !result.findings.is_empty(),
            // Raw values and embeddings have no labels to compare.
            Some((Publish::Changes, _))
                if matches!(*result.findings, Findings::Outputs(_) | Findings::Embedding(_)) =>
            {
                true
            }
            Some((Publish::Changes, last)) => {
                if last.len() > TRACKS_REMEMBERED {
                    last.pop_first();
                }
                let track = result.subject.as_ref().map(|subject| subject.track_id);
                let counts = match &*result.findings {
                    Findings::Text { text, .. } => BTreeMap::from([(text.as_str().into(), 1)]),
                    other => other.counts(),
                };
                last.insert((track, result.camera.clone()), counts.clone()) != Some(counts)
            }
        }
    }
}
