//! One alert at one zone or line of one camera, and which objects it is for.

use std::sync::Arc;

use crate::pipeline::alert_spec::AlertSpec;
use crate::schedule::Seconds;
use crate::vision::{AlertFields, Detection, PlaceName};

/// An alert waits this long for its attribute to settle, and then goes by what has been read so far.
pub const ATTRIBUTE_TIMEOUT: Seconds = 10.0;

#[derive(Clone)]
pub struct AlertRule {
    pub spec: Arc<AlertSpec>,
    /// `None` is the whole picture.
    pub place: Option<PlaceName>,
    /// An object must be of a class in each of these lists: the alert's own, and that of its attribute's cascade.
    pub class_ids: Vec<Vec<usize>>,
}

impl AlertRule {
    /// Returns whether the two are the same alert at the same place, perhaps with other limits.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.spec.name == other.spec.name
            && self.place == other.place
            && self.spec.trigger.key() == other.spec.trigger.key()
    }

    pub fn takes_class_of(&self, object: &Detection) -> bool {
        self.class_ids.iter().all(|ids| ids.contains(&object.class.class_id))
    }

    /// It goes by the object's attribute as that stands, settled or not.
    pub fn matches(&self, object: &Detection) -> bool {
        let passes_filter = self.spec.attribute.as_ref().is_none_or(|filter| {
            filter.passes(object.attributes.get(&*filter.cascade).map(|attribute| &*attribute.value))
        });
        self.takes_class_of(object) && passes_filter
    }

    /// Returns whether `matches` can be relied on. A first reading is the one that is most often wrong.
    pub fn is_settled(&self, object: &Detection) -> bool {
        let Some(filter) = &self.spec.attribute else { return true };
        object.attributes.get(&*filter.cascade).is_some_and(|attribute| attribute.is_settled)
    }

    pub fn is_decided(&self, object: &Detection, waited: Seconds) -> bool {
        self.is_settled(object) || waited >= ATTRIBUTE_TIMEOUT
    }

    /// Returns whether it has been read, and the readings disagree for now.
    pub fn is_wavering(&self, object: &Detection) -> bool {
        let attribute = self.spec.attribute.as_ref().and_then(|filter| object.attributes.get(&*filter.cascade));
        self.takes_class_of(object) && attribute.is_some_and(|attribute| !attribute.is_settled)
    }

    pub fn fields(&self, value: serde_json::Number) -> AlertFields {
        AlertFields {
            alert: self.spec.name.clone(),
            trigger: self.spec.trigger.key(),
            place: self.place.clone(),
            direction: None,
            value,
            reason: None,
        }
    }
}
