//! Writes the answer to `infer`.

use bytes::Bytes;
use serde::{Serialize, Serializer};

use super::request::Wanted;
use super::{VERSION, datatype};
use crate::error::{Context, Result, fail, refuse};
use crate::vision::{Element, Tensor};

pub struct InferResponse {
    pub json: Bytes,
    pub binary_tensors: Vec<Bytes>,
}

#[derive(Serialize)]
struct Envelope<'a> {
    model_name: &'a str,
    model_version: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    outputs: Vec<OutputEntry<'a>>,
}

#[derive(Serialize)]
struct OutputEntry<'a> {
    name: &'a str,
    datatype: &'static str,
    shape: &'a [usize],
    #[serde(flatten)]
    content: Content<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Content<'a> {
    Parameters { binary_data_size: usize },
    Data(#[serde(serialize_with = "in_own_type")] &'a Tensor),
}

fn in_own_type<S: Serializer>(tensor: &&Tensor, serializer: S) -> Result<S::Ok, S::Error> {
    match tensor.info.element {
        Element::F32 | Element::F16 => serializer.collect_seq(&tensor.values),
        Element::Bool => serializer.collect_seq(tensor.values.iter().map(|value| *value != 0.0)),
        Element::U8 | Element::I8 | Element::I32 | Element::I64 => serializer.collect_seq(tensor.to_i64()),
    }
}

pub fn encode(model: &str, id: Option<&str>, wanted: &[Wanted], mut outputs: Vec<Tensor>) -> Result<InferResponse> {
    let mut entries = Vec::new();
    for Wanted { name, is_binary } in wanted {
        let Some(tensor) = outputs.iter().find(|output| output.info.name == *name) else {
            fail!("the model no longer has an output {name:?}. Ask for its metadata again");
        };
        let content = if *is_binary {
            Content::Parameters { binary_data_size: tensor.info.bytes() }
        } else if tensor.values.iter().all(|value| value.is_finite()) {
            Content::Data(tensor)
        } else {
            refuse!(
                "the output {name:?} has a NaN or an infinity, which JSON cannot hold. Ask for it with `binary_data`"
            );
        };
        entries.push(OutputEntry {
            name,
            datatype: datatype::name(tensor.info.element),
            shape: &tensor.info.shape,
            content,
        });
    }
    let envelope = Envelope { model_name: model, model_version: VERSION, id, outputs: entries };
    let json = serde_json::to_vec(&envelope).or_fail("cannot write the answer")?.into();
    let mut binary_tensors = Vec::new();
    for Wanted { name, .. } in wanted.iter().filter(|output| output.is_binary) {
        if let Some(tensor) = outputs.extract_if(.., |output| output.info.name == *name).next() {
            binary_tensors.push(tensor.into_raw()?.bytes);
        }
    }
    Ok(InferResponse { json, binary_tensors })
}
