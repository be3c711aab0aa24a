//! Lists and maps as files have them: JSON, YAML or Python literals.

use serde_json::{Map, Value};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::error::{Context, Result, refuse};

/// Keeps a file that numbers one class 4,000,000,000 from taking the memory for the rest.
const MAX_CLASSES: usize = 100_000;
const MAX_NESTING: usize = 32;

pub(super) fn whole_number(value: &Value) -> Option<usize> {
    scalar(value)?.parse().ok()
}

pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// From a list of names, a map from ids to names, or a list of objects with an `id` and a `name`.
pub fn names_in(value: &Value) -> Result<Vec<String>> {
    let name = |value: &Value| match value {
        // Keras' index of ImageNet has the synset, then the name.
        Value::Array(words) => words.last().and_then(scalar),
        other => scalar(other),
    };
    let item = |(index, item): (usize, &Value)| match item {
        Value::Object(_) => Some((whole_number(&item["id"])?, scalar(&item["name"])?)),
        other => Some((index, scalar(other)?)),
    };
    let pairs: Option<Vec<_>> = match value {
        Value::Array(items) => items.iter().enumerate().map(item).collect(),
        Value::Object(names) => names.iter().map(|(id, value)| Some((id.parse().ok()?, name(value)?))).collect(),
        _ => None,
    };
    match pairs {
        Some(pairs) => names_by_id(pairs),
        None => refuse!("it is neither a list of names nor a map from ids to names"),
    }
}

/// Ids that are left out get an empty name.
pub fn names_by_id(pairs: Vec<(usize, String)>) -> Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for (id, name) in pairs {
        if id >= MAX_CLASSES {
            refuse!("the id {id} is beyond the limit of {MAX_CLASSES} classes");
        }
        names.resize(names.len().max(id + 1), String::new());
        if !names[id].is_empty() && names[id] != name {
            refuse!("the id {id} is both {:?} and {name:?}", names[id]);
        }
        names[id] = name;
    }
    Ok(names)
}

/// JSON or YAML. YAML's scalars stay text, so that a class called `no` or `007` keeps its name.
pub fn parse_yaml(text: &str) -> Result<Value> {
    parse(text, |text, _| Ok(text))
}

/// A Python literal such as `{0: 'person'}` is YAML, except that a backslash escapes within single quotes too.
pub(super) fn parse_literal(text: &str) -> Result<Value> {
    if let Ok(json) = serde_json::from_str(text) {
        return Ok(json);
    }
    parse(&text.replace(r"\\", r"\x5c").replace(r"\'", r"\x27"), |text, style| {
        if style != TScalarStyle::SingleQuoted || !text.contains('\\') {
            return Ok(text);
        }
        Ok(scalar(&parse_yaml(&format!("\"{}\"", text.replace('"', "\\\"")))?).unwrap_or(text))
    })
}

type ReadScalar = fn(String, TScalarStyle) -> Result<String>;

fn parse(text: &str, read_scalar: ReadScalar) -> Result<Value> {
    // YAML lacks JSON's surrogate pairs.
    if let Ok(json @ (Value::Array(_) | Value::Object(_))) = serde_json::from_str(text) {
        return Ok(json);
    }
    Ok(next_value(&mut Parser::new_from_str(text), read_scalar, 0)?.unwrap_or_default())
}

/// `None` at the end of a list, a map or the document. Aliases are not followed, since they can multiply without bound.
fn next_value(parser: &mut Parser<std::str::Chars>, read_scalar: ReadScalar, depth: usize) -> Result<Option<Value>> {
    if depth > MAX_NESTING {
        refuse!("it is nested more than {MAX_NESTING} deep");
    }
    let (event, _) = parser.next_token().or_refuse("it is not valid YAML or JSON")?;
    let mut next = || next_value(parser, read_scalar, depth + 1);
    Ok(match event {
        Event::StreamStart | Event::DocumentStart | Event::Nothing => next()?,
        Event::Scalar(text, style, ..) => Some(read_scalar(text, style)?.into()),
        Event::Alias(_) => Some(Value::Null),
        Event::SequenceStart(..) => {
            Some(std::iter::from_fn(|| next().transpose()).collect::<Result<Vec<Value>>>()?.into())
        }
        Event::MappingStart(..) => {
            let mut map = Map::new();
            while let Some(key) = next()? {
                let key = scalar(&key).unwrap_or_default();
                if map.insert(key.clone(), next()?.unwrap_or_default()).is_some() && key.parse::<usize>().is_ok() {
                    refuse!("the id {key} is there twice");
                }
            }
            Some(map.into())
        }
        Event::SequenceEnd | Event::MappingEnd | Event::DocumentEnd | Event::StreamEnd => None,
    })
}
