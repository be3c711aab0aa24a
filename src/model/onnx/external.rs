//! Weights that an ONNX file keeps in files beside it.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use bytes::Bytes;

use super::proto::Graph;
use crate::error::{Result, refuse};
use crate::model::limits::MAX_MODEL_BYTES;

/// Moves them into the graph, and returns the files that were read.
pub fn inline(graph: &mut Graph, read_beside: impl Fn(&str) -> Result<Bytes>) -> Result<Vec<Bytes>> {
    let mut files = BTreeMap::<String, Bytes>::new();
    let mut total = 0;
    let constants = graph
        .node
        .iter_mut()
        .flat_map(|node| &mut node.attribute)
        .filter_map(|attribute| attribute.tensor.as_deref_mut());
    for tensor in graph.initializer.iter_mut().chain(constants).filter(|tensor| !tensor.external_data.is_empty()) {
        let properties = std::mem::take(&mut tensor.external_data);
        let property =
            |key: &str| properties.iter().find(|property| property.key == key).map(|property| &*property.value);
        let name = property("location").unwrap_or_default();
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            refuse!(
                "its weights are said to be in {name:?}, outside the model's folder. Export it again, with its weights beside it"
            );
        }
        if !files.contains_key(name) {
            files.insert(
                name.into(),
                read_beside(name).map_err(|error| error.about("it keeps its weights in another file"))?,
            );
        }
        let file = &files[name];
        let number = |key| property(key).and_then(|text| text.parse::<usize>().ok());
        let start = number("offset").unwrap_or(0);
        let end = number("length").map_or(file.len(), |length| start.saturating_add(length));
        if start > end || end > file.len() {
            refuse!("its weights in {name:?} are cut short. Download or copy that file again");
        }
        total += (end - start) as u64;
        if total > MAX_MODEL_BYTES {
            refuse!("its weights are larger than the limit of 2 GiB for a model");
        }
        tensor.raw_data = Some(file.slice(start..end));
    }
    Ok(files.into_values().collect())
}
