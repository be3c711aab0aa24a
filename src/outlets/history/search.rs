//! Finds events by what only their text has: an attribute's value, or an alert's name.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::vision::comparable;

/// An event must match each list that is not empty, in any of its entries.
#[derive(Clone, Debug, Default)]
pub struct TextSearch {
    /// Each is a whole value, in which `*` stands for any letters.
    pub attributes: Vec<String>,
    pub alerts: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SearchedFields {
    alert: String,
    attributes: BTreeMap<String, StoredAttribute>,
}

#[derive(Deserialize)]
struct StoredAttribute {
    value: String,
}

impl TextSearch {
    pub fn is_empty(&self) -> bool {
        self.attributes.is_empty() && self.alerts.is_empty()
    }

    /// Returns whether events with that name can have what is searched for.
    pub(super) fn may_match(&self, event: &str) -> bool {
        self.alerts.is_empty() || event.starts_with("alert")
    }

    pub(super) fn matches(&self, json: &[u8]) -> bool {
        let fields: SearchedFields = serde_json::from_slice(json).unwrap_or_default();
        let has_value = |pattern: &String| fields.attributes.values().any(|stored| fits(pattern, &stored.value));
        (self.alerts.is_empty() || self.alerts.contains(&fields.alert))
            && (self.attributes.is_empty() || self.attributes.iter().any(has_value))
    }
}

fn fits(pattern: &str, value: &str) -> bool {
    let value = comparable(value);
    let pieces: Vec<String> = pattern.split('*').map(comparable).collect();
    let [first, middle @ .., last] = &pieces[..] else { return pieces == [value] };
    let between = value.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    between.and_then(|rest| middle.iter().try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

#[test]
fn a_search_is_for_the_whole_value_in_any_spelling_unless_it_has_a_star() {
    for pattern in ["AD799KB", "ad 799-kb", "AD*", "*799*", "A*9*B", "*"] {
        assert!(fits(pattern, "AD799KB"), "{pattern}");
    }
    for pattern in ["AD799", "%", "AD_99KB", "*799", "AD799K*KB", "*9*7*"] {
        assert!(!fits(pattern, "AD799KB"), "{pattern}");
    }
    assert!(!fits("helmet", "no_helmet") && fits("no helmet", "no_helmet"));
}
