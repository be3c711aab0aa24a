//! The families whose outputs are raw heads, with boxes that are relative to the cells of grids. `FAMILIES` has the
//! forms in which each is exported.

use super::description::{Activation, Background, Units};
use super::family::{Conventions, DETECTOR, Family, Form, LOGITS, PIXELS, named, unnamed};
use super::grid::{AnchorOrder, Axes, Coding, Grid, KeypointCoding};
use super::usual_input::{
    BGR_IMAGENET, DARKNET_INPUT, IMAGENET, LETTERBOXED, STRETCHED, TOP_LEFT, UsualInput, YOLOX_INPUT,
};
use crate::vision::{Color, Resize, Smoothing};

const FACE: &[&str] = &["face"];
const BACKGROUND_AND_FACE: &[&str] = &["background", "face"];
pub const FIVE_POINTS: Conventions = Conventions { keypoint_shape: [5, 2], ..PIXELS };
pub const FIVE_SCORED_POINTS: Conventions = Conventions { keypoint_shape: [5, 3], ..PIXELS };

const ROWS: Grid = Grid { axes: &[Axes::Rows], strides: &[8, 16, 32], ..Grid::PLAIN };
const FOUR_STRIDES: &[usize] = &[8, 16, 32, 64];
const BGR_STRETCHED: UsualInput = UsualInput { color: Color::Bgr, ..STRETCHED };

const YOLO_HEADS: Grid = Grid { axes: &[Axes::ChannelsFirst], coding: Coding::Yolov3, even_cells: true, ..Grid::PLAIN };
pub const YOLOV3: Family = Family {
    name: "yolov3",
    needs: "raw heads [1, anchors × (5 + classes), h, w] or [1, h, w, anchors × (5 + classes)], with `anchors` for each",
    form: Form::Tables(&[unnamed("cx cy w h objectness scores")]),
    grid: Some(YOLO_HEADS),
    input: DARKNET_INPUT,
    conventions: LOGITS,
    ..DETECTOR
};

const KERAS_HEADS: Grid = Grid {
    axes: &[Axes::ChannelsLast],
    anchors: &[
        &[[10.0, 13.0], [16.0, 30.0], [33.0, 23.0]],
        &[[30.0, 61.0], [62.0, 45.0], [59.0, 119.0]],
        &[[116.0, 90.0], [156.0, 198.0], [373.0, 326.0]],
    ],
    ..YOLO_HEADS
};
pub const KERAS_YOLOV3: Family =
    Family { grid: Some(KERAS_HEADS), input: UsualInput { pad: 128.0, ..LETTERBOXED }, threshold: 0.3, ..YOLOV3 };
/// It leaves the smallest of its six anchors out.
pub const KERAS_TINY_YOLOV3: Family = Family {
    grid: Some(Grid {
        anchors: &[&[[23.0, 27.0], [37.0, 58.0], [81.0, 82.0]], &[[81.0, 82.0], [135.0, 169.0], [344.0, 319.0]]],
        ..KERAS_HEADS
    }),
    ..KERAS_YOLOV3
};

const YOLOV5_HEADS: Grid = Grid { axes: &[Axes::AnchorsApart], coding: Coding::Yolov5, ..YOLO_HEADS };
pub const YOLOV7_HEADS: Family = Family {
    name: "yolov7",
    needs: "raw heads [1, anchors, h, w, 5 + classes] or [1, anchors × (5 + classes), h, w], with `anchors` for each, or one output [M, 7]",
    form: YOLOV3.form,
    grid: Some(Grid { axes: &[Axes::AnchorsApart, Axes::ChannelsFirst, Axes::ChannelsLast], ..YOLOV5_HEADS }),
    conventions: LOGITS,
    ..DETECTOR
};
/// Exports for NPUs have the sigmoid inside.
pub const YOLOV7_SIGMOID_HEADS: Family = Family {
    grid: Some(Grid { axes: &[Axes::AnchorsApart, Axes::ChannelsFirst], ..YOLOV5_HEADS }),
    conventions: PIXELS,
    ..YOLOV7_HEADS
};

pub const YOLOX_CELLS: Grid = Grid { axes: &[Axes::RowsOrColumns], coding: Coding::Exponential, ..Grid::PLAIN };
pub const YOLOX_MAPS: Grid = Grid { axes: &[Axes::ChannelsFirst], strides: &[8, 16, 32], ..YOLOX_CELLS };
pub const YOLOV8_MAPS: Grid = Grid { axes: &[Axes::ChannelsFirst], bins: &[16], ..DISTRIBUTIONS };

const YOLO_FASTEST_V2_HEADS: Grid = Grid { strides: &[16, 32], anchor_order: AnchorOrder::Fields, ..YOLOV5_HEADS };
pub const YOLO_FASTEST_V2: Family = Family {
    name: "yolo-fastestv2",
    needs: "boxes, objectnesses and class scores for the strides 16 and 32, in two maps or six, with `anchors` for each",
    form: Form::Tables(&[unnamed("cx cy w h objectness scores")]),
    grid: Some(Grid { axes: &[Axes::ChannelsLast, Axes::Rows], ..YOLO_FASTEST_V2_HEADS }),
    input: BGR_STRETCHED,
    threshold: 0.3,
    iou: 0.4,
    ..DETECTOR
};
pub const YOLO_FASTEST_V2_LOGITS: Family = Family {
    form: Form::Tables(&[unnamed("cx cy w h"), unnamed("objectness"), unnamed("scores")]),
    grid: Some(Grid { axes: &[Axes::ChannelsFirst], ..YOLO_FASTEST_V2_HEADS }),
    conventions: Conventions { activation: Activation::Softmax, ..PIXELS },
    ..YOLO_FASTEST_V2
};

pub const FASTESTDET: Family = Family {
    name: "fastestdet",
    needs: "one output [1, 5 + classes, h, w] at the stride 16",
    form: Form::Tables(&[unnamed("objectness cx cy w h scores")]),
    grid: Some(Grid {
        axes: &[Axes::ChannelsFirst, Axes::ChannelsLast],
        strides: &[16],
        coding: Coding::FastestDet,
        even_cells: true,
        ..Grid::PLAIN
    }),
    conventions: Conventions { objectness_weight: Some(0.6), ..PIXELS },
    // Its sample for ONNX shrinks a picture by averaging.
    input: UsualInput { smoothing: Smoothing::Bilinear, ..BGR_STRETCHED },
    threshold: 0.65,
    ..DETECTOR
};

/// Their `reg_max` is 7, or 10 with the larger backbones.
const DISTRIBUTIONS: Grid = Grid {
    axes: &[Axes::Rows, Axes::ChannelsFirst, Axes::ChannelsLast],
    cell_offset: Some(0.5),
    bins: &[8, 11],
    ..ROWS
};
pub const NANODET: Family = Family {
    name: "nanodet",
    needs: "scores [1, n, classes] and distributions [1, n, 32] for each of three strides, or one output [1, N, classes + 32]",
    form: Form::Tables(&[named(&["cls_pred"], "scores"), named(&["dis_pred"], "distributions")]),
    grid: Some(DISTRIBUTIONS),
    input: UsualInput { resize: Resize::Letterbox, pad: 0.0, ..BGR_IMAGENET },
    threshold: 0.35,
    iou: 0.6,
    ..DETECTOR
};
pub const NANODET_IN_ONE_OUTPUT: Family = Family {
    form: Form::Tables(&[unnamed("scores distributions")]),
    grid: Some(Grid { axes: &[Axes::Rows], ..DISTRIBUTIONS }),
    ..NANODET
};
const NANODET_PLUS_GRID: Grid =
    Grid { axes: &[Axes::Rows], strides: FOUR_STRIDES, cell_offset: Some(0.0), ..DISTRIBUTIONS };
pub const NANODET_PLUS: Family = Family {
    name: "nanodet-plus",
    needs: "one output [1, N, classes + 32], with N the number of cells at the strides 8, 16, 32 and 64",
    grid: Some(NANODET_PLUS_GRID),
    input: BGR_IMAGENET,
    ..NANODET_IN_ONE_OUTPUT
};
/// Among logits, no value shows where the scores end and the distributions begin, so these have the usual number.
pub const NANODET_PLUS_LOGITS: Family =
    Family { grid: Some(Grid { bins: &[8], ..NANODET_PLUS_GRID }), conventions: LOGITS, ..NANODET_PLUS };

pub const PICODET: Family = Family {
    name: "picodet",
    needs: "scores [1, n, classes] and distributions [1, n, 32] for each of four strides; boxes [1, N, 4] and scores [1, classes, N]; or rows [M, 6] and their count",
    form: Form::Tables(&[unnamed("scores"), unnamed("distributions")]),
    grid: Some(Grid { strides: FOUR_STRIDES, ..DISTRIBUTIONS }),
    input: IMAGENET,
    threshold: 0.5,
    iou: 0.6,
    ..DETECTOR
};

pub const SCRFD: Family = Family {
    name: "scrfd",
    needs: "scores [n, 1], boxes [n, 4] and perhaps points [n, 10] for each of three or five strides",
    form: Form::Tables(&[unnamed("score"), unnamed("x1 y1 x2 y2"), unnamed("keypoints")]),
    grid: Some(Grid { rows_per_cell: &[2], ..ROWS }),
    conventions: FIVE_POINTS,
    input: UsualInput { pad: 0.0, ..TOP_LEFT }.normalised(127.5, 128.0),
    threshold: 0.5,
    iou: 0.4,
    labels: FACE,
    ..DETECTOR
};
pub const SCRFD_WITHOUT_POINTS: Form = Form::Tables(&[unnamed("score"), unnamed("x1 y1 x2 y2")]);
pub const SCRFD_FIVE_STRIDES: Option<Grid> = Some(Grid { strides: &[8, 16, 32, 64, 128], ..ROWS });

pub const YUNET: Family = Family {
    name: "yunet",
    needs: "the outputs cls_S, obj_S, bbox_S and kps_S for S = 8, 16 and 32",
    form: Form::Tables(&[
        named(&["cls"], "score"),
        named(&["obj"], "objectness"),
        named(&["bbox"], "cx cy w h"),
        named(&["kps"], "keypoints"),
    ]),
    grid: Some(Grid { coding: Coding::Exponential, ..ROWS }),
    conventions: Conventions { objectness_weight: Some(0.5), ..FIVE_POINTS },
    input: UsualInput { pad: 0.0, ..YOLOX_INPUT },
    threshold: 0.6,
    iou: 0.3,
    labels: FACE,
    ..DETECTOR
};

const BLAZEFACE_GRID: Grid =
    Grid { strides: &[8, 16], rows_per_cell: &[2, 6], cell_offset: Some(0.5), units: Units::Pixels, ..ROWS };
pub const BLAZEFACE: Family = Family {
    name: "blazeface",
    needs: "scores [1, N, 1] and boxes with six points [1, N, 16], whole or for each of two strides",
    form: Form::Tables(&[unnamed("score"), unnamed("cx cy w h keypoints")]),
    grid: Some(BLAZEFACE_GRID),
    conventions: Conventions { keypoint_shape: [6, 2], blends: true, ..LOGITS },
    input: UsualInput { pad: 0.0, ..LETTERBOXED }.normalised(127.5, 127.5),
    threshold: 0.5,
    iou: 0.3,
    labels: FACE,
    ..DETECTOR
};
pub const BLAZEFACE_BACK: Family =
    Family { grid: Some(Grid { strides: &[16, 32], ..BLAZEFACE_GRID }), threshold: 0.65, ..BLAZEFACE };
pub const BLAZEFACE_FULL_RANGE: Family =
    Family { grid: Some(Grid { strides: &[4], rows_per_cell: &[1], ..BLAZEFACE_GRID }), threshold: 0.6, ..BLAZEFACE };

const ULTRA_LIGHT_PRIORS: Grid = Grid {
    strides: FOUR_STRIDES,
    anchors: &[
        &[[10.0; 2], [16.0; 2], [24.0; 2]],
        &[[32.0; 2], [48.0; 2]],
        &[[64.0; 2], [96.0; 2]],
        &[[128.0; 2], [192.0; 2], [256.0; 2]],
    ],
    coding: Coding::Priors,
    ..ROWS
};
pub const ULTRA_LIGHT: Family = Family {
    name: "ultra-light",
    needs: "scores [1, N, classes] and offsets from its priors [1, N, 4]",
    form: Form::Tables(&[unnamed("scores"), unnamed("cx cy w h")]),
    grid: Some(Grid { even_cells: true, clip_anchors: true, ..ULTRA_LIGHT_PRIORS }),
    conventions: Conventions { background: Background::First, ..PIXELS },
    input: STRETCHED.normalised(127.0, 128.0),
    threshold: 0.7,
    iou: 0.3,
    labels: BACKGROUND_AND_FACE,
    ..DETECTOR
};

pub const RETINAFACE: Family = Family {
    name: "retinaface",
    needs: "offsets from its priors [1, N, 4], scores [1, N, 2] and points [1, N, 10]",
    form: Form::Tables(&[unnamed("cx cy w h"), unnamed("scores"), unnamed("keypoints")]),
    grid: Some(Grid {
        anchors: &[&[[16.0; 2], [32.0; 2]], &[[64.0; 2], [128.0; 2]], &[[256.0; 2], [512.0; 2]]],
        coding: Coding::Priors,
        ..ROWS
    }),
    conventions: Conventions { background: Background::First, ..FIVE_POINTS },
    input: UsualInput { color: Color::Bgr, mean: [104.0, 117.0, 123.0], std: [1.0; 3], ..LETTERBOXED },
    threshold: 0.6,
    iou: 0.4,
    labels: BACKGROUND_AND_FACE,
    ..DETECTOR
};
/// Its author's slim and RFB models have the priors of Ultra-Light.
pub const RETINAFACE_SLIM: Family = Family { grid: Some(ULTRA_LIGHT_PRIORS), ..RETINAFACE };

pub const YOLOV5_FACE: Family = Family {
    name: "yolov5-face",
    needs: "one output [1, N, 15 + classes], or raw heads [1, anchors, h, w, 15 + classes] with `anchors` for each",
    form: Form::Tables(&[unnamed("cx cy w h objectness keypoints scores")]),
    grid: Some(Grid {
        axes: &[Axes::AnchorsApart, Axes::ChannelsFirst],
        keypoint_coding: KeypointCoding::Anchors,
        ..YOLOV5_HEADS
    }),
    conventions: Conventions { keypoint_shape: [5, 2], ..LOGITS },
    threshold: 0.3,
    iou: 0.5,
    labels: FACE,
    ..DETECTOR
};
pub const YOLOV7_FACE: Family = Family {
    name: "yolov7-face",
    needs: "one output [1, N, 21], or raw heads [1, anchors, h, w, 21] with `anchors` for each",
    form: Form::Tables(&[unnamed("cx cy w h objectness score keypoints")]),
    grid: Some(Grid { keypoint_coding: KeypointCoding::Yolov7, ..YOLOV5_HEADS }),
    conventions: Conventions { keypoint_shape: [5, 3], ..LOGITS },
    labels: FACE,
    ..DETECTOR
};
pub const YOLOV8_FACE: Family = Family {
    name: "yolov8-face",
    needs: "one output [1, 20, N], or raw heads [1, 80, h, w] for the strides 8, 16 and 32",
    form: Form::Tables(&[unnamed("distributions score keypoints")]),
    grid: Some(Grid { keypoint_coding: KeypointCoding::Yolov8, ..YOLOV8_MAPS }),
    // Its exporter is a fork of Ultralytics', and writes the same metadata.
    task: "pose",
    ..YOLOV7_FACE
};
