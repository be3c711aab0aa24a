//! Reads the body of `infer`: JSON, and any binary tensors after it.

use std::time::Duration;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::short_list::short_list;
use super::{batch, data, datatype};
use crate::error::{Context, Result, refuse};
use crate::vision::{RawTensor, TensorInfo};

const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

pub struct InferRequest {
    pub id: Option<String>,
    /// There is at least one. Each has its tensors in the order of the model's inputs.
    pub items: Vec<Vec<RawTensor>>,
    pub outputs: Vec<Wanted>,
    pub timeout: Option<Duration>,
}

/// What a model takes and gives. One with no inputs is only a cost, and takes whatever it is sent.
#[derive(Clone, Copy)]
pub struct Ports<'a> {
    pub inputs: &'a [TensorInfo],
    pub outputs: &'a [TensorInfo],
    /// The size of the largest batch.
    pub max_items: usize,
}

pub struct Wanted {
    pub name: String,
    pub is_binary: bool,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<String>,
    parameters: Option<Parameters>,
    #[serde(borrow, deserialize_with = "short_list")]
    inputs: Vec<InputEntry<'a>>,
    #[serde(default, deserialize_with = "short_list")]
    outputs: Vec<OutputEntry>,
}

#[derive(Deserialize)]
struct InputEntry<'a> {
    name: String,
    #[serde(deserialize_with = "short_list")]
    shape: Vec<i64>,
    datatype: String,
    parameters: Option<Parameters>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct OutputEntry {
    name: String,
    parameters: Option<Parameters>,
}

/// Of the request, of an input or of an output. Others change no value, and are passed over.
#[derive(Clone, Copy, Default, Deserialize)]
struct Parameters {
    /// In microseconds. 0 is none.
    timeout: Option<u64>,
    binary_data_output: Option<bool>,
    binary_data_size: Option<usize>,
    binary_data: Option<bool>,
    shared_memory_region: Option<IgnoredAny>,
    classification: Option<u64>,
    #[serde(default, rename = "sequence_id", deserialize_with = "names_a_sequence")]
    is_in_sequence: bool,
}

/// Some clients always send a `sequence_id`, and use 0 or an empty text for none.
fn names_a_sequence<'de, D: Deserializer<'de>>(id: D) -> Result<bool, D::Error> {
    Ok(!["0", "\"\"", "null"].contains(&<&RawValue>::deserialize(id)?.get()))
}

/// Refuses what would change the answer, and is not offered.
fn offered(parameters: Option<Parameters>) -> Result<Parameters> {
    match parameters.unwrap_or_default() {
        Parameters { shared_memory_region: Some(_), .. } => {
            refuse!("shared memory is not offered. Send the tensors in the body")
        }
        Parameters { classification: Some(1..), .. } => {
            refuse!("`classification` is not offered. Ask for the plain output")
        }
        Parameters { is_in_sequence: true, .. } => {
            refuse!("sequences are not offered: a model keeps nothing between requests")
        }
        parameters => Ok(parameters),
    }
}

fn names(ports: &[TensorInfo]) -> Vec<&str> {
    ports.iter().map(|port| &*port.name).collect()
}

/// `json_length` is the header `Inference-Header-Content-Length`.
pub fn parse(body: &Bytes, json_length: Option<usize>, ports: Ports) -> Result<InferRequest> {
    let Ports { inputs, outputs, .. } = ports;
    let every_output =
        |is_binary| outputs.iter().map(|output| Wanted { name: output.name.clone(), is_binary }).collect();
    let json_length = match json_length {
        Some(0) => {
            return Ok(InferRequest {
                id: None,
                items: vec![bare(body, inputs)?],
                outputs: every_output(true),
                timeout: None,
            });
        }
        Some(length) if length > body.len() => {
            refuse!("Inference-Header-Content-Length is {length}, and the whole body has {} bytes", body.len())
        }
        stated => stated.unwrap_or(body.len()),
    };
    let envelope: Envelope =
        serde_json::from_slice(&body[..json_length]).or_refuse("the body is not a request in JSON")?;
    let parameters = offered(envelope.parameters)?;
    let is_usually_binary = parameters.binary_data_output == Some(true);
    let mut wanted: Vec<Wanted> = Vec::new();
    let requested = if inputs.is_empty() { Vec::new() } else { envelope.outputs };
    for OutputEntry { name, parameters } in requested {
        if !names(outputs).contains(&&*name) {
            refuse!("the model has no output {name:?}. It has {:?}", names(outputs));
        }
        if wanted.iter().any(|earlier| earlier.name == name) {
            refuse!("the output {name:?} is asked for twice");
        }
        wanted.push(Wanted { name, is_binary: offered(parameters)?.binary_data.unwrap_or(is_usually_binary) });
    }
    Ok(InferRequest {
        id: envelope.id,
        items: if inputs.is_empty() {
            vec![Vec::new()]
        } else {
            batch::split(&tensors(&envelope.inputs, body.slice(json_length..), ports)?, inputs)?
        },
        outputs: if wanted.is_empty() { every_output(is_usually_binary) } else { wanted },
        timeout: parameters
            .timeout
            .filter(|micros| *micros > 0)
            .map(|micros| Duration::from_micros(micros).min(MAX_TIMEOUT)),
    })
}

/// A body that is only the tensor.
fn bare(body: &Bytes, inputs: &[TensorInfo]) -> Result<Vec<RawTensor>> {
    match inputs {
        [] => Ok(Vec::new()),
        [input] if input.bytes() == body.len() => Ok(vec![RawTensor { info: input.clone(), bytes: body.clone() }]),
        [input] => refuse!("the input {input} takes {} bytes, and the body has {}", input.bytes(), body.len()),
        _ => refuse!("a body with no JSON is for a model with one input, and this one has {:?}", names(inputs)),
    }
}

fn tensors(entries: &[InputEntry], mut binary: Bytes, ports: Ports) -> Result<Vec<RawTensor>> {
    let inputs = ports.inputs;
    let mut given: Vec<Option<RawTensor>> = vec![None; inputs.len()];
    for entry in entries {
        let Some(place) = inputs.iter().position(|input| input.name == entry.name) else {
            refuse!("the model has no input {:?}. It has {:?}", entry.name, names(inputs));
        };
        let subject = format!("the input {:?}", entry.name);
        let info = info_of(entry, &inputs[place], ports.max_items).map_err(|error| error.about(&subject))?;
        let bytes = bytes_of(entry, &info, &mut binary).map_err(|error| error.about(&subject))?;
        if given[place].replace(RawTensor { info, bytes }).is_some() {
            refuse!("{subject} is given twice");
        }
    }
    if let Some(place) = given.iter().position(Option::is_none) {
        refuse!("the input {} is missing", inputs[place]);
    }
    if !binary.is_empty() {
        refuse!("the body has {} bytes beyond its last tensor", binary.len());
    }
    Ok(given.into_iter().flatten().collect())
}

/// Returns the input with as many items as the entry has.
fn info_of(entry: &InputEntry, input: &TensorInfo, max_items: usize) -> Result<TensorInfo> {
    if entry.datatype != datatype::name(input.element) {
        refuse!("its datatype is {:?}, and the model takes {}", entry.datatype, datatype::name(input.element));
    }
    let Some(count) = batch::item_count(&entry.shape, input) else {
        refuse!("its shape is {:?}, and the model takes {:?}", &entry.shape[..entry.shape.len().min(16)], input.shape);
    };
    if count > max_items {
        refuse!("it has {count} items, and {}", batch::describe_limit(max_items));
    }
    Ok(TensorInfo { shape: entry.shape.iter().map(|extent| *extent as usize).collect(), ..input.clone() })
}

/// A binary tensor is taken off the start of `binary`.
fn bytes_of(entry: &InputEntry, input: &TensorInfo, binary: &mut Bytes) -> Result<Bytes> {
    let parameters = offered(entry.parameters)?;
    match (parameters.binary_data_size, entry.data) {
        (Some(size), None) if size != input.bytes() => {
            refuse!("its `binary_data_size` is {size}, and its shape needs {} bytes", input.bytes())
        }
        (Some(size), None) if size > binary.len() => {
            refuse!(
                "it needs {size} bytes after the JSON, and {} are left. Check Inference-Header-Content-Length",
                binary.len()
            )
        }
        (Some(size), None) => Ok(binary.split_to(size)),
        (None, Some(values)) => data::to_bytes(values, input).map(Bytes::from),
        _ => refuse!("it needs either `data` or the parameter `binary_data_size`"),
    }
}
