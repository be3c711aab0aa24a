//! How much a model looks like one of a family's, going by its file alone.

use super::description::{Activation, Units};
use super::family::{Architecture, EFFICIENTDET, Family, RowCount, TENSORFLOW_NAME};
use super::grid::{AnchorOrder, Coding, USUAL_ANCHORS_PER_HEAD};
use super::grid_families::YOLOV3;
use super::grids::ACTIVATED_SUFFIX;
use super::layout::{ClassSource, Layout, fills_anchored_cells, strides_with};
use super::settings::Anchors;
use super::tables::{Fit, is_named};
use super::variants::ModelDescription;
use crate::vision::{Element, TensorInfo};

/// More rows than this are not queries, nor what NMS has left.
const MAX_FEW_ROWS: usize = 1000;

/// What speaks for a variant, before any value is seen. Later ones are stronger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    /// The numbers can be read so, but the family's own models do not look like this.
    Possible,
    Shapes,
    /// The file's metadata or its outputs' names, as well as their shapes.
    Names,
}

impl ModelDescription {
    /// `None` for what `auto` need not consider at all.
    pub fn support(&self, family: &Family, fit: &Fit) -> Option<Support> {
        // Models of masks, depth and text regions give a value for each pixel, which can look like a table.
        let is_map = |output: &TensorInfo| output.shape.ends_with(&[self.input.height, self.input.width]);
        if !self.is_stated() && self.outputs.iter().all(is_map) {
            return None;
        }
        let by_metadata = self.hints.task.as_deref() == Some(family.task) && family.ultralytics.is_some();
        if family.resembles_anchored_heads && !self.is_stated() && !by_metadata && self.may_have_anchors() {
            return None;
        }
        let fills_cells = strides_with(self.input, fit.rows).is_some();
        let fills_anchored_cells = fills_anchored_cells(self.input, fit.rows);
        let part = &fit.layout.parts[0];
        let are_few = fit.rows <= MAX_FEW_ROWS || !fills_cells && !fills_anchored_cells;
        let has_batch_axis = self.outputs[part.scores.output].shape.len() > 1;
        let has_its_rows = match family.rows {
            RowCount::Cells => fills_cells,
            RowCount::CellsAt(strides) => strides_with(self.input, fit.rows) == Some(strides),
            RowCount::AnchoredCells => fills_anchored_cells,
            RowCount::Grid => fills_cells || fills_anchored_cells,
            RowCount::Few => are_few,
            RowCount::Batched => are_few && has_batch_axis,
            RowCount::Unbatched => are_few && !has_batch_axis,
            RowCount::Any => true,
        };
        let needs_few = matches!(family.rows, RowCount::Few | RowCount::Batched | RowCount::Unbatched);
        let has_objectness = part.objectness.is_some();
        // With a row for each cell, only the number of labels shows whether the fifth column is an objectness.
        let is_yolov8_or_yolox = fills_cells
            && !family.resembles_anchored_heads
            && part.class == ClassSource::BestScore
            && part.geometry[0].output == part.scores.output
            && part.cells.as_ref().is_none_or(|cells| cells.coding == Coding::Exponential);
        let is_yolov8 = is_yolov8_or_yolox && part.scores.transposed && self.labels() != Some(part.score_count);
        if !self.is_stated() && (!has_its_rows && needs_few || has_objectness && is_yolov8) {
            return None;
        }
        let usual_classes = self.labels().unwrap_or(80);
        let is_a_class_off = is_yolov8_or_yolox
            && if has_objectness {
                part.score_count + 1 == usual_classes || part.scores.transposed
            } else {
                part.score_count == usual_classes + 1 && !part.scores.transposed
            };

        let is_other_architecture = match (self.hints.head.as_deref(), family.ultralytics) {
            (Some(head), Some(own)) => (head == "RTDETRDecoder") != (own == Architecture::RtDetr),
            _ => false,
        };
        // An angle or points look just like more classes, unless there is just the one class of a face detector.
        let has_its_classes = fit.layout.classes == Some(family.labels.len());
        let needs_metadata = part.angle.is_some()
            || part.keypoints.is_some_and(|points| points.first.output == part.scores.output && !has_its_classes);
        let is_other_coding = !self.is_likely_coding(family, &fit.layout);
        let is_unlike_family = !has_its_rows || is_other_architecture || is_other_coding || is_a_class_off;
        Some(if is_unlike_family || needs_metadata && !by_metadata {
            Support::Possible
        } else if by_metadata || fit.by_name {
            Support::Names
        } else if family.only_by_name {
            Support::Possible
        } else {
            Support::Shapes
        })
    }

    fn may_have_anchors(&self) -> bool {
        let has_room =
            |output: &TensorInfo| output.shape.get(1).is_some_and(|width| width % USUAL_ANCHORS_PER_HEAD == 0);
        self.settings.anchors.is_some() || self.outputs.iter().all(has_room)
    }

    /// Darknet's heads and YOLOv5's can have the same shapes and the same anchors, and their values look alike. But only
    /// Darknet's come with a `.cfg`, and its networks have no SiLU.
    fn is_likely_coding(&self, family: &Family, layout: &Layout) -> bool {
        let Some(grid) = family.grid else { return true };
        if family.form != YOLOV3.form {
            return true;
        }
        let has_anchors_apart = self.outputs[layout.parts[0].scores.output].shape.len() == 5;
        let is_darknets = self.is_known_to_be_darknets();
        let has_sigmoid = family.conventions.activation == Activation::None;
        match grid.coding {
            _ if self.is_stated() || has_anchors_apart || grid.anchor_order == AnchorOrder::Fields => true,
            Coding::Yolov3 => is_darknets || !self.hints.has_silu || self.settings.anchors.is_none(),
            Coding::Yolov5 => !is_darknets && (self.hints.has_silu || has_sigmoid),
            _ => true,
        }
    }

    pub fn is_known_to_be_darknets(&self) -> bool {
        self.outputs.iter().any(|output| output.name.ends_with(ACTIVATED_SUFFIX))
            || matches!(&self.settings.anchors, Some(Anchors::ByHead(heads)) if heads.iter().any(|head| head.new_coords.is_some()))
    }

    /// TensorFlow's names for the outputs are also given to TensorRT's NMS plugins, behind TensorFlow's networks and
    /// behind others. Only TensorFlow's take channels last or centre their input in the graph, and only the plugin
    /// gives classes as 32-bit integers.
    pub fn support_among_namesakes(&self, family: &Family, support: Support) -> Support {
        let has_its_names = self.outputs.iter().any(|output| is_named(output, &["detection_boxes"]));
        let is_plugins =
            |output: &TensorInfo| is_named(output, &["detection_classes"]) && output.element == Element::I32;
        let has_plugin = self.outputs.iter().any(is_plugins) && self.input.element != Element::U8;
        let is_from_tensorflow = self.input.channels_last || has_plugin && self.hints.centres_its_input;
        let is_likely = match family.name {
            _ if !has_its_names => true,
            EFFICIENTDET => has_plugin && (is_from_tensorflow || family.conventions.units == Units::Fractions),
            TENSORFLOW_NAME => !has_plugin && (is_from_tensorflow || family.conventions.units == Units::Fractions),
            _ => !is_from_tensorflow,
        };
        if is_likely { support } else { Support::Possible }
    }
}
