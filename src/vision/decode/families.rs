//! Every known family of models, as data. A decoder has a row for each form in which its family is exported.

use super::description::{Activation, Background, Units};
use super::family::{
    Architecture, Conventions, DETECTOR, EFFICIENTDET, Family, Form, LOGITS, PIXELS, RowCount, TENSORFLOW_NAME, named,
    unnamed,
};
use super::grid_families::{
    BLAZEFACE, BLAZEFACE_BACK, BLAZEFACE_FULL_RANGE, FASTESTDET, FIVE_POINTS, FIVE_SCORED_POINTS, KERAS_TINY_YOLOV3,
    KERAS_YOLOV3, NANODET, NANODET_IN_ONE_OUTPUT, NANODET_PLUS, NANODET_PLUS_LOGITS, PICODET, RETINAFACE,
    RETINAFACE_SLIM, SCRFD, SCRFD_FIVE_STRIDES, SCRFD_WITHOUT_POINTS, ULTRA_LIGHT, YOLO_FASTEST_V2,
    YOLO_FASTEST_V2_LOGITS, YOLOV3, YOLOV5_FACE, YOLOV7_FACE, YOLOV7_HEADS, YOLOV7_SIGMOID_HEADS, YOLOV8_FACE,
    YOLOV8_MAPS, YOLOX_CELLS, YOLOX_MAPS, YUNET,
};
use super::usual_input::{
    ANY_DETECTOR, FIRST_YOLOX, IMAGENET, LARGER_DEIM, PADDLE_OCR_INPUT, PP_YOLOE_PLUS, STRETCHED, TOP_LEFT, UsualInput,
    YOLOX_INPUT,
};
use crate::vision::Color;

const FRACTIONS: Conventions = Conventions { units: Units::Fractions, ..PIXELS };
/// The network gives each object once.
const FINAL_PIXELS: Conventions = Conventions { nms: false, ..PIXELS };
const FINAL_FRACTIONS: Conventions = Conventions { nms: false, ..FRACTIONS };

const DESCRIBED: Family = Family { other_inputs: ANY_DETECTOR, ..DETECTOR };
/// For a layout that `columns` describes. Unless `units` is set too, the values choose between the two.
pub static CUSTOM: [Family; 2] = [DESCRIBED, Family { conventions: FRACTIONS, ..DESCRIBED }];
/// For a simulated model. It is not a value of `decoder`.
pub static NULL: Family = Family { name: "null", needs: "no outputs", form: Form::Raw, input: STRETCHED, ..DETECTOR };

const YOLOV5: Family = Family {
    name: "yolov5",
    needs: "one output [1, N, 5 + classes]",
    form: Form::Tables(&[unnamed("cx cy w h objectness scores")]),
    rows: RowCount::Grid,
    ..DETECTOR
};
const YOLOX: Family = Family {
    name: "yolox",
    needs: "one output [1, N, 5 + classes], with N the number of cells at strides 8, 16 and 32, or a map [1, 5 + classes, h, w] for each",
    rows: RowCount::Cells,
    grid: Some(YOLOX_CELLS),
    input: YOLOX_INPUT,
    other_inputs: FIRST_YOLOX,
    ..YOLOV5
};
const YOLOV8: Family = Family {
    name: "yolov8",
    needs: "one output [1, 4 + classes, N], or raw heads [1, 64 + classes, h, w] for the strides 8, 16 and 32",
    form: Form::Tables(&[unnamed("cx cy w h scores")]),
    rows: RowCount::Cells,
    iou: 0.7,
    ultralytics: Some(Architecture::Yolo),
    ..DETECTOR
};
const YOLOV10: Family = Family {
    name: "yolov10",
    needs: "one output [1, N, 6]",
    form: Form::Tables(&[named(&["output0"], "x1 y1 x2 y2 score class")]),
    rows: RowCount::Few,
    conventions: FINAL_PIXELS,
    ..YOLOV8
};
const POSE: Family = Family {
    name: "pose",
    needs: "one output [1, 4 + classes + points × values, N] or [1, N, 6 + points × values]",
    task: "pose",
    ..YOLOV8
};
const SEGMENT: Family = Family {
    name: "segment",
    needs: "prototypes [1, P, h, w], and [1, 4 + classes + P, N] or [1, N, 6 + P]",
    task: "segment",
    ..YOLOV8
};
const OBB: Family =
    Family { name: "obb", needs: "one output [1, 4 + classes + 1, N] or [1, N, 7]", task: "obb", ..YOLOV8 };
const NMS: Family = Family {
    name: "nms",
    needs: "a count [1], boxes [1, N, 4], scores [1, N] and classes [1, N]",
    rows: RowCount::Any,
    other_inputs: ANY_DETECTOR,
    iou: DETECTOR.iou,
    ultralytics: None,
    ..YOLOV10
};
const RTDETR: Family = Family {
    name: "rtdetr",
    needs: "one output [1, N, 6] or [1, N, 4 + classes]; or boxes [1, N, 4], with logits or with scores and labels",
    rows: RowCount::Few,
    conventions: FINAL_FRACTIONS,
    input: STRETCHED,
    ..DETECTOR
};
const LABELS_BOXES_AND_SCORES: Form =
    Form::Tables(&[named(&["labels"], "class"), named(&["boxes"], "x1 y1 x2 y2"), named(&["scores"], "score")]);
const RF_DETR: Family = Family {
    name: "rf-detr",
    needs: "boxes [1, N, 4], logits [1, N, classes] and perhaps masks [1, N, h, w]",
    conventions: Conventions { activation: Activation::Sigmoid, every_class: true, ..FINAL_FRACTIONS },
    input: IMAGENET,
    threshold: 0.5,
    only_by_name: true,
    ..RTDETR
};
const DEEPSTREAM: Family = Family {
    name: "deepstream-yolo",
    needs: "one output [1, N, 6], or boxes [1, N, 4], scores [1, N, 1] and classes [1, N, 1]",
    rows: RowCount::Grid,
    other_inputs: ANY_DETECTOR,
    ..DETECTOR
};
const YOLOV4: Family = Family {
    name: "yolov4",
    needs: "boxes [1, N, 1, 4] and scores [1, N, classes], or the plugin's rows of 7",
    conventions: FRACTIONS,
    input: STRETCHED,
    ..DETECTOR
};
const YOLO_NAS: Family = Family {
    name: "yolo-nas",
    needs: "boxes [1, N, 4] and scores [1, N, classes], or one output [M, 7]",
    other_inputs: ANY_DETECTOR,
    iou: 0.7,
    ..DETECTOR
};
const TENSORFLOW: Family = Family {
    name: TENSORFLOW_NAME,
    needs: "a count, boxes, scores and classes, or rows of 7",
    rows: RowCount::Few,
    conventions: Conventions { counts_from_one: true, ..FINAL_FRACTIONS },
    input: STRETCHED,
    threshold: 0.5,
    ..DETECTOR
};
const TENSORFLOW_OUTPUTS: Form = Form::Tables(&[
    named(&["num_detections"], "count"),
    named(&["detection_boxes"], "y1 x1 y2 x2"),
    named(&["detection_scores"], "score"),
    named(&["detection_classes"], "class"),
]);
/// TensorFlow's detectors as NVIDIA's samples convert them, with TensorRT's NMS plugin.
const CONVERTED_TENSORFLOW: Family = Family {
    name: EFFICIENTDET,
    needs: "a count, boxes, scores and classes",
    form: TENSORFLOW_OUTPUTS,
    conventions: FINAL_PIXELS,
    input: TOP_LEFT.normalised(0.0, 1.0),
    threshold: 0.4,
    keeps_coco_gaps: true,
    only_by_name: true,
    ..TENSORFLOW
};
const TEXT: Family = Family {
    name: "text",
    needs: "one output [1, steps, characters] or [1, characters, steps], or each step's index and score as two outputs",
    input: STRETCHED,
    threshold: 0.0,
    task: "text",
    ..DETECTOR
};

/// Where the evidence cannot tell two rows apart and they give the same answer, the earlier one is used.
pub static FAMILIES: &[Family] = &[
    YOLOV8,
    Family { conventions: FRACTIONS, ..YOLOV8 },
    Family {
        form: Form::Tables(&[unnamed("distributions scores")]),
        grid: Some(YOLOV8_MAPS),
        conventions: LOGITS,
        resembles_anchored_heads: true,
        ..YOLOV8
    },
    YOLOV10,
    YOLOV3,
    KERAS_YOLOV3,
    KERAS_TINY_YOLOV3,
    YOLOX,
    Family { grid: Some(YOLOX_MAPS), resembles_anchored_heads: true, ..YOLOX },
    YOLOV5,
    Family { rows: RowCount::AnchoredCells, conventions: FRACTIONS, ..YOLOV5 },
    Family { name: "yolox-decoded", rows: RowCount::Cells, input: YOLOX_INPUT, ..YOLOV5 },
    Family {
        form: Form::Tables(&[named(&["boxes"], "x1 y1 x2 y2"), named(&["confs"], "scores")]),
        threshold: 0.4,
        iou: 0.6,
        ..YOLOV4
    },
    Family {
        form: Form::Tables(&[named(&["detections"], "x1 y1 w h objectness class score")]),
        rows: RowCount::Grid,
        threshold: 0.3,
        iou: 0.5,
        ..YOLOV4
    },
    YOLOV7_HEADS,
    YOLOV7_SIGMOID_HEADS,
    Family {
        name: "yolov7",
        form: Form::Tables(&[named(&["output"], "image x1 y1 x2 y2 class score")]),
        rows: RowCount::Few,
        other_inputs: &[],
        ..NMS
    },
    Family {
        form: Form::Tables(&[unnamed("x1 y1 x2 y2"), unnamed("scores")]),
        rows: RowCount::CellsAt(&[8, 16, 32]),
        ..YOLO_NAS
    },
    Family {
        form: Form::Tables(&[named(&["flat_predictions"], "image x1 y1 x2 y2 score class")]),
        rows: RowCount::Few,
        conventions: FINAL_PIXELS,
        other_inputs: &[],
        ..YOLO_NAS
    },
    Family { form: Form::Tables(&[unnamed("x1 y1 x2 y2 score class")]), ..DEEPSTREAM },
    Family { form: Form::Tables(&[unnamed("cx cy w h"), unnamed("score"), unnamed("class")]), ..DEEPSTREAM },
    Family {
        form: Form::Tables(&[unnamed("count"), named(&["box"], "x1 y1 x2 y2"), unnamed("score"), unnamed("class")]),
        ..NMS
    },
    Family {
        form: Form::Tables(&[
            unnamed("count"),
            named(&["nmsed_boxes", "det_boxes", "pred_boxes"], "x1 y1 x2 y2"),
            unnamed("score"),
            unnamed("class"),
        ]),
        conventions: FINAL_FRACTIONS,
        ..NMS
    },
    Family {
        name: "ssd",
        needs: "scores [1, N, classes] and boxes [1, N, 4]",
        form: Form::Tables(&[unnamed("scores"), unnamed("x1 y1 x2 y2")]),
        conventions: Conventions { background: Background::First, ..FRACTIONS },
        input: STRETCHED.normalised(127.0, 128.0),
        threshold: 0.5,
        ..DETECTOR
    },
    Family {
        name: "mmdeploy",
        needs: "boxes with their scores [1, N, 5], and labels [1, N]",
        form: Form::Tables(&[named(&["dets", "boxes"], "x1 y1 x2 y2 score"), named(&["labels"], "class")]),
        rows: RowCount::Few,
        threshold: 0.3,
        only_by_name: true,
        ..NMS
    },
    CONVERTED_TENSORFLOW,
    Family { conventions: FINAL_FRACTIONS, ..CONVERTED_TENSORFLOW },
    Family { form: TENSORFLOW_OUTPUTS, only_by_name: true, ..TENSORFLOW },
    Family {
        form: TENSORFLOW_OUTPUTS,
        conventions: Conventions { units: Units::Pixels, ..TENSORFLOW.conventions },
        only_by_name: true,
        ..TENSORFLOW
    },
    Family {
        form: Form::Tables(&[named(&["nms", "detection_out"], "image class score x1 y1 x2 y2")]),
        input: STRETCHED.normalised(127.5, 127.5),
        ..TENSORFLOW
    },
    Family {
        name: "detr",
        needs: "logits [1, N, classes + 1] and boxes [1, N, 4]",
        form: Form::Tables(&[named(&["logits"], "scores"), unnamed("cx cy w h")]),
        conventions: Conventions { activation: Activation::Softmax, background: Background::Last, ..FINAL_FRACTIONS },
        input: IMAGENET,
        threshold: 0.9,
        ..RTDETR
    },
    Family {
        form: Form::Tables(&[named(&["output0"], "cx cy w h score class")]),
        ultralytics: Some(Architecture::RtDetr),
        ..RTDETR
    },
    Family {
        form: Form::Tables(&[named(&["output0"], "cx cy w h scores")]),
        ultralytics: Some(Architecture::RtDetr),
        ..RTDETR
    },
    Family {
        form: Form::Tables(&[named(&["logits"], "scores"), unnamed("cx cy w h")]),
        conventions: Conventions { activation: Activation::Sigmoid, ..FINAL_FRACTIONS },
        threshold: 0.3,
        ..RTDETR
    },
    Family {
        form: LABELS_BOXES_AND_SCORES,
        rows: RowCount::Batched,
        conventions: FINAL_PIXELS,
        other_inputs: LARGER_DEIM,
        threshold: 0.4,
        ..RTDETR
    },
    Family {
        name: "torchvision",
        needs: "boxes [N, 4], labels [N] and scores [N]",
        form: LABELS_BOXES_AND_SCORES,
        rows: RowCount::Unbatched,
        conventions: Conventions { counts_from_one: true, ..FINAL_PIXELS },
        threshold: 0.5,
        ..RTDETR
    },
    Family { form: Form::Tables(&[named(&["dets"], "cx cy w h"), named(&["labels"], "scores")]), ..RF_DETR },
    Family {
        form: Form::Tables(&[named(&["dets"], "cx cy w h"), named(&["labels"], "scores"), named(&["masks"], "masks")]),
        ..RF_DETR
    },
    Family {
        name: "detectnet",
        needs: "coverage [1, classes, h, w] and boxes [1, 4 × classes, h, w]",
        form: Form::DetectNet,
        threshold: 0.4,
        iou: 0.5,
        labels: &["person", "bag", "face"],
        input: STRETCHED,
        ..DETECTOR
    },
    Family { form: Form::Tables(&[unnamed("cx cy w h scores keypoints")]), ..POSE },
    Family {
        name: POSE.name,
        form: Form::Tables(&[unnamed("x1 y1 x2 y2 score class keypoints")]),
        task: POSE.task,
        ..YOLOV10
    },
    Family { form: Form::Tables(&[unnamed("cx cy w h scores coefficients"), unnamed("prototypes")]), ..SEGMENT },
    Family {
        form: Form::Tables(&[unnamed("cx cy w h objectness scores coefficients"), unnamed("prototypes")]),
        rows: RowCount::AnchoredCells,
        iou: YOLOV5.iou,
        ultralytics: None,
        ..SEGMENT
    },
    Family {
        form: Form::Tables(&[unnamed("x1 y1 x2 y2 score class coefficients"), unnamed("prototypes")]),
        rows: RowCount::Few,
        conventions: FINAL_PIXELS,
        ..SEGMENT
    },
    Family { form: Form::Tables(&[unnamed("cx cy w h scores angle")]), ..OBB },
    Family {
        form: Form::Tables(&[unnamed("cx cy w h score class angle")]),
        rows: RowCount::Few,
        conventions: FINAL_PIXELS,
        ..OBB
    },
    NANODET,
    Family { conventions: LOGITS, ..NANODET },
    NANODET_IN_ONE_OUTPUT,
    NANODET_PLUS,
    NANODET_PLUS_LOGITS,
    PICODET,
    Family { conventions: LOGITS, ..PICODET },
    Family {
        form: Form::Tables(&[unnamed("x1 y1 x2 y2"), unnamed("scores")]),
        grid: None,
        rows: RowCount::CellsAt(&[8, 16, 32, 64]),
        ..PICODET
    },
    Family {
        form: Form::Tables(&[named(&["multiclass_nms"], "class score x1 y1 x2 y2"), unnamed("count")]),
        grid: None,
        rows: RowCount::Few,
        conventions: FINAL_PIXELS,
        other_inputs: PP_YOLOE_PLUS,
        ..PICODET
    },
    FASTESTDET,
    YOLO_FASTEST_V2,
    YOLO_FASTEST_V2_LOGITS,
    SCRFD,
    Family { form: SCRFD_WITHOUT_POINTS, ..SCRFD },
    Family { grid: SCRFD_FIVE_STRIDES, ..SCRFD },
    Family { form: SCRFD_WITHOUT_POINTS, grid: SCRFD_FIVE_STRIDES, ..SCRFD },
    YUNET,
    BLAZEFACE,
    BLAZEFACE_BACK,
    BLAZEFACE_FULL_RANGE,
    ULTRA_LIGHT,
    RETINAFACE,
    Family { conventions: Conventions { activation: Activation::Softmax, ..RETINAFACE.conventions }, ..RETINAFACE },
    RETINAFACE_SLIM,
    YOLOV5_FACE,
    Family { grid: None, rows: RowCount::AnchoredCells, conventions: FIVE_POINTS, ..YOLOV5_FACE },
    YOLOV7_FACE,
    Family { grid: None, rows: RowCount::AnchoredCells, conventions: FIVE_SCORED_POINTS, ..YOLOV7_FACE },
    YOLOV8_FACE,
    Family {
        form: Form::Tables(&[unnamed("cx cy w h score keypoints")]),
        grid: None,
        rows: RowCount::Cells,
        conventions: FIVE_SCORED_POINTS,
        // With the metadata of a pose, the `pose` decoder reads it.
        task: DETECTOR.task,
        ..YOLOV8_FACE
    },
    Family {
        name: "classify",
        needs: "one output [1, classes]",
        form: Form::Classes,
        input: IMAGENET,
        threshold: 0.0,
        task: "classify",
        ..YOLOV8
    },
    Family { form: Form::Text { blank: Background::First }, input: PADDLE_OCR_INPUT, ..TEXT },
    Family { form: Form::Text { blank: Background::Last }, ..TEXT },
    Family { form: Form::Text { blank: Background::None }, ..TEXT },
    Family {
        form: Form::Lprnet,
        input: UsualInput { color: Color::Bgr, ..STRETCHED }.normalised(127.5, 128.0),
        ..TEXT
    },
    Family { form: Form::ChosenText, ..TEXT },
    Family { name: "embedding", needs: "one output [1, N]", form: Form::Embedding, input: IMAGENET, ..DETECTOR },
    Family { name: "raw", needs: "any outputs", form: Form::Raw, input: STRETCHED, ..DETECTOR },
];
