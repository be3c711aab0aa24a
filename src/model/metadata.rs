//! What exporters write beside a network: its task and the names of its classes.

use serde_json::Value;

/// Keeps a file that numbers one class 4,000,000,000 from taking the memory for the rest.
const MAX_CLASSES: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub task: Option<String>,
    /// By class id, with empty names for gaps.
    pub names: Option<Vec<String>>,
}

/// From a list, or a map whose keys are ids.
pub fn names_from_json(value: &Value) -> Option<Vec<String>> {
    let name = |value: &Value| Some(value.as_str()?.to_string());
    match value {
        Value::Array(names) => names.iter().map(name).collect(),
        Value::Object(names) => {
            names_by_id(names.iter().map(|(id, value)| Some((id.parse().ok()?, name(value)?))).collect::<Option<_>>()?)
        }
        _ => None,
    }
}

/// From JSON, or from a Python literal such as `{0: 'person', 1: "dog's bowl"}`.
pub fn names_from_text(text: &str) -> Option<Vec<String>> {
    if let Ok(json) = serde_json::from_str(text) {
        return names_from_json(&json);
    }
    let (mut pairs, mut between) = (Vec::new(), String::new());
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        if letter != '\'' && letter != '"' {
            between.push(letter);
            continue;
        }
        let mut name = String::new();
        loop {
            match letters.next()? {
                '\\' => name.push(letters.next()?),
                end if end == letter => break,
                other => name.push(other),
            }
        }
        let id = between.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap_or(pairs.len());
        pairs.push((id, name));
        between.clear();
    }
    names_by_id(pairs)
}

pub fn names_by_id(pairs: Vec<(usize, String)>) -> Option<Vec<String>> {
    let highest = pairs.iter().map(|(id, _)| *id).max().filter(|id| *id < MAX_CLASSES)?;
    let mut names = vec![String::new(); highest + 1];
    for (id, name) in pairs {
        names[id] = name;
    }
    Some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_python_and_json() {
        for text in [r#"{0: 'cat', 2: "dog's, 2"}"#, r"['cat', '', 'dog\'s, 2']", r#"{"2": "dog's, 2", "0": "cat"}"#] {
            assert_eq!(names_from_text(text).unwrap(), ["cat", "", "dog's, 2"], "{text}");
        }
        for text in ["", "{0: 'cut", "{4000000000: 'far'}"] {
            assert_eq!(names_from_text(text), None);
        }
    }
}
