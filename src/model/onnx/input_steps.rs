//! What a graph does to its input before the network begins, and what follows from that for the pictures it takes.

use super::about::SIZE_INPUTS;
use super::proto::{Graph, Node};
use crate::model::metadata::{Normalisation, StatedInput};

/// These change no value and keep the order of the channels.
const KEEP_VALUES: [&str; 10] = [
    "Cast",
    "DequantizeLinear",
    "Identity",
    "Pad",
    "QuantizeLinear",
    "Reshape",
    "Resize",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
];
/// ImageNet's mean of red over its mean of blue. Caffe's and torchvision's constants both have it.
const IMAGENET_RED_OVER_BLUE: f64 = 1.19;

/// All the steps together: each channel's value becomes `value * scale + shift`.
struct Steps {
    scale: [f64; 3],
    shift: [f64; 3],
    reverses_channels: bool,
    /// One step is a batch normalisation, whose result has a deviation of 1.
    standardises: bool,
}

pub fn stated_input(graph: &Graph) -> StatedInput {
    let steps = Steps::of(graph);
    let usual = [
        Normalisation::ZERO_TO_255,
        Normalisation::ZERO_TO_ONE,
        Normalisation::MINUS_ONE_TO_ONE,
        Normalisation::IMAGENET,
    ];
    let normalisation = usual.into_iter().find(|outer| steps.change_values() && steps.fit(outer));
    StatedInput {
        normalisation,
        is_bgr: normalisation.and_then(|_| steps.is_bgr()),
        reverses_channels: steps.reverses_channels,
        subtracts_mean: normalisation.is_some() && steps.shift[1] < 0.0,
        ..StatedInput::default()
    }
}

/// The numbers of a small constant.
fn constant(graph: &Graph, name: &str) -> Option<Vec<f64>> {
    let initializer = graph.initializer.iter().find(|tensor| tensor.name == name).cloned();
    let tensor = initializer.or_else(|| graph.node.iter().find(|node| node.outputs().eq([name]))?.constant())?;
    if tensor.dims.iter().all(|extent| *extent <= 3) { tensor.numbers() } else { None }
}

/// The same, also behind the nodes with which exporters reshape or cast it.
fn by_channel(graph: &Graph, name: &str) -> Option<[f64; 3]> {
    let mut name = name;
    for node in graph.node.iter().rev() {
        if node.outputs().eq([name]) && ["Cast", "Identity", "Reshape", "Unsqueeze"].contains(&&*node.op_type) {
            name = node.input.first()?;
        }
    }
    match constant(graph, name)?[..] {
        [all] => Some([all; 3]),
        [first, second, third] => Some([first, second, third]),
        _ => None,
    }
}

fn reverses_channels(graph: &Graph, node: &Node) -> bool {
    let input = |index: usize| constant(graph, node.input.get(index)?);
    match &*node.op_type {
        "Gather" => input(1).is_some_and(|indices| indices == [2.0, 1.0, 0.0]),
        "Slice" => {
            input(4).is_some_and(|steps| steps == [-1.0])
                && input(3).is_some_and(|axes| matches!(axes[..], [1.0 | 3.0 | -1.0 | -3.0]))
        }
        _ => false,
    }
}

impl Steps {
    fn of(graph: &Graph) -> Self {
        let mut steps = Self { scale: [1.0; 3], shift: [0.0; 3], reverses_channels: false, standardises: false };
        let is_weights = |name: &String| graph.initializer.iter().any(|tensor| tensor.name == *name);
        let mut inputs = graph.input.iter().map(|input| &input.name);
        let Some(mut tensor) = inputs.find(|name| !is_weights(name) && !SIZE_INPUTS.contains(&name.as_str())) else {
            return steps;
        };
        // Nodes are in the order in which they run, so one pass follows the input as far as it goes in one line.
        for node in &graph.node {
            let reads_values = |node: &Node| node.op_type != "Shape" && node.input.contains(tensor);
            if !reads_values(node) {
                continue;
            }
            let is_only_reader = graph.node.iter().filter(|other| reads_values(other)).count() == 1;
            let Some(output) = node.output.first() else { break };
            if !is_only_reader || steps.add(graph, node, tensor).is_none() {
                break;
            }
            tensor = output;
        }
        steps
    }

    /// `None` for a node that is no such step.
    fn add(&mut self, graph: &Graph, node: &Node, picture: &String) -> Option<()> {
        let operator = &*node.op_type;
        let is_first = node.input[0] == *picture;
        if reverses_channels(graph, node) {
            self.reverses_channels = !self.reverses_channels;
            self.scale.reverse();
            self.shift.reverse();
            return Some(());
        }
        if KEEP_VALUES.contains(&operator) {
            return is_first.then_some(());
        }
        let input = |index: usize| by_channel(graph, node.input.get(index)?);
        let other = || input(usize::from(is_first));
        match operator {
            "Add" => self.apply([1.0; 3], other()?),
            "Mul" => self.apply(other()?, [0.0; 3]),
            "Sub" if is_first => self.apply([1.0; 3], other()?.map(|mean| -mean)),
            "Div" if is_first => self.apply(other()?.map(f64::recip), [0.0; 3]),
            // Its mean and variance are those of the pictures that it was trained on. What follows them is learnt.
            "BatchNormalization" if is_first => {
                let variance = input(4)?;
                self.apply([1.0; 3], input(3)?.map(|mean| -mean));
                self.apply(variance.map(|variance| variance.sqrt().recip()), [0.0; 3]);
                self.standardises = true;
            }
            _ => return None,
        }
        Some(())
    }

    fn apply(&mut self, factor: [f64; 3], addend: [f64; 3]) {
        for channel in 0..3 {
            self.scale[channel] *= factor[channel];
            self.shift[channel] = self.shift[channel] * factor[channel] + addend[channel];
        }
    }

    fn change_values(&self) -> bool {
        (self.scale[1] - 1.0).abs() > 0.02 || self.shift[1].abs() > 0.02
    }

    /// Whether pictures that are normalised so come out of the steps in a range that networks are trained on.
    fn fit(&self, outer: &Normalisation) -> bool {
        // Green is in the middle in both orders.
        let scale = self.scale[1] / f64::from(outer.std[1]);
        let black = self.shift[1] - f64::from(outer.mean[1]) * scale;
        let span = 255.0 * scale;
        let spans = |usual: f64| (span / usual - 1.0).abs() < 0.03;
        let is_centred = (0.1..0.9).contains(&(-black / span));
        if self.standardises {
            return is_centred && (2.5..10.0).contains(&span);
        }
        let starts_at_zero = black.abs() < 0.05;
        starts_at_zero && (spans(1.0) || spans(255.0)) || is_centred && (spans(255.0) || (0.9..10.0).contains(&span))
    }

    /// ImageNet's means show which end of the channels is red.
    fn is_bgr(&self) -> Option<bool> {
        let [first, _, last] = [0, 1, 2].map(|channel| -self.shift[channel] / self.scale[channel]);
        let is_red_over_blue = |ratio: f64| first > 0.0 && (ratio - IMAGENET_RED_OVER_BLUE).abs() < 0.02;
        if is_red_over_blue(first / last) {
            Some(self.reverses_channels)
        } else if is_red_over_blue(last / first) {
            Some(!self.reverses_channels)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::onnx::proto::{FLOAT, Tensor, Value};

    const MEAN: [f64; 3] = [0.485, 0.456, 0.406];
    const STD: [f64; 3] = [0.229, 0.224, 0.225];

    /// A graph of those operators in a line, each with its constants.
    fn stated(steps: &[(&str, &[&[f64]])]) -> (Option<Normalisation>, Option<bool>) {
        let mut graph = Graph { input: vec![Value::new("0", FLOAT, None)], ..Graph::default() };
        for (index, (operator, constants)) in steps.iter().enumerate() {
            let mut node = Node::simple(operator, &index.to_string(), &(index + 1).to_string(), Vec::new());
            for numbers in *constants {
                let name = format!("constant {}", graph.initializer.len());
                graph.initializer.push(Tensor::of_numbers(&name, FLOAT, &[numbers.len() as i64], numbers).unwrap());
                node.input.push(name);
            }
            graph.node.push(node);
        }
        let stated = stated_input(&graph);
        (stated.normalisation, stated.is_bgr)
    }

    #[test]
    fn the_range_and_the_order_follow_from_the_constants() {
        let bytes = Some(Normalisation::ZERO_TO_255);
        let fractions = Some(Normalisation::ZERO_TO_ONE);
        let in_bytes = |numbers: [f64; 3]| numbers.map(|number| number * 255.0);
        assert_eq!(stated(&[("Sub", &[&MEAN]), ("Div", &[&STD])]), (fractions, Some(false)));
        assert_eq!(stated(&[("Sub", &[&MEAN])]), (fractions, Some(false)));
        assert_eq!(stated(&[("Sub", &[&in_bytes(MEAN)]), ("Div", &[&in_bytes(STD)])]), (bytes, Some(false)));
        assert_eq!(stated(&[("Transpose", &[]), ("Mul", &[&[1.0 / 255.0]]), ("Conv", &[])]), (bytes, None));
        assert_eq!(stated(&[("Sub", &[&[127.5]]), ("Mul", &[&[1.0 / 128.0]])]), (bytes, None));
        assert_eq!(stated(&[("Mul", &[&[2.0]]), ("Add", &[&[-1.0]])]), (fractions, None));
        assert_eq!(stated(&[("Mul", &[&[255.0]])]), (fractions, None));
        assert_eq!(stated(&[("Mul", &[&STD]), ("Add", &[&MEAN])]), (Some(Normalisation::IMAGENET), None));

        let caffe: (&str, &[&[f64]]) = ("Sub", &[&[103.939, 116.779, 123.68]]);
        assert_eq!(stated(&[caffe]), (bytes, Some(true)));
        assert_eq!(stated(&[("Gather", &[&[2.0, 1.0, 0.0]]), caffe]), (bytes, Some(false)));
        assert_eq!(stated(&[caffe, ("Gather", &[&[2.0, 1.0, 0.0]])]), (bytes, Some(true)));
    }

    #[test]
    fn a_batch_normalisation_of_the_input_knows_the_pictures_that_it_was_trained_on() {
        let trained_on = |mean: f64, variance: f64| {
            stated(&[("BatchNormalization", &[&[1.0], &[0.0], &[mean], &[variance]])]).0.unwrap()
        };
        assert_eq!(trained_on(117.0, 4500.0), Normalisation::ZERO_TO_255);
        assert_eq!(trained_on(0.45, 0.07), Normalisation::ZERO_TO_ONE);
        assert_eq!(trained_on(0.01, 1.4), Normalisation::IMAGENET);
    }

    #[test]
    fn steps_that_normalise_nothing_state_nothing() {
        assert_eq!(stated(&[("Mul", &[&[1.0]]), ("Add", &[&[0.0]])]), (None, None));
        assert_eq!(stated(&[("Mul", &[&[0.0]])]), (None, None));
        assert_eq!(stated(&[("Div", &[&[0.0]])]), (None, None));
        assert_eq!(stated(&[("Conv", &[]), ("Div", &[&[255.0]])]), (None, None));
    }
}
