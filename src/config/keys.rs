//! Tells which keys differ between two readings of the file, without keeping any of their values.

use std::collections::{BTreeMap, BTreeSet};

use toml::de::DeValue;

use super::document::compared;
use super::table::Table;
use super::value::Value;
use crate::model::digest;

/// The keys of the tables whose own keys are names, and so keep their letter case.
const TABLES_OF_NAMES: [&str; 6] = ["cameras", "models", "zones", "lines", "alerts", "webhooks"];
const FIXED_AT_START: [&str; 3] = ["name", "state_dir", "runtime"];

#[derive(Clone, Debug, Default)]
pub struct Keys(BTreeMap<String, Entry>);

#[derive(Clone, Debug, PartialEq)]
enum Entry {
    Digest(String),
    Table(BTreeMap<String, Entry>),
}

impl Keys {
    pub(super) fn of(root: &Table) -> Self {
        Self(entries(root.values(), false))
    }

    /// Returns dotted keys. A table with a name, such as a camera, that has come or gone is named as a whole.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let mut found = Vec::new();
        compare(&self.0, &other.0, "", false, &mut found);
        found
    }

    pub fn needs_restart(key: &str) -> bool {
        key.split('.').next().is_some_and(|first| FIXED_AT_START.contains(&first))
    }
}

/// Returns whether the keys of the table with that key are names. A camera may itself be called `models`.
pub(super) fn holds_names(key: &str, is_a_name: bool) -> bool {
    !is_a_name && TABLES_OF_NAMES.iter().any(|table| table.eq_ignore_ascii_case(key))
}

fn entries(values: &[Value], are_names: bool) -> BTreeMap<String, Entry> {
    let entry = |value: &Value| {
        let key = compared(value.key, are_names);
        let entry = match Table::within(value) {
            Some(table) => Entry::Table(entries(table.values(), holds_names(&key, are_names))),
            None => Entry::Digest(digest(&[plain(value).as_bytes(), &named_content(&key, value)])),
        };
        (key, entry)
    };
    values.iter().map(entry).collect()
}

/// Returns a text that is the same for `10` and `10.0`, and does not depend on where the value is in the file.
fn plain(value: &Value) -> String {
    match value.content {
        DeValue::Array(_) => format!("{:?}", value.items().iter().map(plain).collect::<Vec<_>>()),
        DeValue::String(text) => format!("{text:?}"),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        _ => format!("{:?}", value.number(f64::MIN..=f64::MAX).ok()),
    }
}

/// Returns the content of the small file that the key names, such as a token or labels.
fn named_content(key: &str, value: &Value) -> Vec<u8> {
    let names_a_file = key.ends_with("_file") || ["labels", "anchors", "one_of", "none_of"].contains(&key);
    if !names_a_file {
        return Vec::new();
    }
    let path = value.path().ok().filter(|path| path.is_file());
    path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default()
}

fn compare(
    a: &BTreeMap<String, Entry>,
    b: &BTreeMap<String, Entry>,
    above: &str,
    are_names: bool,
    found: &mut Vec<String>,
) {
    let empty = BTreeMap::new();
    for key in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
        let path = format!("{above}{key}");
        let holds_names = holds_names(key, are_names);
        match (a.get(key), b.get(key)) {
            (one, other) if one == other => {}
            (Some(Entry::Table(one)), Some(Entry::Table(other))) => {
                compare(one, other, &(path + "."), holds_names, found)
            }
            (Some(Entry::Table(only)), None) | (None, Some(Entry::Table(only))) if !are_names => {
                if only.is_empty() && !holds_names {
                    found.push(path.clone());
                }
                compare(only, &empty, &(path + "."), holds_names, found);
            }
            _ => found.push(path),
        }
    }
}
