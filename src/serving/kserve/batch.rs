//! A request with several items along its first axis. The engine takes one at a time, and the answer has them all.

use super::request::Wanted;
use crate::error::{Result, refuse};
use crate::pipeline::{Denial, Reason, ServedModel};
use crate::vision::{RawTensor, Tensor, TensorInfo};

pub const MAX_ITEMS: usize = 64;

/// A batch must fit into the model's queue, both as inputs and as outputs.
pub fn max_items(model: &ServedModel) -> usize {
    let item_bytes = model.input_bytes().max(model.output_bytes()).max(1);
    (model.queue_limit() / item_bytes).clamp(1, MAX_ITEMS as u64) as usize
}

pub fn describe_limit(max_items: usize) -> String {
    let remedy = if max_items < MAX_ITEMS { ", or raise `queue_limit` in the model's `serve` table" } else { "" };
    format!("a batch for this model may have at most {max_items} items. Send fewer{remedy}")
}

pub fn with_limit_explained(denial: Denial, model: &ServedModel) -> Denial {
    if denial.reason != Reason::TooLarge || model.signature().is_none() {
        return denial;
    }
    denial.reason.because(format!("{}: {}", denial.message, describe_limit(max_items(model))))
}

fn has_batch_axis(port: &TensorInfo) -> bool {
    port.shape.first() == Some(&1)
}

/// Returns how many items a tensor of that shape has for that input, or `None` if it is not for that input.
pub fn item_count(shape: &[i64], input: &TensorInfo) -> Option<usize> {
    let shape: Vec<usize> = shape.iter().map(|extent| usize::try_from(*extent).ok()).collect::<Option<_>>()?;
    match shape.split_first() {
        _ if shape == input.shape => Some(1),
        Some((&count, rest)) if count > 1 && has_batch_axis(input) && rest == &input.shape[1..] => Some(count),
        _ => None,
    }
}

/// Returns the inputs of each item. An input that has no batch axis goes to all of them.
pub fn split(tensors: &[RawTensor], inputs: &[TensorInfo]) -> Result<Vec<Vec<RawTensor>>> {
    let batched = tensors.iter().zip(inputs).filter(|(_, input)| has_batch_axis(input));
    let counts: Vec<(&str, usize)> = batched.map(|(tensor, input)| (&*input.name, tensor.info.shape[0])).collect();
    let count = counts.first().map_or(1, |(_, count)| *count);
    if counts.iter().any(|(_, own_count)| *own_count != count) {
        refuse!("the inputs must have the same number of items, and they have {counts:?}");
    }
    let part = |item: usize, tensor: &RawTensor, input: &TensorInfo| {
        let start = if has_batch_axis(input) { item * input.bytes() } else { 0 };
        RawTensor { info: input.clone(), bytes: tensor.bytes.slice(start..start + input.bytes()) }
    };
    let inputs_of = |item| tensors.iter().zip(inputs).map(|(tensor, input)| part(item, tensor, input)).collect();
    Ok((0..count).map(inputs_of).collect())
}

/// An output whose first axis depends on the values, as after an NMS, has its items mixed along that axis.
pub fn check_outputs(model: &ServedModel, wanted: &[Wanted]) -> Result<()> {
    let Some(facts) = model.facts() else { return Ok(()) };
    for output in facts.signature.outputs.iter().filter(|output| is_wanted(output, wanted)) {
        let is_open = facts.metadata.open_axes.iter().any(|(name, axes)| *name == output.name && axes.contains(&0));
        if is_open || !has_batch_axis(output) {
            refuse!("the output {:?} has no batch axis. Send one item at a time", output.name);
        }
    }
    Ok(())
}

fn is_wanted(output: &TensorInfo, wanted: &[Wanted]) -> bool {
    wanted.iter().any(|wanted| wanted.name == output.name)
}

/// Returns the wanted outputs, each with all the items along its first axis.
pub fn join(item_outputs: Vec<Vec<Tensor>>, wanted: &[Wanted]) -> Result<Vec<Tensor>> {
    let mut item_outputs = item_outputs.into_iter();
    let mut joined = item_outputs.next().unwrap_or_default();
    joined.retain(|output| is_wanted(&output.info, wanted));
    let of_one_item: Vec<TensorInfo> = joined.iter().map(|output| output.info.clone()).collect();
    for outputs in item_outputs {
        for (whole, info) in joined.iter_mut().zip(&of_one_item) {
            let Some(next) = outputs.iter().find(|output| output.info == *info && has_batch_axis(info)) else {
                refuse!("the shape of the output {:?} differs between the items. Send one at a time", info.name);
            };
            whole.info.shape[0] += 1;
            whole.values.extend(&next.values);
            if let Some(integers) = &mut whole.integers {
                integers.extend(next.to_i64());
            }
        }
    }
    Ok(joined)
}
