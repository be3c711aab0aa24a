//! Pixels to tensors, and tensors to boxes, boxes to tracks and counts. Pure functions.

mod attribute;
mod blur;
mod change;
mod cover;
mod crop;
mod decode;
mod detail;
mod draw;
pub mod findings;
mod frame;
mod ground;
mod health;
mod labels;
mod overlap;
mod preprocess;
mod privacy;
mod resample;
#[cfg(test)]
pub mod samples;
mod speed;
mod tensor;
mod thumbnail;
mod tiles;
mod track;
mod transform;

pub use attribute::{Attribute, AttributeVotes, NOTHING_FOUND, ValueVotes, Vote, comparable};
pub use blur::{Blur, BlurBoxes, BlurTracker};
pub use change::ChangeDetector;
pub use cover::{Backdrop, CameraView, CoverWatch};
pub use crop::Crop;
pub use decode::{
    Activation, AnchorOrder, Anchors, Background, ClassChoice, CocoTest, Coding, DecodeSettings, Decoder, DecoderKind,
    Field, GridSettings, Head, Hints, KeypointCoding, OutputColumns, OutputSettings, Units,
};
pub use draw::{Drawing, PrivacyMask, placeholder, to_jpeg};
pub use findings::{Detection, Findings, rounded, to_hundredths};
pub use frame::{DevicePixels, Frame, PixelFormat, Pixels, Plane, Rotation, YuvEncoding, check_frame_size};
pub use ground::Ground;
pub use health::{HealthWatch, Impairment};
pub use labels::{CocoNumbering, Labels};
pub use overlap::overlap;
pub use preprocess::{Color, InputLayout, Preprocess, PreprocessSettings, Resize, Sampling, Smoothing};
pub use privacy::PrivateAreas;
pub use resample::Resampler;
pub use speed::{KM_PER_HOUR, SpeedWindow};
pub use tensor::{Element, RawTensor, ScoreTable, Tensor, TensorInfo};
pub use thumbnail::{Thumbnail, ThumbnailSampling};
pub use tiles::{LatestBoxes, MAX_IGNORED_AREAS, MAX_TILES, Part, PartBoxes, Tiles, Tiling, Unseen};
pub use track::{
    AlertFields, BoxPoint, Counter, Counts, Doubt, Happening, LOW_SCORE, MAX_TRACKS, Moment, Occurrence, Place,
    PlaceName, Point, Reason, SavedStays, Shape, Tally, TrackSettings, TrackState, check_line, check_polygon,
};
pub use transform::Transform;
