//! Which of a model's results go to the broker.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::pipeline::ResultMessage;
use crate::vision::Findings;

/// A cascade has a last result for each track. Track ids rise, so the lowest is the one to forget.
const MAX_REMEMBERED: usize = 2000;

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

/// The results that are compared with each other.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    /// Only a cascade's results have one.
    track_id: Option<u64>,
    camera: Option<String>,
}

struct ModelFilter {
    publish: Publish,
    /// The counts by label of each series' last result.
    last_counts: BTreeMap<Series, BTreeMap<Arc<str>, usize>>,
}

/// A model that has no filter here publishes all its results.
#[derive(Default)]
pub struct ResultFilter(Mutex<HashMap<String, ModelFilter>>);

impl ResultFilter {
    /// A model whose choice stays as it is keeps what it last published.
    pub fn set(&self, by_model: &BTreeMap<String, Publish>) {
        let mut models = self.0.lock();
        models.retain(|model, filter| by_model.get(model) == Some(&filter.publish));
        for (model, publish) in by_model {
            models.entry(model.clone()).or_insert(ModelFilter { publish: *publish, last_counts: BTreeMap::new() });
        }
    }

    /// This must be called once for each result, in order.
    pub fn passes(&self, result: &ResultMessage) -> bool {
        let mut models = self.0.lock();
        let Some(filter) = models.get_mut(&result.model) else { return true };
        match filter.publish {
            Publish::All => true,
            Publish::None => false,
            Publish::Detections => !result.findings.is_empty(),
            Publish::Changes => filter.note_change(result),
        }
    }
}

impl ModelFilter {
    /// Returns whether the result differs from the last of its series.
    fn note_change(&mut self, result: &ResultMessage) -> bool {
        let counts = match &*result.findings {
            // Raw values and embeddings have no labels to compare.
            Findings::Outputs(_) | Findings::Embedding(_) => return true,
            Findings::Text { text, .. } => BTreeMap::from([(text.as_str().into(), 1)]),
            other => other.counts(),
        };
        if self.last_counts.len() > MAX_REMEMBERED {
            self.last_counts.pop_first();
        }
        let track_id = result.subject.as_ref().map(|subject| subject.track_id);
        let before = self.last_counts.insert(Series { track_id, camera: result.camera.clone() }, counts.clone());
        before != Some(counts)
    }
}
